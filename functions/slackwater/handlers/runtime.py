"""What every handler shares: its wiring, made once for each process, its log and its metrics."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from slackwater.adapters.environment import Environment
from slackwater.adapters.wiring import Wiring
from slackwater.ports import Ports

NAMESPACE = "Slackwater"

# Named after the package, so that the control code's own loggers write through it, as JSON.
logger = Logger(service="slackwater")


@cache
def wiring() -> Wiring:
    return Wiring(Environment.read())


@cache
def ports() -> Ports:
    return wiring().ports()


@contextmanager
def naming_failures(**fields: str | None) -> Iterator[None]:
    """Lambda logs an uncaught exception too, but without the fields by which a person looks for it."""
    try:
        yield
    except Exception as error:
        logger.warning("The invocation failed: %r", error, extra={name: one for name, one in fields.items() if one})
        raise


def publish(values: Mapping[str, float], **dimensions: str) -> None:
    metrics = EphemeralMetrics(namespace=NAMESPACE, service=wiring().environment.stack)
    for name, value in dimensions.items():
        metrics.add_dimension(name, value)
    for name, number in values.items():
        metrics.add_metric(name, MetricUnit.Count, number)
    metrics.flush_metrics()
