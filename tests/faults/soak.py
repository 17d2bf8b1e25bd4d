"""`python -m tests.faults.soak COUNT [SEED]` plays each fault at each call, and then COUNT random histories."""

import logging
import multiprocessing
import sys
from collections import Counter

from tests.faults.history import FAULTS, MEDDLERS
from tests.faults.model import GIST, complaint_about, failure_of, random_histories
from tests.faults.sites import at_every_site


def _outcome(events):
    return events, failure_of(events)


def failures_among(pool, histories, what):
    """The first failure of each kind is printed at once, cut down to the events that it needs."""
    failures = Counter()
    for played, (events, failure) in enumerate(pool.imap_unordered(_outcome, histories, 10), 1):
        if failure and failure[:GIST] not in failures:
            print(complaint_about(events), flush=True)
        failures.update([failure[:GIST]] if failure else [])
        if played % 1000 == 0 or played == len(histories):
            print(f"{played} of {len(histories)} {what}: {failures.total()} failed", flush=True)
    return failures.total()


if __name__ == "__main__":
    logging.disable()
    count, with_seed = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
    with multiprocessing.Pool(initializer=logging.disable) as pool:
        drawing = pool.apply_async(random_histories, (count, with_seed))
        failed = failures_among(pool, at_every_site(FAULTS + MEDDLERS), "histories with a fault or race at one call")
        failed += failures_among(pool, drawing.get(), "random histories")
    sys.exit(1 if failed else 0)
