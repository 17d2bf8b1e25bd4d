"""A service whose orchestrator chooses which copies stop."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from slackwater.control.lease import Held
from slackwater.control.scale.fleet import within_target_limits
from slackwater.control.scale.lookups import required
from slackwater.core.decision import Decision
from slackwater.core.readings import Reading
from slackwater.policy.targets import WorkloadTarget
from slackwater.ports import Capacity, NotNow, Workload
from slackwater.records.scaling import GroupWatch


@dataclass(frozen=True)
class WorkloadFleet:
    workload: Workload
    target: WorkloadTarget
    capacity: Capacity
    watch: GroupWatch = field(default_factory=GroupWatch)

    @property
    def current(self) -> int:
        return self.capacity.current

    @property
    def ready(self) -> int:
        return min(self.capacity.ready, self.capacity.current)

    @property
    def lease_name(self) -> str:
        return self.target.identity

    @property
    def faults(self) -> Mapping[str, str]:
        return {"target": self.capacity.off_limits} if self.capacity.off_limits else {}

    def readings(self) -> Mapping[str, Reading]:
        return {}

    def feasible(self, decision: Decision) -> Decision:
        if self.capacity.off_limits:
            return decision.held("target", self.capacity.off_limits)
        return within_target_limits(decision, self.capacity.min, self.capacity.max, "the target's")

    def apply(self, decision: Decision, held: Held, overrides: tuple[str, ...]) -> None:
        fresh = required(self.workload.read([self.target])[0])
        if fresh.current != decision.current:
            raise NotNow(f"the count has meanwhile become {fresh.current}")
        held.confirm()
        self.workload.resize(self.target, decision.desired, decision.reason)

    def tend(self, *, blind: bool) -> None:
        """The orchestrator replaces its own failed copies."""
