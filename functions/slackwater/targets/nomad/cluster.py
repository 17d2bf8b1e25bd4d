"""Reads, drains and purges Nomad's client nodes.

Nomad's listings leave out attributes, meta and constraints. Each node and job is therefore fetched in full once, and
again only when the listing shows that it has changed.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from slackwater.core import words
from slackwater.core.cluster import Node, Work
from slackwater.platform.http import path_segment
from slackwater.platform.parallel import together
from slackwater.ports import Cluster, Finding, Refused
from slackwater.targets.nomad import convert, drains
from slackwater.targets.nomad.api import Json, NomadApi
from slackwater.targets.nomad.cache import IndexedCache
from slackwater.targets.nomad.doctor import TokenAcl

JobKey = tuple[str, str]

# An allocation that is told to stop, or whose client is disconnected, may still be working.
FINISHED = ("complete", "failed", "lost")
TERMINATION_META = "slackwater.termination-started"


class NomadCluster(Cluster):
    def __init__(self, api: NomadApi) -> None:
        self._api = api
        self._nodes = IndexedCache[str](self._find)
        # Two caches, because a full one keeps only what its last caller asked for.
        self._jobs, self._queued_jobs = IndexedCache[JobKey](self._find_job), IndexedCache[JobKey](self._find_job)
        # By allocation id, with the indexes of the allocation and the job that it was made from.
        self._work: dict[str, tuple[tuple[int, int | None], Work]] = {}

    def nodes(self) -> list[Node]:
        self._require_read_access()
        indexes = self._node_indexes()
        nodes, work = together(lambda: self._nodes.get(indexes), self._all_work)
        return self._as_nodes(nodes, work)

    def node(self, instance: str) -> Node | None:
        self._require_read_access()
        nodes = self._nodes.get(self._node_indexes(filter=_instance_filter(instance)))
        nodes = {node_id: node for node_id, node in nodes.items() if convert.instance_id(node) == instance}
        work = {node_id: self._work_on(node_id) for node_id in nodes}
        return max(self._as_nodes(nodes, work), key=lambda node: node.liveness) if nodes else None

    def pending(self) -> list[Work]:
        self._require_read_access()
        listed = {key: stub for key, stub in self._live_jobs().items() if _queued(stub)}
        jobs = self._queued_jobs.get({key: stub["JobModifyIndex"] for key, stub in listed.items()})
        queued = ((job, group, count) for key, job in jobs.items() for group, count in _queued(listed[key]).items())
        return [work for job, group, count in queued for work in convert.waiting_work(job, group, count)]

    def cordon(self, node_id: str) -> None:
        self._stop_evicting(self._find(node_id))
        self._change(node_id, "eligibility", {"Eligibility": "ineligible"})

    def evict(self, node_id: str, deadline: float | None) -> None:
        if (node := self._find(node_id)) is None or drains.ends_in_time(node, deadline):
            return
        # On an empty node a drain ends at once, and each poll would start another.
        allocations = self._allocations(node_id)
        if any(one["JobType"] != "system" and one["DesiredStatus"] == "run" for one in allocations):
            self._change(node_id, "drain", drains.start_request(node, deadline))

    def uncordon(self, node_id: str) -> None:
        """A draining node cannot be made eligible, so one that a person is draining stays ineligible."""
        self._stop_evicting(node := self._find(node_id))
        if node and not drains.is_external(node):
            self._change(node_id, "eligibility", {"Eligibility": "eligible"})

    def mark_terminating(self, node_id: str, time: float) -> None:
        """Meta is kept by the client, so only a live node can take it."""
        if (node := self._find(node_id)) and node["Status"] == "ready":
            self._api.post("client/metadata", {"Meta": {TERMINATION_META: words.timestamp(time)}}, node_id=node_id)

    def remove(self, node_id: str) -> bool:
        """A client that is purged while it still runs registers again, and takes work."""
        if (node := self._find(node_id)) is None:
            return True
        if is_down := node["Status"] in ("down", "disconnected"):
            self._change(node_id, "purge", None)
        return bool(is_down)

    def concerns(self) -> Sequence[Finding]:
        return TokenAcl.read(self._api).node_concerns()

    def _stop_evicting(self, node: Json | None) -> None:
        if node and (cancel_request := drains.cancel_request(node)):
            self._change(node["ID"], "drain", cancel_request)

    def _find(self, node_id: str) -> Json | None:
        return self._api.find(f"node/{path_segment(node_id)}")

    def _find_job(self, key: JobKey) -> Json | None:
        return self._api.find(f"job/{path_segment(key[1])}", namespace=key[0])

    def _change(self, node_id: str, action: str, body: Json | None) -> None:
        response = self._api.request("POST", f"node/{path_segment(node_id)}/{action}", body)
        if "node not found" not in response.text:
            self._api.checked(response)

    def _allocations(self, node_id: str) -> list[Json]:
        """The unfinished ones, as a listing gives them. Filtering that listing would make the server scan them all."""
        found = self._api.get(f"node/{path_segment(node_id)}/allocations") or ()
        unfinished = (one for one in found if one["ClientStatus"] not in FINISHED)
        return [one | {"JobType": (one["Job"] or {}).get("Type", "")} for one in unfinished]

    def _require_read_access(self) -> None:
        if concern := TokenAcl.read(self._api).check_read_jobs():
            raise Refused(f"{concern.problem}; {concern.remedy}")

    def _node_indexes(self, **query: str) -> dict[str, int]:
        return {stub["ID"]: stub["ModifyIndex"] for stub in self._api.listing("nodes", **query)}

    def _as_nodes(self, nodes: Mapping[str, Json], work: Mapping[str, list[Work]]) -> list[Node]:
        servers = self._api.get("agent/members")["Members"] if nodes else []
        return [convert.as_node(node, work.get(node_id, ()), servers) for node_id, node in nodes.items()]

    def _work_on(self, node_id: str) -> list[Work]:
        allocations = self._allocations(node_id)
        jobs = self._jobs.get(dict.fromkeys(map(_job_key, allocations)))
        return [convert.placed_work(one, jobs.get(_job_key(one))) for one in allocations]

    def _all_work(self) -> dict[str, list[Work]]:
        unfinished = " and ".join(f'ClientStatus != "{status}"' for status in FINISHED)
        allocations = self._api.listing(
            "allocations", namespace="*", filter=unfinished, resources="true", task_states="false"
        )
        indexes = {key: stub["JobModifyIndex"] for key, stub in self._live_jobs().items()} if allocations else {}
        jobs = self._jobs.get({key: indexes.get(key) for key in map(_job_key, allocations)})
        before, converted, work = self._work, {}, defaultdict(list)
        for one in allocations:
            job, known = jobs.get(_job_key(one)), before.get(one["ID"])
            version = one["ModifyIndex"], job["JobModifyIndex"] if job else None
            converted[one["ID"]] = known if known and known[0] == version else (version, convert.placed_work(one, job))
            work[one["NodeID"]].append(converted[one["ID"]][1])
        self._work = converted
        return work

    def _live_jobs(self) -> dict[JobKey, Json]:
        listed = self._api.listing("jobs", namespace="*", filter='Status != "dead"')
        return {(stub["Namespace"], stub["ID"]): stub for stub in listed}


def _instance_filter(instance: str) -> str:
    """Nomad's filters cannot quote every text, so an unusual instance id gets no filter."""
    places = convert.INSTANCE_ID_PLACES if re.fullmatch(r"[\w-]+", instance, re.ASCII) else ()
    return " or ".join(f'("{key}" in {place} and {place}["{key}"] == "{instance}")' for place, key in places)


def _job_key(allocation: Json) -> JobKey:
    return allocation["Namespace"], allocation["JobID"]


def _queued(job: Json) -> dict[str, int]:
    """A system job waits for room on a node that exists, which no new node would give it."""
    if job["Stop"] or job["Type"] in ("system", "sysbatch"):
        return {}
    groups = (job.get("JobSummary") or {}).get("Summary") or {}
    return {name: counts["Queued"] for name, counts in groups.items() if counts["Queued"] > 0}
