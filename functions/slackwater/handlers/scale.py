"""A tick from the queue, or an alarm that has changed: evaluate the policies concerned."""

import json
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from slackwater.control.tick.dispatch import Tick, ticks_in
from slackwater.control.tick.run import READ_SECONDS, capacity_metrics, run_for_alarm, run_tick
from slackwater.handlers.runtime import Context, Event, logger, ports, publish, wiring
from slackwater.platform.aws import chunks
from slackwater.platform.back_off import back_off_for_at_most
from slackwater.platform.stack_resources import invoke_async
from slackwater.ports import OutsideError

# Each needs a new connection, so with more shards than this, the invocations start one another.
INVOCATIONS_AT_ONCE = 20


@logger.inject_lambda_context
def handler(event: Event, context: Context) -> None:
    own_function = context.invoked_function_arn
    if "Records" in event:
        _start([tick for record in event["Records"] for tick in ticks_in(json.loads(record["body"]))], own_function)
    elif "tick" in event or "ticks" in event:
        _start(ticks_in(event.get("tick", event)), own_function)
    else:
        arn = next(iter(event.get("resources", ())), "")
        run_for_alarm(ports(), event["detail"]["alarmName"], arn, _hand_on_cluster)


def _start(ticks: Sequence[Tick], own_function: str) -> None:
    """Gives each shard an invocation, so that none waits for another. What cannot be handed on runs here."""

    def hand_on(part: Sequence[Tick]) -> bool:
        return _hand_on_cluster(part[0]) if len(part) == 1 and part[0].node_policies else _invoke(own_function, part)

    if len(ticks) > 1:
        parts = list(chunks(ticks, INVOCATIONS_AT_ONCE if len(ticks) > INVOCATIONS_AT_ONCE else 1))
        with ThreadPoolExecutor(INVOCATIONS_AT_ONCE) as pool:
            taken = pool.map(hand_on, parts)
        left = [part for part, is_taken in zip(parts, taken, strict=True) if not is_taken]
        # Twenty shards would not fit one tick, so each gets a try of its own.
        for part in (part for part in left if len(part) > 1):
            _start(part, own_function)
        ticks = [part[0] for part in left if len(part) == 1]
    for tick in ticks:
        if not tick.node_policies:
            evaluate(tick, _hand_on_cluster)
        elif not _hand_on_cluster(tick):
            evaluate(tick)


def _hand_on_cluster(tick: Tick) -> bool:
    return _invoke(wiring().environment.nodes_function, [tick])


def _invoke(function: str, ticks: Sequence[Tick]) -> bool:
    first = ticks[0]
    if first.is_stale(ports().clock()):
        return False
    event = {"tick": first.as_json()} if len(ticks) == 1 else {"ticks": [tick.as_json() for tick in ticks]}
    try:
        invoke_async(wiring().aws, function, event)
    except OutsideError as error:
        logger.warning("Could not start an invocation for a shard: %s", error, extra={"shard": first.shard})
        return False
    return True


def evaluate(tick: Tick, hand_on: Callable[[Tick], bool] | None = None) -> None:
    if tick.is_stale(ports().clock()):
        logger.warning("Dropped a stale tick", extra={"due": tick.due, "shard": tick.shard})
        publish({"DroppedTicks": 1})
        return
    # A cluster's read may outlast the tick anyway, and one throttled page would fail it.
    with back_off_for_at_most(math.inf if tick.node_policies else tick.due + READ_SECONDS - ports().clock()):
        report = run_tick(ports(), tick, hand_on)
    if tick.alarm_policies:
        # The metrics are summed over ticks, and this is not one.
        return
    publish(report.totals())
    for state in report.states if ports().deployment.policy_metrics else ():
        publish(capacity_metrics([state]), policy=state.policy)
