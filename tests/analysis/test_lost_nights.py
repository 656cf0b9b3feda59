"""Nights that never ended, failures that were tolerated, and jobs that ran more than once."""

import pytest

from restart_dask import explain, forecast, what_if
from restart_dask.model.history import History, Status
from tests.analysis.histories import day, ran

SLA = {"sla": {"end_by": "+1h"}}
CHAIN = {"a": {}, "b": {"after": "a"} | SLA}


def nights(usual, unusual, count=60):
    """Every tenth night is unusual. A run is a job, its start, its end and perhaps its status."""
    runs = ((night, it) for night in range(count) for it in (unusual if night % 10 == 3 else usual))
    return History.of(ran(job, night, *rest) for night, (job, *rest) in runs)


def chance(jobs, history):
    return forecast({"jobs": jobs}, history=history).chances[0]


@pytest.mark.parametrize("status", [Status.KILLED, Status.FAILED, Status.RUNNING])
@pytest.mark.parametrize("keys", [{}, {"external": True}, {"retries": 3}])
def test_a_night_that_never_ended_counts_against_the_sla(status, keys):
    end = None if status == Status.RUNNING else 50
    history = nights([("a", 0, 100), ("b", 100, 200)], [("a", 0, end, status)])
    assert chance(CHAIN | {"a": keys}, history) == pytest.approx(0.9, abs=0.01)


def test_jobs_that_were_lost_on_the_same_nights_lose_no_more_nights():
    jobs = {name: {} for name in "wxyz"} | {"b": {"after": [*"wxyz"]} | SLA}
    usual = [*((name, 0, 100) for name in "wxyz"), ("b", 100, 200)]
    history = nights(usual, [(name, 0, 50, Status.FAILED) for name in "wxyz"])
    assert chance(jobs, history) == pytest.approx(0.9, abs=0.01)


def test_a_large_batch_whose_retries_all_worked_is_not_expected_to_lose_every_night():
    names = [f"job{number}" for number in range(1200)]
    tries = [ran(name, night, 100, 200) for name in names for night in range(12)]
    tries += [ran(name, at % 12, 0, 50, Status.FAILED) for at, name in enumerate(names)]
    jobs = {name: {"retries": 1} for name in names}
    found = forecast({"jobs": jobs}, history=History.of(tries), nights=2000).to_json()
    assert 0 < found["unfinished_probability"] < 0.1


@pytest.mark.parametrize(("streak", "expected"), [(1, 0.99), (3, 0.25)])
def test_a_job_that_was_lost_on_the_last_nights_is_expected_to_be_lost_again(streak, expected):
    sound = [ran(job, n, at, at + 100) for n in range(100) for job, at in (("a", 0), ("b", 100))]
    lost = [ran("a", 100 + n, 0, 50, Status.KILLED) for n in range(streak)]
    assert chance(CHAIN, History.of(sound + lost)) == pytest.approx(expected, abs=0.02)


def test_a_night_that_never_ended_is_not_explained_as_early():
    history = nights([("a", 0, 100), ("b", 100, 200)], [("a", 0, 50, Status.KILLED)], count=14)
    headline = str(explain({"jobs": CHAIN}, history=history))
    assert "never ended" in headline
    assert "earlier" not in headline


def test_more_retries_rescue_failures_but_not_kills():
    def after(status):
        history = nights([("a", 0, 100), ("b", 100, 200)], [("a", 0, 50, status)])
        return what_if({"jobs": CHAIN}, {"jobs": {"a": {"retries": 2}}}, history=history).after

    assert after(Status.FAILED).chances[0] > 0.99
    assert after(Status.KILLED).chances[0] == pytest.approx(0.9, abs=0.01)


def test_a_tolerated_failure_costs_only_its_time():
    history = nights(
        [("a", 0, 100), ("b", 100, 200)], [("a", 0, 900, Status.FAILED), ("b", 900, 1000)]
    )
    found = forecast({"jobs": CHAIN}, history=history)
    assert (found.chances[0], found.end) == (1, 200)
    assert found.end_quantiles[0.95] == pytest.approx(1000, rel=0.05)


def test_a_clean_up_that_always_runs_makes_no_failure_tolerated():
    usual = [("a", 0, 100), ("b", 100, 200), ("tidy", 200, 210)]
    history = nights(usual, [("a", 0, 50, Status.FAILED), ("tidy", 50, 60)])
    assert chance(CHAIN | {"tidy": {"after": ["a", "b"]}}, history) == pytest.approx(0.9, abs=0.01)


def test_a_skipped_job_is_neither_lost_nor_quick():
    history = nights([("a", 0, 100), ("b", 100, 200)], [("a", 0, 0, Status.SKIPPED), ("b", 0, 100)])
    found = forecast({"jobs": CHAIN}, history=history)
    assert (found.chances[0], found.end_quantiles[0.05]) == (1, 200)


def test_copies_give_the_run_time_of_one_and_release_their_successor_together():
    runs = [("a", 0, 100), ("a", 0, 100), ("a", 0, 100), ("b", 105, 200)]
    found = forecast({"jobs": CHAIN | {"a": {"copies": 3}}}, history=nights(runs, runs))
    assert (found.end, found.end_quantiles[0.95]) == (200, 200)


def test_eighteen_builds_in_a_day_are_eighteen_nights():
    starts = range(60, 18 * 3600, 3600)
    tries = [
        ran(job, 0, at + 100 * n, at + 100 * n + 100) for at in starts for n, job in enumerate("ab")
    ]
    found = forecast({"jobs": CHAIN}, history=History.of(tries))
    assert (found.end, found.end_quantiles[0.95], found.chances[0]) == (260, 260, 1)


@pytest.mark.parametrize("earlier_runs", [1, 2])
@pytest.mark.parametrize("status", [Status.FAILED, Status.RUNNING])
def test_a_run_that_has_only_begun_is_told_from_the_days_earlier_ones(status, earlier_runs):
    runs = [(n, 600 * run) for n in range(5) for run in range(3)][: 12 + earlier_runs]
    steps = ("a", 0), ("b", 100)
    tries = [ran(job, n, at + off, at + off + 100) for n, at in runs for job, off in steps]
    begun = 600 * earlier_runs
    tries.append(ran("a", 4, begun, begun + 10 if status == Status.FAILED else None, status))
    history, now = History.of(tries), f"+{begun + 20}s"
    found = forecast({"jobs": CHAIN}, history=history, date=day(4), as_of=now)
    expected = (begun + 220, 1) if status == Status.FAILED else (begun + 200, 0)
    assert (found.end, len(found.at_risk)) == expected


def test_a_kill_at_the_timeout_is_lost_once_and_cured_by_a_longer_one():
    history = nights([("a", 0, 100), ("b", 100, 200)], [("a", 0, 300, Status.KILLED)], count=200)
    batch = {"jobs": CHAIN | {"a": {"timeout": 300}}}
    found = what_if(batch, {"jobs": {"a": {"timeout": "10h"}}}, history=history)
    assert found.before.chances[0] == pytest.approx(0.9, abs=0.03)
    assert found.after.chances[0] > 0.97


def test_a_lag_counts_from_the_first_of_an_any_group_that_succeeded():
    jobs = {"a": {}, "z": {}, "b": {"after": {"any": ["a", "z"]}} | SLA}
    runs = [("a", 0, 100), ("z", 0, 500), ("b", 130, 200)]
    found = what_if({"jobs": jobs}, {"jobs": {"a": {"scale": 9}}}, history=nights(runs, runs))
    assert found.after.to_json()["jobs"]["b"]["start"] == 530
