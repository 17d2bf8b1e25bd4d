"""A policy is found by its alarm, group or former name without reading the others."""

import pytest

from slackwater.control import policy_index
from slackwater.control.groups import find_group, ownership
from slackwater.control.renames import policy_once_named
from slackwater.control.sync.run import compare
from slackwater.control.tick.run import run_for_alarm
from slackwater.core.group import GroupId
from slackwater.records.policies import IndexEntry, StoredPolicy, SyncSummary
from tests.support.account import fixed_check, group_policy, service_policy
from tests.support.world.machines import Crash


def forbid_reading_every_policy(world):
    world.fail("query_raw", AssertionError("every policy was read"), lambda call: call.args == (StoredPolicy,))


def owner(world, group="workers"):
    policy = ownership.policy_of(world.ports, find_group(world.ports, GroupId(group)))
    return policy and policy.name


def test_an_alarm_evaluates_its_own_policy_and_reads_no_other(world):
    world.services.counts |= {"a": 1, "b": 1}
    world.upload([service_policy("a", fixed_check(3), alarms=["high"]), service_policy("b", fixed_check(3))])
    world.deliver()
    forbid_reading_every_policy(world)
    for alarm in ("someone else's", "high"):
        world.invoke(run_for_alarm, alarm, "arn")
    assert world.services.counts == {"a": 3, "b": 1}


@pytest.mark.parametrize("by_tags", [False, True])
def test_a_group_without_an_owner_is_matched(world, by_tags):
    for name in ("workers", "others"):
        world.pool.add(name, 1)
        world.pool.settings[name].tags |= {"env": "production", "pool": name}
    target = {"target": {"type": "asg", "tags": {"env": "production", "pool": "workers"}}} if by_tags else {}
    world.upload(group_policy(1) | {"dry_run": True} | target)
    world.deliver()
    forbid_reading_every_policy(world)
    assert (owner(world), owner(world, "others")) == ("workers", None)


def test_a_new_name_is_found_as_soon_as_its_policy_is_stored(world):
    def die(call):
        if call.method == "put" and call.args[0].kind == "policy":
            raise Crash

    world.upload(service_policy("old"))
    world.advance(5)
    world.upload(service_policy("old") | {"name": "new"})
    world.wire.after.append(die)
    world.deliver()
    forbid_reading_every_policy(world)
    assert policy_once_named(world.ports, "old", world.now - 1).policy.name == "new"
    assert policy_once_named(world.ports, "unknown", world.now) is None


def test_a_table_from_an_earlier_release_is_searched_whole_until_it_is_indexed(world):
    world.pool.add("workers", 1)
    world.upload(group_policy(1) | {"dry_run": True})
    world.deliver()
    for record in (*world.store.query(IndexEntry), *world.store.query(SyncSummary)):
        world.store.delete(record)
    assert owner(world) == "workers"
    world.advance(10)
    forbid_reading_every_policy(world)
    assert owner(world) == "workers"


def test_deleting_the_summary_has_a_missing_entry_rebuilt_within_a_minute(world):
    world.upload(service_policy(alarms=["high"], enabled=False))
    world.advance(70)
    (entry,) = world.store.query(IndexEntry)
    for record in (entry, *world.store.query(SyncSummary)):
        world.store.delete(record)
    assert len(list(policy_index.policies_with(world.ports, policy_index.alarm_term("high")))) == 1
    world.advance(60)
    assert [one.key for one in world.store.query(IndexEntry)] == [entry.key]


def test_the_comparison_mends_the_index_and_a_removed_policy_leaves_no_entry(world):
    world.upload(service_policy(alarms=["high"]))
    world.deliver()
    (entry,) = world.store.query(IndexEntry)
    world.store.delete(entry)
    world.invoke(compare)
    assert [one.key for one in world.store.query(IndexEntry)] == [entry.key]
    world.upload([])
    world.deliver()
    assert world.store.query(IndexEntry) == []


def test_a_term_that_many_share_finds_them_all(world, monkeypatch):
    monkeypatch.setattr(policy_index, "MOST_READS", 2)
    world.upload([service_policy(name, alarms=["high"]) for name in "abcde"])
    world.deliver()
    assert len(list(policy_index.policies_with(world.ports, policy_index.alarm_term("high")))) == 5
