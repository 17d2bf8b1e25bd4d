"""A tick from the queue, or an alarm that has changed: evaluate the policies concerned."""

import json
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from slackwater.control.scale.dispatch import Tick
from slackwater.control.scale.report import capacity_metrics
from slackwater.control.scale.tick import run_for_alarm, run_tick
from slackwater.handlers.runtime import logger, ports, publish


@logger.inject_lambda_context
def handler(event: dict[str, Any], context: LambdaContext) -> None:
    if "Records" not in event:
        run_for_alarm(ports(), event["detail"]["alarmName"], next(iter(event.get("resources", ())), ""))
        return
    # The queue delivers one tick at a time, so that no shard waits for another.
    for record in event["Records"]:
        _tick(Tick(**json.loads(record["body"])))


def _tick(tick: Tick) -> None:
    if tick.is_stale(ports().clock()):
        logger.warning("Dropped a stale tick", extra={"due": tick.due, "shard": tick.shard})
        return
    report = run_tick(ports(), tick)
    publish(report.totals())
    for state in report.states if ports().deployment.policy_metrics else ():
        publish(capacity_metrics([state]), policy=state.policy)
