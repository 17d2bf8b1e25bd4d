"""Keeps a large cluster's pods in a warm function, and catches up with a watch in place of listing them again."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from slackwater.ports import Refused, Unavailable, stop_if_given_up
from slackwater.targets.kubernetes.api import Event, Expired, Object, has_finished, version_of
from slackwater.targets.kubernetes.pod_lists import MANY_PODS, PodLists
from slackwater.targets.kubernetes.pods import Pod, name_of

# In case etcd was restored from a backup unseen.
RELIST_SECONDS = 3600
# A watch that is refused, or keeps failing, is tried again after this long.
REFUSED_SECONDS = 600


class PodCache:
    def __init__(self, lists: PodLists, parse: Callable[[Object], Pod]) -> None:
        self._lists, self._parse = lists, parse
        self._lock = threading.Lock()
        self._pods: dict[str, Pod] = {}
        # The resourceVersion that the pods are true for, and the rest of a list that was interrupted.
        self._version, self._continue = 0, ""
        self._listed_at = self._refused_at = -float("inf")
        self._failed_version = 0

    def read(self) -> list[Pod]:
        """Returns every unfinished pod that has a node, as it was at some moment after this call began, or raises."""
        with self._lock:
            if not (self._is_worth_updating() and self._update()):
                self._pods, self._version, self._continue, self._listed_at = {}, 0, "", time.time()
                self._list()
            return list(self._pods.values())

    def _is_worth_updating(self) -> bool:
        is_large, now = bool(self._continue) or len(self._pods) > MANY_PODS, time.time()
        is_recent = self._version > 0 and now - self._listed_at < RELIST_SECONDS
        return is_large and is_recent and now - self._refused_at >= REFUSED_SECONDS

    def _list(self) -> None:
        """Each page is kept as it comes, so a cluster that is too slow for one tick is read over several."""
        for page in self._lists.pages("spec.nodeName!=", self._continue):
            self._pods.update({name_of(pod): self._parse(pod) for pod in page["items"] or ()})
            self._version, self._continue = version_of(page), page["metadata"].get("continue", "")

    def _update(self) -> bool:
        """Returns whether the API server has shown that no change up to the present is missing."""
        try:
            if self._continue:
                self._list()
            present = self._lists.present_version()
            # A version that has fallen is of another cluster, or of one that was restored.
            return present >= self._version and self._watch_until(present)
        except Expired:
            return False

    def _watch_until(self, present: int) -> bool:
        while (before := self._version) < present:
            try:
                self._lists.watch(before, partial(self._apply, until=present))
            except (Refused, Unavailable) as error:
                stop_if_given_up()
                # One failure may be of a busy server, which a list would burden more.
                if isinstance(error, Unavailable) and self._failed_version != self._version:
                    self._failed_version = self._version
                    raise
                self._refused_at = time.time()
                return False
            if self._version <= before:
                return False
        return True

    def _apply(self, events: Iterator[Event], until: int) -> None:
        for change, pod in events:
            if change in ("ADDED", "MODIFIED") and pod["spec"].get("nodeName") and not has_finished(pod):
                self._pods[name_of(pod)] = self._parse(pod)
            elif change != "BOOKMARK":
                self._pods.pop(name_of(pod), None)
            self._version = version_of(pod)
            if self._version >= until:
                return
