"""The bucket is listed only when something may have changed, and whatever is unfinished is taken up within a minute."""

import json
from dataclasses import replace

import pytest

from slackwater.control.lease import lease
from slackwater.control.sync import reconcile
from slackwater.control.sync.run import compare, file_changed
from slackwater.control.sync.summary import COMPARE_EVERY, request_sync_if_due
from slackwater.ports import Unavailable
from slackwater.records.policies import StoredFile, StoredPolicy
from tests.support.account import fixed_check, service_policy


def watch_calls(world):
    calls = []
    world.wire.before.append(lambda call: calls.append(call.method))
    return calls


def put(world, name, count=1, key=None):
    """Returns the event's key and etag, and delivers nothing."""
    key, policy = key or f"{name}.json", service_policy(name, fixed_check(count), enabled=False)
    return key, world.bucket.write(key, json.dumps(policy).encode())


def counts(world):
    return {one.policy.name: one.policy.checks[0].strategy.value for one in world.store.query(StoredPolicy)}


def test_a_quiet_bucket_is_listed_on_the_schedule_alone_which_finds_a_lost_event(world):
    world.upload(b"{", "bad.json")
    world.advance(60)
    calls = watch_calls(world)
    world.advance(COMPARE_EVERY)
    assert (calls.count("etags"), calls.count("put"), request_sync_if_due(world.ports).rejected) == (1, 0, 1)
    put(world, "web")
    world.advance(COMPARE_EVERY)
    assert counts(world) == {"web": 1}


def test_a_waiting_file_goes_ahead_within_a_minute_though_the_request_after_the_freeze_is_lost(world):
    world.ask("freeze", reason="incident")
    world.invoke(file_changed, *put(world, "web"))
    world.advance(70)
    world.ask("unfreeze", management=True)
    world.events.clear()
    assert counts(world) == {}
    world.advance(60)
    assert counts(world) == {"web": 1}


def test_a_rejection_that_could_not_be_announced_is_within_a_minute(world):
    world.advance(10)
    world.fail("send", Unavailable("the topic is down"))
    world.upload(b"{")
    world.advance(5)
    world.wire.before.clear()
    world.advance(60)
    assert len(world.alerts.about("Policy file rejected")) == 1


def test_a_sync_that_failed_is_tried_again_within_a_minute(world):
    world.advance(10)
    world.fail("etags", Unavailable("S3 is down"))
    assert not world.attempt(file_changed, *put(world, "web"))
    world.wire.before.clear()
    world.advance(60)
    assert counts(world) == {"web": 1}


def test_new_settings_have_the_files_read_again(world):
    world.advance(10)
    request_sync_if_due(world.ports)
    assert world.events == []
    deployment = world.ports.deployment.model_copy(update={"connections": {}})
    request_sync_if_due(replace(world.ports, deployment=deployment))
    assert world.events == [(compare,)]


@pytest.mark.parametrize("moment", ["read", "delete"], ids=["during a pass", "after the last listing"])
def test_a_burst_of_events_shares_its_listings_and_none_is_lost(world, moment):
    events = []

    def burst(call):
        if call.method == moment and not events:
            events.extend(put(world, f"w{number}") for number in range(60))
            for event in events:
                world.invoke(file_changed, *event)

    world.wire.before.append(burst)
    calls = watch_calls(world)
    world.invoke(file_changed, *put(world, "first"))
    assert (len(counts(world)), calls.count("etags")) == (61, 4)
    calls.clear()
    for event in [*events, ("gone.json", None), ("notes.txt", "1")]:
        world.invoke(file_changed, *event)
    assert calls == ["get"] * 61


def test_an_event_during_a_sync_only_reads_four_items(world):
    with lease(world.ports, "the policy bucket"):
        world.invoke(file_changed, *put(world, "a"))
        calls = watch_calls(world)
        world.invoke(file_changed, *put(world, "b"))
        assert calls == ["get"] * 4


def test_a_sync_that_runs_out_of_time_is_continued(world):
    def slow(call):
        world.now += 5 * (call.method == "put")

    for number in range(15):
        put(world, f"w{number}")
    world.wire.before.append(slow)
    started = world.now
    world.invoke(compare)
    assert world.now - started <= 120
    assert len(counts(world)) < 15
    world.wire.before.clear()
    world.advance(65)
    assert [one.status for one in world.store.query(StoredFile)] == ["accepted"] * 15


def test_a_second_copy_of_every_file_is_rejected_whole(world):
    for folder in ("b", "a"):
        for number in range(30):
            put(world, f"w{number}", key=f"{folder}/{number}.json")
    world.invoke(compare)
    assert {(one.file[0], one.status) for one in world.store.query(StoredFile)} == {
        ("a", "accepted"),
        ("b", "rejected"),
    }


def test_a_move_that_waited_for_a_freeze_ends_well_although_it_spans_two_passes(world, monkeypatch):
    world.invoke(file_changed, *put(world, "web", key="old.json"))
    world.ask("freeze", reason="incident")
    world.bucket.delete("old.json")
    world.invoke(file_changed, *put(world, "web", key="new.json"))
    monkeypatch.setattr(reconcile, "FILES_IN_A_PASS", 1)
    world.ask("unfreeze", management=True)
    world.deliver()
    assert [one.file for one in world.store.query(StoredPolicy)] == ["new.json"]


def test_a_swap_goes_ahead_once_its_typo_is_corrected(world):
    put(world, "x", key="a.json")
    world.invoke(file_changed, *put(world, "y", key="z.json"))
    world.bucket.write("z.json", b"{")
    world.invoke(file_changed, *put(world, "y", 2, "a.json"))
    world.advance(COMPARE_EVERY)
    world.invoke(file_changed, *put(world, "x", 2, "z.json"))
    assert counts(world) == {"x": 2, "y": 2}
    assert len(world.alerts.about("Policy file rejected")) == 2


def test_a_freeze_that_lasts_for_one_pass_leaves_no_file_waiting(world):
    def freeze_for_the_pass(call):
        if call.method == "read" and not asked:
            asked.append(world.ask("freeze", reason="incident"))
        elif call.method == "etags" and len(asked) == 1:
            asked.append(world.ask("unfreeze", management=True))

    asked = []
    world.wire.before.append(freeze_for_the_pass)
    world.invoke(file_changed, *put(world, "web"))
    assert (len(asked), counts(world)) == (2, {"web": 1})
