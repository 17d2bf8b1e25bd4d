"""The steps before the point of no return: cordon the node, empty it, settle, and tag it."""

from contextlib import suppress

from slackwater.control.drain import stop_reasons
from slackwater.control.drain.context import DrainContext
from slackwater.control.drain.rebalance import await_ready_count
from slackwater.control.drain.stop_reasons import interruption, job_names
from slackwater.control.drain.workflow import all_drains, inventory_of
from slackwater.control.groups.scale_out import grow
from slackwater.control.lease import group_lease, lease
from slackwater.control.workflow.context import DONE, StepResult
from slackwater.core import words
from slackwater.core.cluster import Node
from slackwater.core.free_capacity import largest_first
from slackwater.core.tags import DRAINING_TAG, TERMINATION_TAG
from slackwater.ports import CommandStatus, OutsideError, Refused

# When AWS is taking the instance, protected work is left alone until this close to the end.
EVICT_PROTECTED_WITHIN = 300
MAX_NAMES = 50
SETTLE_POLL = 10
# Polls this far apart, after a crash or a stall, may have missed a job. The settle time then starts again.
MAX_POLL_GAP = 15
# A cluster that is always slow to answer must not keep an empty machine running.
MAX_RESTARTS = 3


def cordon(ctx: DrainContext) -> StepResult:
    if result := interruption(ctx):
        return result
    if ctx.drain.forced and ctx.overdue:
        return DONE
    if missing := stop_reasons.missing_instance_tag(ctx):
        return ctx.undo(f"the instance {missing}", failed=True)
    node = ctx.node()
    if reason := stop_reasons.reason_not_to_start(ctx, node):
        return ctx.undo(reason, gave_up=True)
    if result := await_replacement(ctx, node):
        return result
    ours = node is not None and (ctx.drain.cordoned or not node.cordoned)
    ctx.update(marked=True, node_id=node.id if node else ctx.drain.node_id, cordoned=ours)
    _tag(ctx, DRAINING_TAG)
    if node and ctx.cluster:
        ctx.cluster.cordon(node.id)
    return DONE


def empty(ctx: DrainContext) -> StepResult:
    return interruption(ctx) or _assess(ctx)


def tag(ctx: DrainContext) -> StepResult:
    """Checks the node again, blocks further cancels, and sets the termination tag. There is no undo after this."""
    result = interruption(ctx) or _assess(ctx)
    if result != DONE or ctx.drain.past_return:
        return result
    if reason := stop_reasons.keep_requested(ctx) or stop_reasons.missing_group_tag(ctx):
        return ctx.undo(reason, gave_up=True)
    ctx.update(phase="tagging", marked=True, waiting_for=None, may_return=_may_return(ctx))
    # Check again just before tagging, because a freeze may have started during this step.
    if stopped := stop_reasons.frozen(ctx):
        return stopped
    _tag(ctx, TERMINATION_TAG)
    ctx.update(phase="tagged")
    return DONE


def _may_return(ctx: DrainContext) -> bool:
    """Uses only what this step has read already."""
    if ctx.drain.forced or ctx.drain.may_return:
        return ctx.drain.may_return
    return ctx.group is not None and ctx.group.reuses_instances


def _assess(ctx: DrainContext) -> StepResult:
    drain = ctx.drain
    if drain.forced and ctx.overdue:
        return _out_of_time(ctx)
    node = ctx.node()
    if reason := stop_reasons.node_blocker(ctx, node):
        return ctx.undo(reason, gave_up=True)
    stopping = _stop_worker(ctx)
    if stopping.status == "failed" and not drain.forced:
        return ctx.undo(f"the command {drain.settings.command} failed: {stopping.output}", failed=True)
    if stopping.status == "failed":
        return _without_the_command(ctx, stopping.output)
    command = f"the command {drain.settings.command}" if stopping.status == "running" else None
    if not command and _only_work_that_came_back(ctx, node):
        return _out_of_time(ctx)
    awaited = command or _move_work(ctx, node) or _unplaced_work(ctx)
    return _not_empty(ctx, node, awaited) if awaited else settle(ctx)


def _only_work_that_came_back(ctx: DrainContext, node: Node | None) -> bool:
    """Such work never leaves, so it holds a hook for the policy's deadline and not for the hook's own limit."""
    drain, jobs = ctx.drain, node.jobs if node else ()
    is_late = drain.forced and ctx.now >= drain.started_at + drain.settings.deadline
    return is_late and bool(jobs) and all(work.came_back and not work.protected for work in jobs)


def _without_the_command(ctx: DrainContext, output: str) -> StepResult:
    """AWS is taking the instance, so there is no undo. Its worker gets the drain's usual time to finish."""
    drain = ctx.drain
    if not drain.command_failed:
        ctx.alert("could not stop the worker", f"The command {drain.settings.command} failed: {words.one_line(output)}")
        ctx.update(command_failed=True)
    node = ctx.node()
    if node and node.jobs:
        return _not_empty(ctx, node, job_names(node))
    if ctx.now < drain.started_at + drain.settings.deadline:
        return ctx.wait("a worker that could not be told to stop")
    return settle(ctx)


def _stop_worker(ctx: DrainContext) -> CommandStatus:
    if (command := ctx.command) is None:
        return CommandStatus("succeeded")
    if ctx.drain.command_id is None:
        ctx.update(command_sent=True)
        ctx.update(command_id=ctx.commands.send(command, ctx.drain.instance))
    return ctx.commands.result(ctx.drain.command_id or "", ctx.drain.instance)


def _move_work(ctx: DrainContext, node: Node | None) -> str | None:
    if node is None:
        return None
    if ctx.cluster and not node.cordoned:
        ctx.update(node_id=node.id, cordoned=True)
        ctx.cluster.cordon(node.id)
        return "the cordon to take effect"
    if ctx.cluster and not _spares_protected_work(ctx, node):
        owners = {*ctx.drain.displaced, *(work.owner for work in node.jobs if work.movable)}
        ctx.update(seen_cordoned=True, displaced=tuple(sorted(owners)))
        may_kill = ctx.drain.forced or ctx.drain.settings.on_deadline == "force"
        ctx.cluster.evict(node.id, ctx.drain.deadline if may_kill else None)
    return job_names(node) if node.jobs else None


def _spares_protected_work(ctx: DrainContext, node: Node) -> bool:
    return any(work.protected for work in node.jobs) and ctx.drain.deadline - ctx.now > EVICT_PROTECTED_WITHIN


def _unplaced_work(ctx: DrainContext) -> str | None:
    """A drain can complete although its work found no other place. Without a decrement, room appears only later."""
    if not (ctx.cluster and ctx.drain.displaced and ctx.drain.decrement):
        return None
    unplaced = sorted(ctx.cluster.unplaced(ctx.drain.displaced))
    return f"a new place for {words.listed(unplaced)}" if unplaced else None


def _not_empty(ctx: DrainContext, node: Node | None, awaited: str) -> StepResult:
    if not ctx.overdue:
        # A plain worker completes the hook itself when it is idle, with its protection still on.
        seen = [work.name for work in node.jobs] if node and ctx.cluster else []
        ctx.update(empty_since=None, last_seen_work=tuple(seen[:MAX_NAMES]))
        # While work is being moved, a freeze has to be noticed soon.
        only_a_job_runs = not ctx.cluster or bool(node and node.jobs and not any(one.movable for one in node.jobs))
        return ctx.wait(awaited, ctx.poll_seconds(only_a_job_runs=only_a_job_runs))
    if ctx.drain.settings.on_deadline == "force":
        _note_killed(ctx, node)
        return DONE
    deadline = words.duration(ctx.drain.settings.deadline)
    return ctx.undo(f"at the deadline of {deadline} it was still waiting for {awaited}", failed=True)


def _out_of_time(ctx: DrainContext) -> StepResult:
    with suppress(OutsideError):
        _note_killed(ctx, ctx.node())
    return DONE


def _note_killed(ctx: DrainContext, node: Node | None) -> None:
    command = ctx.drain.command_id
    stopping = command is not None and ctx.commands.result(command, ctx.drain.instance).status != "succeeded"
    jobs = tuple(work.name for work in node.jobs) if node else ()
    ctx.update(killed=jobs or (("a worker that had not stopped",) if stopping else ()))


def _tag(ctx: DrainContext, key: str) -> None:
    try:
        ctx.pool.tag(ctx.drain.instance, key, words.timestamp(ctx.now))
    except Refused:
        # An instance that AWS is terminating is drained even if we may not tag it.
        if not ctx.drain.forced:
            raise


def settle(ctx: DrainContext) -> StepResult:
    """Waits until the node has stayed empty for the settle time. It was found empty during this step."""
    drain, now = ctx.drain.updated(killed=(), last_seen_work=()), ctx.ports.clock()
    since = now if drain.empty_since is None else drain.empty_since
    if _missed_polls(ctx, now) and drain.settle_restarts < MAX_RESTARTS:
        drain, since = drain.updated(settle_restarts=drain.settle_restarts + 1), now
    remaining = since + drain.settings.settle - now
    if remaining <= 0:
        ctx.save(drain.updated(seen_empty_at=ctx.now))
        return DONE
    ctx.save(drain.updated(empty_since=since, seen_empty_at=ctx.now, waiting_for="the settle time"))
    pause = min(remaining, ctx.now + SETTLE_POLL - now)
    # The tag step makes the same checks, so the last wait can lead straight to it.
    outcome = "last-settle" if remaining <= SETTLE_POLL else "settle"
    return StepResult(outcome, f"empty, with {words.duration(remaining)} to settle", pause)


def _missed_polls(ctx: DrainContext, now: float) -> bool:
    drain = ctx.drain
    return drain.empty_since is not None and now - (drain.seen_empty_at or now) >= MAX_POLL_GAP


def await_replacement(ctx: DrainContext, node: Node | None) -> StepResult | None:
    """Returns None once the drain may continue."""
    drain = ctx.drain
    if drain.replace_up_to is None or drain.forced:
        return None
    if drain.cause == "rebalance":
        if result := await_ready_count(ctx):
            return result
    elif not drain.replacement_requested:
        with lease(ctx.ports, group_lease(drain.group_id)) as held:
            grow(held, drain.group_id, drain.replace_up_to)
        ctx.update(replacement_requested=True)
    if node and (result := _wait_for_a_place(ctx, node)):
        return result
    ctx.update(replace_up_to=None, deadline=ctx.now + drain.settings.deadline)
    return None


def _wait_for_a_place(ctx: DrainContext, node: Node) -> StepResult | None:
    drain, moving = ctx.drain, [work for work in node.jobs if work.movable]
    if not (moving and drain.nodes and ctx.cluster and ctx.group):
        return None
    timed_out = ctx.now >= drain.started_at + drain.nodes.join_timeout
    drains = all_drains(ctx.ports)
    # The whole cluster is read only once the group has the replacement.
    if not timed_out and inventory_of(ctx.group, drains).ready < (drain.replace_up_to or 0):
        return ctx.wait("its replacement to be ready")
    others = [other for other in ctx.cluster.room() if other.id != node.id]
    inventory = inventory_of(ctx.group, drains, others)
    has_room = all(map(inventory.free_capacity().place, largest_first(moving)))
    if has_room and (timed_out or inventory.ready >= (drain.replace_up_to or 0)):
        return None
    if not timed_out:
        return ctx.wait("its replacement to be ready")
    waited = words.duration(drain.nodes.join_timeout)
    return ctx.undo(f"no replacement was ready after {waited}, and the other nodes have no room", failed=True)
