"""A large cluster's pods are kept between reads, and are used only once they are known to be up to date."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest
import time_machine

from slackwater.ports import Unavailable
from slackwater.targets.kubernetes import api, connect, pod_cache, pod_lists
from tests.support.endpoints import FixedEndpoint
from tests.support.web_server import serving

NODE = {"metadata": {"name": "n"}, "spec": {}, "status": {}}


def pod(name, version=0):
    metadata = {"namespace": "jobs", "name": name, "resourceVersion": str(version)}
    return {"metadata": metadata, "spec": {"nodeName": "n", "containers": []}, "status": {}}


def event(kind, name, version):
    return json.dumps({"type": kind, "object": pod(name, version)}) + "\n"


class ModelServer:
    """Lists one pod to a page. `watches` holds the answer to each watch, and `failures` a status by kind of request."""

    def __init__(self):
        self.pods, self.version, self.watches, self.failures, self.asked = ["a", "b"], 10, [], {}, []

    def __call__(self, request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        if "/nodes" in request.path:
            return request.answer({"metadata": {}, "items": [NODE]})
        kinds = {"watch": "watch", "continue": "page", "resourceVersion": "cached list", "fieldSelector": "list"}
        kind = next((kind for name, kind in kinds.items() if name in query), "count")
        self.asked.append(f"watch {query['resourceVersion']}" if kind == "watch" else kind)
        if status := self.failures.pop(kind, None):
            return request.answer({"message": "no"}, status)
        if kind == "watch":
            return request.answer(self.watches.pop(0))
        index, version = map(int, query.get("continue", f"0 {self.version}").split())
        left = len(self.pods) - index - 1
        more = {"continue": f"{index + 1} {version}", "remainingItemCount": left} if left else {}
        return request.answer({"metadata": {"resourceVersion": str(version), **more}, "items": [pod(self.pods[index])]})

    def read(self):
        self.asked.clear()
        return sorted(work.name.removeprefix("jobs/") for work in self.cluster.nodes()[0].work)


@pytest.fixture
def server(monkeypatch):
    for module in (pod_cache, pod_lists):
        monkeypatch.setattr(module, "MANY_PODS", 1)
    with serving(model := ModelServer()) as web:
        model.cluster = connect(FixedEndpoint(kind="kubernetes", address=web.address)).cluster
        yield model


@pytest.fixture
def changed(server):
    assert server.read() == ["a", "b"]
    server.pods, server.version = ["b", "c"], 13
    return server


def test_watches_follow_each_other_until_one_reaches_the_present(changed):
    cut_short = event("ADDED", "c", 12)[:-9]
    bookmark = json.dumps({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "13"}, "spec": {}}}) + "\n"
    changed.watches = [event("DELETED", "a", 11) + cut_short, event("ADDED", "c", 12) + bookmark + "never read\n"]
    assert (changed.read(), changed.asked) == (["b", "c"], ["count", "watch 10", "watch 11"])
    assert (changed.read(), changed.asked) == (["b", "c"], ["count"])


@pytest.mark.parametrize(
    "watches",
    [[""], [event("DELETED", "a", 11), ""], ['{"type":"ERROR","object":{"status":"Failure","code":410}}\n'], ["<p>\n"]],
    ids=["silence", "short of the present", "too old", "no event"],
)
def test_a_watch_that_proves_nothing_is_followed_by_a_list(changed, watches):
    changed.watches = watches
    assert changed.read() == ["b", "c"]


def test_a_failed_watch_fails_the_read(changed):
    changed.failures["watch"] = 500
    with pytest.raises(Unavailable):
        changed.read()


def test_a_watch_that_fails_twice_gives_way_to_lists(changed):
    test_a_failed_watch_fails_the_read(changed)
    changed.failures["watch"] = 502
    assert changed.read() == ["b", "c"]
    changed.version = 14
    assert (changed.read(), changed.asked) == (["b", "c"], ["count", "cached list", "page"])


def test_a_role_without_watch_lists_and_tries_again_later(changed):
    changed.failures["watch"] = 403
    assert changed.read() == ["b", "c"]
    changed.version = 14
    assert (changed.read(), changed.asked) == (["b", "c"], ["count", "cached list", "page"])
    changed.version, changed.watches = 15, [event("ADDED", "d", 15)]
    with time_machine.travel(pod_cache.time.time() + pod_cache.REFUSED_SECONDS):
        assert changed.read() == ["b", "c", "d"]


def test_a_restored_cluster_is_listed_again(changed):
    changed.version = 5
    assert changed.read() == ["b", "c"]
    changed.pods = ["d", "e"]
    with time_machine.travel(pod_cache.time.time() + pod_cache.RELIST_SECONDS):
        assert changed.read() == ["d", "e"]


@pytest.mark.parametrize("expired", [False, True])
def test_an_interrupted_list_is_not_used_until_it_is_finished_and_up_to_date(server, expired):
    server.failures["page"] = 503
    with pytest.raises(Unavailable):
        server.read()
    server.version, server.watches = 11, [event("ADDED", "c", 11)]
    server.pods, server.failures = (["a", "b", "c"], {"page": 410}) if expired else (server.pods, {})
    assert server.read() == ["a", "b", "c"]
    assert ("cached list" in server.asked) is expired


def test_a_server_whose_cache_is_behind_is_asked_without_a_version(server):
    server.failures["cached list"] = api.CACHE_IS_BEHIND
    assert (server.read(), server.asked) == (["a", "b"], ["count", "cached list", "list", "page"])


def test_a_small_cluster_is_just_listed(server):
    server.pods = ["a"]
    server.read()
    assert (server.read(), server.asked) == (["a"], ["list"])
