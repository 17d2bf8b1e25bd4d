"""What else is going on, read once for all the policies of a tick. Each opens only the records that concern it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from slackwater.policy.model import Policy
from slackwater.ports import Ports
from slackwater.records.drains import Drain, group_in
from slackwater.records.operations import GroupHold, Pin


class Activity:
    def __init__(self, ports: Ports, policies: Sequence[Policy]) -> None:
        store, has_groups = ports.store, any(policy.group for policy in policies)
        self._now, self._pins = ports.clock(), store.unopened(Pin)
        self._holds = store.unopened(GroupHold) if has_groups else {}
        self._drains: dict[str, list[Callable[[], Drain]]] = defaultdict(list)
        for key, drain in store.unopened(Drain).items() if has_groups else ():
            self._drains[group_in(key)].append(drain)

    def pin_of(self, policy: str) -> Pin | None:
        pin = self._pins[policy]() if policy in self._pins else None
        return pin if pin and pin.until > self._now else None

    def hold_on(self, group: str) -> GroupHold | None:
        return self._holds[group]() if group in self._holds else None

    def drains_of(self, group: str) -> list[Drain]:
        return [drain() for drain in self._drains.get(group, ())]

    @cached_property
    def all_drains(self) -> list[Drain]:
        return [drain for group in self._drains for drain in self.drains_of(group)]
