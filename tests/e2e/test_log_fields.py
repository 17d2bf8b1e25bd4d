import json

from slackwater_local.account_setup import Group, upload
from tests.support.account import cli, group_policy

DRAIN = "slackwater.handlers.drain.handler"


def about(stack, instance, phrase):
    lines = (json.loads(line) for line in stack.logs if phrase in line)
    return {line.get("policy") for line in lines if line.get("instance") == instance}


def test_a_request_a_hook_and_a_crash_can_be_found_by_their_instance(stack):
    group = Group(stack, "workers", 2)
    group.add_hook()
    upload(stack, "workers.json", group_policy(2))
    stack.advance(5)
    asked, taken = group.instances
    stack.intercept(lambda call: call.caller.handler == DRAIN and call.fail("ValidationException"), "GetItem")
    cli(stack, "drain", asked, "--replace")
    stack.client("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=taken, ShouldDecrementDesiredCapacity=False
    )
    stack.advance(5)
    stack.failures.clear()
    assert about(stack, asked, f"drain {asked}")
    assert about(stack, taken, "the group is terminating the instance") == {"workers"}
    assert about(stack, asked, "The invocation failed") == {"workers"}
