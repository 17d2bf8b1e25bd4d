"""wait-goal against simulated traffic."""

import json
import re
from dataclasses import replace

import pytest

from bench.wait_goal import VARIANTS, Load, Variant, play
from slackwater.core.settings import parse_duration

BURSTS = Load("bursts", job_time=30, startup_time=60, goal=180, busy=20, hours=2, seed=101)


class Log:
    def __init__(self):
        self.reasons, self.largest_notes = [], 0

    def __call__(self, seen, decision, memory):
        self.reasons.append(decision.reason)
        self.largest_notes = max(self.largest_notes, len(json.dumps(memory.notes, separators=(",", ":"))))

    def last(self, pattern):
        return re.search(pattern, self.reasons[-1])[1]


@pytest.mark.parametrize(
    ("load", "most_cost"),
    [
        (Load("steady", job_time=1, startup_time=10, goal=30, busy=20, hours=1), 1.15),
        (Load("ramp", job_time=20, startup_time=120, goal=30, busy=50, hours=3), 1.4),
        (Load("batches", job_time=15, startup_time=90, goal=600, busy=8, hours=3), 1.4),
        (Load("spike", job_time=1800, startup_time=300, goal=900, busy=20, hours=6), 1.3),
        # A worker that was always on would cost 100.
        (Load("steady", job_time=6, startup_time=30, goal=300, busy=0.01), 20),
    ],
    ids=str,
)
@pytest.mark.parametrize(("hints", "for_learning"), [(1, 1), (None, 1.15)])
def test_the_goal_is_met_cheaply(load, most_cost, hints, for_learning):
    outcome = play(load, Variant(hints=hints))
    assert outcome.meets(load.goal)
    assert outcome.cost < most_cost * for_learning


@pytest.mark.parametrize("name", [name for name in VARIANTS if name != "no CloudWatch, hints too short"])
def test_the_goal_is_met_under_poor_conditions(name):
    log = Log()
    outcome = play(BURSTS, VARIANTS[name], log)
    assert outcome.meets(BURSTS.goal), outcome.share_within(BURSTS.goal)
    assert outcome.cost < 1.6
    assert outcome.samples[-1].workers == 0
    assert log.largest_notes < 600


@pytest.mark.parametrize("hints", [None, 0.25, 4])
def test_both_times_are_learned_whatever_the_hints_say(hints):
    log = Log()
    play(BURSTS, Variant(hints=hints), log)
    assert parse_duration(log.last(r"take (\S+) each")) == pytest.approx(30, rel=0.1)
    assert parse_duration(log.last(r"starts in (\w+)")) == pytest.approx(60, abs=10)


@pytest.mark.parametrize("hints", [None, 0.25, 4])
def test_a_draining_batch_gives_the_job_time_away_without_cloudwatch(hints):
    log = Log()
    play(Load("batches", job_time=60, startup_time=60, goal=900, busy=20, hours=2), Variant(hints, rates=False), log)
    assert parse_duration(log.last(r"take (\S+) each")) == pytest.approx(60, rel=0.25)


@pytest.mark.parametrize("hints", [0.25, 1])
@pytest.mark.parametrize("job_time", [1, 10])
def test_added_workers_refute_a_short_hint_without_cloudwatch_and_leave_a_right_one(job_time, hints):
    log, load = Log(), Load("steady", job_time=job_time, startup_time=45, goal=120, busy=60, hours=1.5, seed=7)
    outcome = play(load, Variant(hints, rates=False), log)
    believed = parse_duration(log.last(r"take (\S+) each"))
    assert 0.9 * job_time <= believed <= (1.2 if hints == 1 else 3) * job_time
    assert outcome.meets(load.goal)
    assert log.largest_notes < 700


def test_a_worker_stays_for_sparse_jobs_that_a_launch_would_make_late():
    load = Load("steady", job_time=10, startup_time=120, goal=30, busy=0.03, hours=6)
    outcome = play(load, Variant())
    assert outcome.meets(load.goal)
    assert outcome.peak_workers <= 2


def test_under_a_binding_max_it_reports_the_late_jobs_and_leaves_none_behind():
    log = Log()
    outcome = play(replace(BURSTS, shape="spike"), Variant(most=25), log)
    assert (outcome.peak_workers, outcome.never_started) == (25, 0)
    assert any("max of 25 puts the goal out of reach" in reason for reason in log.reasons)
    late = 1 - outcome.share_within(BURSTS.goal)
    assert late > 0.2
    assert float(log.last(r"([\d.]+)% started late")) / 100 == pytest.approx(late, abs=0.05)
