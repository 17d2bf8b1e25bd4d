"""Evaluates many policies side by side, each as soon as its own readings are in."""

import logging
import random
from collections import defaultdict
from collections.abc import Callable, Container, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from slackwater.control.history.record import write_history
from slackwater.control.policy_index import alarm_term, policies_with
from slackwater.control.table import readable_records
from slackwater.control.tick.dispatch import Tick, by_cluster
from slackwater.control.tick.evaluation import Evaluation
from slackwater.control.tick.faults import ALERT_AFTER, AT_MAX, PASSING, is_present
from slackwater.control.tick.fleet import LAUNCH
from slackwater.control.tick.parallel_reads import ParallelReads
from slackwater.control.tick.shard_writer import ShardWriter
from slackwater.control.tick.shared_records import SharedRecords
from slackwater.control.tick.state import load_state
from slackwater.control.tick.throttling import THROTTLED
from slackwater.core.settings import TICK_SECONDS
from slackwater.core.struct import Struct, replace
from slackwater.policy.model import Policy
from slackwater.ports import Conflict, OutsideError, Ports, R, RawItems
from slackwater.records.policies import StoredPolicy
from slackwater.records.scaling import PolicyState

log = logging.getLogger(__name__)

# After this long a policy goes ahead with what it has, and the rest counts as missing.
READ_SECONDS = 6
# A policy that is sized only by its cluster can do nothing without it, so it waits this long in all.
CLUSTER_READ_SECONDS = 18
EVALUATION_THREADS = 16
TABLE_THREADS = 5
# An evaluation that takes longer than this after the reads writes its own item, so that the others' are not kept back.
SHARD_WAIT_SECONDS = 2

PolicyAndState = tuple[Policy, PolicyState]


class TickReport(Struct):
    states: Sequence[PolicyState]
    # Policies that met an exception or a damaged item, and so could not store a fault of their own.
    failures: int

    def totals(self) -> dict[str, int]:
        return {
            "Ticks": 1,
            "DroppedTicks": 0,
            **capacity_metrics(self.states),
            "FailingPolicies": self.failures + sum(map(_is_failing, self.states)),
            "PoliciesAtMax": sum(map(_is_stuck_at_max, self.states)),
        }


def _is_failing(state: PolicyState) -> bool:
    lasting = (kind for kind, fault in state.faults.items() if fault.alerted)
    return any(kind not in PASSING for kind in lasting) or is_present(state.faults, THROTTLED)


def _is_stuck_at_max(state: PolicyState) -> bool:
    """Its alert comes sooner after another bad health, and the alarm must not."""
    fault = state.faults.get(AT_MAX)
    return fault is not None and fault.alerted and fault.seen_at - fault.since >= ALERT_AFTER[AT_MAX]


def capacity_metrics(states: Sequence[PolicyState]) -> dict[str, int]:
    return {
        "Wanted": sum(state.last.desired for state in states if state.last),
        "Ready": sum(state.ready for state in states if state.last),
        "Backlog": sum(state.backlog for state in states if state.last),
    }


def run_tick(ports: Ports, tick: Tick, hand_on: Callable[[Tick], bool] | None = None) -> TickReport:
    """`hand_on` starts a cluster's tick elsewhere, and returns whether it could."""
    with ThreadPoolExecutor(TABLE_THREADS) as pool:
        policy_items = _ask_for(ports, pool, StoredPolicy, tick)
        state_items = _ask_for(ports, pool, PolicyState, tick)
        shared = SharedRecords(ports, pool, tick)
        stored = {key: item for key, item in policy_items().items() if key not in tick.leaves_out}
        readable = readable_records(stored)
        policies, damaged = [one for one in readable if one.policy.enabled], len(stored) - len(readable)
        if hand_on:
            for keys in by_cluster(policies, ports.home):
                if hand_on(replace(tick, keys=(), leaves_out=(), node_policies=keys)):
                    policies = [one for one in policies if one.key not in keys]
        shared.read_for(policies, are_all=tick.shards == 1 and not tick.alarm_policies)
        loaded = _load_states(ports, policies, state_items(), shared)
        evaluated = _evaluate(ports, _to_evaluate(loaded, shared), shared)
        _leave_shard(ports, [one.key for one in readable if not one.policy.enabled], state_items(), shared)
    latest = {state.policy: state for state in (*(state for _, state in loaded), *evaluated.states)}
    return TickReport(list(latest.values()), damaged + len(policies) - len(loaded) + evaluated.failures)


def _ask_for(ports: Ports, pool: Executor, kind: type[R], tick: Tick) -> Callable[[], RawItems[R]]:
    parts = [pool.submit(ports.store.query_raw, kind, first, last) for first, last in tick.ranges]
    return lambda: {key: item for part in parts for key, item in part.result().items()}


def run_for_alarm(ports: Ports, name: str, arn: str, hand_on: Callable[[Tick], bool] | None = None) -> None:
    policies = policies_with(ports, alarm_term(name), alarm_term(arn))
    if keys := [one.key for one in policies if one.policy.enabled and {name, arn} & set(one.policy.alarms)]:
        run_tick(ports, Tick(int(ports.clock()), 0, 1, alarm_policies=keys), hand_on)


def _load_states(
    ports: Ports, policies: Sequence[StoredPolicy], states: RawItems[PolicyState], shared: SharedRecords
) -> list[PolicyAndState]:
    """A policy whose state or pin cannot be read is left out, since either may be what holds its count."""
    loaded = []
    for stored in policies:
        try:
            shared.pin_of(stored.policy.name)
            own = shared.states.of(states[stored.key]()) if stored.key in states else None
            loaded.append((stored.policy, load_state(ports, stored, own, shared.states)))
        except OutsideError:
            log.exception("The policy cannot be evaluated", extra={"policy": stored.policy.name})
    return loaded


def _leave_shard(ports: Ports, disabled: Sequence[str], states: RawItems[PolicyState], shared: SharedRecords) -> None:
    """The shard's item soon forgets a policy that is not evaluated, so its latest state moves to its own."""
    for key in disabled:
        with suppress(OutsideError):
            if key in states and (own := states[key]()).shard:
                ports.store.put(shared.states.of(own).updated(shard=""))


def _to_evaluate(loaded: Sequence[PolicyAndState], shared: SharedRecords) -> list[PolicyAndState]:
    if shared.tick.alarm_policies:
        # The series that were kept are older than whatever moved the alarm, so they are read again.
        return [(policy, state.updated(series={})) for policy, state in loaded]
    return [(policy, state.updated(tick=shared.tick.due)) for policy, state in loaded if _is_due(policy, state, shared)]


def _is_due(policy: Policy, state: PolicyState, shared: SharedRecords) -> bool:
    """A person who pins a count or lifts a freeze does not wait for a long interval, nor do suspended launches."""
    is_urgent = shared.pin_of(policy.name) or (state.last and state.last.held_by in ("freeze", LAUNCH))
    # A large cluster may take two reads, and the second can go on from the first only if it follows soon.
    is_urgent = is_urgent or is_present(state.faults, THROTTLED) or is_present(state.faults, "cluster")
    is_urgent = is_urgent or (policy.interval > TICK_SECONDS and _is_losing_spot(policy, state, shared))
    interval = TICK_SECONDS if is_urgent or _may_need_its_fallback(policy, state, shared) else policy.interval
    return shared.tick.due // interval > state.tick // interval


def _is_losing_spot(policy: Policy, state: PolicyState, shared: SharedRecords) -> bool:
    if policy.group and policy.group.rollover and state.watch.rollover_count is not None:
        return shared.may_be_losing_spot(policy.name)
    return shared.is_losing_spot(state.watch.claimed or "")


def _may_need_its_fallback(policy: Policy, state: PolicyState, shared: SharedRecords) -> bool:
    if not (policy.group and policy.group.fallback):
        return False
    watch, has_grown = state.watch, state.last is not None and state.last.action == "scale-out"
    is_in_use = watch.rollover_count is not None
    return bool(has_grown or watch.short_since or is_in_use or shared.has_drains(watch.claimed or ""))


def _evaluate(ports: Ports, loaded: list[PolicyAndState], shared: SharedRecords) -> TickReport:
    # Under throttling the last policies fail, so the order changes every time.
    random.shuffle(loaded)
    shared.read_drains_of(loaded)
    reads = ParallelReads()
    evaluations = [Evaluation(ports, reads, policy, state, shared) for policy, state in loaded]
    reads.start()
    patient = {one for one in evaluations if _waits_for_its_cluster(one.policy, shared)}
    with ExitStack() as stack:
        # Each account and region has threads of its own, so that writes which hang in one hold up no other.
        places = {policy.target.place for policy, _ in loaded}
        pools = {place: stack.enter_context(ThreadPoolExecutor(EVALUATION_THREADS)) for place in places}
        finishing = {
            one: pools[one.policy.target.place].submit(_finish, one) for one in _as_answered(evaluations, patient)
        }
        reads.cancel()
        wait(finishing.values(), SHARD_WAIT_SECONDS)
        lost, unwritten = _write_shard(ports, shared.shard) if shared.shard else (set(), 0)
    shared.throttles.store()
    states = {one: state for one, done in finishing.items() if not done.exception() and (state := done.result())}
    states = {one: state for one, state in states.items() if state.key not in lost}
    # Only now, so that no policy waits for another's history.
    with ThreadPoolExecutor(TABLE_THREADS) as pool:
        recording = [pool.submit(_record, ports, one) for one in states if one.has_more_to_record]
    ended: list[Future[Any]] = [*finishing.values(), *recording]
    failures = unwritten + sum(done.exception() is not None for done in ended)
    return TickReport(list(states.values()), failures)


def _write_shard(ports: Ports, shard: ShardWriter) -> tuple[set[str], int]:
    """Returns the keys of the states that were not stored, and how many of those are failures."""
    try:
        return shard.write(ports.clock()), 0
    except OutsideError:
        log.exception("The shard's states cannot be written")
        return set(shard.waiting), len(shard.waiting)


def _record(ports: Ports, evaluation: Evaluation) -> None:
    write_history(ports, evaluation.policy, evaluation.history)
    with _logging_failure(evaluation):
        evaluation.record_decision()


def _waits_for_its_cluster(policy: Policy, shared: SharedRecords) -> bool:
    measured = [check.node_metric for check in policy.checks if check.needs_reading]
    return bool(shared.tick.node_policies and measured and all(measured) and not shared.pin_of(policy.name))


def _as_answered(evaluations: Sequence[Evaluation], patient: Container[Evaluation]) -> Iterator[Evaluation]:
    late = yield from _answered_within(READ_SECONDS, evaluations)
    yield from (one for one in late if one not in patient)
    if waiting := [one for one in late if one in patient]:
        late = yield from _answered_within(CLUSTER_READ_SECONDS - READ_SECONDS, waiting)
        yield from late


def _answered_within(
    seconds: float, evaluations: Sequence[Evaluation]
) -> Generator[Evaluation, None, list[Evaluation]]:
    """Returns the others."""
    awaited = {evaluation: set(evaluation.futures) for evaluation in evaluations}
    waiting_on: dict[Future[Any], list[Evaluation]] = defaultdict(list)
    for evaluation, futures in awaited.items():
        for future in futures:
            waiting_on[future].append(evaluation)
    yield from (evaluation for evaluation, futures in awaited.items() if not futures)
    with suppress(TimeoutError):
        for future in as_completed(waiting_on, seconds):
            for evaluation in waiting_on[future]:
                awaited[evaluation].remove(future)
                if not awaited[evaluation]:
                    yield evaluation
    return [evaluation for evaluation, futures in awaited.items() if futures]


def _finish(evaluation: Evaluation) -> PolicyState | None:
    # A conflict means that another evaluation of the same policy got there first.
    with _logging_failure(evaluation), suppress(Conflict):
        return evaluation.finish()
    return None


@contextmanager
def _logging_failure(evaluation: Evaluation) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("The evaluation failed", extra={"policy": evaluation.policy.name})
        raise
