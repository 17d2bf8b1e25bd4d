"""Decisions on queues that have no CloudWatch series."""

import json
import re
from dataclasses import replace

import pytest

from slackwater.core.brokers.watch import completed
from slackwater.core.decision import Observation
from slackwater.core.readings import HIDDEN, Missing, QueueReading, Totals, add_up
from slackwater.core.remedies import Remedies
from slackwater.core.running_jobs import jobs_in
from tests.support.deciding import AT_ONCE, METRIC, START, Fleet, check

REDIS = {"type": "redis", "connection": "cache", "queue": "jobs", "layout": "rq"}
KAFKA = {"type": "queue", "waiting": METRIC, "includes_running": True, "partitions": 12}
EMPTY = QueueReading(0, 0, hidden=HIDDEN)


def backlog(current, source=REDIS, job_time=None, **fields):
    strategy = check("backlog", source=source, per_worker=1, job_time=job_time)
    return Fleet(current, strategy, **{"scale_in": AT_ONCE} | fields)


def wait_goal(current, source=REDIS, **settings):
    return Fleet(current, check("wait-goal", source=source, **{"max_wait": 120} | settings), max=1000)


def hiding(visible, in_flight=0):
    return QueueReading(visible, in_flight, hidden=HIDDEN)


def play(fleet, reading_at, until, start=0, step=10):
    return [fleet.tick(seconds, a=reading_at(seconds)) for seconds in range(start, until + 1, step)]


def by_minute(reading_at, until, step=10):
    fleet = backlog(1, interval=step)
    play(fleet, reading_at, until, step=step)
    whole = completed(fleet.policy, {"a": reading_at(until)}, fleet.memory.queues)["a"]
    series = whole.sent, whole.deleted, whole.received
    return [{int(time - START) // 60: jobs for time, jobs in points} for points in series]


def job_time(decision):
    return re.search(r"take (\w+) each", decision.reason)[1]


def test_an_age_or_a_total_of_several_queues_is_known_only_if_each_has_it():
    one = QueueReading(2, 1, oldest_wait=30, totals=Totals(10, 8, 7))
    other = QueueReading(1, 0, oldest_wait=50, totals=Totals(5), paused=4, hidden=HIDDEN)
    assert add_up([one, other]) == QueueReading(3, 1, oldest_wait=50, totals=Totals(15), paused=4, hidden=HIDDEN)
    assert [add_up([one, QueueReading(waiting, 0)]).oldest_wait for waiting in (0, 1)] == [30, None]


@pytest.mark.parametrize("step", [10, 60, 90])
@pytest.mark.parametrize(
    "details",
    [
        lambda at: {"totals": Totals(arrived=500 + 3 * at, finished=2 * at)},
        lambda at: {"totals": Totals(arrived=500 + 3 * at)},
        lambda at: {"totals": Totals(finished=2 * at)},
        lambda at: {"done_per_minute": 120},
    ],
    ids=["both", "arrivals", "completions", "a rate"],
)
def test_either_total_gives_both_series(details, step):
    sent, deleted, received = by_minute(lambda at: QueueReading(at, 4, **details(at)), 180, step)
    assert (sent, deleted, received) == ({0: 180, 1: 180, 2: 180}, {0: 120, 1: 120, 2: 120}, {})


def test_a_minute_in_which_a_counter_starts_again_or_is_absent_is_not_known():
    def reading(at):
        return QueueReading(0, 1, totals=Totals(started=None if at == 200 else at + (10**6 if at < 90 else 0)))

    assert by_minute(reading, 300)[2] == {0: 60, 2: 60, 4: 60}


@pytest.mark.parametrize(("outage", "minutes"), [(range(70, 130), range(10)), (range(70, 490), [9])])
def test_jobs_are_counted_across_a_short_outage_only(outage, minutes):
    def reading(at):
        return Missing("down") if at in outage else QueueReading(0, 1, totals=Totals(finished=at))

    assert by_minute(reading, 600)[1] == dict.fromkeys(minutes, 60)


def test_another_queues_totals_are_not_subtracted():
    fleet = backlog(1)
    play(fleet, lambda at: QueueReading(0, 1, totals=Totals(finished=at)), 110)
    fleet.policy = backlog(1, REDIS | {"queue": "other"}).policy
    fleet.tick(120, a=QueueReading(0, 1, totals=Totals(finished=10**6)))
    assert [watch.deleted for watch in fleet.memory.queues.values()] == [()]


def test_wait_goal_measures_the_job_time_from_a_total():
    decisions = play(wait_goal(20), lambda at: QueueReading(0, 20, totals=Totals(finished=at // 2)), 600)
    assert job_time(decisions[-1]) in ("39s", "40s")


def test_a_backlog_that_was_there_before_is_as_old_as_the_broker_says():
    def first(oldest_wait):
        return wait_goal(2, job_time=5, startup_time=30).tick(a=QueueReading(40, 2, oldest_wait=oldest_wait))

    assert (first(None).health, first(600).health) == ("ok", "late")
    assert first(600).flows["a"].longest_wait == 600
    assert first(600).desired > first(None).desired


def test_a_job_that_comes_back_with_its_first_time_is_not_late():
    decisions = play(wait_goal(2, job_time=5), lambda at: QueueReading(int(at == 60), 2, oldest_wait=86400), 90)
    assert {one.health for one in decisions} == {"ok"}
    assert max(one.flows["a"].longest_wait for one in decisions) == 10


@pytest.mark.parametrize("make", [backlog, wait_goal])
@pytest.mark.parametrize(("hint", "first", "last"), [(None, 180, 900), (600, 600, 3000)])
def test_workers_that_may_have_hidden_jobs_stay_for_a_job_and_are_gone_after_five(make, hint, first, last):
    fleet = make(8, job_time=hint)
    fleet.tick(-20, a=hiding(1))
    fleet.current = 8
    decisions = play(fleet, lambda at: EMPTY, last + 120, start=-10)
    counts = {one.time - START: one.desired for one in decisions}
    assert (counts[first - 10], counts[last - 20], counts[last + 120]) == (8, 1, 0)
    assert {one.health for one in decisions} == {"ok"}
    assert any("running jobs are hidden and 8 workers may have one" in one.reason for one in decisions)


def test_a_worker_that_takes_a_hidden_job_before_it_is_ready_stays():
    fleet = backlog(0)
    fleet.tick(0, ready=0, a=hiding(3))
    assert [fleet.tick(at, ready=0, a=EMPTY).desired for at in (10, 20)] == [3, 3]


def test_a_fleet_that_may_be_taking_jobs_unseen_shrinks_by_a_quarter_at_a_time():
    assert list(backlog(20, job_time=1).changes(0, 200, a=EMPTY).values()) == [15, 11, 8, 6, 4, 3, 2, 1, 0]


def test_hidden_jobs_keep_a_policy_from_going_idle_and_never_start_a_worker():
    assert max(backlog(1, idle={"after": 60}).changes(0, 1200, a=EMPTY)) == 900
    assert max(backlog(1, scale_in={"max_disruption": 0}).changes(0, 1500, a=EMPTY)) == 1200
    assert backlog(0).changes(0, 60, a=EMPTY) == {}


@pytest.mark.parametrize("make", [backlog, wait_goal])
def test_hidden_jobs_are_presumed_until_the_source_shows_a_running_job(make):
    """RabbitMQ knows Celery only by its consumers, and a worker that has lost its connection runs on."""
    fleet = make(4, job_time=600)
    fleet.tick(0, a=hiding(0, 4))
    assert min(one.desired for one in play(fleet, lambda at: QueueReading(0, 0), 590, start=10)) >= 4
    play(fleet, lambda at: QueueReading(0, int(at == 600)), 1800, start=600)
    assert fleet.current == 0


@pytest.mark.parametrize(("job_time", "held_for"), [(None, 300), (1200, 1200)])
def test_a_server_that_may_have_lost_its_jobs_shrinks_nothing_until_they_have_ended(job_time, held_for):
    fleet = backlog(4, job_time=job_time)
    fleet.tick(-10, a=QueueReading(0, 4, server="first"))
    decisions = play(fleet, lambda at: QueueReading(6 * (at == 100), 0, server="second"), held_for)
    assert [one.desired for one in decisions] == [4] * 10 + [6] * (held_for // 10 - 10) + [0]
    assert {one.health for one in decisions[:-1]} == {"no-data"}
    assert "may have forgotten jobs that are running (seen at 2026-01-05T10:00:00Z)" in decisions[1].reason


@pytest.mark.parametrize("make", [backlog, wait_goal])
@pytest.mark.parametrize(
    ("job_time", "ready", "after", "health"),
    [(60, 4, 540, "stalled"), (60, 0, 540, "stalled"), (60, 1, 540, "ok"), (None, 4, 3600, "ok")],
)
def test_jobs_that_a_dead_worker_has_left_do_not_keep_a_fleet_in_silence(make, job_time, ready, after, health):
    fleet, decisions = make(ready, job_time=job_time), []
    for at in range(0, after + 1, 60):
        # A service's count is held while a job runs that would outlast the stop grace.
        fleet.current = ready
        decisions.append(fleet.tick(at, a=QueueReading(0, 1)))
    assert [one for one in decisions if "a dead worker may have left it" in repr(one.diagnosis)] == decisions[-1:]
    assert decisions[-1].health == health


@pytest.mark.parametrize(
    ("source", "reading"),
    [
        (REDIS, lambda at: QueueReading(0, 1, totals=Totals(finished=at))),
        (REDIS, lambda at: QueueReading(0, 1 + at // 300 % 2)),
        ({"type": "rabbitmq", "connection": "mq", "queue": "jobs"}, lambda at: QueueReading(0, 1)),
    ],
    ids=["some finish", "the count moves", "a live worker holds it for later"],
)
def test_other_running_jobs_are_not_taken_for_a_dead_workers(source, reading):
    assert {one.diagnosis for one in play(backlog(2, source, job_time=60), reading, 1200, step=60)} == {None}


@pytest.mark.parametrize(
    ("source", "unseen_for"),
    [
        (REDIS, 10),
        (REDIS | {"layout": "celery", "acks_late": True}, 10),
        (REDIS | {"layout": "sidekiq"}, 20),
        ({"type": "queue", "waiting": METRIC, "running": METRIC}, 60),
    ],
    ids=["rq", "celery", "sidekiq", "queue"],
)
def test_a_job_that_has_left_the_queue_and_is_not_yet_shown_as_running_keeps_its_worker(source, unseen_for):
    fleet = wait_goal(0, source)
    for at in range(-120, 0, 10):
        fleet.tick(at, ready=0, a=QueueReading(1, 0))
    decisions = play(fleet, lambda at: QueueReading(0, int(at >= unseen_for)), 180)
    assert min(one.desired for one in decisions) == 1


@pytest.mark.parametrize(("interval", "window"), [(10, 300), (300, 315)])
def test_the_default_window_covers_a_late_running_job_with_any_strategy(interval, window):
    assert backlog(1, REDIS | {"layout": "sidekiq"}, interval=interval, scale_in={}).policy.window == window


def test_a_policy_can_choose_not_to_wait_for_hidden_jobs():
    as_keda = backlog(8, REDIS | {"layout": "list", "count": "length"})
    assert as_keda.tick(a=EMPTY).desired == 0
    assert backlog(8, scale_in=AT_ONCE | {"interrupt_jobs": True}).tick(a=EMPTY).desired == 0


def test_short_looks_at_a_queue_that_hides_its_jobs_teach_no_job_time():
    def reading(at):
        return replace(hiding(30 if at % 120 == 0 else 0), done_per_minute=600)

    assert job_time(play(wait_goal(30, job_time=45), reading, 1800)[-1]) == "45s"


@pytest.mark.parametrize("make", [backlog, wait_goal])
def test_long_hidden_jobs_are_no_stall_until_they_are_overdue(make):
    fleet = make(2, job_time=600)
    fleet.policy = fleet.policy.model_copy(update={"max": 2})
    stalled = [one for one in play(fleet, lambda at: hiding(5), 3600) if one.health == "stalled"]
    assert stalled[0].time - START == 240 + 5 * 600
    assert "none has been taken" in stalled[0].diagnosis.cause


def test_workers_that_take_none_of_the_hidden_jobs_are_not_bought_again_and_again():
    decisions = play(wait_goal(0, job_time=60, startup_time=10), lambda at: hiding(20), 1800)
    assert max(one.desired for one in decisions) <= 21
    assert decisions[-1].health == "stalled"


def test_an_overloaded_queue_is_not_stalled():
    decisions = play(backlog(3, job_time=5, max=3), lambda at: hiding(10 + at), 1800)
    assert {one.health for one in decisions} == {"at-max"}


@pytest.mark.parametrize("make", [backlog, wait_goal])
def test_a_paused_queue_buys_no_workers_and_says_why(make):
    fleet = make(4, job_time=30)
    play(fleet, lambda at: QueueReading(4, 4), 60)
    before = fleet.current
    paused = play(fleet, lambda at: QueueReading(0, 0, paused=500), 900, start=70)
    assert max(one.desired for one in paused) <= before
    assert (paused[-1].desired, paused[-1].health) == (0, "stalled")
    assert paused[-1].diagnosis.cause == "500 jobs wait in a paused queue"
    resumed = fleet.tick(910, a=QueueReading(500, 0))
    assert resumed.desired > 50
    assert resumed.health != "stalled"


def test_a_pause_is_not_taken_for_finished_jobs_nor_its_end_for_new_ones():
    def reading(at):
        return QueueReading(0, 4, paused=400) if 100 <= at < 200 else QueueReading(400, 4)

    decisions = play(wait_goal(4, job_time=30, max_wait=7200), reading, 210)
    assert max(abs(one.flows["a"].arrived) for one in decisions) < 2


@pytest.mark.parametrize(
    ("fleet", "most"),
    [(backlog(0, KAFKA), 12), (wait_goal(0, KAFKA, job_time=60, concurrency=5), 3)],
    ids=["backlog", "wait-goal"],
)
def test_no_worker_is_bought_beyond_the_partitions(fleet, most):
    decision = fleet.tick(a=5000)
    assert (decision.desired, decision.health) == (most, "at-max")
    assert f"no more than {most} can share 12 partitions" in decision.reason
    assert "add partitions" in decision.diagnosis.remedy


def test_a_lag_that_the_workers_have_in_hand_is_not_waiting():
    decisions = play(wait_goal(6, KAFKA, job_time=600), lambda at: 5, 600)
    assert (decisions[-1].desired, decisions[-1].health) == (5, "ok")
    assert "none is waiting" in decisions[-1].reason


def test_workers_that_a_late_reading_cannot_show_yet_are_not_idle():
    fleet = wait_goal(0, KAFKA | {"includes_running": False, "running": METRIC, "partitions": None}, job_time=30)
    decisions = play(fleet, lambda at: QueueReading(100, 0, measured_at=START), 280)
    assert "stalled" not in {one.health for one in decisions}
    assert fleet.memory.queues[fleet.policy.checks[0].queue_key].ready == 0


@pytest.mark.parametrize(
    ("running", "seconds"), [(lambda at: 5, pytest.approx(1200, rel=0.3)), (lambda at: 20 + at * 7 % 130 // 10, None)]
)
def test_without_totals_only_counts_that_stand_still_show_long_jobs(running, seconds):
    fleet = backlog(30)
    play(fleet, lambda at: QueueReading(0, running(at)), 300)
    seen = Observation(START + 300, 30, 30, {"a": QueueReading(0, running(300))})
    assert jobs_in(fleet.policy, seen, fleet.memory.queues, stalled=False).seconds == seconds


TROUBLES = {
    "idle": lambda at: QueueReading(50, 0),
    "failing": lambda at: QueueReading(50, 4, totals=Totals(50, at, 0)),
    "hung": lambda at: QueueReading(50, 4, oldest_wait=at, totals=Totals(54, 4, 0)),
}


@pytest.mark.parametrize("make", [backlog, wait_goal])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_stall_is_found_and_told_without_a_word_of_sqs(make, trouble):
    decisions = play(make(4, job_time=10), TROUBLES[trouble], 900)
    assert decisions[-1].health == "stalled"
    said = json.dumps([[one.reason, repr(one.diagnosis)] for one in decisions]) + repr(Remedies())
    assert not re.search("SQS|CloudWatch|FIFO|redrive|visibility|count_delayed|deleted", said)
