"""What must hold whatever happens. Writes are judged as they are made, and the state after every step."""

from collections import defaultdict

from slackwater.control.drain.workflow import IN_WARM_POOL
from slackwater.core.readings import QueueReading
from slackwater.core.tags import DRAINING_TAG, TERMINATION_TAG
from slackwater.records.drains import Drain
from slackwater.records.operations import FreezeBoard, GroupHold, LaunchPause
from slackwater.records.policies import StoredFile, StoredPolicy, policy_key
from slackwater.records.scaling import PastDecision, PolicyState
from slackwater.records.upgrades import Upgrade

SETTLE, SETTLE_POLL = 30, 10
# The fallback's name, and the `max` of the policy that has it.
SPARE, JOINT_MAX = "spare", 6
# Long enough for a crash to hold the lease, and for a slow launch to land.
TIME_TO_CANCEL = 150


class Broken(BaseException):
    """Not an Exception, so that no handler in the product can swallow it."""


def require(holds, invariant):
    if not holds:
        raise Broken(invariant)


class Invariants:
    def __init__(self, world, good_versions):
        self.world, self._good_versions = world, good_versions
        self.taken_by_aws, self.cordoned_by_people = set(), set()
        self._last_busy, self._busy_since = {}, {}
        self.pinned, self.calls_failed, self.file_was_deleted = set(), False, False
        # Instances that go whether or not their work has ended.
        self.doomed = set()
        self.hooks_may_go_unanswered = self.groups_are_unreachable = False
        self.falls_back, self._within_max_at = None, world.now
        # By group, when someone else lowered its count.
        self.lowered_by_others = defaultdict(list)
        self._retired, self._found_whole = set(), None
        # Only a policy names a group's cluster, so without one a node cannot be removed from it.
        self._drained_without_policy = set()

    def judge(self, call):
        judge = getattr(self, f"_on_{call.method}", None)
        if judge and call.port in ("pool", "workload", "cluster", "store", "commands"):
            judge(*call.args, **call.options)

    def expect(self, call):
        """Before a call that may fail."""
        if call.method == "get" and call.args[0] is FreezeBoard:
            self._notes["freezes"] = (self.world.wire.invocation.calls, None)

    def observe(self, call):
        """After a call whose answer has reached the caller."""
        if call.method == "get" and call.args[0] is FreezeBoard:
            self._notes["freezes"] = (self.world.wire.invocation.calls, self._freezes())
        elif call.method == "query_raw" and call.args[0] is PolicyState:
            self._notes["is a tick"] = True
            for state in self.world.store.query(PolicyState):
                if state.watch.rollover_count is not None:
                    self._notes["rollover count", state.policy] = state.watch.rollover_count
        elif call.method == "get" and call.args[0] is Drain and (drain := self.world.store.get(*call.args)):
            stored = self.world.store.get(StoredPolicy, policy_key(drain.policy))
            self._notes["phase"] = drain.phase
            self._notes["dry run"] = stored and stored.policy.dry_run and drain.cause != "upgrade"
        elif call.port == "source" and (queue := getattr(call.args[0][0].source, "queue", None)):
            self._notes[queue] = self.world.queues.readings[queue]

    @property
    def _notes(self):
        return self.world.wire.invocation.notes

    def _freezes(self):
        board = self.world.store.get(FreezeBoard, FreezeBoard.KEY) or FreezeBoard()
        return [freeze for freeze in board.freezes if freeze.holds(self.world.now)]

    def _require_unfrozen(self, what, *, growth, within):
        """Nothing can honour a freeze that lands after the last look, so that look must be `within` a few calls."""
        read_at, seen = self._notes.get("freezes", (-within - 1, None))
        require(self.world.wire.invocation.calls - read_at <= within, f"the freeze is read just before {what}")
        require(growth or seen is not None, f"an unreadable freeze stops {what}")
        require(all(growth and freeze.only for freeze in seen or ()), f"a freeze stops {what}")

    def _require_reading(self, policy):
        require(isinstance(self._notes.get(policy), QueueReading) or policy in self.pinned, "unknown is not zero")

    def _require_reason(self, policy):
        decisions = self.world.store.query(PastDecision, f"{policy}#", f"{policy}$")
        require(
            any(one.decision.action != "hold" and one.decision.time >= self.world.now - 15 for one in decisions),
            "every change has a reason",
        )

    def _on_resize(self, target, count, reason):
        growth = count >= self.world.services.counts[target.service]
        self._require_unfrozen("a resize", growth=growth, within=3)
        self._require_reason(target.service)
        if not growth:
            self._require_reading(target.service)

    def _on_set_desired(self, group, count):
        pool, growth = self.world.pool, count >= self.world.desired(group)
        launched = self.world.desired(group) - pool.missing(group)
        if growth and self._notes.get("phase") == "tagged" and "is a tick" not in self._notes:
            require(count <= launched or pool.stale.on, "a drain raises a count only to what has launched")
            return
        require(growth or count >= launched, "only capacity that never launched is cancelled")
        require(growth or "Launch" in pool.settings[group].suspended, "no count is lowered while the group can launch")
        self._require_unfrozen("a new count", growth=growth or self._is_move(group, count), within=20)
        if not growth:
            require(count >= launched + self._awaited_by_upgrade(group), "an upgrade keeps its surge")
        has_moved = group == self.falls_back and ("rollover count", group) in self._notes
        if not growth and not has_moved:
            self._require_reading({SPARE: self.falls_back, "plain": "plain"}.get(group, "workers"))

    def _is_move(self, group, count):
        """Whether the other group of the two has been asked for what is cancelled, or has yet to take it back."""
        units, first = self.world.desired(group) - count, self.falls_back
        if group == SPARE:
            return units <= self._notes.get(("rollover count", first), 0) - self.world.pool.units(first)
        return group == first and units <= self._size(SPARE)

    def _surge(self, group):
        surges = (one.surge for one in self.world.store.query(Upgrade) if one.active and one.surge)
        return next((one for one in surges if one.group_id.name == group), None)

    def _awaited_by_upgrade(self, group):
        if (surge := self._surge(group)) is None or not surge.raised:
            return 0
        live = {one.id for one in self.world.pool.live(group)}
        staying = live.intersection(surge.olds) - {one.instance for one in self.world.draining()}
        return len(staying) - len(live.difference(surge.members_before)) - len(self.world.pool.requested(group))

    def _require_joint_max(self):
        """If capacity came back now, would both groups launch the shortfall? Only a whole freeze may keep it so."""
        world, first = self.world, self.falls_back
        surge = sum(len(one.olds) for one in map(self._surge, (first, SPARE)) if one)
        going = {one.instance for one in world.draining()}
        leaving = sum(one.weight for name in (first, SPARE) for one in world.pool.live(name) if one.id in going)
        asked = world.desired(first) + world.desired(SPARE) - leaving - surge
        # The first group keeps trying for one instance.
        is_over = world.pool.missing(first) > 1 + surge and world.desired(SPARE) and asked > JOINT_MAX + 1
        if not (is_over and self._may_grow(first)):
            self._within_max_at = world.now
        require(world.now - self._within_max_at <= TIME_TO_CANCEL, "a group and its fallback share one max")

    def _may_grow(self, policy):
        stored = self.world.store.get(StoredPolicy, policy_key(policy))
        is_live = stored and stored.policy.is_live and stored.policy.group.fallback
        return is_live and all(freeze.only for freeze in self._freezes()) and not self.groups_are_unreachable

    def _on_put(self, record):
        if record.kind == "decision":
            decision = record.decision
            self._notes["decided", record.policy] = decision.desired
            # A heavy instance can take a group over the policy's max, and that is corrected.
            most = JOINT_MAX if record.policy == self.falls_back else decision.current
            self._notes["corrected to max", record.policy] = decision.current > decision.desired >= most
            kept = min(decision.wanted, decision.current, most)
            require(decision.desired >= kept, "a scale-in keeps what is wanted")
        if record.kind == "drained" and record.ending == "terminated":
            self._retired.add(record.instance)
        if record.kind == "drain" and record.revision is None:
            require(record.instance not in self._retired, "one termination is one drain")
        if record.kind == "drain" and record.forced and record.nodes is None and self.file_was_deleted:
            self._drained_without_policy.add(record.instance)
        if record.kind == "drain" and record.revision is None and record.cause in ("scale-in", "rollover", "fallback"):
            self._require_unfrozen("a new drain", growth=False, within=20)
            if not self._notes.get(("corrected to max", record.policy)):
                self._require_reading(record.policy)
            if record.cause != "rollover":
                self._require_surplus(record, self._decided(record.policy))

    def _decided(self, policy):
        """In a rollover a lower count is stored when it is decided, and carried out on later ticks."""
        if ("rollover count", policy) in self._notes and ("decided", policy) not in self._notes:
            return self._notes["rollover count", policy]
        self._require_reason(policy)
        return self._notes.get(("decided", policy), 0)

    def _require_surplus(self, drain, decided):
        pool = self.world.pool
        leaving = {one.instance for one in self.world.draining() if one.decrement and one.phase != "undoing"}
        pair = (self.falls_back, SPARE)
        groups = pair if drain.group_id.name in pair else [drain.group_id.name]
        going = sum(one.weight for name in groups for one in pool.live(name) if one.id in (drain.instance, *leaving))
        # A stale read cannot show such a change until the clock has taken two steps.
        lowered = (time for name in groups for time in self.lowered_by_others[name])
        unseen = sum(self.world.now - time < 10 for time in lowered) if pool.stale.view else 0
        size = sum(max(self._size(name), self._units_in_stale_read(name)) for name in groups)
        require(size + unseen - going >= decided, "no more drain than were decided")

    def _units_in_stale_read(self, group):
        """A weighted group's size goes by its instances, and a read may still show one that AWS has just taken."""
        pool = self.world.pool
        shown = pool.stale.view[1].values() if pool.stale.view and pool.settings[group].weights else ()
        live = [one for one in shown if one.group == group and one.live]
        return sum(one.weight for one in live if pool.machines[one.id].ended_by != "slackwater")

    def _size(self, group):
        pool, desired = self.world.pool, self.world.desired(group)
        return max(desired, pool.units(group)) if pool.settings[group].weights else desired

    def _has_size(self, name, wanted):
        """A weighted group has its size when it can spare none of its instances."""
        world = self.world
        if name == "web":
            return world.services.counts["web"] == wanted
        units, lightest = world.pool.units(name), min((one.weight for one in world.pool.live(name)), default=1)
        return self._size(name) == units and 0 <= units - wanted < lightest

    def _on_tag(self, instance, key, value):
        if key == TERMINATION_TAG and instance not in self.taken_by_aws:
            self._require_unfrozen("the tag", growth=False, within=2)
            require(not self._notes.get("dry run"), "a dry run terminates nothing")
            require(self.world.now - self._last_busy.get(instance, 0) >= SETTLE, "a node is empty for the settle time")

    def _on_untag(self, instance, key):
        machine = self.world.pool.machines[instance]
        require(
            TERMINATION_TAG not in machine.tags or machine.notes.get("has returned"),
            "the tag is the point of no return",
        )

    def _on_uncordon(self, node_id):
        require(node_id.removeprefix("node-") not in self.cordoned_by_people, "a person's cordon is left alone")
        machine, node = self.world.pool.machines[node_id.removeprefix("node-")], self.world.cluster.members.get(node_id)
        # Without a hook, AWS can put it in the pool before any read shows that it has left.
        seen = self.world.pool.member(machine.id)
        is_warm = machine.state == "warm" and not (self._may_lose_work(machine) and seen and seen.live)
        require(not (is_warm and node and node.ready), "a warm instance gets no work from us")

    def _on_evict(self, node_id, deadline):
        instance = node_id.removeprefix("node-")
        protected = any(task.work.protected and task.node == node_id for task in self.world.cluster.tasks)
        require(not protected or instance in self.taken_by_aws, "protected work is left alone")

    def _on_unprotect(self, group, instance):
        require(TERMINATION_TAG in self.world.pool.machines[instance].tags, "protection is left alone until the tag")

    def _on_terminate(self, instance, *, decrement):
        machine = self.world.pool.machines[instance]
        require(TERMINATION_TAG in machine.tags, "nothing is terminated untagged")
        require(instance in self.taken_by_aws or not self._is_busy(machine), "nothing is terminated undrained")
        require(machine.ended_by != "slackwater" or not decrement, "one termination decrements once")

    def _on_complete_hook(self, group, hook, instance):
        machine = self.world.pool.machines[instance]
        require(self._may_lose_work(machine) or not self._is_busy(machine), "a hook is held until the work has ended")

    def _may_lose_work(self, machine):
        return machine.id in self.doomed or (machine.id in self.taken_by_aws and self.hooks_may_go_unanswered)

    def _on_send(self, command, instance):
        if not command.document.endswith(("install", "restart")):
            return
        others = (until for server, until in self.world.control_plane.down_until.items() if server != instance)
        require(all(until <= self.world.now for until in others), "one server is down at a time")
        require(not self._is_busy(self.world.pool.machines[instance]), "a node is drained before it is upgraded")

    def _is_busy(self, machine):
        return (machine.protected and not machine.is_off) or any(
            task.node == f"node-{machine.id}" for task in self.world.cluster.tasks
        )

    def watch_work(self):
        """A job shorter than the settle time's poll can come and go unseen, and loses nothing by it."""
        now = self.world.now
        busy = (one.id for one in self.world.pool.machines.values() if one.state != "gone" and self._is_busy(one))
        self._busy_since = {instance: self._busy_since.get(instance, now) for instance in busy}
        self._last_busy |= {instance: now for instance, since in self._busy_since.items() if now - since >= SETTLE_POLL}

    def check(self):
        world = self.world
        for machine in world.pool.machines.values():
            require(machine.ended_by != "aws" or machine.id in self.taken_by_aws, "AWS never picks a victim")
            require(machine.hook_completions <= 1 or self.calls_failed, "a hook is completed once")
        for machine, _ in world.killed:
            require(self._may_lose_work(machine), "no running work is killed")
        if self.falls_back:
            self._require_joint_max()
        if any(group.warm_pool for group in world.pool.settings.values()):
            self._forget_earlier_service()
        self._require_whole_files()

    def _require_whole_files(self):
        stored = [list(self.world.store.items.get(kind.kind, {}).values()) for kind in (StoredFile, StoredPolicy)]
        if stored == self._found_whole:
            return
        files, policies = self._found_whole = stored
        for file in files:
            in_force = {one.policy.name: one.policy for one in policies if one.file == file.file}
            require(file.applying or not in_force or in_force in self._good_versions, "a file is in force whole")

    def _forget_earlier_service(self):
        """Every invariant applies again to an instance that is back at work from a warm pool."""
        world = self.world
        for machine in world.pool.machines.values():
            is_back = machine.member.live and machine.notes.get("has returned")
            if is_back and all(drain.instance != machine.id for drain in world.draining()):
                machine.notes["has returned"] = False
                self.taken_by_aws -= {machine.id} - self.doomed
                world.killed = [one for one in world.killed if one[0] is not machine]

    def at_rest(self, wanted):
        """What is still wrong, once the faults have stopped."""
        world = self.world
        sizes = {name: (world.desired(name), world.pool.units(name)) for name in wanted if name != "web"}
        sizes["web"] = (world.services.counts["web"],) * 2
        present = [machine for machine in world.pool.machines.values() if machine.state != "gone"]
        nodes = world.cluster.members.values()
        ours_gone = {
            one.id for one in world.pool.machines.values() if one.state == "gone" and TERMINATION_TAG in one.tags
        } - self._drained_without_policy
        # A worker or a node that would take work in the pool gets it back only when it leaves.
        parked = {one.instance: one for one in world.draining() if one.waiting_for == IN_WARM_POOL}
        parked = {id_: one for id_, one in parked.items() if world.pool.machines[id_].state == "warm"}
        running = [one for machine in world.machines for one in machine.running]
        in_use = {one.id for one in present if one.state == "warm"} | {one.instance_id for one in nodes if one.ready}
        wrong = {
            "every fleet reaches its size": {
                name: size for name, size in sizes.items() if not self._has_size(name, wanted[name])
            },
            "no drain is left": [one for one in world.draining() if one.instance not in parked]
            + running[len(parked) :],
            "no machine is left paused": [one.id for one in present if one.id in world.paused],
            "no hook is left open": [one.id for one in present if one.state == "held"],
            "no worker is left stopped": [one.id for one in present if one.notes.get("stopped") and one.member.live],
            "no hold is left": world.store.query(GroupHold) + world.store.query(LaunchPause),
            "every group can launch": [name for name, group in world.pool.settings.items() if group.suspended],
            "no instance is leaked": [one.id for one in present if one.tags.keys() & {DRAINING_TAG, TERMINATION_TAG}],
            "no node is left cordoned": [
                one.id for one in nodes if one.cordoned and one.instance_id in in_use - parked.keys()
            ],
            "no node is left behind": [node.id for node in nodes if node.instance_id in ours_gone],
            "every fault clears": [state.faults for state in world.states() if state.faults],
        }
        return {invariant: found for invariant, found in wrong.items() if found}
