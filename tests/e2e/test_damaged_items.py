"""An item that someone has edited by hand, or that a later release wrote, stops only what it belongs to."""

import pytest

from slackwater.records.policies import policy_key
from slackwater_local.account_setup import Group, executions, upload
from tests.support.account import Service, alerts, cli, fixed_check, group_policy, service_policy


def table(stack):
    dynamodb = stack.client("dynamodb")
    return dynamodb, dynamodb.list_tables()["TableNames"][0]


def damage(stack, kind, key):
    """Gives the way to delete the item."""
    (dynamodb, name), where = table(stack), {"pk": {"S": kind}, "sk": {"S": key}}
    dynamodb.put_item(TableName=name, Item=where | {"format": {"N": "1"}, "revision": {"S": "0"}, "body": {"S": "{"}})
    return lambda: dynamodb.delete_item(TableName=name, Key=where)


def take_errors(stack):
    errors = [line for line in stack.logs if '"level":"ERROR"' in line]
    stack.logs.clear()
    return errors


@pytest.mark.parametrize(("kind", "key"), [("policy", policy_key("a")), ("state", policy_key("a")), ("pin", "a")])
def test_a_policy_with_a_damaged_item_holds_and_the_others_go_on(stack, kind, key):
    services = [Service(stack, name, 1) for name in "ab"]
    policies = [service_policy(name, fixed_check(1)) for name in "ab"]
    upload(stack, "all.json", policies)
    stack.advance(5)
    delete = damage(stack, kind, key)
    for service in services:
        service.ecs.update_service(cluster="main", service=service.name, desiredCount=0)
    stack.advance(70)
    assert [service.desired for service in services] == [0, 1]
    assert {f"the {kind} item {key} is damaged" in line for line in take_errors(stack)} == {True}
    delete()
    upload(stack, "all.json", policies[::-1])
    stack.advance(10)
    assert [service.desired for service in services] == [1, 1]


def test_a_damaged_drain_holds_its_own_group_alone(stack):
    held, other = Group(stack, "held", 1), Group(stack, "other", 2)
    key = f"held#{held.instances[0]}"
    damage(stack, "drain", key)
    upload(stack, "all.json", [group_policy(2, "held"), group_policy(2, "other")])
    stack.advance(5)
    victim = other.instances[0]
    cli(stack, "drain", victim, "--replace")
    stack.advance(0)
    executions(stack)[0].stop()
    stack.advance(120)
    assert held.desired == 1
    assert alerts(stack, f"the drain item {key} is damaged")
    assert alerts(stack, "its execution was stopped")
    assert {key in line for line in take_errors(stack)} == {True}
