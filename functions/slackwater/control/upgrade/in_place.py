"""Upgrades a batch of nodes in place, with Run Command."""

from slackwater.control.drain.warm_pool import start_undo
from slackwater.control.drain.workflow import drain_of, new_drain
from slackwater.control.groups import find_group, ownership
from slackwater.control.upgrade.cluster_view import kind_of
from slackwater.control.upgrade.commands import BatchCommand, deployed_command
from slackwater.control.upgrade.context import Abort, UpgradeContext, without
from slackwater.control.upgrade.gate import unplaced_work
from slackwater.control.workflow.context import StepResult
from slackwater.core import words
from slackwater.core.cluster import Node
from slackwater.core.upgrade import compare, control_plane_trouble
from slackwater.policy.deployment import Command, Software
from slackwater.ports import Unavailable
from slackwater.records.upgrades import Step


def drain(ctx: UpgradeContext) -> StepResult:
    """Nothing has been installed yet, so a stop or a freeze sends the batch straight back to work."""
    stop = ctx.freeze()
    if stop and not stop.certain:
        raise Unavailable(stop.reason)
    if stop or ctx.upgrade.stop_reason:
        return ctx.go_to("return")
    awaited = {instance: what for instance in ctx.upgrade.batch if (what := _empty(ctx, instance))}
    for instance, what in awaited.items():
        return ctx.wait_or_abort(what, instance)
    if unplaced := unplaced_work(ctx):
        return ctx.wait_or_abort(f"the work that was moved: {unplaced}")
    return _go_to_command(ctx, "refresh")


def refresh(ctx: UpgradeContext) -> StepResult:
    return BatchCommand(_document(ctx, "refresh")).run(ctx) or _go_to_command(ctx, "install")


def install(ctx: UpgradeContext) -> StepResult:
    if ctx.upgrade.queue and (result := _await_other_servers(ctx)):
        return result
    command = _document(ctx, "install", packages=" ".join(_software(ctx).packages), version=ctx.upgrade.version)
    if result := BatchCommand(command).run(ctx):
        return result
    paused = tuple(one for one in ctx.upgrade.batch if one in ctx.upgrade.paused)
    return ctx.go_to("unpause", queue=paused) if paused else _go_to_command(ctx, "restart")


def unpause(ctx: UpgradeContext) -> StepResult:
    command = deployed_command(ctx, ctx.ports.deployment.upgrades.resume)
    return BatchCommand(command, "resumes").run(ctx) or _go_to_command(ctx, "restart")


def restart(ctx: UpgradeContext) -> StepResult:
    if ctx.upgrade.queue and (result := _await_other_servers(ctx)):
        return result
    settings = ctx.ports.deployment.upgrades
    usual = _document(ctx, "restart", service=_software(ctx).service)
    if result := BatchCommand(deployed_command(ctx, settings.restart) if settings.restart else usual).run(ctx):
        return result
    return _go_to_command(ctx, "await-run") if settings.wait else ctx.go_to("verify")


def await_run(ctx: UpgradeContext) -> StepResult:
    return BatchCommand(deployed_command(ctx, ctx.ports.deployment.upgrades.wait)).run(ctx) or ctx.go_to("verify")


def verify(ctx: UpgradeContext) -> StepResult:
    for instance in ctx.upgrade.batch:
        if lack := _not_back(ctx, instance):
            return ctx.wait_or_abort(f"{instance} to come back at {ctx.upgrade.version}: {lack}", instance)
    return ctx.go_to("return", verified=True)


def return_to_service(ctx: UpgradeContext) -> StepResult:
    if not ctx.upgrade.verified:
        stop_evicting(ctx)
    if awaited := uncordon(ctx):
        return ctx.wait_or_abort(awaited)
    return ctx.batch_done(ctx.upgrade.batch if ctx.upgrade.verified else ())


def stop_evicting(ctx: UpgradeContext) -> None:
    """Someone else's cordon stays. Cordoning again stops our eviction, which would otherwise continue."""
    for instance in without(ctx.upgrade.batch, ctx.upgrade.cordoned):
        node = ctx.cluster.node(instance)
        if node and node.cordoned and node.jobs and drain_of(ctx.ports, instance) is None:
            ctx.cluster.cordon(node.id)


def uncordon(ctx: UpgradeContext) -> str | None:
    """Uncordons the nodes that this upgrade cordoned. One that is being drained waits for its drain to end."""
    for instance, node_id in ctx.upgrade.cordoned.items():
        drain = drain_of(ctx.ports, instance)
        if drain is None:
            _lift_cordon(ctx, instance, node_id)
        elif not (drain.past_return or drain.is_back_in_pool):
            continue
        elif not (drain.cordoned and drain.nodes):
            # The instance may serve again after a warm pool, so its drain takes over the cordon.
            # A drain without a policy does not know the cluster.
            ctx.ports.store.put(drain.updated(cordoned=True, node_id=node_id, nodes=drain.nodes or ctx.upgrade.nodes))
        ctx.update(cordoned={other: node for other, node in ctx.upgrade.cordoned.items() if other != instance})
    return f"the drain of {words.listed(list(ctx.upgrade.cordoned))} to end" if ctx.upgrade.cordoned else None


def _lift_cordon(ctx: UpgradeContext, instance: str, node_id: str) -> None:
    """A node that went to a warm pool meanwhile must get no work there, so a drain lifts its cordon later."""
    if (member := ctx.pool.member(instance)) and member.state == "warm":
        group = find_group(ctx.ports, member.group_id)
        drain = new_drain(member, ownership.policy_of(ctx.ports, group) if group else None, "warm-pool", "", ctx.now)
        start_undo(ctx.ports, drain.updated(nodes=ctx.upgrade.nodes, cordoned=True, node_id=node_id), ctx.now)
    else:
        ctx.cluster.uncordon(node_id)


def _await_other_servers(ctx: UpgradeContext) -> StepResult | None:
    """The last health check may be minutes old. Installs wait too, because some packages restart their service."""
    if ctx.upgrade.batch[0] not in ctx.upgrade.servers:
        return None
    itself = ctx.view.server(ctx.upgrade.batch[0])
    trouble = control_plane_trouble([one for one in ctx.view.servers if one != itself], ctx.upgrade.voters - 1)
    return ctx.wait_or_abort(f"the other servers: {trouble}") if trouble else None


def _empty(ctx: UpgradeContext, instance: str) -> str | None:
    node = ctx.cluster.node(instance)
    if node is None:
        if instance in ctx.upgrade.servers:
            return None
        raise Abort("the cluster no longer knows it, so its work cannot be seen", instance)
    if not node.cordoned:
        ctx.update(cordoned=ctx.upgrade.cordoned | {instance: node.id})
        ctx.cluster.cordon(node.id)
        return f"the cordon on {instance} to take effect"
    if node.jobs:
        _evict(ctx, node)
    return f"{words.listed([work.name for work in node.jobs])} to leave {instance}" if node.jobs else None


def _evict(ctx: UpgradeContext, node: Node) -> None:
    """Evicts without a deadline, so that slow work is not killed."""
    if not any(work.protected for work in node.jobs):
        owners = {*ctx.upgrade.displaced, *(work.owner for work in node.jobs if work.movable)}
        ctx.update(displaced=tuple(sorted(owners)))
        ctx.cluster.evict(node.id, None)


def _not_back(ctx: UpgradeContext, instance: str) -> str | None:
    node, is_server = ctx.cluster.node(instance), instance in ctx.upgrade.servers
    if (node and not node.ready) or not (node or is_server):
        return "its node is not ready"
    server = ctx.view.server(instance) if is_server else None
    if is_server and (server is None or server.trouble):
        return f"it {server.trouble}" if server else "it is not among the cluster's servers"
    stale = [one.version for one in (node, server) if one and compare(one.version, ctx.upgrade.version) != 0]
    return f"it reports {stale[0] or 'no version'}" if stale else None


def _go_to_command(ctx: UpgradeContext, step: Step) -> StepResult:
    return ctx.go_to(step, queue=ctx.upgrade.batch)


def _software(ctx: UpgradeContext) -> Software:
    return ctx.ports.deployment.upgrades.software_of(kind_of(ctx.ports, ctx.upgrade))


def _document(ctx: UpgradeContext, name: str, **parameters: str) -> Command:
    document = f"{ctx.ports.document_prefix}-{name}"
    return Command(document=document, parameters={key: [value] for key, value in parameters.items()})
