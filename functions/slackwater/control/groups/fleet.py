"""An Auto Scaling group: it grows by its desired capacity, and shrinks only through drains."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate

from slackwater.control import freezes
from slackwater.control.groups import at_risk, instance_watch, ownership, pending_work, scale_out, unlaunched, warm_pool
from slackwater.control.groups.scale_in import drain_instances
from slackwater.control.groups.surge import SurgeUnits, surge_in
from slackwater.control.groups.view import GroupView
from slackwater.control.lease import HeldLease, lease
from slackwater.control.tick.fleet import LAUNCH, Faults, ScalingPlan, within_target_limits
from slackwater.core import words
from slackwater.core.decision import Decision
from slackwater.core.struct import replace
from slackwater.ports import OutsideError
from slackwater.records.drains import Cause, Drain
from slackwater.records.scaling import GroupWatch

# A group that can launch does so within seconds. What it launches is drained like any other instance.
CANCEL_AFTER = 30
# Drains wait this long for a cancellation, which costs no running instance.
DRAINS_WAIT = 40
NO_SAFE_NODE = "the cluster cannot be read, so no node is known to be safe to drain"


class GroupFleet(GroupView):
    # The freezes that a pin overrides, where upkeep carries the pin out.
    overrides: tuple[str, ...] = ()

    @property
    def cancellable(self) -> int:
        since = self.watch.short_since
        is_due = self.outgoing or (since is not None and self.now - since >= CANCEL_AFTER)
        return self.group.cancellable if is_due else 0

    @cached_property
    def surge(self) -> SurgeUnits:
        return surge_in(self.ports, self.inventory, self.hold)

    @property
    def _replaceable(self) -> list[Drain]:
        return at_risk.replaceable(self.ports, self.target, self.inventory, self.drains, outgoing=self.outgoing)

    def why_not_ours(self) -> str | None:
        return ownership.check(self.ports, self.policy, self.group)[0]

    def plan(self, decision: Decision) -> ScalingPlan:
        why, claim = ownership.check(self.ports, self.policy, self.group)
        if why:
            return ScalingPlan(decision.held("target", why))
        decision = within_target_limits(decision, self.group.min, self.group.max, "the group's")
        if decision.action == "scale-out":
            decision = scale_out.within_free_places(self.ports, self.inventory, self.drains, decision)
        plan = ScalingPlan(decision, claim)
        if decision.action != "scale-in":
            return plan
        return self.held_by_upgrade(plan) or self._plan_scale_in(plan)

    def held_by_upgrade(self, plan: ScalingPlan) -> ScalingPlan | None:
        return plan.held("upgrade", f"scale-in waits for {self.hold.reason}") if self.hold else None

    def _plan_scale_in(self, plan: ScalingPlan) -> ScalingPlan:
        decision, surplus = plan.decision, plan.decision.current - plan.decision.desired
        if units := min(surplus, self.cancellable):
            plan, never = replace(plan, unlaunched=units), f"the {units} that never launched"
            if self._launches.are_quiet:
                cancelled = decision.limited(decision.current - units, LAUNCH, f"cancelling {never}")
                return replace(
                    plan, decision=cancelled if units < surplus else replace(cancelled, held_by=decision.held_by)
                )
            if self.now - self._launches.pause.started_at < DRAINS_WAIT:
                return plan.held(LAUNCH, f"launches are suspended for a moment, so that {never} can be cancelled")
        if self.cluster_fault:
            return plan.held("cluster", NO_SAFE_NODE)
        chosen = self.selector.choose(surplus, spare_ready=self.ready + self._kept_unjoined - decision.desired)
        if chosen.obstacle:
            decision = decision.limited(
                decision.current - self.inventory.units_of(chosen.victims), "drain", chosen.obstacle
            )
        if chosen.victims:
            decision = replace(decision, reason=f"{decision.reason}; draining {words.listed(chosen.victims)}")
        faults = self.instance_faults(chosen.exclusions)
        return replace(plan, decision=decision, victims=chosen.victims, surplus=surplus, faults=faults)

    # The methods below write to the table or to AWS.

    def store_owner(self, watch: GroupWatch) -> GroupWatch:
        if watch.claimed != self.group.id.key and not self.policy.dry_run:
            # This does not wait for the first change, so that a policy with nothing to do still keeps its group.
            with suppress(OutsideError):
                watch = replace(watch, claimed=None if self.claim() else self.group.id.key)
        return watch

    def store_owner_and_shapes(self, watch: GroupWatch) -> GroupWatch:
        watch = self.store_owner(watch)
        if self._unplaced:
            stored = pending_work.store_shapes(self.ports.store, self._unplaced, watch.shapes_digest)
            watch = replace(watch, shapes_digest=stored)
        return watch

    def apply(self, plan: ScalingPlan, held: HeldLease, overrides: tuple[str, ...]) -> None:
        if plan.decision.action == "scale-out":
            if warned := [drain.instance for drain in self._replaceable if drain.forced]:
                at_risk.launch_replacements(held, self.group.id, warned, plan.decision.desired)
            else:
                scale_out.grow(held, self.group.id, plan.decision.desired)
            if self._launches.are_paused:
                unlaunched.end_pause(held, self.group.id)
        elif plan.victims:
            drain_instances(
                held, self.policy, self.inventory, plan.victims, "scale-in", plan.decision.reason, overrides
            )
        else:
            unlaunched.lower(held, self.group, plan.unlaunched)

    def maintain(self, plan: ScalingPlan, report: Callable[[Faults], None], *, blind: bool) -> None:
        self.replace_at_risk()
        self.repair(plan.surplus, report)
        self._launches.set_paused(plan.unlaunched > 0 and plan.decision.held_by != "freeze")

    def cancel(self, units: int, *, moved: int = 0, at_once: bool = False) -> None:
        """Takes the next step towards cancelling that much capacity. With 0, it resumes any suspended launches.

        Up to `moved` of it goes to another group. That is no scale-in, so only what stops growth stops it.
        """
        units = min(units, self.group.cancellable if at_once else self.cancellable)
        if units > 0 and (self.hold or self.is_frozen(growth=False)):
            may_move = moved > 0 and not self.is_frozen(growth=True)
            units = min(units, moved, self.group.unlaunched - self.surge.awaited) if may_move else 0
        # No instance is chosen, so the cluster need not answer.
        is_wanted = units > 0 and not self.claim()
        if is_wanted and self._launches.are_quiet:
            with lease(self.ports, self.lease_name) as held:
                unlaunched.lower(held, self.group, units, despite_hold=self.hold is not None)
        else:
            self._launches.set_paused(is_wanted)

    def replace_at_risk(self) -> int:
        """Returns the units that an older group in a rollover has left to the newest."""
        drains = self._replaceable
        # A freeze of scale-in undoes the drain that follows a recommendation.
        if not all(drain.forced for drain in drains) and self.is_frozen(growth=False):
            drains = [drain for drain in drains if drain.forced]
        if not drains or self.claim() or self.is_frozen(growth=True):
            return 0
        instances = [drain.instance for drain in drains]
        with lease(self.ports, self.lease_name) as held:
            if not self.outgoing:
                at_risk.launch_replacements(held, self.group.id, instances)
                return 0
            for drain in drains:
                at_risk.give_up_place(self.ports, drain)
        return self.inventory.units_of(instances)

    def repair(self, surplus: int, report: Callable[[Faults], None]) -> None:
        """Answers hooks whose event was lost, and replaces instances that did not join."""
        self._answer_lost_hooks()
        warm_pool.wake_drains(self.ports, self.group, self._warm_pool, self.drains)
        if instance_watch.overdue(self.selector) and self.claim_for_upkeep(growth=False):
            late = instance_watch.replaceable(self.selector)
            report(faults := self.instance_faults(late.exclusions))
            # Those that are no longer wanted go first, and the rest on a later tick.
            totals = accumulate(self.inventory.members[one].weight for one in late.victims)
            unwanted = [one for one, total in zip(late.victims, totals, strict=True) if total <= surplus]
            self.drain(unwanted or late.victims, "never-joined", faults.get("join", ""), decrement=bool(unwanted))

    def claim(self) -> str | None:
        """Records the policy as the group's owner, or returns why it cannot be."""
        why, claim = ownership.check(self.ports, self.policy, self.group)
        if claim:
            self.ports.store.put(claim)
        return why

    def claim_for_upkeep(self, *, growth: bool) -> bool:
        """Returns whether upkeep may change the group. It reads the freezes, so call it just before each change."""
        return not (self.cluster_fault or self.hold or self.claim() or self.is_frozen(growth=growth))

    def is_frozen(self, *, growth: bool) -> bool:
        name, connection = self.policy.name, self.target.connection_name
        return freezes.stop_for(self.ports, name, connection, growth=growth, overrides=self.overrides) is not None

    def grow(self, wanted: int) -> None:
        with lease(self.ports, self.lease_name) as held:
            scale_out.grow(held, self.group.id, wanted)

    def drain(self, instances: Sequence[str], cause: Cause, reason: str, *, decrement: bool = True) -> None:
        if instances:
            with lease(self.ports, self.lease_name) as held:
                drain_instances(
                    held, self.policy, self.inventory, instances, cause, reason, self.overrides, decrement=decrement
                )

    def _answer_lost_hooks(self) -> None:
        """EventBridge does not promise to deliver Auto Scaling's events."""
        known = {drain.instance for drain in self.drains}
        warm, served = self._warm_members, set(self.earlier_watch.served)
        if warm and not isinstance(self.cluster, OutsideError):
            # An instance may have served although no evaluation saw it do so.
            served.update(node.instance_id for node in self.cluster or () if node.instance_id and node.jobs)
        members = (*self.group.members, *(one for one in warm if one.id in served))
        unanswered = [member.id for member in members if member.state == "held" and member.id not in known]
        if unanswered and (hook := self.ports.pool(self.group.location).hook(self.group.name)):
            # Imported here, because it loads the steps of a drain, which a tick rarely needs.
            from slackwater.control.drain.aws_terminations import hook_opened

            for instance in unanswered:
                hook_opened(self.ports, instance, hook.name, self.now, self.group.location)
