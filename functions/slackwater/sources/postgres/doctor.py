"""What `doctor` checks of a query: that it is cheap enough to run on every tick."""

import time
from collections.abc import Iterator

from slackwater.core import words
from slackwater.ports import Finding, Ports, Query
from slackwater.sources.postgres import PostgresSource
from slackwater.sources.postgres.database import TIMEOUT_SECONDS

SLOW_SECONDS = 1


def examine_query(ports: Ports, source: PostgresSource) -> Iterator[Finding]:
    started = time.monotonic()
    ports.source(source).read([Query(source)], ports.clock())
    if (seconds := time.monotonic() - started) > SLOW_SECONDS:
        yield Finding(
            "warning",
            f"the query {source.query} took {words.duration(seconds)}; it runs on every evaluation, "
            f"and is cancelled after {TIMEOUT_SECONDS} s",
            "add a partial index on the jobs that are not done, or give the policy a longer interval",
        )
