"""Work that waits for a container instance.

With a capacity provider's managed scaling, a task waits as PROVISIONING. Without it, ECS creates no task that it cannot
place, and the only sign is a service that is short of its count.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from slackwater.core.cluster import Work
from slackwater.targets.ecs.api import Json
from slackwater.targets.ecs.convert import is_daemon, service_of, work_of

DEFAULT_MAXIMUM_PERCENT = 200
_FARGATE = ("FARGATE", "FARGATE_SPOT")


def pending_work(
    services: Mapping[str, Json], tasks: Iterable[Json], definition: Callable[[str], Json], *, lagging: bool = False
) -> list[Work]:
    """`lagging` means that the newest tasks may be missing from `tasks`, and that some in it may have stopped."""
    tasks_of: dict[str | None, list[Json]] = defaultdict(list)
    for task in tasks:
        if task["desiredStatus"] == "RUNNING":
            tasks_of[service_of(task)].append(task)
    waiting = [
        work_of(task, definition(task["taskDefinitionArn"]), services.get(name or "", {}))
        for name, own in tasks_of.items()
        for task in own
        if task["lastStatus"] == "PROVISIONING" and not task.get("containerInstanceArn") and _is_for_ec2(task)
    ]
    for name, service in services.items():
        for arn, count in shortfalls(service, tasks_of[name], lagging=lagging):
            waiting += [work_of({}, definition(arn), service)] * count
    return waiting


def is_steady(service: Json) -> bool:
    """Whether its own counts show that every task it wants is running."""
    revisions = service.get("taskSets") or service.get("deployments", ())
    return service["runningCount"] >= service["desiredCount"] and len(revisions) <= 1


def shortfalls(service: Json, tasks: Sequence[Json], *, lagging: bool = False) -> Iterator[tuple[str, int]]:
    """Yields each task definition, and how many more tasks of it ECS would start if it had room."""
    if service["status"] != "ACTIVE" or is_daemon(service):
        return
    if service.get("deploymentController", {}).get("type", "ECS") == "ECS":
        wanted = [(service, _rolling_shortfall(service, tasks, lagging))]
    else:
        wanted = [(one, _task_set_shortfall(one, tasks, lagging)) for one in service.get("taskSets", ())]
    yield from ((one["taskDefinition"], count) for one, count in wanted if count > 0 and _is_for_ec2(one))


def _rolling_shortfall(service: Json, tasks: Sequence[Json], lagging: bool) -> int:
    """A deployment starts new tasks beside the old ones, up to the service's maximum percent."""
    deployments, desired = service.get("deployments", ()), service["desiredCount"]
    if any(one["status"] == "PRIMARY" and one.get("rolloutState") == "FAILED" for one in deployments):
        return 0
    earlier = {one["id"] for one in deployments if one["status"] != "PRIMARY"}
    new = [task for task in tasks if task.get("startedBy") not in earlier]
    current, total = len(new), len(tasks)
    if lagging:
        primary = next((one for one in deployments if one["status"] == "PRIMARY"), service)
        current, total = _started(primary, new), _started(service, tasks)
    most = desired * service.get("deploymentConfiguration", {}).get("maximumPercent", DEFAULT_MAXIMUM_PERCENT) // 100
    return int(min(desired - current, most - total))


def _task_set_shortfall(task_set: Json, tasks: Sequence[Json], lagging: bool) -> int:
    own = [task for task in tasks if task.get("startedBy") == task_set["id"]]
    started = _started(task_set, own) if lagging else max(_counted(task_set), len(own))
    return 0 if task_set.get("status") == "DRAINING" else int(task_set.get("computedDesiredCount", 0) - started)


def _started(found: Json, kept: Sequence[Json]) -> int:
    """ECS's counts may leave out a task that is starting. Running tasks beyond its count have stopped since."""
    gone = sum(task["lastStatus"] == "RUNNING" for task in kept) - int(found.get("runningCount", 0))
    return max(_counted(found), len(kept) - max(0, gone))


def _counted(found: Json) -> int:
    return int(found.get("runningCount", 0) + found.get("pendingCount", 0))


def _is_for_ec2(found: Json) -> bool:
    """Accepts a task, a service or a task set."""
    providers = [one["capacityProvider"] for one in found.get("capacityProviderStrategy", ())]
    on_fargate = any(name in _FARGATE for name in (*providers, found.get("capacityProviderName")))
    return (found.get("launchType") or "EC2") == "EC2" and not on_fargate
