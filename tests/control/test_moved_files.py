"""A policy whose file is renamed stays in force throughout, however many passes that takes."""

import json

import pytest

from slackwater.control.sync import reconcile
from slackwater.control.sync.run import sync
from slackwater.ports import Refused
from slackwater.records.policies import StoredFile, StoredPolicy
from tests.support.account import service_policy

FILES = 12
both_orders = pytest.mark.parametrize(("old", "new"), ["ab", "ba"])


@pytest.fixture(params=["count", "time"])
def short_passes(request, world, monkeypatch):
    def slow(call):
        world.now += 0.1 * (call.method == "read")

    if request.param == "count":
        monkeypatch.setattr(reconcile, "FILES_IN_A_PASS", 4)
    else:
        monkeypatch.setattr(reconcile, "FILES_FETCHED_TOGETHER", 2)
        monkeypatch.setattr(reconcile, "READ_SECONDS", 0.5)
        world.wire.before.append(slow)


def write(world, folder, prefix="p"):
    for number in range(FILES):
        policy = service_policy(f"p{number}", enabled=False) | {"name": f"{prefix}{number}"}
        world.bucket.write(f"{folder}/{number}.json", json.dumps(policy).encode())


def delete(world, folder):
    for number in range(FILES):
        world.bucket.delete(f"{folder}/{number}.json")


def assert_moves_without_a_gap(world, folder):
    def ages():
        return {one.policy.target.identity: one.since for one in world.store.query(StoredPolicy)}

    before, passes = ages(), []
    world.now += 100
    world.alerts.clear()
    world.wire.before.append(lambda call: call.method == "etags" and passes.append(ages()))
    world.invoke(sync)
    assert len(before) == FILES
    assert len(passes) > 2
    assert passes == [before] * len(passes)
    assert {one.file[0] for one in (*world.store.query(StoredPolicy), *world.store.query(StoredFile))} == {folder}
    assert world.alerts.about("Policy removed") + world.alerts.about("Policy file rejected") == []


@both_orders
@pytest.mark.parametrize("prefix", ["p", "renamed"])
def test_a_renamed_folder(world, short_passes, old, new, prefix):
    write(world, old)
    world.invoke(sync)
    write(world, new, prefix)
    delete(world, old)
    assert_moves_without_a_gap(world, new)


@both_orders
def test_a_folder_that_is_deleted_after_its_copy_was_rejected(world, short_passes, old, new):
    for folder in (old, new):
        write(world, folder)
        world.invoke(sync)
    delete(world, old)
    assert_moves_without_a_gap(world, new)


@both_orders
def test_a_folder_that_was_renamed_during_a_freeze(world, short_passes, old, new):
    write(world, old)
    world.invoke(sync)
    world.ask("freeze", reason="incident")
    write(world, new)
    delete(world, old)
    world.invoke(sync)
    world.ask("unfreeze", management=True)
    assert_moves_without_a_gap(world, new)


def test_files_that_cannot_be_read_do_not_hold_up_a_deletion(world, short_passes):
    def refuse_slowly(call):
        if call.method == "read" and call.args[0].startswith("a/"):
            world.now += 15
            raise Refused("access denied")

    write(world, "b")
    world.invoke(sync)
    write(world, "a", "other")
    delete(world, "b")
    world.wire.before.append(refuse_slowly)
    for _ in range(FILES):
        world.invoke(sync)
    assert world.store.query(StoredPolicy) == []


def test_files_that_stay_rejected_do_not_hold_up_a_deletion(world, short_passes):
    world.upload(service_policy("web", enabled=False), "z.json")
    write(world, "a")
    write(world, "b")
    world.invoke(sync)
    world.bucket.delete("z.json")
    world.invoke(sync)
    assert {one.file[0] for one in world.store.query(StoredPolicy)} == {"a"}
    assert len(world.alerts.about("Policy file rejected")) == FILES


def test_files_that_stay_rejected_go_ahead_of_deletions_only_once(world, monkeypatch):
    monkeypatch.setattr(reconcile, "FILES_IN_A_PASS", 4)
    write(world, "a")
    for number in range(4):
        world.upload(service_policy("web", enabled=False), f"web{number}.json")
    world.invoke(sync)
    delete(world, "a")
    listings = []
    world.wire.before.append(lambda call: call.method == "etags" and listings.append(call))
    world.invoke(sync)
    assert len(world.store.query(StoredPolicy)) == 1
    assert len(listings) <= 6
