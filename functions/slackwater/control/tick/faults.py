"""A lasting fault alerts once, and again when it clears. One that keeps coming back is one lasting fault."""

from collections.abc import Mapping
from contextlib import suppress

from slackwater.control.tick.throttling import THROTTLED
from slackwater.core.strategies.base import Diagnosis, Health
from slackwater.core.struct import replace
from slackwater.core.words import one_line, timestamp
from slackwater.ports import Alerts, OutsideError
from slackwater.records.scaling import Fault

AT_MAX, LATE, STALLED, NO_CAPACITY = "at max", "late", "stalled", "no capacity"
# The kinds that come from a decision's diagnosis. At most one is present at a time.
DIAGNOSED: Mapping[Health, str] = {"at-max": AT_MAX, "late": LATE, "stalled": STALLED, "no-capacity": NO_CAPACITY}
# Any burst can cause these for a while, so they have to last, and coming back does not count against them.
PASSING = (AT_MAX, LATE)

# Jobs are late for some minutes before a stall can be told and while it is made up for, and that is one incident.
ALERT_AFTER = {AT_MAX: 900, LATE: 480}
DEFAULT_ALERT_AFTER = 30
# Someone who was told of one bad health hears of the next within this time.
CHANGE_AFTER = 600
CLEAR_AFTER = {LATE: 300, STALLED: 120, NO_CAPACITY: 120}
QUIET_SECONDS = 60
# A failed reading this often is enough to keep the usual scale-in window from ever passing.
RECURS_WITHIN = 300
RETURNS_TO_ALERT = 2


def track_and_alert(
    alerts: Alerts, policy: str, before: Mapping[str, Fault], present: Mapping[str, Diagnosis], now: float
) -> dict[str, Fault]:
    """An alert that cannot be sent is tried again on the next evaluation."""
    faults = _tracked(before, present, now)
    for kind, fault in list(faults.items()):
        earlier = [other for other in faults.values() if other.alerted and _follows(fault, other)]
        is_due = is_lasting(kind, fault, now) or (earlier and now - fault.since >= CHANGE_AFTER)
        # Throttling has one alert for all the policies that it holds up.
        if is_due and not fault.alerted and kind != THROTTLED:
            with suppress(OutsideError):
                alerts.send(f"Policy {policy} needs attention ({kind})", _describe(policy, fault, earlier))
                faults[kind] = replace(fault, alerted=True)
    for kind, fault in list(faults.items()):
        if kind not in faults or not _has_cleared(kind, fault, now):
            continue
        # A policy that went from one bad health to another has not recovered. The later alerts tell of both.
        if later := [other for other in faults.values() if _follows(other, fault)]:
            if any(other.alerted for other in later):
                del faults[kind]
            continue
        with suppress(OutsideError):
            alerts.send(f"Policy {policy} has recovered ({kind})", _describe_recovery(fault, faults))
            faults = {key: other for key, other in faults.items() if key != kind and not _replaced(fault, other)}
    return faults


def is_lasting(kind: str, fault: Fault, now: float) -> bool:
    """Returns whether its alert has been sent, or is due."""
    has_lasted = now - fault.since >= ALERT_AFTER.get(kind, DEFAULT_ALERT_AFTER) or fault.returns >= RETURNS_TO_ALERT
    return fault.alerted or (has_lasted and not fault.absent)


def is_present(faults: Mapping[str, Fault], kind: str) -> bool:
    """Returns whether the last evaluation found it, even if it shares another's alert."""
    return any(kind in (key, *fault.includes) and not fault.absent for key, fault in faults.items())


def own_message(fault: Fault) -> str:
    """For reporting it again, when the faults that share its alert will add their messages again too."""
    return fault.message.partition("; ")[0] if fault.includes else fault.message


def _tracked(before: Mapping[str, Fault], present: Mapping[str, Diagnosis], now: float) -> dict[str, Fault]:
    kept = {kind: fault for kind, fault in before.items() if _worth_keeping(kind, fault, now)}
    seen: dict[str, Fault] = {}
    for kind, found in present.items():
        key = _told_as(kind, found.health, kept | seen, seen)
        if fault := seen.get(key):
            fault = replace(fault, message=f"{fault.message}; {found.cause}", remedy=fault.remedy or found.remedy)
        else:
            fault = _seen_again(key, kept[key], now) if key in kept else Fault("", _start(kind, kept, now), now)
            fault = replace(fault, message=found.cause, health=found.health, remedy=found.remedy)
        seen[key] = fault if kind in (key, *fault.includes) else replace(fault, includes=(*fault.includes, kind))
    return {kind: replace(fault, absent=True) for kind, fault in kept.items()} | seen


def _told_as(kind: str, health: Health, known: Mapping[str, Fault], seen: Mapping[str, Fault]) -> str:
    """Faults of one health that come together share an alert. One that comes later is news, and gets its own."""
    if kind in known or kind == THROTTLED:
        return kind
    for key, fault in known.items():
        come_together = key in seen and not fault.alerted
        # A diagnosis of no capacity only repeats a failed launch, or the like.
        repeats = NO_CAPACITY in (kind, key) and (fault.alerted or key in seen)
        if kind in fault.includes or (fault.health == health != "ok" and (come_together or repeats)):
            return key
    return kind


def _worth_keeping(kind: str, fault: Fault, now: float) -> bool:
    if kind in PASSING:
        return fault.alerted or not fault.absent or now - fault.seen_at < QUIET_SECONDS
    return fault.alerted or not fault.absent or now - fault.seen_at < RECURS_WITHIN


def _start(kind: str, kept: Mapping[str, Fault], now: float) -> float:
    """Time spent late and time spent at `max` add up, or a policy that alternates would never alert."""
    others = [kept[other] for other in PASSING if kind in PASSING and other in kept]
    return min((other.since for other in others if not other.alerted), default=now)


def _seen_again(kind: str, fault: Fault, now: float) -> Fault:
    if fault.absent and (fault.alerted or kind not in PASSING):
        gap = max(fault.longest_gap, min(now - fault.seen_at, RECURS_WITHIN))
        fault = replace(fault, since=fault.since if fault.alerted else now, returns=fault.returns + 1, longest_gap=gap)
    return replace(fault, seen_at=now, absent=False)


def _has_cleared(kind: str, fault: Fault, now: float) -> bool:
    return fault.alerted and now - fault.seen_at >= max(CLEAR_AFTER.get(kind, QUIET_SECONDS), 2 * fault.longest_gap)


def _follows(later: Fault, earlier: Fault) -> bool:
    """Whether one bad health is present in place of another."""
    return not later.absent and (_replaced(later, earlier) if later.alerted else _is_change(later, earlier))


def _replaced(later: Fault, earlier: Fault) -> bool:
    return _is_change(later, earlier) and later.since >= earlier.seen_at


def _is_change(later: Fault, earlier: Fault) -> bool:
    return earlier.absent and "ok" not in (later.health, earlier.health) and later.health != earlier.health


def _describe(policy: str, fault: Fault, earlier: list[Fault]) -> str:
    when = "Again at" if fault.returns >= RETURNS_TO_ALERT else "Since"
    lines = [f"{when} {timestamp(fault.since)}: {one_line(fault.message)}", ""]
    if fault.health != "ok":
        lines.append(f"Health: {fault.health}" + "".join(f", no longer {other.health}" for other in earlier[:1]))
    if fault.remedy:
        lines.append(f"Remedy: {fault.remedy}")
    return "\n".join([*lines, f"See: slackwater explain {policy}"])


def _describe_recovery(fault: Fault, faults: Mapping[str, Fault]) -> str:
    remaining = [kind for kind, other in faults.items() if other.alerted and not other.absent]
    still = f"\n\nThis has not: {', '.join(remaining)}" if remaining else ""
    return f"This has cleared: {one_line(fault.message)}{still}"
