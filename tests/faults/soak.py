"""`python -m tests.faults.soak COUNT [SEED]` plays each fault at each call, and then COUNT random histories."""

import logging
import multiprocessing
import sys

from tests.faults.history import FAULTS, MEDDLERS
from tests.faults.model import complaint_about, random_histories
from tests.faults.sites import at_every_site


def failures_among(histories, what):
    """On every core. Each failure is printed at once, cut down to the events that it needs."""
    failures = 0
    with multiprocessing.Pool(initializer=logging.disable) as pool:
        for played, complaint in enumerate(pool.imap_unordered(complaint_about, histories, 10), 1):
            if complaint:
                failures += 1
                print(complaint, flush=True)
            if played % 1000 == 0 or played == len(histories):
                print(f"{played} of {len(histories)} {what}: {failures} failed", flush=True)
    return failures


if __name__ == "__main__":
    logging.disable()
    count, with_seed = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
    failures = failures_among(at_every_site(FAULTS + MEDDLERS), "histories with a fault or race at one call")
    failures += failures_among(random_histories(count, with_seed), "random histories")
    sys.exit(1 if failures else 0)
