"""The steps after the tag. They terminate the instance, whether or not its cluster answers."""

from contextlib import suppress

from slackwater.control.drain import launch_pause, retired, warm_pool
from slackwater.control.drain.context import DrainContext
from slackwater.control.drain.undo import release
from slackwater.control.drain.workflow import DEREGISTERING
from slackwater.control.groups import find_group
from slackwater.control.lease import HeldLease, group_lease, lease
from slackwater.control.workflow.context import DONE, StepResult
from slackwater.core import words
from slackwater.core.group import Group, Member
from slackwater.core.retirement import Retirement, retirement
from slackwater.core.struct import replace
from slackwater.ports import OutsideError
from slackwater.records.base import DAY
from slackwater.records.drains import OpenHook

# How long a group may go on listing an instance as live after it accepted the call to terminate it.
LISTING_LAG = 15
HOOK_EVENT_LAG = 60
CLEAN_UP_LIMIT = DAY
# A function that found no drain may take this long to store one. Only an item that is still there can stop it.
SHORTEST_DRAIN = 30
TERMINATED = "the instance has been terminated"
HOOK_ANSWER = "its hook to be completed"


def terminate(ctx: DrainContext) -> StepResult:
    drain = ctx.drain
    if drain.phase == "terminated":
        # EC2 may have terminated the instance, and the group still waits for its hook.
        if ctx.member and ctx.member.leaving:
            complete_hook(ctx)
        return DONE
    # A label could not be taken off a node that has stopped.
    if drain.terminate_sent_at is None and not drain.may_return:
        _label_node(ctx)
    if drain.hook:
        complete_hook(ctx)
    elif drain.terminate_sent_at is not None and ctx.now < drain.terminate_sent_at + LISTING_LAG:
        # The reply was lost. A second call that AWS accepted would decrement twice.
        return ctx.wait("the group to show whether the instance is terminating")
    elif not warm_pool.has_restarted(ctx) and (waiting := _terminate_by_id(ctx)):
        return waiting
    ctx.update(phase="terminated", terminated_at=ctx.now, waiting_for=None)
    launch_pause.leave(ctx)
    return DONE


def clean_up(ctx: DrainContext) -> StepResult:
    age = ctx.now - (ctx.drain.terminated_at or ctx.now)
    if age > CLEAN_UP_LIMIT:
        detail = f"a day after termination it was still waiting for {ctx.drain.waiting_for}"
        ctx.alert("left something behind", f"The drain has ended: {detail}. Remove the node by hand.")
        ctx.end("terminated", detail)
        return StepResult("done", detail)
    if ctx.member is None and ctx.still_exists:
        detail = "someone took it out of its group after the tag, so it was not terminated, and it is still cordoned"
        ctx.alert("could not finish", f"The instance still runs: {detail}.")
        ctx.end("failed", detail)
        return StepResult("done", detail)
    if _is_reused(ctx, age):
        _report_killed(ctx)
        return warm_pool.begin_return(ctx)
    has_restarted = ctx.drain.hook and ctx.member and ctx.member.live and age >= HOOK_EVENT_LAG
    if has_restarted:
        release(ctx)
    elif awaited := _await_instance(ctx, age) or _remove_node(ctx):
        return ctx.wait(awaited)
    elif (too_soon := ctx.drain.started_at + SHORTEST_DRAIN - ctx.now) > 0:
        return ctx.wait("any repeat of its event", too_soon)
    _report_killed(ctx)
    if has_restarted:
        detail = "AWS has restarted the instance and returned it to service"
        ctx.end("undone", detail)
        return StepResult("done", detail)
    if retired.only_awaits_hook(ctx):
        retired.leave_hook_to_its_event(ctx)
    ctx.end("terminated")
    return StepResult("done", TERMINATED)


def _is_reused(ctx: DrainContext, age: float) -> bool:
    if ctx.member and ctx.member.live and ctx.drain.may_return:
        return age >= HOOK_EVENT_LAG or warm_pool.has_restarted(ctx)
    return ctx.member is not None and ctx.member.state == "warm"


def _report_killed(ctx: DrainContext) -> None:
    if ctx.drain.killed:
        ctx.alert("killed running work", f"When it was last seen it still ran {words.listed(ctx.drain.killed, 50)}.")


def complete_hook(ctx: DrainContext) -> None:
    hook = ctx.drain.hook
    if hook and not hook.completed:
        ctx.pool.complete_hook(ctx.drain.group_id.name, hook.name, ctx.drain.instance)
        ctx.update(hook=replace(hook, completed=True))


def _label_node(ctx: DrainContext) -> None:
    with suppress(OutsideError):
        if ctx.drain.node_id and ctx.cluster:
            ctx.cluster.mark_terminating(ctx.drain.node_id, ctx.now)


def _terminate_by_id(ctx: DrainContext) -> StepResult | None:
    """Returns None unless it has to wait."""
    pool, drain = ctx.pool, ctx.drain
    decrement = drain.decrement and not drain.awaits_raise and not _has_died(ctx)
    with lease(ctx.ports, group_lease(drain.group_id)) as held:
        group = find_group(ctx.ports, drain.group_id)
        member = next((one for one in group.members if one.id == drain.instance), None) if group else None
        if group and member and (member.live or member.state == "aside"):
            launch_pause.make_way(ctx, held, group)
            way = retirement(group, member) if decrement else Retirement(decrement=False)
            if way.decrement and group.weights_differ and (waiting := launch_pause.await_quiet(ctx, held, group)):
                return waiting
            if way.decrement and _has_left_unseen(ctx, member):
                decrement, way = False, Retirement(decrement=False)
            if decrement and group.weighted:
                _even_up(held, group, member, way)
            ctx.update(terminate_sent_at=ctx.now)
            held.confirm()
            pool.terminate(drain.instance, decrement=way.decrement)
    return None


def _even_up(held: HeldLease, group: Group, member: Member, way: Retirement) -> None:
    """What to do depends on the other instances' weights, so it waits for the read to show the last termination."""
    if group.overshoot:
        held.confirm_settled()
    held.confirm_count(group.desired, (way.raise_to or group.desired) - (member.weight if way.decrement else 0))
    if way.raise_to:
        held.ports.pool(group.location).set_desired(group.name, way.raise_to)


def _has_died(ctx: DrainContext) -> bool:
    """Its group may have just replaced it and not show that yet. A lower count would then cost another instance."""
    return ctx.instance is not None and not ctx.instance.runs


def _has_left_unseen(ctx: DrainContext, member: Member) -> bool:
    """A read can miss that AWS has begun to replace the instance. A write that needs it in service cannot."""
    return member.state == "running" and not ctx.pool.unprotect(member.group, member.id)


def _await_instance(ctx: DrainContext, age: float) -> str | None:
    """A node that is removed while its instance still runs would register again."""
    if ctx.member is None or retired.only_awaits_hook(ctx):
        return None
    if ctx.member.state == "held" and age >= HOOK_EVENT_LAG:
        # The function that stored the hook may be completing it now, so it gets one poll's time.
        if ctx.drain.hook and not ctx.drain.hook.completed and ctx.drain.waiting_for != HOOK_ANSWER:
            return HOOK_ANSWER
        _complete_unanswered_hook(ctx)
    if ctx.member.state == "deregistering":
        # Our hook fires only after this state, and must find the drain still here.
        has_more_to_do = ctx.drain.nodes or ctx.member.warm or ctx.pool.hook(ctx.drain.group_id.name)
        return DEREGISTERING if has_more_to_do else None
    gone_enough = ctx.member.state == "terminating" and ctx.drain.nodes is None
    return None if gone_enough else "the instance to shut down"


def _complete_unanswered_hook(ctx: DrainContext) -> None:
    if ctx.drain.hook is None and (hook := ctx.pool.hook(ctx.drain.group_id.name)):
        ctx.update(hook=OpenHook(hook.name, hook.heartbeat_timeout))
    complete_hook(ctx)


def _remove_node(ctx: DrainContext) -> str | None:
    if (cluster := ctx.cluster) is None:
        return None
    if ctx.drain.node_id is None and (node := cluster.node(ctx.drain.instance)):
        ctx.update(node_id=node.id)
    return None if ctx.drain.node_id is None or cluster.remove(ctx.drain.node_id) else "the cluster to let the node go"
