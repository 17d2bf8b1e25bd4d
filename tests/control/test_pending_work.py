"""Nodes that finish starting late, and work that the scheduler does not place, on the model cluster."""

from dataclasses import replace

import pytest

from slackwater.core import join_times
from slackwater.core.cluster import DO_NOT_DISRUPT
from slackwater.core.shapes import Shape
from slackwater.ports import Damaged, Unavailable
from slackwater.records.scaling import KnownShapes
from tests.support.account import group_policy
from tests.support.world import NODES
from tests.support.world import cluster as model
from tests.support.world.cluster import NODE_SIZE

MINUTE, HOUR = 60, 3600
WITH_GPU = {"capacity": NODE_SIZE | {"gpu": 1}}


def pack(world, headroom=0, nodes=NODES, **more):
    strategy = {"type": "bin-pack", "headroom": headroom}
    check = {"name": "work", "source": {"type": "cluster", "metric": "pending-work"}, "strategy": strategy}
    world.upload(group_policy(check, nodes=nodes, **more))


def train(world, instance=None):
    task = world.cluster.run("train", instance)
    task.work = replace(task.work, needs={"gpu": 1, "memory": 1024})
    return task


def advance(world, seconds, *stages):
    """A stage is a node's age, and the details that it has from then on."""
    for _ in range(seconds // 5):
        for machine in world.pool.live("workers"):
            for age, details in stages:
                if world.now - machine.launched_at >= age and f"node-{machine.id}" in world.cluster.members:
                    world.cluster.change(machine.id, **details)
        world.advance(5)


def state(world):
    return world.state()


def alerts(world):
    return [len(world.alerts.about(f"{phrase} (pending)")) for phrase in ("needs attention", "recovered")]


@pytest.fixture
def refused(monkeypatch):
    """The ids of the nodes that the scheduler will not use, by a rule that Slackwater cannot see, or `all`."""
    ids, takes = set(), model._takes
    monkeypatch.setattr(model, "_takes", lambda node, work: not ids & {"all", node.id} and takes(node, work))
    return ids


@pytest.mark.parametrize("headroom", [0, 1])
def test_a_node_whose_gpu_comes_late_counts_as_starting(world, headroom):
    world.add_nodes("workers", 0)
    train(world)
    pack(world, headroom)
    world.advance(5 * MINUTE)
    assert (world.desired(), state(world).ready, world.draining()) == (1 + headroom, 0, [])
    advance(world, 10 * MINUTE, (390, WITH_GPU))
    assert (len(world.pool.machines), world.cluster.pending(), alerts(world)) == (1 + headroom, [], [0, 0])


def test_no_more_are_launched_while_new_nodes_wait_for_their_gpus(world):
    (first,) = world.add_nodes("workers", 1)
    world.cluster.change(first, **WITH_GPU)
    for _ in range(3):
        train(world)
    pack(world)
    advance(world, 10 * MINUTE, (390, WITH_GPU))
    assert (len(world.pool.machines), world.cluster.pending()) == (3, [])


@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.parametrize("early", [{}, {"pool": "a", "taint": ""}])
def test_a_label_may_come_late_and_a_taint_go_late(world, size, early):
    world.add_nodes("workers", size)
    for _ in range(size + 1):
        world.cluster.run(
            "web", one_per_node=True, placement_error=lambda traits: None if traits == {"pool": "a"} else "no"
        )
    pack(world)
    advance(world, 10 * MINUTE, (0, {"traits": early}), (390, {"traits": {"pool": "a"}}))
    assert (len(world.pool.machines), world.cluster.pending()) == (size + 1, [])


def test_a_node_that_leaves_before_its_gpu_comes_does_not_spoil_the_remembered_shape(world):
    (first,) = world.add_nodes("workers", 1)
    world.cluster.change(first, **WITH_GPU)
    pack(world)
    world.run_until(lambda: not world.instances())
    world.cluster.run("brief", lasts=MINUTE)
    world.run_until(world.instances)
    world.run_until(lambda: not world.instances())
    train(world)
    world.advance(20)
    assert world.desired() == 1


def test_a_wrong_remembered_shape_is_corrected_by_one_node(world):
    world.add_nodes("workers", 0)
    world.store.put(KnownShapes(group="workers", launch_template="", shapes=(Shape(NODE_SIZE, {}),)))
    train(world)
    pack(world)
    advance(world, 20 * MINUTE, (390, WITH_GPU))
    assert (len(world.pool.machines), world.cluster.pending()) == (1, [])
    assert world.store.get(KnownShapes, "workers").shapes[0].free["gpu"] == 1


def test_a_group_at_zero_finds_a_new_template_version_after_a_trial_has_failed(world):
    world.add_nodes("workers", 0)
    train(world)
    pack(world, interval="1m")
    world.advance(5 * HOUR)
    assert (len(world.pool.machines), world.desired(), alerts(world)) == (1, 0, [1, 0])
    advance(world, 90 * MINUTE, (0, WITH_GPU))
    assert (len(world.pool.machines), world.cluster.pending(), alerts(world)) == (2, [], [1, 1])


def test_a_cluster_that_could_not_be_read_is_read_again_before_a_long_interval_is_over(world):
    world.add_nodes("workers", 1)
    pack(world, interval="10m")
    world.advance(20)
    reads = []
    world.fail("nodes", Unavailable("no answer came in time"), lambda call: reads.append(world.now) or len(reads) == 1)
    world.advance(11 * MINUTE)
    assert [at - reads[0] for at in reads if at - reads[0] < 5 * MINUTE] == [0, 10]


def test_launching_stops_when_new_nodes_never_get_what_the_old_one_has(world):
    (first,) = world.add_nodes("workers", 1)
    world.cluster.change(first, **WITH_GPU)
    train(world, first)
    train(world)
    pack(world)
    world.advance(HOUR)
    assert (len(world.pool.machines), world.instances(), alerts(world)) == (3, [first], [1, 0])


@pytest.mark.parametrize("headroom", [0, 1])
def test_work_that_seems_to_fit_and_is_not_placed_gets_one_node(world, refused, headroom):
    refused.update(f"node-{instance}" for instance in world.add_nodes("workers", 1 + headroom))
    world.cluster.run("web")
    pack(world, headroom)
    world.advance(9 * MINUTE)
    assert len(world.pool.machines) == 1 + headroom
    world.run_until(lambda: "is tried for web" in world.reason(), within=2 * MINUTE)
    world.advance(20 * MINUTE)
    assert (len(world.pool.machines), world.cluster.pending(), alerts(world)) == (2 + headroom, [], [0, 0])


def test_a_trial_that_does_not_help_alerts_once_and_is_given_back(world, refused):
    refused.add("all")
    world.add_nodes("workers", 1)
    world.cluster.run("web")
    pack(world)
    world.advance(15 * MINUTE)
    assert (world.desired(), alerts(world)) == (2, [1, 0])
    world.cluster.down = True
    world.advance(5 * MINUTE)
    world.cluster.down = False
    world.advance(2 * HOUR)
    assert (len(world.pool.machines), world.desired(), alerts(world)) == (2, 1, [1, 0])
    assert "web seems to fit" in state(world).faults["pending"].message
    refused.clear()
    world.advance(3 * MINUTE)
    assert alerts(world) == [1, 1]


@pytest.mark.parametrize("change", [{"needs": {"memory": 2048}}, {"rules": "other"}])
def test_work_that_changes_gets_another_trial(world, refused, change):
    refused.add("all")
    world.add_nodes("workers", 1)
    task = world.cluster.run("web")
    pack(world)
    world.advance(30 * MINUTE)
    task.work = replace(task.work, **change)
    world.advance(12 * MINUTE)
    assert (len(world.pool.machines), alerts(world)) == (3, [1, 1])


def test_unplaced_work_alerts_when_no_node_can_be_tried(world, refused):
    refused.add("all")
    world.add_nodes("workers", 1)
    world.cluster.run("web")
    pack(world, max=1)
    world.advance(22 * MINUTE)
    assert alerts(world) == [1, 0]


def test_work_that_can_never_fit_alerts_and_launches_nothing(world):
    (first,) = world.add_nodes("workers", 1)
    world.cluster.run("web", first)
    world.cluster.run("giant", memory=64 * 1024)
    pack(world)
    world.advance(30 * MINUTE)
    assert (len(world.pool.machines), alerts(world)) == (1, [1, 0])
    assert "giant (it needs 65536 MiB of memory" in state(world).faults["pending"].message


def test_a_long_queue_at_the_maximum_is_not_given_up(world):
    world.add_nodes("workers", 0)
    for number in range(8):
        world.cluster.run(f"job{number}", memory=20 * 1024)
    pack(world, max=3)
    world.advance(30 * MINUTE)
    pack(world, max=10)
    world.advance(2 * MINUTE)
    assert (world.desired(), world.cluster.pending(), alerts(world)) == (8, [], [0, 0])


def test_a_damaged_remembered_shape_is_replaced(world):
    world.add_nodes("workers", 0)
    stored = world.store.put(KnownShapes(group="workers", launch_template="", shapes=()))

    def is_damaged(call):
        return KnownShapes in call.args and not world.store.get(KnownShapes, "workers").shapes

    world.fail("get", Damaged("the item cannot be read", stored.revision), is_damaged)
    world.cluster.run("web")
    pack(world)
    world.advance(2 * MINUTE)
    assert (world.cluster.pending(), len(world.store.get(KnownShapes, "workers").shapes)) == ([], 1)


def test_a_trial_node_that_helped_stays_until_its_work_leaves(world, refused):
    (old,) = world.add_nodes("workers", 1)
    world.cluster.run("db", old, memory=20 * 1024, lasts=9 * HOUR)
    refused.add(f"node-{old}")
    web = world.cluster.run("web")
    pack(world, nodes=NODES | {"select": "least-busy"})
    world.advance(HOUR)
    assert (world.desired(), world.cluster.pending(), world.drains.executions) == (2, [], {})
    world.cluster.tasks.remove(web)
    world.run_until(lambda: world.instances() == [old])
    assert state(world).watch.trial_work == {}


def test_a_kept_instance_that_never_joins_neither_starves_work_nor_keeps_an_idle_node(world):
    (kept,) = world.pool.add("workers", 1)
    world.pool.machines[kept].tags[DO_NOT_DISRUPT] = "true"
    world.pool.machines[kept].notes["joined"] = True
    world.join_seconds["workers"] = 30
    world.cluster.run("db", memory=20 * 1024)
    web = world.cluster.run("web", memory=20 * 1024)
    pack(world)
    world.advance(20 * MINUTE)
    assert (world.desired(), world.cluster.pending()) == (3, [])
    world.cluster.tasks.remove(web)
    world.run_until(lambda: world.desired() == 2)


def test_a_replacement_has_its_gpu_before_work_moves(world):
    (old,) = world.add_nodes("workers", 1)
    world.cluster.change(old, **WITH_GPU)
    train(world, old)
    pack(world)
    world.advance(10)
    world.ask("drain", instance=old, replace=True)
    pending = [advance(world, 10, (390, WITH_GPU)) or world.cluster.pending() for _ in range(60)]
    assert (any(pending), old in world.instances(), len(world.pool.machines)) == (False, False, 2)


def test_work_that_takes_a_replacement_does_not_displace_the_work_that_it_was_for(world):
    (old,) = world.add_nodes("workers", 1)
    world.cluster.run("web", old, memory=20 * 1024)
    world.join_seconds["workers"] = 120
    pack(world)
    world.advance(10)
    world.ask("drain", instance=old, replace=True)
    world.cluster.run("batch", memory=20 * 1024, lasts=HOUR)
    pending = {work.owner for _ in range(60) for work in world.advance(10) or world.cluster.pending()}
    assert (pending, old in world.instances(), world.desired()) == ({"batch"}, False, 2)


def test_a_large_group_stores_the_join_times_of_its_new_nodes_only(world, monkeypatch):
    monkeypatch.setattr(join_times, "MOST_TIMES", 2)
    for instance in (old := world.add_nodes("workers", 3)):
        world.cluster.run("web", instance, memory=20 * 1024)
    pack(world)
    world.advance(20)
    world.cluster.run("web", memory=20 * 1024)
    world.advance(300)
    assert set(world.state("workers").watch.joined_at) == set(world.instances()) - set(old) != set()
    world.advance(600)
    watch = world.state("workers").watch
    assert (watch.joined_at, len(watch.settled)) == ({}, 4 * join_times.FINGERPRINT_LENGTH)
