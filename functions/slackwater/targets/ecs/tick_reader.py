"""Reads a cluster once for each tick, with a bounded number of calls.

The instances are read every time, and each says how much of it is in use. If an instance's known tasks do not add up to
that, or something about them has not been read, it gets `unread_work`. Packing then still knows its free space, and
scale-in cannot choose it.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from threading import Event, Lock

from slackwater.core.cluster import Node, Resources, Work
from slackwater.core.struct import Struct
from slackwater.platform.aws import aws_errors, chunks
from slackwater.platform.parallel import parallel_map, together
from slackwater.ports import OutsideError, required, stop_if_given_up
from slackwater.targets.ecs.api import Json
from slackwater.targets.ecs.cluster_api import ClusterApi
from slackwater.targets.ecs.convert import in_use, is_daemon, node_of, service_of, unread_work
from slackwater.targets.ecs.pending import pending_work
from slackwater.targets.ecs.placed import protectable, work_by_instance
from slackwater.targets.ecs.service_cache import ServiceCache
from slackwater.targets.ecs.task_cache import TaskCache

DEFINITIONS_A_TICK, PROTECTION_CALLS_A_TICK, INSTANCES_CHECKED_A_TICK = 40, 100, 3
# A tick may wait only six seconds. If ECS is slow, what can wait is left at these times, so that a launch does not.
LISTING_SECONDS, DETAIL_SECONDS = 3.5, 4.5


class Snapshot(Struct):
    nodes: Sequence[Node]
    pending: Sequence[Work]


class _Usage(Struct, frozen=False):
    amounts: Resources
    # Since when the known tasks have not added up to it.
    unexplained_since: float | None = None
    # What its tasks added up to when the instance's own list was read.
    checked_memory: float | None = None


class TickReader:
    def __init__(self, api: ClusterApi) -> None:
        self._api, self._tasks, self._lock = api, TaskCache(api), Lock()
        self._last: tuple[Event, Snapshot | OutsideError] | None = None
        self._usage: dict[str, _Usage] = {}
        self._services = ServiceCache(api)
        self._definitions: dict[str, Json] = {}

    def read(self, tick: Event) -> Snapshot:
        """A tick asks for the nodes and for the pending work, and one read answers both."""
        with self._lock:
            if self._last is None or self._last[0] is not tick:
                stop_if_given_up()
                try:
                    with self._api.paced(), aws_errors():
                        self._last = tick, self._read()
                except OutsideError as error:
                    self._last = tick, error
            return required(self._last[1])

    def _read(self) -> Snapshot:
        began, now = time.monotonic(), time.time()
        described, whole = together(
            self._read_instances_and_services,
            partial(self._tasks.list_more, began + LISTING_SECONDS),
        )
        instances, services = described
        changed, lagging = self._note_usage(instances), whole is None
        tasks = self._tasks.describe_more(changed) if whole is None else whole
        placed = [task for task in tasks if task.get("containerInstanceArn") in instances]
        placed.sort(key=lambda task: self._emptiness(task["containerInstanceArn"]))
        services |= self._api.services({name for name in map(service_of, placed) if name} - services.keys())
        pending = pending_work(services, tasks, self._definition, lagging=lagging)
        stop_at = began + DETAIL_SECONDS
        protection, _ = together(
            partial(self._read_protection, protectable(placed, services), stop_at),
            partial(self._read_definitions, placed, services, instances, stop_at),
        )
        protected, unasked = protection
        work = work_by_instance(placed, services, self._definitions, protected)
        unread = {
            task["containerInstanceArn"]
            for task in placed
            if task["taskDefinitionArn"] not in self._definitions or task["taskArn"] in unasked
        }
        unexplained = {arn for arn in instances if lagging and not self._adds_up(arn, work[arn])}
        for arn, usage in self._usage.items():
            usage.unexplained_since = (usage.unexplained_since or now) if arn in unexplained else None
        if time.monotonic() < stop_at:
            self._check(unexplained - unread)
        for arn in unread | unexplained:
            work[arn].append(unread_work(instances[arn], work[arn]))
        return Snapshot([node_of(one, work[arn]) for arn, one in instances.items()], pending)

    def _read_instances_and_services(self) -> tuple[dict[str, Json], dict[str, Json]]:
        """In this order, so that a task which is placed meanwhile is not both in use and pending."""
        instances = {one["containerInstanceArn"]: one for one in self._api.container_instances()}
        return instances, self._services.read()

    def _note_usage(self, instances: Mapping[str, Json]) -> set[str]:
        """Returns the instances whose usage has changed, or that have gone."""
        before, amounts = self._usage, {arn: in_use(one) for arn, one in instances.items()}
        same = {arn: usage for arn, usage in before.items() if usage.amounts == amounts.get(arn)}
        self._usage = {arn: same.get(arn) or _Usage(amounts[arn]) for arn in instances}
        return before.keys() - same.keys()

    def _emptiness(self, instance: str) -> tuple[float, str]:
        return self._usage[instance].amounts["memory"], instance

    def _adds_up(self, instance: str, work: Sequence[Work]) -> bool:
        """Every task takes some memory."""
        usage = self._usage[instance]
        return _memory(work) in (usage.amounts["memory"], usage.checked_memory)

    def _check(self, instances: Iterable[str]) -> None:
        """What a whole listing has not explained is a stopping task, or else a sum that ECS makes in another way."""
        listed = (arn for arn in instances if (self._usage[arn].unexplained_since or 0) <= self._tasks.complete_as_of)
        chosen = sorted(listed, key=self._emptiness)[:INSTANCES_CHECKED_A_TICK]
        found = parallel_map(lambda arn: self._api.tasks(containerInstance=arn), chosen)
        for arn, tasks in zip(chosen, found, strict=True):
            self._tasks.add(tasks)
            if all(task["taskDefinitionArn"] in self._definitions for task in tasks):
                self._usage[arn].checked_memory = _memory(work_by_instance(tasks, {}, self._definitions)[arn])

    def _read_protection(self, arns: Sequence[str], stop_at: float) -> tuple[set[str], set[str]]:
        """Returns the tasks that are protected, and those that there was no time or call left for."""
        protected, unasked = set[str](), set(arns)

        def ask(batch: list[str]) -> None:
            if time.monotonic() < stop_at:
                protected.update(self._api.protected(batch))
                unasked.difference_update(batch)

        parallel_map(ask, islice(chunks(arns, self._api.protection_batch), PROTECTION_CALLS_A_TICK))
        return protected, unasked

    def _read_definitions(
        self, tasks: Sequence[Json], services: Mapping[str, Json], instances: Mapping[str, Json], stop_at: float
    ) -> None:
        """A daemon's cannot wait, since it decides what a new instance offers. Tasks that have to move come next."""
        daemons = (task for task in tasks if is_daemon(services.get(service_of(task) or "", {})))
        moving = (task for task in tasks if instances[task["containerInstanceArn"]]["status"] == "DRAINING")
        urgent = dict.fromkeys(task["taskDefinitionArn"] for task in daemons)
        used = urgent | dict.fromkeys(task["taskDefinitionArn"] for task in (*moving, *tasks))
        self._definitions = {arn: one for arn, one in self._definitions.items() if arn in used}

        def fetch(arn: str) -> None:
            if arn in urgent or time.monotonic() < stop_at:
                self._definition(arn)

        parallel_map(fetch, [arn for arn in used if arn not in self._definitions][:DEFINITIONS_A_TICK])

    def _definition(self, arn: str) -> Json:
        found = self._definitions[arn] = self._api.definition(arn)
        return found


def _memory(work: Iterable[Work]) -> float:
    return sum(one.needs["memory"] for one in work)
