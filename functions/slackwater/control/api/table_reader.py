"""Reads the table for display. It lists unreadable items instead of failing on them."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from slackwater.control.states import LatestStates
from slackwater.control.table import parse_records
from slackwater.ports import Damaged, R, RawItems, Store, UnreadableItem
from slackwater.records.base import Lease, Record
from slackwater.records.drains import Avoided, Drain
from slackwater.records.operations import FreezeBoard, GroupHold, Pin, UploadPass
from slackwater.records.policies import IndexEntry, StoredFile, StoredPolicy
from slackwater.records.scaling import GroupOwner, KnownShapes, PolicyState, ShardStates, Throttling

_REMEDIES = {
    Drain.kind: "delete the item, uncordon the node and remove the instance's slackwater:draining tag",
    FreezeBoard.kind: "nothing scales in until `slackwater freeze` or `slackwater unfreeze` replaces it",
    Pin.kind: "replace it with `slackwater scale`, or remove it with `--release`",
    StoredFile.kind: "it is replaced within 15 minutes",
    ShardStates.kind: "the next tick of its shard replaces it; if it stays, delete the item",
    Throttling.kind: "it is replaced when AWS next throttles these calls; or delete the item",
    IndexEntry.kind: "leave it, or delete it and then the `sync` item, which rebuilds the index",
    StoredPolicy.kind: "upload a changed version of its file",
}
# The kinds that `status` reads only to name the damaged ones.
UNSHOWN: tuple[type[Record], ...] = (FreezeBoard, Pin, UploadPass, GroupHold, GroupOwner, KnownShapes, Avoided, Lease)
# Each needs a connection, which takes more CPU time to open than a read does.
READS_AT_ONCE = 6


class TableReader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.errors: dict[tuple[str, str], UnreadableItem] = {}
        self.fetched: dict[type[Record], RawItems[Any]] = {}
        self._parsed: set[tuple[str, str]] = set()

    def fetch_together(self, whole: Sequence[type[Record]], newest: Mapping[type[Record], int]) -> None:
        """Reads several kinds at once, each as `scan` would, but parses an item only when it is asked for."""
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            asked = {kind: pool.submit(self._query, kind, newest.get(kind)) for kind in (*whole, *newest)}
        self.fetched |= {kind: items.result() for kind, items in asked.items()}

    def fetched_one(self, kind: type[R], key: str) -> R | None:
        self._parsed.add((kind.kind, key))
        items = self.fetched[kind]
        return next(iter(self.parse(kind, {key: items[key]} if key in items else {})), None)

    def each_fetched(self, kind: type[R]) -> Iterator[R]:
        return (record for key in self.fetched[kind] if (record := self.fetched_one(kind, key)))

    def scan(self, kind: type[R], first: str = "", last: str = "", *, newest: int | None = None) -> list[R]:
        """Returns the records in key order or, with `newest`, that many from the end backwards."""
        return self.parse(kind, self._query(kind, newest, first, last))

    def _query(self, kind: type[R], newest: int | None, first: str = "", last: str = "") -> RawItems[R]:
        return self._store.query_raw(kind, first, last, backwards=bool(newest), limit=newest)

    def parse(self, kind: type[R], items: RawItems[R]) -> list[R]:
        records, errors = parse_records(items)
        self.errors |= {(kind.kind, key): error for key, error in errors.items()}
        return records

    def get(self, kind: type[R], key: str) -> R | None:
        return next(iter(self.scan(kind, key, key)), None)

    def state(self, key: str) -> PolicyState | None:
        own = self.get(PolicyState, key)
        return own and LatestStates(self._store).of(own)

    def damaged(self) -> list[dict[str, str]]:
        for kind, items in self.fetched.items():
            for key in (key for key in items if (kind.kind, key) not in self._parsed):
                self.fetched_one(kind, key)
        return [
            {"kind": kind, "key": key, "message": str(error), "remedy": _remedy(kind, error)}
            for (kind, key), error in self.errors.items()
        ]


def _remedy(kind: str, error: UnreadableItem) -> str:
    if not isinstance(error, Damaged):
        return "deploy that release again"
    return _REMEDIES.get(kind, "delete the item from the table; its `pk` is the kind, and its `sk` the key")
