"""Many policies at once. How fast they are is for bench/ to say."""

import json
import subprocess
import sys
import zlib
from collections import Counter

import botocore.endpoint
import pytest

from bench.function import environment
from bench.standin.account import Account
from bench.standin.server import StandIn
from slackwater.control.tick import run
from slackwater.control.tick.dispatch import POLICIES_IN_A_SHARD
from slackwater.records.policies import policy_key
from slackwater_local.account_setup import Group, Queue, upload
from tests.support.account import (
    AT_ONCE,
    Service,
    backlog_check,
    calls,
    fixed_check,
    group_policy,
    reason,
    service_policy,
)

SCALE = "slackwater.handlers.scale.handler"


def stored(stack, kind):
    items = [call.params["Item"] for call in calls(stack, "PutItem")]
    bodies = [item["body"] for item in items if item["pk"]["S"] == kind]
    return [json.loads(body.get("S") or zlib.decompress(body["B"])) for body in bodies]


def evaluations(stack):
    """Each state that was written, in the policy's own item or in its shard's. A shard's carries some over."""
    shards = stored(stack, "shard")
    later = [
        one["state"]
        for shard in shards
        for one in shard["states"].values()
        if one["state"]["tick"] > shard["written_at"] - 10
    ]
    return [*stored(stack, "state"), *later]


def test_each_policy_is_evaluated_once_on_every_tick_across_shards(stack):
    names = [f"web{number}" for number in range(101)]
    for name in names:
        Service(stack, name, 1)
    stack.advance(59)
    upload(stack, "all.json", [service_policy(name, fixed_check(1)) for name in names])
    first = stack.now + 1
    stack.invocations.clear()
    stack.advance(30)
    evaluated = Counter((state["policy"], state["tick"]) for state in evaluations(stack))
    assert evaluated == {(name, first + seconds): 1 for name in names for seconds in (0, 10, 20)}
    ticks = [one.event["tick"] for one in stack.invocations if one.handler == SCALE and "tick" in one.event]
    assert len({one["shard"] for one in ticks}) > len(names) // POLICIES_IN_A_SHARD > 1
    assert len(calls(stack, "DescribeServices")) <= 3 * len(names) // 10 + len(ticks)


@pytest.fixture
def four_shards(stack):
    """Gives the names of the policies, a second before the minute that shares them out."""
    names = [f"web{number}" for number in range(3 * POLICIES_IN_A_SHARD + 1)]
    for name in names:
        Service(stack, name, 1)
    stack.advance(59)
    upload(stack, "all.json", [service_policy(name, fixed_check(1)) for name in names])
    return names


def test_shards_start_together_although_the_queue_delivers_two_batches_at_a_time(stack, four_shards):
    stack.advance(9)
    assert {state["policy"] for state in stored(stack, "state")} == set(four_shards)
    assert {call.time for call in calls(stack, "DescribeServices")} == {stack.now - 8}


def test_a_shard_that_cannot_be_handed_on_is_evaluated_where_it_is(stack, four_shards):
    stack.intercept(lambda call: call.fail("ServiceException", 500), "Invoke", times=2)
    stack.advance(9)
    assert [call.error for call in calls(stack, "Invoke")].count("ServiceException") == 2
    assert sorted(state["policy"] for state in stored(stack, "state")) == sorted(four_shards)


def test_many_shards_start_one_another(stack):
    ticks = [{"due": int(stack.now), "shard": shard, "shards": 45} for shard in range(45)]
    stack.invoke(SCALE, {"Records": [{"body": json.dumps({"ticks": ticks})}]})
    stack.advance(0)
    events = [one.event for one in stack.invocations if one.handler == SCALE]
    assert sorted(one["tick"]["shard"] for one in events if "tick" in one) == list(range(45))
    assert [len(one["ticks"]) for one in events if "ticks" in one] in ([20, 20, 5], [20, 5, 20], [5, 20, 20])


def test_shards_that_cannot_be_handed_on_together_are_handed_on_one_by_one(stack):
    ticks = [{"due": int(stack.now), "shard": shard, "shards": 40} for shard in range(40)]
    stack.intercept(lambda call: call.fail("ServiceException", 500), "Invoke", times=1)
    stack.invoke(SCALE, {"Records": [{"body": json.dumps({"ticks": ticks})}]})
    stack.advance(0)
    shards = [one.event["tick"]["shard"] for one in stack.invocations if one.handler == SCALE and "tick" in one.event]
    assert sorted(shards) == list(range(40))


@pytest.mark.parametrize("is_refused", [False, True])
def test_a_node_policy_is_evaluated_by_a_function_of_its_own_if_that_can_be_invoked(stack, is_refused):
    group = Group(stack, "workers", 0)
    stack.client("ecs").create_cluster(clusterName="main")
    stack.intercept(lambda call: is_refused and call.fail("ServiceException", 500), "Invoke")
    upload(stack, "nodes.json", group_policy(1, nodes={"ecs_cluster": "main"}))
    stack.advance(10)
    (grown,) = calls(stack, "SetDesiredCapacity")
    assert (group.desired, grown.caller.handler.split(".")[2]) == (1, "scale" if is_refused else "scale_nodes")


@pytest.mark.parametrize(
    "shard", [{"shard": 0, "shards": 1}, {"shard": 1, "shards": 2, "keys": ["", policy_key("web") + " "]}]
)
def test_a_message_that_holds_one_shards_tick_is_evaluated(stack, shard):
    web = Service(stack)
    stack.advance(1)
    upload(stack, "web.json", service_policy(check=fixed_check(3)))
    stack.advance(0)
    stack.invoke(SCALE, {"Records": [{"body": json.dumps({"due": int(stack.now), **shard})}]})
    assert web.desired == 3


def test_a_failing_source_counts_as_missing_for_its_own_policy_alone(stack):
    services = {name: Service(stack, name, 5) for name in ("broken", "sound")}
    urls = {name: Queue(stack, name).url for name in services}
    stack.intercept(lambda call: call.params.get("QueueUrl") == urls["broken"] and call.fail("InternalError", 500))
    upload(stack, "all.json", [service_policy(name, backlog_check(name), scale_in=AT_ONCE) for name in services])
    stack.advance(0)
    assert (services["broken"].desired, services["sound"].desired) == (5, 0)
    assert "queue broken cannot be read" in reason(stack, "broken")


def test_a_throttled_read_backs_off_with_jitter(stack, monkeypatch):
    web, pauses = Service(stack), []
    Queue(stack, "jobs").send(25)
    monkeypatch.setattr(botocore.endpoint.time, "sleep", pauses.append)
    mend = stack.intercept(lambda call: call.fail("ThrottlingException"), "GetQueueAttributes")
    upload(stack, "web.json", service_policy())
    stack.advance(295)
    assert len(calls(stack, "GetQueueAttributes")) == 3 * 30
    first, second = pauses[::2], pauses[1::2]
    assert len(set(pauses)) == len(pauses) == 2 * 30
    assert 0 < max(first) < max(second) < run.READ_SECONDS
    mend()
    stack.advance(10)
    assert web.desired == 3


def test_a_shard_that_starts_late_does_not_wait_for_a_throttled_target(stack):
    Service(stack)
    stack.intercept(lambda call: call.fail("ThrottlingException"), "DescribeServices")
    stack.advance(1)
    upload(stack, "web.json", service_policy("web", fixed_check(1)))
    stack.advance(run.READ_SECONDS)
    stack.invoke(SCALE, {"tick": {"due": int(stack.now) - run.READ_SECONDS, "shard": 0, "shards": 1}})
    assert len(calls(stack, "DescribeServices")) == 1


def test_scale_loads_no_yaml_or_hcl_parser():
    script = """if True:
        import json, sys, time, types
        from slackwater.handlers.scale import handler
        context = types.SimpleNamespace(
            function_name="", memory_limit_in_mb=0, invoked_function_arn="", aws_request_id=""
        )
        tick = {"due": int(time.time()) + 600, "shard": 0, "shards": 1}
        handler({"Records": [{"body": json.dumps(tick)}]}, context)
        print(*{name.partition(".")[0] for name in sys.modules})
    """
    with StandIn(Account(2), delay=0) as aws:
        variables = {name: value for name, value in environment(aws.endpoint).items() if "PYCACHE" not in name}
        output = subprocess.check_output([sys.executable, "-B", "-c", script], env=variables, text=True)
    loaded = set(output.splitlines()[-1].split())
    assert len(aws.account.table.kinds["state"]) == 2
    assert "pydantic" in loaded
    assert not loaded & {"yaml", "ruamel", "hcl2", "lark"}


@pytest.mark.parametrize("strategy", [{"type": "backlog", "per_worker": 10}, {"type": "wait-goal", "max_wait": "2m"}])
def test_a_quiet_policy_stores_no_decisions(stack, strategy):
    Service(stack)
    Queue(stack, "jobs")
    upload(stack, "web.json", service_policy(check=backlog_check() | {"strategy": strategy}))
    stack.advance(15)
    assert len(stored(stack, "decision")) == 1
    stack.calls.clear()
    stack.advance(300)
    assert (len(evaluations(stack)), stored(stack, "decision")) == (30, [])


@pytest.mark.parametrize(
    ("strategy", "metrics"),
    [
        ({"type": "backlog", "per_worker": 10}, set()),
        ({"type": "backlog", "per_worker": 10, "job_time": 5}, {"NumberOfMessagesSent"}),
        ({"type": "wait-goal", "max_wait": "2m"}, {"NumberOfMessagesDeleted"}),
    ],
)
def test_only_the_metric_that_a_strategy_uses_is_paid_for(stack, strategy, metrics):
    Service(stack)
    Queue(stack, "jobs")
    upload(stack, "web.json", service_policy(check=backlog_check() | {"strategy": strategy}))
    stack.advance(5)
    queries = [query for call in calls(stack, "GetMetricData") for query in call.params["MetricDataQueries"]]
    assert {query["MetricStat"]["Metric"]["MetricName"] for query in queries} == metrics
