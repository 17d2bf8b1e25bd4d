"""Keeps botocore's back-off after a throttled call from running into the next tick."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

# A tick that these throttle leaves the work to the next. It has no such remedy for its own table.
_SERVICES = ("auto-scaling", "ecs")

# For all threads, since a process runs one invocation at a time.
_end_by = float("inf")


@contextmanager
def back_off_for_at_most(seconds: float) -> Iterator[None]:
    global _end_by
    outer, _end_by = _end_by, monotonic() + seconds
    try:
        yield
    finally:
        _end_by = outer


def limit_back_off(client: Any) -> None:
    for service in _SERVICES:
        client.meta.events.register_first(f"needs-retry.{service}", _refuse_late_retry)


def _refuse_late_retry(attempts: int, response: Any = None, **_event: object) -> bool | None:
    """botocore waits up to a second after the first attempt, and twice that after the second."""
    is_throttled = response and "Throttl" in response[1].get("Error", {}).get("Code", "")
    return False if is_throttled and monotonic() + 2 ** (attempts - 1) > _end_by else None
