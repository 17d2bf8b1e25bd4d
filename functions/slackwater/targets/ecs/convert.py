"""Converts container instances to `Node`, and tasks to `Work`."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from slackwater.core.cluster import DO_NOT_DISRUPT, Node, Resources, Traits, Work
from slackwater.core.struct import replace
from slackwater.targets.ecs import short_name
from slackwater.targets.ecs.api import Json
from slackwater.targets.ecs.expressions import INSTANCE_TRAIT, TASK_GROUPS, UNREAD_GROUPS, holds, is_capability

ARCHITECTURE = "ecs.cpu-architecture"
_PROTOCOLS = {"PORTS": "tcp", "PORTS_UDP": "udp"}
_IN_LARGE_UNITS = re.compile(r"([\d.]+)\s*(?:vcpu|gb)", re.IGNORECASE)


def service_of(task: Json) -> str | None:
    kind, _, name = task.get("group", "").partition(":")
    return name if kind == "service" else None


def task_name(task: Json) -> str:
    return f"task {short_name(task['taskArn'])}"


def is_daemon(service: Json) -> bool:
    return service.get("schedulingStrategy") == "DAEMON"


def node_of(found: Json, work: Sequence[Work]) -> Node:
    attributes = (one for one in found.get("attributes", ()) if not is_capability(one["name"]))
    traits = {one["name"]: one.get("value", "") for one in attributes}
    traits |= {key: value for one in work for key, value in one.presence.items()}
    return Node(
        id=found["containerInstanceArn"],
        instance_id=found.get("ec2InstanceId"),
        ready=found.get("agentConnected", False) and found["status"] in ("ACTIVE", "DRAINING"),
        cordoned=found["status"] == "DRAINING",
        protected=_has_do_not_disrupt(found) or traits.get(DO_NOT_DISRUPT, "false") != "false",
        capacity=_amounts(found.get("registeredResources", ())),
        traits=traits | {INSTANCE_TRAIT: found.get("ec2InstanceId", "")},
        work=tuple(work),
        version=found.get("versionInfo", {}).get("agentVersion", ""),
    )


def in_use(found: Json) -> Resources:
    """What ECS has given to the instance's tasks, by its own account."""
    left = _amounts(found.get("remainingResources", ()))
    return {name: total - left.get(name, 0) for name, total in _amounts(found.get("registeredResources", ())).items()}


def unread_work(found: Json, known: Sequence[Work]) -> Work:
    """Holds whatever the instance has in use beyond its known work, and keeps scale-in away from it."""
    needs = {name: max(0, used - sum(one.needs.get(name, 0) for one in known)) for name, used in in_use(found).items()}
    ports = _ports(found.get("remainingResources", ())) - _ports(found.get("registeredResources", ()))
    return Work("tasks that have not been read yet", needs=needs, movable=False, exclusive=ports)


def estimated_work(found: Json) -> list[Work]:
    """Shares what is in use evenly among the instance's tasks, since as one piece they would fit nowhere."""
    whole, others = unread_work(found, ()), max(0, found.get("runningTasksCount", 0) - 1)
    share = {name: used // (others + 1) for name, used in whole.needs.items()}
    rest = {name: used - others * share[name] for name, used in whole.needs.items()}
    first = replace(whole, needs=rest, movable=True, presence={UNREAD_GROUPS: "true"})
    return [first, *[Work(whole.name, needs=share)] * others]


def work_of(task: Json, definition: Json, service: Json) -> Work:
    """`service` is empty for a standalone task. `task` is empty for one that ECS has not been able to create."""
    owner = service.get("serviceName") or task.get("group", "")
    constraints = [*definition.get("placementConstraints", ()), *service.get("placementConstraints", ())]
    expressions = [one["expression"] for one in constraints if one.get("type") == "memberOf" and one.get("expression")]
    ports, system = frozenset(_host_ports(definition)), is_daemon(service)
    architecture = definition.get("runtimePlatform", {}).get("cpuArchitecture", "")
    group = task.get("group") or f"service:{owner}"
    return Work(
        name=task_name(task) if task else f"a task of {owner}",
        owner=owner,
        needs=_needs(definition, task.get("overrides", {})),
        system=system,
        protected=_has_do_not_disrupt(task) or _has_do_not_disrupt(service),
        # A stopping task has already been replaced, or will not be.
        movable=bool(service) and task.get("desiredStatus") != "STOPPED",
        one_per_node=bool(ports) or any(one.get("type") == "distinctInstance" for one in constraints),
        placement_error=partial(_placement_error, expressions, architecture),
        exclusive=ports,
        presence={f"{'' if system else 'unique.'}{TASK_GROUPS}:{group}": group},
        rules=repr(constraints),
    )


def _amounts(resources: Sequence[Json]) -> Resources:
    by_name = {one["name"]: one for one in resources}
    gpus = len(by_name.get("GPU", {}).get("stringSetValue", ()))
    amounts = {name: by_name.get(name.upper(), {}).get("integerValue", 0) for name in ("cpu", "memory")}
    return amounts | ({"gpu": gpus} if gpus else {})


def _ports(resources: Sequence[Json]) -> frozenset[str]:
    """Unlike the other remaining resources, the ports that ECS lists are those that are taken."""
    lists = ((_PROTOCOLS[one["name"]], one.get("stringSetValue", ())) for one in resources if one["name"] in _PROTOCOLS)
    return frozenset(f"port {number}/{protocol}" for protocol, numbers in lists for number in numbers)


def _has_do_not_disrupt(found: Json) -> bool:
    return any(tag["key"] == DO_NOT_DISRUPT and tag.get("value") != "false" for tag in found.get("tags", ()))


def _needs(definition: Json, overrides: Json) -> Resources:
    """Returns the task-level size if there is one, or else what its containers reserve."""
    changed = {one.get("name"): one for one in overrides.get("containerOverrides", ())}
    containers = [{**one, **changed.get(one.get("name"), {})} for one in definition["containerDefinitions"]]
    summed = {
        "cpu": sum(one.get("cpu", 0) for one in containers),
        "memory": sum(one.get("memoryReservation") or one.get("memory", 0) for one in containers),
    }
    needs = {name: _amount(overrides.get(name) or definition.get(name)) or total for name, total in summed.items()}
    gpus = sum(map(_gpus, containers))
    return needs | ({"gpu": gpus} if gpus else {})


def _amount(text: str | None) -> float:
    """Returns CPU units or MiB, from `512`, `0.5 vCPU` or `2GB`."""
    large = _IN_LARGE_UNITS.fullmatch((text or "").strip())
    return float(large[1]) * 1024 if large else float(text or 0)


def _gpus(container: Json) -> int:
    """`ALL` takes at least one."""
    asked = [one["value"] for one in container.get("resourceRequirements", ()) if one["type"] == "GPU"]
    return sum(int(value) if value.isdecimal() else 1 for value in asked)


def _host_ports(definition: Json) -> Iterator[str]:
    """In awsvpc mode each task has an address of its own, and in bridge mode port 0 is any free one."""
    mode = definition.get("networkMode") or "bridge"
    for port in (port for one in definition["containerDefinitions"] for port in one.get("portMappings", ())):
        fixed = {"bridge": port.get("hostPort"), "host": port.get("containerPort") or port.get("containerPortRange")}
        if fixed.get(mode):
            first, _, last = str(fixed[mode]).partition("-")
            numbers = range(int(first), int(last or first) + 1)
            yield from (f"port {number}/{port.get('protocol', 'tcp')}" for number in numbers)


def _placement_error(expressions: Sequence[str], architecture: str, traits: Traits) -> str | None:
    if architecture and traits.get(ARCHITECTURE, architecture).lower() != architecture.lower():
        return f"it is built for {architecture}"
    if any(TASK_GROUPS in expression for expression in expressions):
        groups = (group for key, group in traits.items() if key.removeprefix("unique.").startswith(TASK_GROUPS))
        traits = {**traits, TASK_GROUPS: "\n".join(groups)}
    return next((f"it needs {expression}" for expression in expressions if holds(expression, traits) is False), None)
