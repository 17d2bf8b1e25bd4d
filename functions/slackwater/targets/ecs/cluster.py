"""The container instances of one ECS cluster."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from slackwater.core.cluster import Node, Work
from slackwater.platform.aws import Aws, aws_errors
from slackwater.platform.parallel import parallel_map
from slackwater.ports import Cluster, Finding, Refused, given_up
from slackwater.targets.ecs import short_name
from slackwater.targets.ecs.api import Json
from slackwater.targets.ecs.cluster_api import ClusterApi
from slackwater.targets.ecs.convert import estimated_work, in_use, node_of, service_of
from slackwater.targets.ecs.pending import is_steady, pending_work
from slackwater.targets.ecs.placed import protectable, work_by_instance
from slackwater.targets.ecs.task_cache import SMALL_CLUSTER
from slackwater.targets.ecs.tick_reader import TickReader

# Every drain reads the others' instances, so without a limit the calls would grow as the square of their number.
MOST_DRAINING_READ = 5


class EcsCluster(Cluster):
    """Only a tick uses what earlier ticks have read. A drain or an upgrade, which can stop a task, reads afresh."""

    def __init__(self, aws: Aws, cluster: str, region: str | None = None) -> None:
        self._api, self._cluster = ClusterApi(aws, cluster, region), cluster
        self._ticks = TickReader(self._api)

    @aws_errors()
    def nodes(self) -> Sequence[Node]:
        if tick := given_up.get():
            return self._ticks.read(tick).nodes
        with self._api.paced():
            return self._nodes(self._api.container_instances(), self._api.tasks())

    @aws_errors()
    def room(self) -> Sequence[Node]:
        with self._api.paced():
            instances = self._api.container_instances()
            if sum(one.get("runningTasksCount", 0) for one in instances) <= SMALL_CLUSTER:
                return self._nodes(instances, self._api.tasks())
            draining = [one for one in instances if one["status"] == "DRAINING"]
            busiest = sorted(draining, key=lambda one: -in_use(one)["memory"])[:MOST_DRAINING_READ]
            # A stopping task needs no place.
            listed = parallel_map(
                lambda one: self._api.arns(
                    "task", desiredStatus="RUNNING", containerInstance=one["containerInstanceArn"]
                ),
                busiest,
            )
            tasks = self._api.describe("tasks", [arn for arns in listed for arn in arns], "MISSING")
            read = {node.id: node for node in self._nodes(busiest, tasks)}
        return [read.get(one["containerInstanceArn"]) or node_of(one, estimated_work(one)) for one in instances]

    @aws_errors()
    def node(self, instance: str) -> Node | None:
        # Anything else would be read as part of the query.
        if not re.fullmatch(r"[\w-]+", instance):
            return None
        listed = self._api.container_instances(filter=f"ec2InstanceId == {instance}")
        matching = [one for one in listed if one.get("ec2InstanceId") == instance]
        tasks = [task for one in matching for task in self._api.tasks(containerInstance=one["containerInstanceArn"])]
        return max(self._nodes(matching, tasks), key=lambda node: node.liveness, default=None)

    @aws_errors()
    def pending(self) -> Sequence[Work]:
        if tick := given_up.get():
            return self._ticks.read(tick).pending
        with self._api.paced():
            services = self._api.services(self._api.service_names())
            return pending_work(services, self._api.running_tasks(), self._api.definition)

    @aws_errors()
    def unplaced(self, owners: Collection[str]) -> set[str]:
        """Only a service's tasks are moved, so the owners are services."""
        short = {name: one for name, one in self._api.services(owners).items() if not is_steady(one)}
        active = (name for name, service in short.items() if service["status"] == "ACTIVE")
        tasks = [task for name in active for task in self._api.running_tasks(serviceName=name)]
        return {work.owner for work in pending_work(short, tasks, self._api.definition)}

    def cordon(self, node_id: str) -> None:
        """ECS has one state for both cordon and eviction."""
        self._set_status(node_id, "DRAINING")

    def evict(self, node_id: str, deadline: float | None) -> None:
        """The service scheduler moves tasks off a draining instance by itself."""

    def uncordon(self, node_id: str) -> None:
        self._set_status(node_id, "ACTIVE")

    def mark_terminating(self, node_id: str, time: float) -> None:
        """The instance's own tag is all that ECS needs."""

    @aws_errors()
    def remove(self, node_id: str) -> bool:
        """ECS forgets a terminated instance by itself, unless its agent was disconnected."""
        if self._status(node_id):
            self._api.client.deregister_container_instance(cluster=self._cluster, containerInstance=node_id, force=True)
        return True

    def concerns(self) -> Sequence[Finding]:
        """The stack grants its own roles what ECS needs."""
        return ()

    @aws_errors()
    def _set_status(self, node_id: str, status: Literal["ACTIVE", "DRAINING"]) -> None:
        if self._status(node_id) in (None, status):
            return
        response = self._api.client.update_container_instances_state(
            cluster=self._cluster, containerInstances=[node_id], status=status
        )
        if reasons := [one.get("reason") for one in response.get("failures", ()) if one.get("reason") != "MISSING"]:
            raise Refused(f"ECS would not set {short_name(node_id)} to {status}: {reasons[0]}")

    def _status(self, node_id: str) -> str | None:
        """Returns None unless the instance is in a state that can be changed."""
        found = self._api.describe_instances([node_id])
        return next((one["status"] for one in found if one["status"] != "REGISTERING"), None)

    def _nodes(self, instances: Iterable[Json], tasks: Sequence[Json]) -> list[Node]:
        placed = [task for task in tasks if task.get("containerInstanceArn")]
        services = self._api.services(filter(None, map(service_of, placed)))
        protected = self._api.protected(protectable(placed, services))
        arns = list({task["taskDefinitionArn"] for task in placed})
        definitions = dict(zip(arns, parallel_map(self._api.definition, arns), strict=True))
        work = work_by_instance(placed, services, definitions, protected)
        return [node_of(one, work[one["containerInstanceArn"]]) for one in instances]
