"""The CPU time of a new process that runs one queue policy's first tick, beside one that makes a boto3 client."""

import subprocess
import sys
from statistics import median

from bench.busy_queue import Kind
from bench.function import environment, scale_function
from bench.results import finish
from bench.standin.account import BOTH_KINDS, Account
from bench.standin.server import StandIn
from slackwater.records.scaling import PolicyState

# Many, because a shared machine's speed drifts within a round.
ROUNDS = 31
LIMIT = 2
BASELINE = "import time, boto3; boto3.client('sqs'); print(time.process_time())"


def _baseline() -> float:
    with StandIn(Account()) as aws:
        return float(subprocess.check_output([sys.executable, "-c", BASELINE], env=environment(aws.endpoint)))


def _scale(kind: Kind) -> float:
    with StandIn(Account(1, [kind]), delay=0) as aws, scale_function(aws) as function:
        (first,) = function.tick()
    if not aws.account.table.bodies(PolicyState):
        raise RuntimeError("the first tick evaluated nothing")
    return first.cpu


def _round() -> dict[str, float]:
    return {"boto3": _baseline(), **{kind: _scale(kind) for kind in BOTH_KINDS}}


def main() -> None:
    _round()  # Compiles the bytecode.
    rounds = [_round() for _ in range(ROUNDS)]
    seconds = {name: median(one[name] for one in rounds) for name in rounds[0]}
    ratios = {kind: median(one[kind] / one["boto3"] for one in rounds) for kind in BOTH_KINDS}
    goals = {f"at most {LIMIT} times boto3": max(ratios.values()) <= LIMIT}
    finish({"cpu_seconds": seconds, "times_boto3": ratios}, goals)


if __name__ == "__main__":
    main()
