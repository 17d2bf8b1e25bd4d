"""Giving a drain or an upgrade an execution. The record comes first, so that the sweep finds one that never began."""

import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from slackwater.control.names import execution_name
from slackwater.ports import OutsideError, Ports
from slackwater.records.drains import Drain

# Only for the type, so that a cold start of `scale` does not build the upgrade's records.
if TYPE_CHECKING:
    from slackwater.records.upgrades import Upgrade

log = logging.getLogger(__name__)

R = TypeVar("R", Drain, "Upgrade")


def store_and_start(
    ports: Ports,
    record: R,
    title: tuple[str, str],
    start: Callable[[Ports, R], None],
    context: Callable[[R], Mapping[str, str]],
) -> R:
    """Any earlier execution of this record ends at its next step."""
    now = ports.clock()
    record = ports.store.put(record.but(execution=execution_name(*title, now), execution_started_at=now))
    try:
        start(ports, record)
    except OutsideError as error:
        log.warning("The sweep will start this %s: %s", record.kind, error, extra=context(record))
    return record
