"""Turns the one-minute schedule into a tick every ten seconds for each shard."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from slackwater.core.settings import TICK_SECONDS
from slackwater.ports import Store
from slackwater.records.policies import StoredPolicy, hashed_range

# A shard must fit its tick on a seventh of a core, even when many of its policies act at once.
POLICIES_IN_A_SHARD = 50


@dataclass(frozen=True, slots=True)
class Tick:
    due: int
    shard: int
    shards: int
    # The first and last key. A tick that an earlier release queued has none.
    keys: Sequence[str] = ()

    @property
    def bounds(self) -> Sequence[str]:
        return self.keys or hashed_range(self.shard, self.shards)

    def is_stale(self, now: float) -> bool:
        """The next one is due, and will see more."""
        return now > self.due + TICK_SECONDS


def ticks_for_minute(store: Store, scheduled_at: float, now: float) -> list[Tick]:
    """Counted from the schedule's own time, so that jitter skips no tick. A late run still queues a whole minute."""
    first = math.ceil(max(scheduled_at, now - TICK_SECONDS + 1) / TICK_SECONDS) * TICK_SECONDS
    ranges = even_ranges(list(store.unopened(StoredPolicy)))
    dues = range(first, first + 60, TICK_SECONDS)
    return [Tick(due, shard, len(ranges), keys) for due in dues for shard, keys in enumerate(ranges)]


def even_ranges(keys: Sequence[str]) -> list[tuple[str, str]]:
    """They leave no gap, so a new policy is in one at once. No name has a space, so no policy is on a boundary."""
    shards = math.ceil(len(keys) / POLICIES_IN_A_SHARD)
    boundaries = [f"{keys[shard * len(keys) // shards - 1]} " for shard in range(1, shards)]
    return list(pairwise(["", *boundaries, ""]))
