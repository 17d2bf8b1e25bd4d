"""Drains for terminations that AWS starts. They are never undone, and leave the policy's count as it is."""

import logging

from slackwater.control.drain.context import DrainContext
from slackwater.control.drain.past_drains import past_drains_of
from slackwater.control.drain.retired import answer_hook
from slackwater.control.drain.terminate import HOOK_EVENT_LAG, complete_hook
from slackwater.control.drain.workflow import DRAINS, LONGEST_DEREGISTRATION, new_drain, start_drain
from slackwater.control.groups import find_group, ownership
from slackwater.control.table import retry_on_conflict
from slackwater.core.group import HOME, Group, HookSettings, Location, Member
from slackwater.core.tags import TERMINATION_TAG
from slackwater.ports import Damaged, OutsideError, Ports
from slackwater.records.drains import Cause, Drain, OpenHook, drain_key

log = logging.getLogger(__name__)

SPOT_NOTICE = 120
# Leaves time to complete the hook, or to tag and terminate, before AWS stops waiting.
MARGIN = 10
LONGEST_HOOK = 48 * 3600
TERMINATING = "the group is terminating the instance"


def hook_opened(ports: Ports, instance: str, hook_name: str, time: float, location: Location = HOME) -> None:
    member = _unterminated_member(ports, instance, location)
    settings = ports.pool(location).hook(member.group) if member else None
    if member is None or settings is None or settings.name != hook_name or _is_over(ports, member, time):
        return
    hook, deadline = OpenHook(settings.name, settings.heartbeat_timeout), time + settings.overall_timeout - MARGIN

    def respond(drain: Drain | None) -> None:
        if drain.hook if drain else answer_hook(ports, member, hook.name):
            return
        if drain and drain.past_return:
            # Our own termination fired the hook. Of two copies of the event, the one that stores this completes it.
            complete_hook(DrainContext(ports, ports.store.put(drain.updated(hook=hook))))
        else:
            _force_drain(ports, member, drain, "hook", TERMINATING, deadline, hook)

    retry_on_conflict(lambda: respond(_stored_drain(ports, member)))


def spot_warning(ports: Ports, instance: str, time: float, location: Location = HOME) -> None:
    member = _unterminated_member(ports, instance, location)

    def respond(drain: Drain | None) -> None:
        if member and not (drain and (drain.past_return or drain.cause == "spot")):
            deadline, hook = time + SPOT_NOTICE - MARGIN, drain.hook if drain else None
            _force_drain(ports, member, drain, "spot", "AWS is reclaiming the Spot instance", deadline, hook)

    if member:
        retry_on_conflict(lambda: respond(_stored_drain(ports, member)))


def take_over(ctx: DrainContext) -> bool:
    """Returns whether the drain continues in a new execution, because AWS has begun to terminate its instance."""
    drain = ctx.drain
    try:
        member = None if drain.past_return or drain.hook else ctx.member
    except OutsideError:
        # An undo has to work while the group cannot be read.
        return False
    if member is None or not member.leaving:
        return False
    if hook := _lost_hook(ctx):
        hook_opened(ctx.ports, drain.instance, hook.name, ctx.now, drain.location)
        return _stored_drain(ctx.ports, member) != drain
    if drain.phase == "undoing":
        # The hook has yet to fire, and shortens this deadline when it does.
        deadline = ctx.now + LONGEST_DEREGISTRATION + LONGEST_HOOK
        _force_drain(ctx.ports, member, drain, "hook", TERMINATING, deadline, None)
    return drain.phase == "undoing"


def _is_over(ports: Ports, member: Member, time: float) -> bool:
    """A reused instance outlives its hook, so a late copy of the event can find it warm, or at work again."""
    if not member.live:
        return member.state == "warm"
    # Until then, the group may not show that the instance is leaving.
    if ports.clock() >= time + HOOK_EVENT_LAG:
        return True
    return any(past.ending == "returned" for past in past_drains_of(ports.store, {member.id}, time))


def _lost_hook(ctx: DrainContext) -> HookSettings | None:
    """EventBridge does not promise to deliver Auto Scaling's events."""
    return ctx.pool.hook(ctx.member.group) if ctx.member and ctx.member.state == "held" else None


def _unterminated_member(ports: Ports, instance: str, location: Location) -> Member | None:
    """Returns None if the instance has gone, as it has when a duplicate event comes late."""
    member = ports.pool(location).member(instance)
    return member if member and member.state != "terminating" else None


def _stored_drain(ports: Ports, member: Member) -> Drain | None:
    """Replaces a damaged item with a new drain, because AWS will not wait for a person to repair it."""
    try:
        return ports.store.get(Drain, drain_key(member.group_id.key, member.id))
    except Damaged as error:
        log.warning("Replacing an item: %s", error)
        drain = _new_forced_drain(ports, member, "operator", "its item was damaged")
        return drain and drain.updated(revision=error.revision)


def _force_drain(
    ports: Ports, member: Member, drain: Drain | None, cause: Cause, reason: str, deadline: float, hook: OpenHook | None
) -> None:
    if drain and drain.forced:
        deadline = min(deadline, drain.deadline)
        cause, reason = ("spot", drain.reason) if drain.cause == "spot" else (cause, reason)
    if drain and drain.is_back_in_pool:
        drain = drain.updated(started_at=ports.clock())
    if drain and drain.undo_command_id:
        drain = drain.updated(command_id=None, undo_command_id=None)
    if drain := drain or _new_forced_drain(ports, member, cause, reason):
        phase = "draining" if drain.phase == "undoing" else drain.phase
        if hook or not (cause == "spot" and drain.has_replacement and drain.phase != "undoing"):
            drain = drain.updated(decrement=False, raised_to=None, replacement_requested=False)
        drain = drain.updated(cause=cause, reason=reason, deadline=deadline, hook=hook)
        drain = drain.updated(phase=phase, moves_work=True, undo_reason=None, gave_up=False, failed=False)
        # Use a new execution, because an earlier one may be waiting or dead.
        drain = start_drain(ports, drain)
        log.info("Draining, because %s", reason, extra=DRAINS.log_extra(drain))


def _new_forced_drain(ports: Ports, member: Member, cause: Cause, reason: str) -> Drain | None:
    """Returns None if there is nothing that we may drain. Without a policy, only a hook needs a response."""
    group = find_group(ports, member.group_id)
    if group is None or ports.deployment.missing_tag(group.tags) or _is_past_draining(ports, group, member, cause):
        return None
    policy = ownership.policy_of(ports, group)
    # Outside the stack's own account and region, a group without a policy may be another stack's.
    if policy.dry_run if policy else cause == "spot" or member.location != HOME:
        return None
    return new_drain(member, policy, cause, reason, ports.clock())


def _is_past_draining(ports: Ports, group: Group, seen: Member, cause: Cause) -> bool:
    """The group was read after the table, so it shows the work of a drain that has ended and left no item."""
    instance = seen.id
    member = next((one for one in group.members if one.id == instance), None)
    if member is None and seen.warm:
        member = ports.pool(group.location).member(instance)
        return member is None or not member.leaving
    if member is None or member.state == "terminating":
        return True
    if cause == "spot" and member.leaving:
        # Without a hook or a cluster, a drain ends while its instance is still leaving its load balancers.
        found = ports.pool(group.location).instances([instance]).get(instance)
        return found is not None and (found.gone or TERMINATION_TAG in found.tags)
    return False
