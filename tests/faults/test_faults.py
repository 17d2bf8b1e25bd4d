import json
from contextlib import closing
from random import Random

import pytest

from slackwater.control.tick import run
from tests.faults.history import RUN_OUT, WITH_FALLBACK, History
from tests.faults.model import complaint_about, failure_of, play
from tests.faults.random_histories import random_history
from tests.faults.safeguards import SAFEGUARDS, WITNESSES, is_noticed
from tests.faults.sites import SHRINK, at_every_site


def first_complaint(histories):
    assert len(histories) >= 100
    return next(filter(None, map(complaint_about, histories)), None)


def test_a_slice_of_the_histories_keeps_every_invariant():
    assert first_complaint([random_history(number) for number in range(100)]) is None


@pytest.mark.parametrize("crash", ["crash before", "crash after"])
def test_a_crash_at_any_outside_call_keeps_every_invariant(crash):
    assert first_complaint(at_every_site([crash])) is None


@pytest.mark.parametrize(("fleet", "size", "victim"), [("workers", 1, 2), ("workers", 2, 0), ("plain", 2, 0)])
def test_a_dead_instance_that_its_group_replaces_just_as_its_drain_ends_costs_no_other(fleet, size, victim):
    events = [("stale_reads", True), ("traffic", fleet, size), ("ec2_terminates", fleet, victim), ("wait", 60)]
    assert failure_of(events) is None


@pytest.mark.parametrize("after", [25, 30])
def test_an_instance_that_aws_takes_just_as_its_drain_ends_costs_no_other(after):
    drain = [("stale_reads", True), ("traffic", "plain", 0), ("wait", after)]
    assert failure_of([*drain, ("aws_takes", "plain", 0, False), ("wait", 15)]) is None


def test_a_heavier_replacement_for_another_dead_instance_just_as_a_drain_ends_costs_no_third():
    events = [("stale_reads", True), ("weights", (2,)), ("traffic", "plain", 0), ("ec2_terminates", "plain", 1)]
    assert failure_of([*events, ("wait", 40)]) is None


@pytest.mark.parametrize("request_seconds", [0, 60])
@pytest.mark.parametrize("after", [25, 30, 35, 45, 50])
def test_a_heavier_replacement_for_an_instance_that_aws_takes_as_a_drain_ends_costs_no_other(after, request_seconds):
    conditions = [("stale_reads", True), ("weights", (2,)), ("slow_launches", request_seconds)]
    race = [("traffic", "plain", 0), ("wait", after), ("aws_takes", "plain", 0, False), ("wait", 15)]
    assert failure_of([*conditions, *race]) is None


def test_a_node_that_an_upgrade_cordoned_leaves_the_warm_pool_without_the_cordon():
    upgrade = [("load_balancer", 60), ("warm_pools", "Running"), ("upgrade", False), ("wait", 60)]
    drain = [("traffic", "workers", 5), ("wait", 60), ("drain", "workers", 5, True), ("wait", 60)]
    assert failure_of([*upgrade, *drain]) is None


def test_a_lost_hook_is_answered_in_a_group_that_a_rollover_has_emptied():
    events = [("load_balancer", 300), ("new_group",), ("lose_hook_events",), ("aws_takes", "workers", 1, False)]
    assert failure_of(events) is None


def test_a_stale_read_does_not_undo_a_count_that_was_slow_to_write():
    slow_write = [("stale_reads", True), ("arm", "stall", "set_desired", 0), ("traffic", "workers", 6), ("wait", 5)]
    assert failure_of([*slow_write, ("drain", "workers", 2, True)]) is None


@pytest.mark.parametrize("order_of_policies", range(6))
def test_a_rollover_drains_nothing_from_a_group_whose_growth_does_not_show_yet(monkeypatch, order_of_policies):
    monkeypatch.setattr(run, "random", Random(order_of_policies))
    rollover = [("load_balancer", 60), ("stale_reads", True), ("edit", 1, 0, True), ("new_group",)]
    demand_returns = [("drain", "plain", 4, True), ("arm", "demand", "cordon", 1), ("wait", 15)]
    scale_in = [("traffic", "workers", 0), ("arm", "lost reply", "set_desired", 0), ("wait", 30)]
    assert failure_of([*rollover, *demand_returns, *scale_in]) is None


@pytest.mark.parametrize("hooks", [True, False])
@pytest.mark.parametrize("request_seconds", [0, 60])
@pytest.mark.parametrize("call", ["suspend_launches", "launching", "set_desired", "resume_launches"])
def test_capacity_that_returns_during_a_cancellation_makes_aws_pick_no_victim(call, request_seconds, hooks):
    conditions = [("hooks", hooks), ("stale_reads", True), ("slow_launches", request_seconds), ("task", 0, "batch")]
    cancellation = [("traffic", "plain", 3), ("traffic", "workers", 3), ("arm", "launch", call, 0), ("wait", 90)]
    assert failure_of([*conditions, *RUN_OUT, *cancellation]) is None


@pytest.mark.parametrize("after", [10, 35, 45])
def test_an_account_that_stops_answering_in_mid_drain_costs_no_job(after):
    outage = [("wait", after), ("account_outage", True), ("job", 0, True), ("wait", 200), ("account_outage", False)]
    assert failure_of([("abroad",), *SHRINK, *outage, ("wait", 60)]) is None


@pytest.mark.parametrize("hooks", [True, False])
def test_capacity_that_fails_again_as_it_moves_back_keeps_every_invariant(hooks):
    conditions = [("hooks", hooks), ("stale_reads", True), ("weights", (2, 1)), *WITH_FALLBACK]
    returns = [("wait", 60), ("job", 4, True), ("capacity", "plain", True), ("wait", 330)]
    relapse = [("capacity", "plain", False), ("aws_takes", "plain", 0, True), ("rebalance", 1), ("wait", 60)]
    assert failure_of([*conditions, *RUN_OUT[:2], *returns, *relapse]) is None


@pytest.mark.parametrize(("fault", "reason"), [("throttle", "was not confirmed"), ("rate limit", "waits")])
def test_a_scale_out_that_fails_in_a_rollover_drains_nothing_for_the_lower_count_before_it(fault, reason):
    lower = [("new_group",), ("image", False), ("wait", 20), ("traffic", "workers", 1), ("wait", 10)]
    with closing(History()) as history:
        for name, *arguments in [*lower, ("traffic", "workers", 7), ("arm", fault, "set_desired", 0), ("wait", 5)]:
            getattr(history, name)(*arguments)
        assert f"the scale-out to 7 {reason}" in history.world.reason()
        assert history.world.draining() == []


def test_an_overshoot_of_the_policys_max_is_corrected_although_the_queue_cannot_be_read():
    heavy = [("seed", 162), ("weights", (2,)), ("fallback", True), ("edit", 1, 0, True)]
    assert failure_of([*heavy, ("traffic", "plain", 6), ("wait", 15), ("traffic", "plain", None), ("wait", 30)]) is None


def test_an_upgrade_gives_no_work_to_a_node_whose_drain_to_a_running_pool_has_ended():
    stuck = [("seed", 11912), ("warm_pools", "Running"), ("upgrade", False), ("wait", 60), ("task", 0, "stuck")]
    assert failure_of([*stuck, ("wait", 205), ("aws_scales_in", "workers", 0), ("wait", 60)]) is None


def test_an_upgrade_gives_no_work_to_a_node_that_aws_put_in_a_running_pool_without_a_hook():
    unhooked = [("seed", 2880), ("warm_pools", "Running"), ("hooks", False)]
    assert failure_of([*unhooked, ("upgrade", False), ("aws_scales_in", "workers", 5)]) is None


def test_a_scale_out_that_has_to_wait_drains_nothing_from_a_group_with_a_fallback():
    conditions = [("seed", 17), ("stale_reads", True), ("weights", (2,)), *WITH_FALLBACK]
    at_risk = [("traffic", "workers", 2), ("rebalance", 4), ("wait", 60), ("traffic", "workers", 0), ("wait", 5)]
    lower = [("traffic", "plain", 0), ("rebalance", 5), ("wait", 10), ("traffic", "web", None)]
    higher = [("arm", "crash after", "put", 4), ("wait", 15), ("traffic", "plain", 4), ("wait", 5)]
    assert failure_of([*conditions, *at_risk, *lower, *higher]) is None


@pytest.mark.parametrize("rollover", [[], [("new_group",)]], ids=["one group", "emptied by a rollover"])
def test_a_lost_hook_is_answered_for_a_busy_node_that_returns_to_a_pool_which_no_tick_has_seen(rollover):
    conditions = [("load_balancer", 300), ("warm_pools", "Stopped"), ("lose_hook_events",), *rollover]
    assert failure_of([*conditions, ("aws_scales_in", "workers", 1), ("wait", 330)]) is None


def test_a_spot_instance_that_is_too_new_for_a_stale_read_is_not_taken_for_gone():
    new = [("seed", 8299), ("stale_reads", True), ("warm_pools", "Stopped"), ("arm", "demand", "pool", 2), ("wait", 5)]
    assert failure_of([*new, ("aws_takes", "plain", 3, True), ("arm", "crash after", "pool", 2), ("wait", 10)]) is None


def test_a_tick_that_is_too_late_to_call_off_a_drain_may_still_replace_a_spot_instance():
    draining = [("seed", 18891), ("wait", 30), ("pin", "plain", 2), ("arm", "rate limit", "pool", 3), ("wait", 40)]
    assert failure_of([*draining, ("aws_takes", "plain", 5, True), ("arm", "machines", "put", 3), ("wait", 5)]) is None


def test_a_drain_without_a_policy_lifts_the_cordon_that_an_upgrade_hands_to_it():
    upgrade = [("seed", 38785), ("stale_reads", True), ("warm_pools", "Running"), ("upgrade", False), ("wait", 60)]
    assert failure_of([*upgrade, ("delete_file",), ("wait", 60), ("aws_scales_in", "workers", 0), ("wait", 60)]) is None


def test_an_instance_that_ran_out_of_time_before_its_cordon_loses_its_tag_in_the_warm_pool():
    replacing = [("warm_pools", "Running"), ("capacity", "workers", False), ("drain", "workers", 0, True), ("wait", 10)]
    unreadable = [("outage", True), ("aws_takes", "workers", 0, True), ("wait", 70), ("stop_executions",)]
    assert failure_of([*replacing, *unreadable, ("wait", 60)]) is None


@pytest.mark.parametrize("stale", [[], [("wait", 30)]], ids=["once a read shows it", "before any read does"])
def test_a_drain_is_undone_just_after_aws_has_put_its_node_in_the_pool(stale):
    unhooked = [("seed", 55141), ("stale_reads", True), ("warm_pools", "Stopped"), ("hooks", False)]
    draining = [("traffic", "workers", 0), ("drain", "workers", 2, False), ("wait", 30)]
    assert (
        failure_of([*unhooked, *draining, ("traffic", "workers", 4), ("aws_scales_in", "workers", 4), *stale]) is None
    )


def test_a_repeated_spot_warning_starts_no_second_drain_of_an_instance_that_ec2_has_terminated():
    reclaimed = [("ec2_terminates", "plain", 0), ("aws_takes", "plain", 0, True), ("wait", 45), ("repeat_events",)]
    assert failure_of([("load_balancer", 300), ("hooks", False), *reclaimed]) is None


def test_a_drain_does_not_complete_a_hook_that_its_event_is_completing():
    conditions = [("seed", 82414), ("load_balancer", 60), ("warm_pools", "Stopped"), ("edit", 2, 30, True), ("wait", 5)]
    race = [("traffic", "workers", 5), ("wait", 100), ("arm", "machines", "pool", 6), ("wait", 30)]
    assert failure_of([*conditions, *race]) is None


def test_a_history_is_played_in_the_same_way_each_time():
    def calls(events):
        made = []
        with closing(History()) as history:
            history.world.wire.before.append(lambda call: made.append((history.world.now, call.port, call.method)))
            for name, *arguments in events:
                getattr(history, name)(*arguments)
        return made

    assert calls(random_history(2)) == calls(random_history(2)) != calls([("seed", 0), *random_history(2)[1:]])


def test_queues_that_stalled_are_at_rest_once_their_jobs_are_taken():
    assert failure_of([("wait", 600)]) is None


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_model_notices_a_broken_safeguard(safeguard):
    events = json.loads(WITNESSES.read_text())[safeguard]
    play(events)
    assert is_noticed(safeguard, events)
