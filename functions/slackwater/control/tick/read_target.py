"""Reads a policy's target, and builds a fleet from the responses."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from slackwater.control.tick.fleet import Fleet, ServiceFleet
from slackwater.control.tick.parallel_reads import ParallelReads, result
from slackwater.control.tick.shared_records import SharedRecords
from slackwater.core.group import Group
from slackwater.core.struct import Struct
from slackwater.policy.dependencies import target_errors
from slackwater.policy.model import Policy
from slackwater.ports import OutsideError, Ports, Refused, required
from slackwater.records.scaling import GroupWatch
from slackwater.targets import TargetSettings
from slackwater.targets.asg import AsgTarget

GROUPS_IN_A_CALL = 50
LATE_READ_SECONDS = 4


class TargetRead(Struct):
    futures: Sequence[Future[Any]]
    # Raises OutsideError if the target could not be read.
    fleet: Callable[[GroupWatch, float], Fleet]


def read_target(ports: Ports, reads: ParallelReads, policy: Policy, shared: SharedRecords) -> TargetRead:
    try:
        if policy.group:
            return _read_group(ports, reads, policy, policy.group, shared)
        return _read_service(ports, reads, policy.target)
    except OutsideError as error:
        cause = error
        return TargetRead((), lambda watch, now: required(cause))


def read_target_now(ports: Ports, policy: Policy, shared: SharedRecords) -> TargetRead:
    """For a tick that had not meant to read it."""
    reads = ParallelReads()
    target = read_target(ports, reads, policy, shared)
    reads.start()
    wait(target.futures, LATE_READ_SECONDS)
    reads.cancel()
    return target


def _read_service(ports: Ports, reads: ParallelReads, target: TargetSettings) -> TargetRead:
    workload = ports.workload(target)
    capacity = reads.batched(workload, workload.read, workload.batch_size, target.identity, target)
    return TargetRead([capacity], lambda watch, now: ServiceFleet(workload, target, required(result(capacity)), now))


def _read_group(
    ports: Ports, reads: ParallelReads, policy: Policy, target: AsgTarget, shared: SharedRecords
) -> TargetRead:
    # Imported here, so that a stack which scales only services starts sooner.
    from slackwater.control.groups.fleet import GroupFleet
    from slackwater.control.groups.pending_work import reads_pending_work
    from slackwater.control.groups.rollover import RolloverFleet

    for finding in target_errors(target, ports.home):
        raise Refused(str(finding))
    groups, fallback = _ask_for_groups(ports, reads, target, target.name), target.fallback
    second = _ask_for_groups(ports, reads, target, fallback.name) if fallback else None
    cluster = ports.cluster(target.nodes, target.locate(ports.home)) if target.nodes else None
    nodes = reads.single(cluster, "nodes", cluster.nodes) if cluster else None
    pending = reads.single(cluster, "pending", cluster.pending) if cluster and reads_pending_work(policy) else None

    def fleet(watch: GroupWatch, now: float) -> Fleet:
        found = target.without_fallback(required(result(groups)))
        if not found:
            raise Refused(f"there is no {target.identity}")
        seen = (result(nodes) if nodes else None, result(pending) if pending else ())

        def of(group: Group) -> GroupFleet:
            drains = shared.all_drains if cluster else shared.drains_of(group.id)
            hold, policies = shared.hold_on(group.id), shared.all_policies
            return GroupFleet(ports, policy, target, group, drains, hold, *seen, watch, now, policies)

        if fallback and second:
            # Imported here, because few policies have one.
            from slackwater.control.groups.fallback import with_fallback

            spare = next(map(of, required(result(second))), None)
            return with_fallback(of(found[-1]), spare, fallback, shared.pin_of(policy.name))
        newest = of(found[-1])
        older = [of(group) for group in found[:-1] if target.rollover and _needs_attention(ports, group, shared)]
        return RolloverFleet.of(newest, older) if older else newest

    return TargetRead([future for future in (groups, second, nodes, pending) if future], fleet)


def _needs_attention(ports: Ports, group: Group, shared: SharedRecords) -> bool:
    """A group that has been emptied can still have an instance that waits for a hook whose event was lost."""
    held = {member.id for member in group.members if member.state == "held"}
    if group.reuses_instances and not group.desired:
        with suppress(OutsideError):
            held |= {one.id for one in ports.pool(group.location).warm_members(group.name) if one.leaving}
    return bool(group.desired or (held and held - {drain.instance for drain in shared.drains_of(group.id)}))


def _ask_for_groups(ports: Ports, reads: ParallelReads, target: AsgTarget, name: str | None) -> Future[list[Group]]:
    """Without a name, it asks for the groups that have the target's tags."""
    location = target.locate(ports.home)
    pool = ports.pool(location)

    def named(names: Sequence[str]) -> list[list[Group]]:
        found = pool.groups(names)
        return [[found[name]] if name in found else [] for name in names]

    if name:
        return reads.batched(("named groups", location), named, GROUPS_IN_A_CALL, name, name)
    tags = target.tags or {}
    return reads.single(("tagged groups", location), target.identity, lambda: pool.groups_tagged(tags))
