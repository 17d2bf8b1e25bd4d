"""The reasons to stop a drain before its point of no return."""

from slackwater.control import freezes
from slackwater.control.drain.context import DrainContext
from slackwater.control.drain.workflow import all_drains, inventory_of
from slackwater.control.renames import policy_once_named
from slackwater.control.workflow.context import DONE, StepResult
from slackwater.core import words
from slackwater.core.cluster import Node
from slackwater.core.free_capacity import largest_first
from slackwater.core.group import Group, request_to_keep
from slackwater.ports import OutsideError
from slackwater.records.drains import CHOSEN_BY_A_TICK

# EC2 is eventually consistent, so a new tag may be missing from reads for this long.
TAG_LAG = 10
# The tick that chose a node counted the drains that had begun this long before, and all those of the node's own group.
UNSEEN_FOR = 60
# Above this many instances, drains that each read the whole cluster again would overload it.
LARGE_GROUP = 100


def resolve_claim(ctx: DrainContext) -> None:
    """If a step crashed while tagging, the instance's tags show whether the drain passed the point of no return."""
    if ctx.drain.phase != "tagging":
        return
    if ctx.is_tagged:
        ctx.update(phase="tagged")
    else:
        ctx.update(phase="draining", tag_may_appear_until=(ctx.drain.seen_empty_at or ctx.now) + TAG_LAG)


def interruption(ctx: DrainContext) -> StepResult | None:
    resolve_claim(ctx)
    if ctx.drain.past_return:
        return DONE
    if ctx.drain.phase == "undoing":
        return StepResult("undo", ctx.drain.undo_reason or "")
    return _taken_by_another(ctx) or _policy_inactive(ctx) or frozen(ctx)


def _taken_by_another(ctx: DrainContext) -> StepResult | None:
    """An instance that AWS has begun to terminate may run its jobs for hours yet, so its drain goes on."""
    member = ctx.member
    if member and member.warm:
        ctx.update(may_return=True)
    if member and (member.live or (member.leaving and ctx.still_runs)):
        return None
    if member is None and ctx.instance is None and ctx.now < ctx.drain.started_at + TAG_LAG:
        # EC2 lists a terminated instance for about an hour, so this one is too new to be in every read.
        return ctx.wait("AWS to show the instance")
    if ctx.still_exists and (member is None or member.state == "aside"):
        return ctx.undo("someone detached the instance or put it on standby")
    ctx.update(phase="terminated", terminated_at=ctx.now, decrement=False, killed=ctx.drain.last_seen_work)
    return DONE


def _policy_inactive(ctx: DrainContext) -> StepResult | None:
    """A dry run undoes all of a policy's drains. Disabling the policy undoes all but an operator's."""
    drain = ctx.drain
    if drain.forced or drain.cause == "upgrade":
        return None
    stored = policy_once_named(ctx.ports, drain.policy, drain.started_at)
    policy = stored.policy if stored else None
    if policy and policy.dry_run:
        return ctx.undo(f"the policy {policy.name} has become a dry run")
    if policy and not policy.enabled and drain.cause != "operator":
        return ctx.undo(f"the policy {policy.name} has been disabled")
    return None


def frozen(ctx: DrainContext) -> StepResult | None:
    drain = ctx.drain
    if drain.forced:
        return None
    connection = drain.nodes.connection if drain.nodes else None
    stop = freezes.stop_for(
        ctx.ports, drain.policy, connection, growth=False, overrides=drain.overrides, named_at=drain.started_at
    )
    if stop and not stop.certain:
        raise OutsideError(stop.reason)
    return ctx.undo(stop.reason) if stop else None


def missing_instance_tag(ctx: DrainContext) -> str | None:
    """A tag added to a group does not propagate to instances that are already running."""
    if ctx.drain.forced or ctx.drain.marked:
        return None
    instance = ctx.instance
    return ctx.ports.deployment.missing_tag(instance.tags if instance else {})


def keep_requested(ctx: DrainContext) -> str | None:
    if ctx.drain.forced or ctx.group is None or ctx.member is None or not ctx.member.live:
        return None
    return request_to_keep(ctx.group, ctx.member, ctx.instance, in_cluster=ctx.drain.nodes is not None)


def missing_group_tag(ctx: DrainContext) -> str | None:
    """Without the group's tag the role may not terminate the instance, and after our own tag there is no undo."""
    missing = ctx.ports.deployment.missing_tag(ctx.group.tags) if ctx.group and not ctx.drain.forced else None
    return missing and f"group {ctx.drain.group} {missing}"


def reason_not_to_start(ctx: DrainContext, node: Node | None) -> str | None:
    return node_blocker(ctx, node) or keep_requested(ctx) or _cordoned_by_another(ctx, node) or _no_room(ctx, node)


def _cordoned_by_another(ctx: DrainContext, node: Node | None) -> str | None:
    chosen_by_us = ctx.drain.cause in (*CHOSEN_BY_A_TICK, "never-joined")
    by_another = node and node.cordoned and not ctx.drain.cordoned
    return "someone else has cordoned it" if by_another and chosen_by_us else None


def _no_room(ctx: DrainContext, node: Node | None) -> str | None:
    """Two groups of one cluster may each have counted on the other's room. The earlier drain keeps it."""
    ours = ctx.drain
    if not (ctx.cluster and node and node.jobs) or ours.marked or ours.cause not in CHOSEN_BY_A_TICK:
        return None
    drains = all_drains(ctx.ports)
    earlier = [one for one in drains if (one.started_at, one.instance) < (ours.started_at, ours.instance)]
    unseen = (one for one in earlier if one.group != ours.group and ours.started_at - one.started_at < UNSEEN_FOR)
    is_contested = any(one.nodes and ours.nodes and one.nodes.connection == ours.nodes.connection for one in unseen)
    if not is_contested and ctx.group and len(ctx.group.members) > LARGE_GROUP:
        return None
    others = [other for other in ctx.cluster.room() if other.id != node.id]
    room = inventory_of(Group(ours.group, 0, 0, 0), earlier, others).free_capacity()
    return None if all(map(room.place, largest_first(node.jobs))) else "the other nodes have no room for its work"


def node_blocker(ctx: DrainContext, node: Node | None) -> str | None:
    drain = ctx.drain
    if drain.forced:
        return None
    if drain.cause == "never-joined":
        return "it has joined the cluster after all" if node and (node.ready or node.jobs) else None
    if node is None:
        return "the cluster does not know it, so its work cannot be seen"
    if drain.seen_cordoned and not node.cordoned:
        return "someone else returned it to service"
    if node.jobs and not drain.moves_work:
        return node.drain_blocker or f"work has landed on it ({job_names(node)})"
    return node.drain_blocker


def job_names(node: Node) -> str:
    return words.listed([work.name for work in node.jobs])
