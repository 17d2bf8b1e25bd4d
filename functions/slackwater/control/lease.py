"""One writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from slackwater.ports import Conflict, NotNow, OutsideError, Ports
from slackwater.records.base import Lease

LEASE_SECONDS = 30
# Longer than one write to a fleet can take. The table's writes are retried for longer, but are conditional.
WRITE_SECONDS = 12


class Taken(NotNow):
    pass


@dataclass(frozen=True)
class Held:
    ports: Ports
    lease: Lease

    def confirm(self) -> None:
        """Call before each write. AWS cannot check the lease for us, so a writer that has been slow must stop."""
        if self.ports.clock() > self.lease.until - WRITE_SECONDS:
            raise Taken(f"the turn to change {self.lease.name} ran out")


@contextmanager
def lease(ports: Ports, name: str, seconds: float = LEASE_SECONDS) -> Iterator[Held]:
    held = _take(ports, name, seconds)
    try:
        yield Held(ports, held)
    finally:
        # A lease that cannot be given back runs out by itself.
        with suppress(OutsideError):
            ports.store.delete(held)


def group_lease(group: str) -> str:
    return f"asg {group}"


def _take(ports: Ports, name: str, seconds: float) -> Lease:
    now = ports.clock()
    previous = ports.store.get(Lease, name)
    if previous is None or previous.until <= now:
        with suppress(Conflict):
            return ports.store.put(Lease(name=name, until=now + seconds, revision=previous and previous.revision))
    raise Taken(f"another change to {name} is under way")
