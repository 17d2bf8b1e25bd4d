"""How ticks and drains read a cluster that is too large to read whole. The limits are scaled down with the model."""

from collections import Counter
from contextvars import copy_context
from threading import Event
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from slackwater.core.cluster import DO_NOT_DISRUPT
from slackwater.core.free_capacity import FreeCapacity, NodeCapacity
from slackwater.core.group import Group
from slackwater.core.inventory import Inventory
from slackwater.core.victims import must_stay
from slackwater.ports import Unavailable, given_up, stop_if_given_up
from slackwater.targets.ecs import cluster, cluster_api, service_cache, task_cache, tick_reader
from slackwater.targets.ecs.convert import work_of
from tests.support import ecs_model
from tests.support.ecs_model import TASK_MEMORY, EcsModel

INSTANCES, SERVICES = 40, 12
SHARED_BUCKET = ("ListTasks", "DescribeTasks", "ListContainerInstances", "DescribeContainerInstances")


class Harness:
    """400 tasks are four pages, and a tick lists two."""

    def __init__(self):
        self.ecs = EcsModel(events=0).fill([f"i-{number}" for number in range(INSTANCES)], SERVICES)
        self.arns, self.now = list(self.ecs.instances), 1_767_607_200
        self.calls, self.before_call = Counter(), lambda operation, asked: None
        self.restart()

    def restart(self):
        self.cluster = cluster.EcsCluster(SimpleNamespace(client=lambda *_: self), "main")

    def __getattr__(self, method):
        operation = method.title().replace("_", "")

        def call(**asked):
            stop_if_given_up()
            self.calls[operation] += 1
            self.before_call(operation, asked)
            return self.ecs.operations[operation](asked)

        return call

    def tick(self, times=1):
        def read():
            given_up.set(self.tick_event)
            return {node.id: node for node in self.cluster.nodes()}, self.cluster.pending()

        for _ in range(times):
            self.now, self.tick_event = self.now + 10, Event()
            self.calls.clear()
            self.nodes, self.pending = copy_context().run(read)

    def blocked(self, select="least-busy"):
        return {arn for arn, node in self.nodes.items() if must_stay(node, select)}

    def free_slots(self, arn):
        return NodeCapacity.on(self.nodes[arn]).free["memory"] / TASK_MEMORY

    def slots_left_by(self, *leaving):
        """Returns how many tasks a drain finds room for, once the work of these instances has moved."""
        room = Inventory(Group("web", 0, 0, 0), cluster=self.cluster.room(), leaving=frozenset(leaving)).free_capacity()
        return sum(space.free["memory"] for space in room.spaces.values()) / TASK_MEMORY

    def is_as_a_fresh_read(self):
        def summary(nodes):
            return {node.id: sorted(node.work, key=lambda work: work.name) for node in nodes}

        return summary(self.nodes.values()) == summary(self.cluster.nodes())


@pytest.fixture
def large(monkeypatch):
    harness = Harness()
    clock = SimpleNamespace(time=lambda: harness.now, monotonic=lambda: harness.now, sleep=lambda seconds: None)
    for module in (task_cache, service_cache, tick_reader, cluster_api):
        monkeypatch.setattr(module, "time", clock)
    limits = {"SMALL_CLUSTER": 100, "PAGES_A_TICK": 2, "URGENT_A_TICK": 100, "OTHERS_A_TICK": 100}
    for name, value in limits.items():
        monkeypatch.setattr(task_cache, name, value)
    monkeypatch.setattr(cluster, "SMALL_CLUSTER", 100)
    return harness


def error(code):
    return ClientError({"Error": {"Code": code}}, "ListTasks")


def test_a_warm_tick_makes_few_calls_and_one_read_gives_both_nodes_and_pending_work(large):
    large.tick(2)
    assert [large.calls[name] for name in SHARED_BUCKET] == [2, 1, 1, 1]
    assert (large.calls["DescribeTaskDefinition"], large.blocked(), large.pending) == (0, set(), [])
    assert large.is_as_a_fresh_read()


def test_a_shortfall_is_seen_at_once_and_tasks_that_are_not_listed_yet_are_not_pending(large):
    first = large.arns[0]
    large.ecs.empty(first)
    large.tick()
    large.ecs.services["web-0"].desired += 12
    for _ in range(9):
        large.ecs.run("web-0", first)
    for _ in range(4):
        large.tick()
        assert ([work.owner for work in large.pending], large.free_slots(first)) == (["web-0"] * 3, 0)
        assert first in large.blocked("empty")
    assert large.is_as_a_fresh_read()


@pytest.mark.parametrize("ticks_before", [1, 2])
@pytest.mark.parametrize("controller", ["ECS", "EXTERNAL"])
def test_dead_tasks_whose_places_were_taken_do_not_hide_a_shortfall(large, monkeypatch, controller, ticks_before):
    def with_controller(name, service, describe=large.ecs._service):
        found = describe(name, service)
        task_sets = [found["deployments"][0] | {"computedDesiredCount": service.desired}] * (controller != "ECS")
        return found | {"deploymentController": {"type": controller}, "taskSets": task_sets}

    monkeypatch.setattr(large.ecs, "_service", with_controller)
    large.tick(ticks_before)
    for task in large.ecs.services["web-0"].tasks[:10]:
        large.ecs.stop(task)
        large.ecs.run("web-1", task.instance)
    for _ in range(4):
        large.tick()
        assert [work.owner for work in large.pending] == ["web-0"] * 10


def test_a_waiting_task_that_its_service_does_not_count_is_pending_only_once(large):
    large.ecs.services["web-0"].desired += 1
    large.ecs.run_alone("web-0", None, "service:web-0")
    for _ in range(3):
        large.tick()
        assert len(large.pending) == 1


def test_a_task_that_waits_is_found_within_two_ticks_wherever_it_is_listed(large):
    large.tick()
    for count in range(1, 5):
        large.ecs.stop(large.ecs.services["web-0"].tasks[0])
        large.ecs.run_alone("report", None)
        large.tick(2)
        assert sum(work.owner == "family:report" for work in large.pending) == count


@pytest.mark.parametrize("ticks_before", [1, 2, 3])
def test_tasks_that_lengthen_the_listing_leave_no_gap_between_two_ticks(large, monkeypatch, ticks_before):
    monkeypatch.setattr(task_cache, "PAGES_A_TICK", 3)
    monkeypatch.setattr(task_cache, "URGENT_A_TICK", 300)
    large.tick(ticks_before)
    for _ in range(100):
        large.ecs.run_alone("report", None)
    large.tick(2)
    assert len(large.pending) == 100


def test_an_instance_that_empties_may_go_on_the_next_tick(large):
    large.tick()
    large.ecs.empty(large.arns[3])
    large.tick()
    assert (large.nodes.keys() - large.blocked("empty"), large.pending) == ({large.arns[3]}, [])


@pytest.mark.parametrize("is_cold", [True, False])
def test_stopping_tasks_keep_their_instance_although_no_listing_shows_them(large, is_cold):
    large.tick(0 if is_cold else 1)
    large.ecs.empty(first := large.arns[0], slowly=True)
    for _ in range(4):
        large.tick()
        assert (first in large.blocked("empty"), large.free_slots(first)) == (True, 0)
    assert large.is_as_a_fresh_read()
    large.ecs.empty(first)
    large.tick()
    assert first not in large.blocked("empty")


@pytest.mark.parametrize("ticks_before", [1, 2, 3, 4])
def test_a_checked_instance_does_not_look_empty_when_a_task_of_the_same_size_takes_over(large, ticks_before):
    large.ecs.empty(first := large.arns[0])
    large.ecs.stop(old := large.ecs.run_alone("job", first), slowly=True)
    large.tick(ticks_before)
    large.ecs.stop(old)
    large.ecs.run_alone("job", first)
    for _ in range(3):
        large.tick()
        assert (first in large.blocked("empty"), large.free_slots(first)) == (True, 8)


def test_instances_are_not_kept_for_ever_if_ecs_adds_up_memory_in_another_way(large, monkeypatch):
    resources = ecs_model._resources
    monkeypatch.setattr(ecs_model, "_resources", lambda slots: resources(slots * 2))
    large.ecs.empty(large.arns[7])
    large.tick(2)
    assert large.arns[7] not in large.blocked("empty")
    large.tick(INSTANCES // tick_reader.INSTANCES_CHECKED_A_TICK)
    assert large.blocked() == set()


def test_instances_are_kept_until_their_definitions_and_protection_have_been_read(large, monkeypatch):
    monkeypatch.setattr(tick_reader, "DEFINITIONS_A_TICK", 1)
    large.ecs.empty(emptiest := large.arns[9])
    large.tick()
    assert large.nodes.keys() - large.blocked() == {emptiest}
    assert {large.free_slots(arn) for arn in large.arns} == {0, 9}
    monkeypatch.setattr(tick_reader, "PROTECTION_CALLS_A_TICK", 1)
    large.tick(SERVICES)
    assert len(large.nodes.keys() - large.blocked()) == 1 + 100 // 9


def test_protection_is_seen_on_the_next_tick_and_a_tag_in_its_turn_but_by_a_drain_at_once(large):
    large.tick()
    protected, tagged = (large.ecs.instances[arn].tasks[-1] for arn in large.arns[:2])
    protected.protected, tagged.tags = True, {DO_NOT_DISRUPT: "true"}
    assert large.cluster.node("i-1").drain_blocker == "it runs protected work"
    assert [node.instance_id for node in large.cluster.nodes() if node.drain_blocker].count("i-1") == 1
    large.tick()
    assert protected.instance in large.blocked()
    large.tick(3)
    assert large.blocked() == set(large.arns[:2])


@pytest.mark.parametrize("operation", ["ListTasks", "DescribeTasks"])
def test_a_cold_read_that_is_given_up_gives_nothing_and_the_next_tick_goes_on_from_there(large, monkeypatch, operation):
    monkeypatch.setattr("slackwater.platform.parallel.PARALLEL_CALLS", 1)
    large.before_call = lambda *_: large.calls[operation] == 3 and large.tick_event.set()
    with pytest.raises(Unavailable, match="in time"):
        large.tick()
    large.before_call = lambda *_: None
    large.tick()
    assert large.calls[operation] == 1
    assert large.is_as_a_fresh_read()


def test_a_throttled_read_fails_for_both_callers_and_an_old_listing_is_not_used(large):
    def throttle(operation, asked):
        if operation == "ListTasks":
            raise error("ThrottlingException")

    large.tick()
    large.before_call = throttle
    with pytest.raises(Unavailable, match="Throttling"):
        large.tick()
    large.before_call = lambda *_: None
    large.now += task_cache.MAX_AGE
    large.ecs.replace_some(150)
    large.tick()
    assert large.calls["ListTasks"] == 4
    assert large.is_as_a_fresh_read()


def test_when_ecs_is_slow_pending_work_is_still_given_and_what_was_left_out_is_kept(large):
    large.ecs.empty(large.arns[0])
    large.ecs.services["web-0"].desired += 1
    large.tick()
    large.before_call = lambda operation, asked: setattr(large, "now", large.now + 5 * (operation == "DescribeTasks"))
    large.tick()
    assert (len(large.pending), large.calls["GetTaskProtection"]) == (1, 0)
    assert large.nodes.keys() - large.blocked() == {large.arns[0]}


@pytest.mark.parametrize("interval", [30, 59.9, 60, 119.9, 300])
def test_a_policy_with_a_long_interval_reads_the_cluster_every_time(large, interval):
    large.before_call = lambda *_: setattr(large, "now", large.now + 0.05)
    for _ in range(5):
        began = large.now
        large.tick()
        assert sum(len(node.work) for node in large.nodes.values()) == INSTANCES * 10
        large.now = began + interval


def test_a_token_that_has_expired_starts_the_listing_again(large):
    def refuse_the_first(operation, asked):
        if operation == "ListTasks" and large.calls[operation] == 1 and "nextToken" in asked:
            raise error("InvalidParameterException")

    large.tick(2)
    large.before_call = refuse_the_first
    large.tick()
    assert (large.calls["ListTasks"], large.blocked()) == (2, set())


def test_a_small_cluster_is_read_whole_unless_very_many_tasks_have_stopped(large, monkeypatch):
    monkeypatch.setattr(task_cache, "SMALL_CLUSTER", 1000)
    monkeypatch.setattr(task_cache, "PAGES_A_TICK", 55)
    monkeypatch.setattr(task_cache, "MOST_STOPPED", 100)
    monkeypatch.setattr(task_cache, "URGENT_A_TICK", 200)
    for replaced, described in ((50, 4 + 1), (0, 4), (60, 2 + 1)):
        large.ecs.replace_some(replaced)
        large.tick()
        assert large.calls["DescribeTasks"] == described
        assert large.blocked() == set()
    assert large.is_as_a_fresh_read()


def test_only_some_services_are_described_but_always_those_that_are_short(large, monkeypatch):
    monkeypatch.setattr(service_cache, "STEADY_A_TICK", 7)
    large.tick()
    large.ecs.services["web-5"].desired += 1
    large.tick(2)
    for _ in range(2):
        assert (len(large.pending), large.calls["DescribeServices"]) == (1, 1)
        large.tick()


def test_a_new_shortfall_is_seen_at_once_however_slowly_the_services_are_listed(large):
    large.tick()
    large.ecs.services["web-0"].desired += 5
    large.before_call = lambda operation, asked: setattr(large, "now", large.now + 4 * (operation == "ListServices"))
    large.tick()
    assert len(large.pending) == 5


def test_a_drain_reads_its_own_instance_and_services_and_no_task_to_find_room(large):
    large.ecs.empty(large.arns[0])
    free = {node.id: NodeCapacity.on(node).free["memory"] / TASK_MEMORY for node in large.cluster.room()}
    assert free == dict.fromkeys(large.arns, 0) | {large.arns[0]: 9}
    assert large.cluster.unplaced(["web-1", "web-2", "deleted"]) == set()
    assert large.calls == {"ListContainerInstances": 1, "DescribeContainerInstances": 1, "DescribeServices": 1}
    for name in ("web-2", "web-3"):
        large.ecs.stop(large.ecs.services[name].tasks[0])
    assert (large.cluster.unplaced(["web-1", "web-2"]), large.calls["ListTasks"]) == ({"web-2"}, 1)


@pytest.mark.parametrize(("status", "left"), [("DRAINING", 9), ("ACTIVE", 8)])
def test_room_is_kept_for_an_earlier_drain_and_for_its_daemon_only_until_its_tasks_are_read(large, status, left):
    for arn in large.arns[:2]:
        large.ecs.empty(arn)
    large.ecs.instances[large.arns[2]].status = status
    assert large.slots_left_by("i-2") == left


def test_many_drains_all_keep_their_room_and_only_a_few_have_their_tasks_read(large):
    for empty, draining in zip(large.arns[:20], large.arns[20:], strict=True):
        large.ecs.empty(empty)
        large.ecs.instances[draining].status = "DRAINING"
    assert large.slots_left_by(*(f"i-{number}" for number in range(20, 40))) == 0
    assert [large.calls[name] for name in SHARED_BUCKET] == [5, 1, 1, 1]


def test_memory_that_does_not_divide_among_the_tasks_leaves_the_same_room(large, monkeypatch):
    described = large.ecs._instance
    monkeypatch.setattr(large.ecs, "_instance", lambda *args: described(*args) | {"runningTasksCount": 7})
    large.ecs.empty(large.arns[0])
    assert large.slots_left_by() == 9


@pytest.mark.parametrize(
    ("expression", "copies"),
    [
        ("task:group == service:agent", 9),
        ("not(task:group == service:db)", 9),
        ("not(task:group == service:api)", 1),
        ("task:group == service:agent and attribute:ecs.os-type == windows", 0),
    ],
)
def test_a_drain_assumes_that_tasks_it_has_not_read_meet_a_task_group_rule(large, expression, copies):
    large.ecs.empty(large.arns[0])
    service = {"serviceName": "api", "placementConstraints": [{"type": "memberOf", "expression": expression}]}
    work = work_of({}, {"containerDefinitions": [{"memory": TASK_MEMORY}]}, service)
    room = FreeCapacity.on(large.cluster.room())
    assert sum(room.place(work) for _ in range(10)) == copies


def test_a_long_read_takes_four_fifths_of_each_bucket(monkeypatch):
    clock = SimpleNamespace(now=0)
    clock.monotonic, clock.sleep = lambda: clock.now, lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(cluster_api, "time", clock)
    pace, began = cluster_api.Pace(), clock.now
    for operation in ("list_tasks", "describe_container_instances", "describe_services", "list_services") * 40:
        pace.wait_for(operation)
    assert clock.now == began
    for _ in range(32):
        pace.wait_for("describe_tasks")
    assert clock.now - began == pytest.approx(2)
