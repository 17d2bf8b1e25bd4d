"""Writes a plan to the table, and alerts on rejected files and removed policies."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from slackwater.control.lease import HeldLease
from slackwater.control.pins import Pins, is_same_target, pin_id
from slackwater.control.renames import PolicyNamer, target_of
from slackwater.control.sync.indexing import add_entries
from slackwater.control.sync.plan import Candidate
from slackwater.control.threads import for_each
from slackwater.core import words
from slackwater.policy.model import Policy
from slackwater.ports import OutsideError, Ports
from slackwater.records.operations import Pin
from slackwater.records.policies import DELETION, StoredFile, StoredPolicy, policy_key

log = logging.getLogger(__name__)

MOST_PROBLEMS_KEPT = 20
MINUTE = "minute"


def this_minute(ports: Ports) -> str:
    """Returns a basis that changes each minute, for a file that should be checked again."""
    return f"{MINUTE} {ports.clock() // 60:.0f}"


def _send_alert(ports: Ports, subject: str, message: str) -> bool:
    """A broken topic must not keep policies from taking effect."""
    try:
        ports.alerts.send(subject, message)
    except OutsideError as error:
        log.warning("Could not send the alert %r: %s", subject, error)
        return False
    return True


def apply(
    held: HeldLease,
    judged: Sequence[Candidate],
    bases: Mapping[str, str],
    files: Mapping[str, StoredFile],
    in_force: Sequence[StoredPolicy],
    damaged: Mapping[str, str],
) -> None:
    """`damaged` has the revisions of the damaged policy items, by key."""
    ports = held.ports
    accepted = {one.file: one for one in judged if one.status == "accepted"}
    records = {one.file: files.get(one.file) or StoredFile(file=one.file) for one in judged}

    def begin(file: str) -> None:
        held.confirm()
        records[file] = ports.store.put(records[file].updated(applying=accepted[file].version or DELETION))

    def finish(candidate: Candidate) -> None:
        held.confirm()
        _store_status(ports, candidate, records[candidate.file], bases[candidate.file])

    for_each(begin, list(accepted))
    _remove_damaged(held, accepted, records, damaged)
    _remove_missing(held, accepted, in_force)
    _write_policies(held, accepted, in_force)
    for_each(finish, judged)


def _remove_damaged(
    held: HeldLease, accepted: Mapping[str, Candidate], files: Mapping[str, StoredFile], damaged: Mapping[str, str]
) -> None:
    for file, candidate in accepted.items():
        for name in {*files[file].policies, *(policy.name for policy in candidate.content.policies)}:
            if revision := damaged.get(policy_key(name)):
                held.confirm()
                # Deleting takes only the key and the revision.
                named: dict[str, Any] = {"name": name}
                remains: dict[str, Any] = {"policy": Policy.model_construct(**named), "revision": revision}
                held.ports.store.delete(StoredPolicy.model_construct(**remains))
                log.warning("Removed the damaged item of a policy", extra={"file": file, "policy": name})


def _remove_missing(held: HeldLease, accepted: Mapping[str, Candidate], in_force: Sequence[StoredPolicy]) -> None:
    region = held.ports.home.region
    offered = {policy.name: target_of(policy, region) for one in accepted.values() for policy in one.content.policies}
    missing = [stored for stored in in_force if stored.file in accepted and stored.policy.name not in offered]
    targets = set(offered.values())
    # The others have only been renamed.
    if removed := [stored for stored in missing if target_of(stored.policy, region) not in targets]:
        lines = [f"{one.policy.name} ({one.policy.target.identity}), from {one.file}" for one in removed[:200]]
        effect = "These are no longer scaled. Their capacity stays as it is, and drains under way will end as usual."
        subject = f"Policy removed: {words.listed([one.policy.name for one in removed], 2)}"
        _send_alert(held.ports, subject, "\n".join([effect, "", *map(words.one_line, lines)]))

    def remove(stored: StoredPolicy) -> None:
        held.confirm()
        held.ports.store.delete(stored)

    for_each(remove, missing)


def _write_policies(held: HeldLease, accepted: Mapping[str, Candidate], in_force: Sequence[StoredPolicy]) -> None:
    existing, naming = {stored.policy.name: stored for stored in in_force}, PolicyNamer(held.ports, in_force)
    records = [naming.record_of(policy, file) for file, one in accepted.items() for policy in one.content.policies]
    pins = Pins(held.ports)
    after = records + [stored for stored in in_force if stored.file not in accepted]
    loose = [pin for pin in pins.live if not any(pins.holds(pin, stored) for stored in after)]

    def write(record: StoredPolicy) -> None:
        before = existing.get(record.policy.name)
        if before and (before.policy, before.file) == (record.policy, record.file):
            return
        pin = next(
            (one for one in loose if (pins.holds(one, before) if before else one.policy == record.policy.name)), None
        )
        keeps_pin = pin and before and is_same_target(held.ports, before.policy, record.policy)
        if pin and not keeps_pin:
            _alert_on_lost_pin(held.ports, pin, record.policy)
        add_entries(held, record, before)
        held.confirm()
        held.ports.store.put(record.updated(inherited_pin=pin_id(pin)) if pin and keeps_pin else record)

    for_each(write, records)


def _alert_on_lost_pin(ports: Ports, pin: Pin, policy: Policy) -> None:
    cause = f"{pin.by} pinned {pin.count} until {words.timestamp(pin.until)}, but the policy has another target"
    remedy = f"To pin {policy.target.identity}, run: slackwater scale {policy.name} {pin.count}"
    _send_alert(ports, f"Pin no longer applies: {policy.name}", words.one_line(f"{cause}. {remedy}"))


def _store_status(ports: Ports, candidate: Candidate, before: StoredFile, basis: str) -> None:
    content, is_accepted = candidate.content, candidate.status == "accepted"
    after = before.updated(
        etag=candidate.etag,
        status=candidate.status,
        checked_at=ports.clock(),
        policies=tuple(policy.name for policy in content.policies) if is_accepted else before.policies,
        errors=content.errors[:MOST_PROBLEMS_KEPT],
        warnings=content.warnings[:MOST_PROBLEMS_KEPT],
        has_optional_policies=bool(content.optional),
        waiting_for=candidate.waiting_for,
        basis=basis,
        applying=None,
        announced=True,
    )
    if not _alert_on_change(ports, before, after):
        after = after.updated(announced=False, basis=this_minute(ports))
    if is_accepted and candidate.etag is None:
        ports.store.delete(before)
    else:
        ports.store.put(after)
    log.info("The file is %s", candidate.status, extra={"file": candidate.file, "etag": candidate.etag})


def _alert_on_change(ports: Ports, before: StoredFile, after: StoredFile) -> bool:
    name = words.one_line(after.file)
    if after.errors and (not before.announced or (after.etag, after.errors) != (before.etag, before.errors)):
        kept = f"Its last good version stays in force, with {words.listed(before.policies)}."
        problems = "\n".join(words.one_line(str(problem)) for problem in after.errors)
        return _send_alert(
            ports,
            f"Policy file rejected: {name}",
            f"{problems}\n\n{kept if before.policies else 'Nothing has changed.'}",
        )
    if before.errors and not after.errors:
        _send_alert(
            ports,
            f"Policy file no longer rejected: {name}",
            f"{name} is now {after.status if after.etag else 'deleted'}.",
        )
    return True
