"""The services of one swarm."""

from collections.abc import Sequence

from slackwater.adapters.http import writing_promptly
from slackwater.adapters.swarm.engine import Engine, Json, dig, is_called
from slackwater.adapters.swarm.values import stop_grace
from slackwater.policy.targets import SwarmServiceTarget, WorkloadTarget
from slackwater.ports import Capacity, Inspection, NotNow, OutsideError, Refused

_ROLLING = ("updating", "rollback_started")
_PAUSED = ("paused", "rollback_paused")


class SwarmServices:
    # One list holds them all.
    batch_size = 1000

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def read(self, targets: Sequence[WorkloadTarget]) -> Sequence[Capacity | OutsideError]:
        services = self._engine.every("services", status="true")
        found = [next((one for one in services if is_called(one, _name(target))), None) for target in targets]
        return [_capacity(one) if one else self._missing(target) for one, target in zip(found, targets, strict=True)]

    @writing_promptly()
    def resize(self, target: WorkloadTarget, count: int, reason: str) -> None:
        if not self._engine.update("services", _name(target), lambda service: _resized(service, count)):
            raise self._missing(target)

    def inspect(self, target: WorkloadTarget) -> Inspection:
        if (service := self._engine.find("services", _name(target))) is None:
            raise self._missing(target)
        return Inspection(stop_grace(dig(service, "Spec", "TaskTemplate")))

    def _missing(self, target: WorkloadTarget) -> Refused:
        return Refused(f"{self._engine.name} has no service named {_name(target)}")


def _capacity(service: Json) -> Capacity:
    status, replicated = dig(service, "ServiceStatus"), dig(service, "Spec", "Mode", "Replicated")
    current = replicated.get("Replicas", status.get("DesiredTasks", 0))
    return Capacity(current, status.get("RunningTasks", 0), off_limits=_obstacle(service))


def _obstacle(service: Json) -> str | None:
    name = service["Spec"]["Name"]
    if "Replicated" not in dig(service, "Spec", "Mode"):
        return f"service {name} is global or a job, and has no count to set"
    if _update_state(service) in _PAUSED:
        return f"the update of service {name} is paused, and a new count would resume it; roll it back or finish it"
    return None


def _resized(service: Json, count: int) -> Json:
    if obstacle := _obstacle(service):
        raise Refused(obstacle)
    if _update_state(service) in _ROLLING:
        # Every change becomes the spec to roll back to, so the update could no longer be undone.
        raise NotNow(f"service {service['Spec']['Name']} is being updated")
    return {"Mode": {"Replicated": {**service["Spec"]["Mode"]["Replicated"], "Replicas": count}}}


def _update_state(service: Json) -> str:
    return str(dig(service, "UpdateStatus").get("State", ""))


def _name(target: WorkloadTarget) -> str:
    assert isinstance(target, SwarmServiceTarget)
    return target.service
