"""The real command, API and state machines on the local stack, with a model of ECS hosts."""

import json
from unittest import mock

import pytest

from slackwater_cli.commands import upgrade as command
from slackwater_local.account_setup import executions
from slackwater_local.ecs_hosts import EcsHosts
from tests.support.account import Service, alerts, cli, ecs_status, status
from tests.support.world.machines import EVENTS

OLD, NEW = "1.89.2", "1.91.0"
OPTIONS = ("--cluster", "main", "--environment", "prod", "--ecs-cluster", "main", "--version", NEW)
QUICK = (*OPTIONS, "--client-settle", "5s")


@pytest.fixture
def hosts(stack):
    with mock.patch.object(command, "time", mock.Mock(sleep=stack.advance)):
        yield EcsHosts(stack, "main", "prod", 2, OLD)


def ended(stack):
    return stack.run_until(lambda: executions(stack, "Upgrade")[-1].status != "RUNNING")


def test_plan_then_start_follows_an_upgrade_in_place_to_its_end(stack, hosts):
    first, second = hosts.group.instances
    service = Service(stack)
    task = service.run_on(hosts.nodes[first])
    planned = cli(stack, "upgrade", "plan", *OPTIONS)
    assert (planned.status, planned.stdout.count("in-place"), stack.commands) == (0, 2, [])
    stack.after(40, lambda: service.stop(task))
    began, result = stack.now, cli(stack, "upgrade", "start", *QUICK, "--reason", "patch day")
    assert (result.status, result.stderr, hosts.versions()) == (0, "", {first: NEW, second: NEW})
    assert f"to leave {first}" in result.stdout
    assert min(one.time for one in stack.commands if one.instance_id == first) >= began + 40
    assert stack.commands[1].parameters == {"packages": ["ecs-init"], "version": [NEW]}
    assert [ecs_status(stack, node) for node in hosts.nodes.values()] == ["ACTIVE"] * 2
    assert "Upgrade of main (prod) to 1.91.0: succeeded" in cli(stack, "status").stdout
    assert status(stack)["changes"][0]["reason"] == "patch day"
    assert cli(stack, "upgrade", "plan", *OPTIONS).stdout.count("already at the version") == 2


def test_replacement_retires_the_old_hosts_through_the_drain_machine(stack, hosts):
    olds, hosts.image = hosts.group.instances, NEW
    result = cli(stack, "upgrade", "start", *QUICK, "--replace", "--batch", 2, "--json")
    assert (result.status, sorted(result.json["upgrade"]["upgraded"])) == (0, olds)
    assert (list(hosts.versions().values()), hosts.group.desired, stack.commands) == ([NEW] * 2, 2, [])
    assert sorted(one.input["instance"] for one in executions(stack)) == olds


def test_a_launch_that_fails_aborts_with_the_groups_reason(stack, hosts):
    stack.groups.fail_launches(hosts.group.name, "The image does not exist")
    result = cli(stack, "upgrade", "start", *QUICK, "--replace", "--timeout", "70s")
    assert (result.status, "The image does not exist" in result.stdout) == (1, True)
    assert [one.status for one in executions(stack, "Upgrade")] == ["FAILED"]


def test_stop_a_freeze_and_resume(stack, hosts):
    assert cli(stack, "upgrade", "stop").status == 2
    assert cli(stack, "upgrade", "start", *QUICK, "--no-follow").status == 0
    stack.run_until(lambda: stack.commands)
    assert "stopping" in cli(stack, "upgrade", "stop").stdout
    ended(stack)
    (shown,) = cli(stack, "upgrade", "status", "--json").json["upgrades"]
    assert (shown["state"], len(shown["upgraded"]), len(shown["left"])) == ("stopped", 1, 1)
    cli(stack, "freeze", "--reason", "incident")
    for refused in (cli(stack, "upgrade", "resume"), cli(stack, "upgrade", "start", *QUICK)):
        assert (refused.status, "incident" in refused.stderr) == (3, True)
    assert cli(stack, "upgrade", "resume", "--override", caller="management").status == 0
    assert set(hosts.versions().values()) == {NEW}


def test_the_sweep_ends_an_upgrade_whose_execution_was_stopped(stack, hosts):
    cli(stack, "upgrade", "start", *QUICK, "--no-follow")
    stack.run_until(lambda: stack.commands)
    executions(stack, "Upgrade")[0].stop()
    stack.run_until(lambda: status(stack)["upgrades"][0]["state"] == "aborted", step=20)
    assert len(alerts(stack, "its execution was stopped or failed")) == 1
    assert [ecs_status(stack, node) for node in hosts.nodes.values()] == ["ACTIVE"] * 2
    assert [line for line in stack.logs if '"StuckUpgrades":[0' in line]


def test_a_long_run_continues_in_a_new_execution(stack, hosts):
    """The first execution is one that has taken all but five of its steps."""
    stack.intercept(lambda call: call.fail("AccessDeniedException"), "StartExecution", times=1)
    started = cli(stack, "upgrade", "start", *QUICK, "--no-follow", "--json").json["upgrade"]
    name = started["execution_arn"].rpartition(":")[2]
    state = {"cluster": "main", "environment": "prod", "execution": name, "steps": 995}
    machine = stack.outputs["UpgradeStateMachineArn"]
    stack.client("stepfunctions").start_execution(stateMachineArn=machine, name=name, input=json.dumps(state))
    stack.run_until(lambda: set(hosts.versions().values()) == {NEW} and ended(stack))
    first, second = executions(stack, "Upgrade")
    assert (first.states[-1], second.states[-1], len(stack.commands)) == ("Handed over", "Upgraded", 6)
    history = second.history
    entered = [event["type"].removesuffix("StateEntered") for event in history if "StateEntered" in event["type"]]
    assert len(history) == 2 + sum(EVENTS[kind] for kind in entered)
    assert max(len(json.dumps(event, default=str)) for event in history) < 2000


@pytest.mark.parametrize("version", ["1.91.0; reboot", "1.0.0"])
def test_a_bad_version_or_a_downgrade_is_bad_input(stack, hosts, version):
    results = [cli(stack, "upgrade", verb, *OPTIONS[:-1], version) for verb in ("plan", "start")]
    assert ([one.status for one in results], executions(stack, "Upgrade")) == ([2, 2], [])
