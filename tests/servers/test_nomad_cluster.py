import time
from unittest import mock

import pytest

from slackwater.core.cluster import DO_NOT_DISRUPT
from slackwater.platform.http import Http
from slackwater.ports import Refused
from slackwater.targets.nomad import api, cache, connect
from tests.servers.nomad_server import CPU, INSTANCE_ID, LEAST_POLICY, MEMORY, OLD, job, nomad_cluster
from tests.support.cluster_contract import ClusterContract
from tests.support.packing import nodes_needed, victim

pytestmark = pytest.mark.servers

FIRST, SECOND = INSTANCES = ("i-0aaaaaaaaaaaaaaa1", "i-0aaaaaaaaaaaaaaa2")


class Harness:
    instances = INSTANCES

    def __init__(self, nomad):
        self.nomad, self.cluster = nomad, connect(nomad.endpoint()).cluster
        self.until, self.outage = nomad.until, nomad.outage

    def run(self, name, instance, protected=False, **more):
        self.nomad.submit(job(name, prefer=instance, Meta={DO_NOT_DISRUPT: str(protected).lower()}, **more))
        self.until(lambda: self.nomad.running(name, more.get("Namespace", "default")) == [instance])

    def run_everywhere(self, name):
        self.nomad.submit(job(name, Type="system"))
        self.until(lambda: self.nomad.running(name) == list(INSTANCES))

    def run_too_big(self, name):
        self.nomad.submit(job(name, memory=2 * MEMORY))

    def kill(self, instance):
        self.nomad.clients[instance].destroy()


@pytest.fixture(scope="module")
def nomad():
    with nomad_cluster(clients=INSTANCES) as started:
        started.call("POST", "namespace/team", {"Name": "team"})
        yield started


@pytest.fixture
def harness(nomad):
    for instance in INSTANCES:
        if not nomad.clients[instance].alive:
            nomad.add_client(instance)
    nomad.settle()
    nomad.reset()
    return Harness(nomad)


class TestNomadCluster(ClusterContract):
    pass


NODE_WRITE = 'node { policy = "write" }\n'


def namespace_rule(name, *capabilities):
    return f'namespace "{name}" {{ capabilities = {list(capabilities)} }}\n'.replace("'", '"')


def cluster_with(nomad, *policies):
    return connect(nomad.endpoint(nomad.token_with(*policies))).cluster


def requests_made(action):
    with mock.patch.object(Http, "request", autospec=True, side_effect=Http.request) as spy:
        action()
    return [f"{call.args[1]} {call.args[2]}" for call in spy.call_args_list]


def test_a_token_that_cannot_see_every_namespace_fails_to_read(nomad, harness):
    harness.run("hidden", FIRST, Namespace="team")
    weak_tokens = [
        [NODE_WRITE],
        [NODE_WRITE + namespace_rule("default", "list-jobs", "read-job")],
        [NODE_WRITE + namespace_rule("*", "list-jobs")],
        [NODE_WRITE + namespace_rule("*", "read-job")],
        [LEAST_POLICY, 'namespace "team" { policy = "deny" }'],
        [LEAST_POLICY, namespace_rule("te*", "read-logs")],
    ]
    for policies in weak_tokens:
        cluster = cluster_with(nomad, *policies)
        for read in (cluster.nodes, cluster.pending, lambda cluster=cluster: cluster.node(FIRST)):
            with pytest.raises(Refused, match="a busy node could look empty"):
                read()
        assert "grant list-jobs and read-job" in cluster.concerns()[0].remedy


def test_rights_from_several_policies_a_role_or_management_are_enough(nomad, harness):
    harness.run("web", FIRST, Namespace="team")
    nomad.call("POST", "acl/policy/least", {"Name": "least", "Rules": LEAST_POLICY})
    role = nomad.call("POST", "acl/role", {"Name": "scaler", "Policies": [{"Name": "least"}]})
    tokens = [
        nomad.token_with(NODE_WRITE + namespace_rule("*", "list-jobs"), namespace_rule("*", "read-job")),
        nomad.token_with(NODE_WRITE + 'namespace "*" { policy = "read" }'),
        nomad.call("POST", "acl/token", {"Type": "client", "Roles": [{"ID": role["ID"]}]})["SecretID"],
        nomad.management_token,
    ]
    for token in tokens:
        assert [work.owner for work in connect(nomad.endpoint(token)).cluster.node(FIRST).jobs] == ["team/web.main"]


def test_concerns_name_each_missing_rule(nomad, harness):
    cluster = cluster_with(nomad, 'node { policy = "read" }\n' + namespace_rule("*", "list-jobs", "read-job"))
    assert [one.remedy.split()[1] for one in cluster.concerns()] == ["node", "operator"]
    with pytest.raises(Refused, match="Permission denied"):
        cluster.cordon(cluster.node(FIRST).id)


def test_batch_work_is_killed_only_by_a_deadline_and_system_work_never(nomad, harness):
    cluster = harness.cluster
    harness.run_everywhere("agent")
    harness.run("report", FIRST, Type="batch")
    harness.run("web", FIRST)
    nomad.submit(job("scan", Type="sysbatch"))
    harness.until(lambda: nomad.running("scan") == list(INSTANCES))
    node = cluster.node(FIRST)

    def drain():
        return nomad.get(f"node/{node.id}")["DrainStrategy"]

    def left():
        return {work.owner: work.movable for work in cluster.node(FIRST).jobs}

    cluster.cordon(node.id)
    cluster.evict(node.id, None)
    harness.until(lambda: "default/web.main" not in left())
    assert (left(), drain()["Deadline"]) == ({"default/report.main": False, "default/scan.main": False}, 0)
    deadline = time.time() + 3600
    cluster.evict(node.id, deadline)
    assert drain()["Deadline"] == pytest.approx(3600e9, rel=0.02)
    for same_or_later in (deadline + 60, deadline + 600, None):
        assert requests_made(lambda when=same_or_later: cluster.evict(node.id, when)) == [f"GET /v1/node/{node.id}"]
    cluster.evict(node.id, time.time() - 1)
    harness.until(lambda: not left() and not drain())
    assert nomad.running("agent") == list(INSTANCES)
    assert [one for one in requests_made(lambda: cluster.evict(node.id, None)) if one.startswith("POST")] == []


def test_undoing_a_drain_under_way_leaves_its_work_running(nomad, harness):
    harness.run("report", FIRST, Type="batch")
    node = harness.cluster.node(FIRST)
    harness.cluster.evict(node.id, time.time() + 3600)
    assert nomad.node(FIRST)["Drain"]
    harness.cluster.uncordon(node.id)
    assert (nomad.node(FIRST)["Drain"], harness.cluster.node(FIRST).cordoned) == (False, False)
    assert nomad.running("report") == [FIRST]


def test_work_that_is_still_stopping_counts_when_its_job_is_stopped(nomad, harness):
    finish = nomad.folder / "finish"
    script = f"trap '' INT TERM; touch {finish}.ready; until [ -e {finish} ]; do sleep 0.1; done"
    harness.run("slow", FIRST, script=script, task={"KillTimeout": 30 * 10**9})
    harness.until(finish.with_suffix(".ready").exists)
    nomad.call("DELETE", "job/slow")
    harness.until(lambda: nomad.get("allocations", filter='JobID == "slow" and DesiredStatus == "stop"'))
    assert [work.owner for work in harness.cluster.node(FIRST).jobs] == ["default/slow.main"]
    finish.touch()
    harness.until(lambda: not harness.cluster.node(FIRST).jobs)


def test_pages_are_followed_and_what_has_not_changed_is_not_fetched_again(nomad, harness, monkeypatch):
    harness.run("one", FIRST)
    harness.run("two", SECOND, Namespace="team")
    whole = harness.cluster.nodes()
    again = requests_made(harness.cluster.nodes)
    assert [one for one in again if one.startswith(("GET /v1/node/", "GET /v1/job/"))] == []
    monkeypatch.setattr(api, "PAGE_SIZE", 1)
    assert connect(nomad.endpoint()).cluster.nodes() == whole
    assert [(node.capacity["cpu"], node.used("cpu"), node.used("memory")) for node in whole] == [(CPU, 100, 64)] * 2


def test_reading_pending_work_leaves_a_full_cache_of_running_jobs(nomad, harness, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHED", 1)
    harness.run("one", FIRST)
    harness.cluster.nodes()
    harness.cluster.pending()
    assert [one for one in requests_made(harness.cluster.nodes) if one.startswith("GET /v1/job/")] == []


def test_marks_that_are_added_later_are_seen(nomad, harness):
    cluster = harness.cluster
    harness.run("web", FIRST)
    assert [node.drain_blocker for node in cluster.nodes()] == [None, None]
    nomad.submit(job("web", prefer=FIRST, group={"Meta": {DO_NOT_DISRUPT: "yes"}}))
    harness.until(lambda: "it runs protected work" in [node.drain_blocker for node in cluster.nodes()])
    nomad.call("POST", "client/metadata", {"Meta": {"slackwater.do-not-disrupt": ""}}, at=nomad.clients[SECOND])
    try:
        harness.until(lambda: cluster.node(SECOND).protected)
    finally:
        harness.kill(SECOND)
        nomad.call("POST", f"node/{nomad.node(SECOND)['ID']}/purge")


def test_a_live_node_is_labelled_and_is_not_purged(nomad, harness):
    node = harness.cluster.node(FIRST)
    harness.cluster.mark_terminating(node.id, 1_767_607_200)
    assert nomad.get("client/metadata", at=nomad.clients[FIRST])["Dynamic"] == {
        "slackwater.termination-started": "2026-01-05T10:00:00Z"
    }
    assert (harness.cluster.remove(node.id), nomad.node(FIRST)["Status"]) == (False, "ready")


def test_text_that_is_no_instance_id_finds_nothing(harness):
    assert [harness.cluster.node(text) for text in ('" or ID != "', "a\\b", "")] == [None] * 3


def constraint(left, operand, right=""):
    return {"Constraints": [{"LTarget": left, "Operand": operand, "RTarget": right}]}


PLACEMENTS = [
    {"Datacenters": ["dc*"]},
    {"Datacenters": ["far", "away"]},
    {"NodePool": "all"},
    {"NodePool": "gpus"},
    {"task": {"Driver": "java", "Config": {"class": "Main"}}},
    {"task": {"Resources": {"CPU": 100, "MemoryMB": 64, "Devices": [{"Name": "nvidia/gpu", "Count": 1}]}}},
    {"group": {"Volumes": {"data": {"Name": "data", "Type": "host", "Source": "data"}}}},
    {"group": constraint("${node.class}", "=", "large")},
    {"task": constraint("${attr.kernel.name}", "=", "windows")},
    constraint("${attr.kernel.name}", "=", "linux"),
    constraint("${meta.absent}", "!=", "x"),
    constraint("${meta.absent}", "is_set"),
    constraint("${meta.absent}", "is_not_set"),
    constraint("${attr.unique.hostname}", "is_set"),
    constraint("${node.unique.name}", "regexp", "^client-[0-9]+$"),
    constraint("${node.datacenter}", "regexp", "^eu"),
    constraint("${attr.cpu.totalcompute}", ">", "300"),
    constraint("${attr.kernel.name}", "<", "darwin"),
    constraint("${node.datacenter}", "set_contains", "dc1, dc2"),
    constraint("${node.datacenter}", "set_contains_any", "dc1, dc2"),
    constraint("${attr.nomad.version}", "version", ">= 1.9, < 2"),
    constraint("${attr.nomad.version}", "version", "~> 1.9"),
    constraint("${attr.nomad.version}", "version", "~> 1.9.0"),
    constraint("${attr.nomad.version}", "semver", "< 1.10.0"),
    constraint("1.3.0-beta1", "version", ">= 0.6.1"),
    constraint("1.3.0-beta1", "semver", ">= 0.6.1"),
    constraint("1.3.0-beta1", "semver", ">= 1.3.0"),
]


def test_objections_agree_with_nomads_scheduler(nomad, harness):
    nomad.call("POST", "node/pool/gpus", {"Name": "gpus"})
    nodes = harness.cluster.nodes()
    jobs = [job(f"job-{number}", **placement) for number, placement in enumerate(PLACEMENTS)]
    refused = {
        one["ID"]: bool(nomad.call("POST", f"job/{one['ID']}/plan", {"Job": one})["FailedTGAllocs"]) for one in jobs
    }
    for node in nodes:
        harness.cluster.cordon(node.id)
    for one in jobs:
        nomad.submit(one)
    waiting = harness.until(lambda: len(found := harness.cluster.pending()) == len(jobs) and found)
    objections = {
        work.owner[len("default/") : -len(".main")]: work.placement_error(nodes[0].traits) for work in waiting
    }
    assert {name: why is not None for name, why in objections.items()} == refused
    assert objections["job-7"] == "it has the constraint ${node.class} = large"
    assert f"unique.meta.{INSTANCE_ID.removeprefix('unique.')}" in nodes[0].traits


def test_waiting_work_needs_what_it_will_hold(nomad, harness):
    spec = job("web", 3, **constraint("", "distinct_hosts", "true"))
    (main,) = tasks = spec["TaskGroups"][0]["Tasks"]
    for name, memory, sidecar in (("prepare", 200, False), ("proxy", 30, True)):
        lifecycle = {"Hook": "prestart", "Sidecar": sidecar}
        tasks.append(main | {"Name": name, "Lifecycle": lifecycle, "Resources": {"CPU": 50, "MemoryMB": memory}})
    nomad.submit(spec)
    (waiting,) = harness.until(lambda: len(found := harness.cluster.pending()) == 1 and found)
    (placed,) = harness.cluster.node(FIRST).jobs
    assert waiting.needs == placed.needs == {"cpu": 150, "memory": 230, "disk": 300}
    assert (waiting.one_per_node, waiting.owner) == (True, placed.owner)


def test_a_static_port_allows_one_on_a_node_and_a_dynamic_one_many(nomad, harness):
    for kind, value in (("ReservedPorts", 18080), ("DynamicPorts", 0)):
        nomad.submit(job(kind, memory=2 * MEMORY, group={"Networks": [{kind: [{"Label": "http", "Value": value}]}]}))
    waiting = harness.until(lambda: len(found := harness.cluster.pending()) == 2 and found)
    assert [work.owner for work in waiting if work.one_per_node] == ["default/ReservedPorts.main"]


@pytest.mark.parametrize("acls", [True, False])
def test_an_old_server_that_is_also_a_client_is_never_chosen(acls):
    with nomad_cluster(version=OLD, acls=acls) as nomad:
        nomad.add_server(instance=FIRST)
        nomad.add_client(SECOND, meta={DO_NOT_DISRUPT: "true"}, reserved={"memory": 24})
        nomad.settle()
        cluster = connect(nomad.endpoint()).cluster
        server, client = cluster.node(FIRST), cluster.node(SECOND)
        assert (server.drain_blocker, server.version) == ("it is a manager or server", OLD)
        assert (client.control_plane, client.protected, client.capacity["memory"]) == (False, True, MEMORY - 24)
        assert cluster.concerns() == []


def static_port(number):
    return {"Networks": [{"ReservedPorts": [{"Label": "http", "Value": number, "HostNetwork": "ipv4"}]}]}


def once_settled(harness, running, waiting):
    def settled():
        nodes, pending = harness.cluster.nodes(), harness.cluster.pending()
        return (sum(len(node.work) for node in nodes), len(pending)) == (running, waiting) and (nodes, pending)

    return harness.until(settled)


def test_different_jobs_that_want_one_static_port_need_a_node_each(nomad, harness):
    for name in ("a", "b", "c", "d"):
        nomad.submit(job(name, group=static_port(18080)))
    nodes, pending = once_settled(harness, 2, 2)
    assert (nodes_needed(nodes, pending), victim(nodes)) == (4, None)


def test_nothing_is_launched_for_a_static_port_that_a_system_job_holds(nomad, harness):
    nomad.submit(job("proxy", Type="system", group=static_port(18080)))
    once_settled(harness, 2, 0)
    nomad.submit(job("web", group=static_port(18080)))
    assert nodes_needed(*once_settled(harness, 2, 1)) == 0


@pytest.mark.parametrize(
    "rule", [constraint("", "distinct_hosts", "true"), constraint("${node.unique.id}", "distinct_property")]
)
def test_a_jobs_distinct_hosts_spans_its_groups(nomad, harness, rule):
    spec = job("web", **rule)
    spec["TaskGroups"] = [spec["TaskGroups"][0] | {"Name": name} for name in ("a", "b", "c")]
    nomad.submit(spec)
    nodes, pending = once_settled(harness, 2, 1)
    assert (nodes_needed(nodes, pending), victim(nodes)) == (3, None)


def test_a_rule_on_a_machines_own_name_launches_if_a_new_machine_would_meet_it(nomad, harness):
    nomad.submit(job("resident", 2, memory=MEMORY - 100))
    nodes, _ = once_settled(harness, 2, 0)
    name, host = "${node.unique.name}", nodes[0].traits["unique.attr.hostname"]
    rules = {
        "pattern": (constraint(name, "regexp", "^client-"), 3),
        "set": (constraint(name, "is_set"), 3),
        "other": (constraint(name, "!=", nomad.clients[FIRST].name), 3),
        "shared": (constraint("${attr.unique.hostname}", "=", host), 3),
        "pinned": (constraint(name, "=", nomad.clients[FIRST].name), 2),
        "foreign": (constraint(name, "regexp", "^database-"), 2),
        "unset": (constraint(name, "is_not_set"), 2),
    }
    for key, (rule, _) in rules.items():
        nomad.submit(job(key, memory=200, **rule))
    nodes, pending = once_settled(harness, 2, len(rules))
    needed = {work.owner: nodes_needed(nodes, [work]) for work in pending}
    assert needed == {f"default/{key}.main": count for key, (_, count) in rules.items()}
