"""A cluster's services, kept from tick to tick, because one call describes only ten."""

import time

from slackwater.platform.aws import chunks
from slackwater.platform.parallel import parallel_map
from slackwater.targets.ecs.api import SERVICES_PER_CALL, Json
from slackwater.targets.ecs.cluster_api import ClusterApi
from slackwater.targets.ecs.pending import is_steady
from slackwater.targets.ecs.task_cache import MAX_AGE

STEADY_A_TICK = 600


class ServiceCache:
    def __init__(self, api: ClusterApi) -> None:
        self._api = api
        self._services: dict[str, tuple[float, Json]] = {}

    def read(self) -> dict[str, Json]:
        """Describes those that are new or short of tasks, and some others, oldest first. A launch needs both."""
        names, now = self._api.service_names(), time.time()
        known = self._services = {name: self._services[name] for name in names if name in self._services}
        steady = {name: when for name, (when, one) in known.items() if is_steady(one) and now - when <= MAX_AGE}

        def describe(batch: list[str]) -> None:
            known.update({name: (now, one) for name, one in self._api.services(batch).items()})

        urgent, others = [name for name in names if name not in steady], sorted(steady, key=steady.__getitem__)
        parallel_map(describe, chunks(urgent + others[:STEADY_A_TICK], SERVICES_PER_CALL))
        return {name: service for name, (_, service) in known.items()}
