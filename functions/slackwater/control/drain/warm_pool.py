"""A drained instance that AWS returns to its warm pool will serve again, so it gets back what the drain took.

Its drain ends, and a second one that is only an undo takes its place. If AWS takes the instance again meanwhile, that
undo becomes a drain like any other.
"""

from slackwater.control.drain.context import DrainContext
from slackwater.control.drain.workflow import IN_WARM_POOL, start_drain
from slackwater.control.workflow.context import StepResult
from slackwater.ports import Ports
from slackwater.records.drains import Drain

RETURNED = "it has gone back to the warm pool"
# A tick wakes the drain as soon as the instance leaves the pool, so these polls matter only if its policy is off.
POOL_POLL = 240
# A cluster takes under a minute to notice that a node has stopped, and an instance a few minutes to hibernate.
STOPPING_SECONDS = 600
_KEPT = {"instance", "group", "policy", "revision", "trouble_since", "alerted"}
_TO_UNDO = {"settings", "nodes", "marked", "node_id", "cordoned", "seen_cordoned", "command_sent"}


def has_restarted(ctx: DrainContext) -> bool:
    """Whether it went through the pool between two steps. EC2's launch time is that of the latest start."""
    return ctx.drain.may_return and ctx.instance is not None and ctx.instance.launched_at > ctx.drain.started_at


def begin_return(ctx: DrainContext) -> StepResult:
    ctx.record_ending("returned", RETURNED)
    ctx.record = start_undo(ctx.ports, ctx.drain, ctx.now)
    return StepResult("handed-over", RETURNED)


def start_undo(ports: Ports, drain: Drain, now: float) -> Drain:
    kept = {name: getattr(drain, name) for name in _KEPT | _TO_UNDO}
    undo = Drain(**kept, cause="warm-pool", reason=RETURNED, started_at=now, deadline=now + STOPPING_SECONDS)
    return start_drain(ports, undo.updated(decrement=False, may_return=True).undone(RETURNED))


def await_stop(ctx: DrainContext) -> StepResult | None:
    """Returns None once the tags may go. A worker that still runs could take a job, and lose it in the stop."""
    member = ctx.member
    if not ctx.still_exists or (member and member.state == "terminating"):
        ctx.update(phase="terminated", terminated_at=ctx.now)
        return StepResult("resume", "the warm pool has terminated the instance")
    if member and member.warm and ctx.still_runs and _pool_state(ctx) != "Running":
        return ctx.wait("the instance to stop")
    return None


def await_service(ctx: DrainContext) -> StepResult | None:
    """Returns None once the cordon may go and the worker may start. A warm instance must get no work from us."""
    drain = ctx.drain
    if ctx.member is None or not ctx.member.warm:
        return None
    # A stopped instance starts its worker when it boots.
    worker_is_off = drain.command_sent and _pool_state(ctx) != "Stopped"
    node = ctx.node() if drain.nodes and drain.cordoned else None
    if not worker_is_off and not (node and node.ready):
        return None
    if not worker_is_off and not ctx.still_runs and not ctx.overdue:
        return ctx.wait("the cluster to see that its node has stopped")
    ctx.update(deadline=ctx.now + STOPPING_SECONDS)
    return ctx.wait(IN_WARM_POOL, POOL_POLL)


def _pool_state(ctx: DrainContext) -> str | None:
    return ctx.group.warm_pool.state if ctx.group and ctx.group.warm_pool else None
