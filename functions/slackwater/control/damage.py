"""An item that cannot be read stops only what it belongs to."""

import logging

from slackwater.ports import R, Refused, Unopened

log = logging.getLogger(__name__)


def readable(records: Unopened[R]) -> list[R]:
    opened = []
    for open_record in records.values():
        try:
            opened.append(open_record())
        except Refused as error:
            log.error("Passed over an item: %s", error)
    return opened
