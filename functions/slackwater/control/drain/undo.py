"""Returns a node to service. It reverses only what this drain did."""

from slackwater.control.drain import warm_pool
from slackwater.control.drain.context import DrainContext
from slackwater.control.workflow.context import StepResult
from slackwater.core.tags import DRAINING_TAG, TERMINATION_TAG
from slackwater.ports import CommandStatus, OutsideError


def undo(ctx: DrainContext) -> StepResult:
    if ctx.drain.phase == "undoing" and (until := ctx.drain.tag_may_appear_until):
        if ctx.is_tagged:
            ctx.update(phase="tagged", undo_reason=None, gave_up=False, failed=False)
        elif ctx.now < until:
            return ctx.wait("EC2 to show whether the instance was tagged")
    if ctx.drain.phase != "undoing":
        return StepResult("resume", "the instance has to go after all")
    if ctx.drain.is_back_in_pool:
        return _prepare_for_reuse(ctx)
    if _has_gone_to_the_pool(ctx):
        return warm_pool.begin_return(ctx)
    release(ctx)
    restart = _restart_worker(ctx)
    if restart.status == "running":
        return ctx.wait("the worker to start again")
    return _end(ctx, restart.output if restart.status == "failed" else None)


def _has_gone_to_the_pool(ctx: DrainContext) -> bool:
    """Without a hook, AWS can put it there between two steps. An undo has to work while the group cannot be read."""
    try:
        return ctx.member is not None and ctx.member.state == "warm"
    except OutsideError:
        return False


def _prepare_for_reuse(ctx: DrainContext) -> StepResult:
    if result := warm_pool.await_stop(ctx):
        return result
    _untag(ctx)
    ctx.update(marked=False)
    if result := warm_pool.await_service(ctx):
        return result
    release(ctx)
    if ctx.drain.command_sent and ctx.member and ctx.member.live:
        # SSM refuses a command for an instance that is still booting.
        restart = _restart_worker(ctx) if ctx.member.state == "running" else CommandStatus("running")
        if restart.status == "running":
            return ctx.wait("the worker to start again")
        if restart.status == "failed":
            return _end(ctx, restart.output)
    # The first drain has recorded the ending.
    ctx.ports.store.delete(ctx.drain)
    return StepResult("done", warm_pool.RETURNED)


def _untag(ctx: DrainContext) -> None:
    if ctx.drain.marked and ctx.still_exists:
        ctx.pool.untag(ctx.drain.instance, DRAINING_TAG)
        ctx.pool.untag(ctx.drain.instance, TERMINATION_TAG)


def release(ctx: DrainContext) -> None:
    """Removes our tags and our cordon."""
    drain, cluster = ctx.drain, ctx.cluster
    _untag(ctx)
    if cluster and drain.cordoned and drain.node_id:
        cluster.uncordon(drain.node_id)
    elif cluster and drain.seen_cordoned and (node := ctx.node()) and node.cordoned:
        # Someone else's cordon stays. Cordoning again stops our eviction, which would otherwise continue.
        cluster.cordon(node.id)


def _restart_worker(ctx: DrainContext) -> CommandStatus:
    drain = ctx.drain
    if not drain.command_sent or not ctx.still_runs:
        return CommandStatus("succeeded")
    restart = ctx.ports.deployment.undo_of(drain.settings.command)
    if restart is None:
        return CommandStatus("failed", f"the command {drain.settings.command} has no undo")
    # A stop that is still under way would take effect after the restart.
    if drain.command_id and ctx.commands.result(drain.command_id, drain.instance).status == "running":
        return CommandStatus("running")
    if drain.undo_command_id is None:
        ctx.update(undo_command_id=ctx.commands.send(restart, drain.instance))
    return ctx.commands.result(ctx.drain.undo_command_id or "", drain.instance)


def _end(ctx: DrainContext, not_restarted: str | None) -> StepResult:
    detail = ctx.drain.undo_reason or ""
    if not_restarted is not None:
        detail += f"; its worker was told to stop and has not been started again ({not_restarted})"
    if not ctx.drain.failed and not_restarted is None:
        ctx.end("undone", detail)
        return StepResult("done", detail)
    ctx.alert("was given up", f"The instance stays in its group: {detail}.{_extra_instance(ctx)}")
    ctx.end("failed", detail)
    return StepResult("failed", detail)


def _extra_instance(ctx: DrainContext) -> str:
    """Lowering the desired capacity would let AWS choose an instance, so the replacement stays."""
    drain = ctx.drain
    if not (drain.raised_to and ctx.group and ctx.group.capacity >= drain.raised_to):
        return ""
    others = ctx.pool.instances([member.id for member in ctx.group.live if member.id != drain.instance])
    newest = max(others, key=lambda one: others[one].launched_at, default="INSTANCE")
    return (
        " So does its replacement, until the policy scales in. Another `drain --replace` uses that replacement,"
        f" and `slackwater drain {newest}` retires it."
    )
