"""An upgrade among what others have left in the cluster."""

import logging
from dataclasses import replace

import pytest

from tests.support.world.upgrading import NEW, WHICH, UpgradeWorld


@pytest.fixture
def world():
    with UpgradeWorld(servers=1, clients=2, settings={}) as made:
        made.control_plane.versions[made.servers[0]] = NEW
        yield made


@pytest.mark.parametrize("ending", ["stopped", "aborted"])
def test_an_eviction_is_called_off_on_a_node_that_a_person_cordoned(world, ending):
    first, calls = world.clients[0], []
    world.cluster.change(first, cordoned=True)
    world.cluster.run("slow", first, stop_seconds=9999)
    world.wire.before.append(lambda call: f"node-{first}" in call.args and calls.append(call.method))
    world.start(timeout="1m")
    world.run_until(lambda: calls)
    if ending == "stopped":
        world.ask("upgrade-stop", **WHICH)
    assert world.finish()["state"] == ending
    assert (calls[0], calls[-1], world.left_behind()) == ("evict", "cordon", [f"node-{first}"])


def test_of_two_ready_registrations_the_one_with_work_gives_the_version(world):
    first = world.clients[0]
    world.cluster.run("web", first)
    world.cluster.members["ghost"] = replace(world.cluster.node(first), id="ghost", version=NEW)
    assert {node["instance"]: node["action"] for node in world.plan()["nodes"]}[first] == "in-place"


def test_a_step_is_logged_under_each_instance_of_its_batch(world, caplog):
    caplog.set_level(logging.INFO, "slackwater")
    world.start(batch=2)
    world.finish()
    installs = [line for line in caplog.records if line.getMessage().startswith("install:")]
    assert {getattr(line, "instance", None) for line in installs} == set(world.clients)


def test_idle_nodes_have_room_for_the_work_of_one_that_a_person_cordoned(world):
    first, second = world.clients
    world.cluster.change(first, cordoned=True)
    world.cluster.change(second, version=NEW)
    world.cluster.run("web", first)
    world.start()
    assert (world.finish()["state"], len(world.cluster.node(second).jobs)) == ("succeeded", 1)
