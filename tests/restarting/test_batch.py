import datetime as dt
from itertools import takewhile

import numpy as np
import pytest

import restart_dask as rd
from restart_dask.api.inputs import InputOptions, reading
from restart_dask.api.restarts import restarts
from restart_dask.model.history import History, Status, Try
from restart_dask.restarting.policy import Policy
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.restart_advice import advised_policies, tonights_policies

HEAVY = {"dist": "lognorm", "s": 1.5, "scale": 600}
AUTO = {"restartable": True, "restart_after": "auto"}
FIRST = dt.date(2025, 1, 1)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def dates(nights):
    return [FIRST + dt.timedelta(night) for night in range(nights)]


def history_of(workload=None, **runtimes):
    return History.of(
        Try(job, date=date, runtime=seconds, workload=None if workload is None else workload[night])
        for job, series in runtimes.items()
        for night, (date, seconds) in enumerate(zip(dates(len(series)), series, strict=True))
    )


def usual(random, nights=365):
    return 600 * np.exp(random.normal(0, 0.05, nights))


def straggling(random, nights=365):
    return usual(random, nights) * np.where(random.random(nights) < 0.08, 10, 1)


def advice_for(history, job=AUTO, **options):
    batch = {"jobs": dict.fromkeys(history.job_names, job)}
    return restarts(batch, history=history, **options).jobs


def policies_of(jobs, history=None, restarts=None):
    with reading(InputOptions(history=history)) as inputs:
        day = inputs.batch_day({"jobs": jobs})
    medians = Medians.of(day, strict=False)
    if not restarts:
        return tonights_policies(day, medians)
    return {name: it for (name, _), it in advised_policies(day, medians, restarts.items()).items()}


def test_stragglers_get_a_limit_just_above_the_usual_runs(random):
    advice = advice_for(history_of(load=straggling(random)))["load"]
    assert 660 < advice.restart_after[0] < 800
    assert advice.outcome.mean < 0.8 * advice.baseline.mean


@pytest.mark.parametrize("nights", [100, 365])
@pytest.mark.parametrize(
    "is_slow",
    [
        lambda date, last: (date + dt.timedelta(1)).day == 1,
        lambda date, last: date.weekday() == 0,
        lambda date, last: (last - date).days < 40,
        lambda date, last: (last - date).days < 3,
    ],
    ids=["month end", "Mondays", "since a change", "lately"],
)
def test_slowness_that_the_calendar_explains_gets_no_restart(is_slow, nights, random):
    slow = np.array([is_slow(date, dates(nights)[-1]) for date in dates(nights)])
    history = history_of(load=usual(random, nights) * np.where(slow, 8, 1))
    assert not advice_for(history)["load"].policy


def test_slowness_that_the_workload_explains_gets_no_restart(random):
    workload = np.exp(random.normal(0, 1.3, 365))
    assert not advice_for(history_of(workload, load=usual(random) * workload))["load"].policy


def test_limits_leave_room_for_a_heavy_night(random):
    workload = random.uniform(0.6, 1.5, 365)
    advice = advice_for(history_of(workload, load=straggling(random) * workload))["load"]
    assert 1.5 * 660 < advice.restart_after[0] < 1.5 * 800


@pytest.mark.parametrize("jobs", [2, 8])
def test_nights_on_which_every_job_is_slow_get_no_restart(jobs, random):
    night = np.where(random.random(365) < 0.1, 6, 1)
    history = history_of(**{f"job{at}": usual(random) * night for at in range(jobs)})
    assert not any(advice.policy for advice in advice_for(history).values())


def test_stragglers_that_coincide_on_two_nights_are_no_shared_slowness(random):
    first, second = usual(random, 60), usual(random, 60)
    first[[3, 11, 25, 52]] *= 20
    second[[3, 18, 25, 44]] *= 20
    advice = advice_for(history_of(first=first, second=second))
    assert all(600 < own.policy.limit(1) < 800 for own in advice.values())


def test_a_policy_in_force_neither_lapses_nor_tightens_itself():
    random, tries, policy, limits = np.random.default_rng(3), [], Policy(), []
    for date in dates(60):
        for number, seconds in enumerate(random.lognormal(5, 1.5, 11).tolist(), start=1):
            runtime = min(seconds, policy.limit(number))
            status = Status.KILLED if runtime < seconds else Status.SUCCESS
            tries.append(Try("load", date=date, runtime=runtime, status=status, number=number))
            if status == Status.SUCCESS:
                break
        policy = advice_for(History.of(tries), AUTO | {"fresh_tries": True})["load"].policy
        limits.append(policy.limit(1))
    assert all(40 < limit < 400 for limit in limits[40:]), "the optimum is 80"


def test_month_ends_that_were_killed_still_get_their_own_limit(random):
    tries = []
    for night, date in enumerate(dates(364)):
        level = 8 if (date + dt.timedelta(1)).day == 1 else 1
        runtime = level * usual(random, 1)[0]
        if night >= 100 and random.random() < 0.3:
            tries.append(
                Try("load", date=date, runtime=800 * level, status=Status.KILLED, number=1)
            )
            tries.append(Try("load", date=date, runtime=runtime, number=2))
        else:
            slow = night < 100 and level == 1 and random.random() < 0.3
            tries.append(Try("load", date=date, runtime=runtime * 30**slow, number=1))
    assert 8 * 600 < advice_for(History.of(tries))["load"].policy.limit(1) < 8 * 900


def test_limits_follow_the_level_of_the_date_and_the_scenario(random):
    monday = np.array([date.weekday() == 0 for date in dates(365)])
    history = history_of(load=straggling(random) * np.where(monday, 3, 1))
    on_monday, on_tuesday = (
        advice_for(history, date=date)["load"].restart_after[0]
        for date in ("2026-01-05", "2026-01-06")
    )
    assert on_monday / on_tuesday == pytest.approx(3, rel=0.05)
    doubled = advice_for(history, AUTO | {"scale": 2}, date="2026-01-06")["load"]
    assert doubled.restart_after[0] == pytest.approx(2 * on_tuesday)


@pytest.mark.parametrize("stays_slow", [False, True])
def test_recorded_retries_decide(stays_slow, random):
    tries = []
    for date, seconds, again in zip(dates(365), straggling(random), usual(random), strict=True):
        if seconds > 2000:
            tries.append(Try("load", date=date, runtime=2000, status=Status.KILLED, number=1))
            tries.append(Try("load", date=date, runtime=seconds if stays_slow else again, number=2))
        else:
            tries.append(Try("load", date=date, runtime=seconds, number=1))
    verdict = advice_for(History.of(tries))["load"].verdict
    assert verdict == ("dependent" if stays_slow else "restart")


def test_only_jobs_that_may_be_killed_get_advice_or_a_policy():
    jobs = {
        "auto": {"runtime": HEAVY, **AUTO},
        "written": {"runtime": 60, "restartable": True, "restart_after": ["2m", "3m"]},
        "none": {"runtime": HEAVY, "restartable": True},
        "steady": {"runtime": {"dist": "gamma", "a": 3}, **AUTO},
        "constant": {"runtime": 60, **AUTO},
        "unknown": AUTO,
        "payment": {"runtime": HEAVY, "restart_after": "auto"},
        "feed": {"runtime": HEAVY, "external": True, **AUTO},
    }
    advice, resolved = restarts({"jobs": jobs}).jobs, policies_of(jobs)
    assert [it.verdict for it in advice.values()] == [
        "restart", "no gain", "restart", "no gain", "no gain", "too little data"
    ]  # fmt: skip
    assert [*resolved] == ["auto", "written"]
    assert resolved["written"] == Policy((120, 180), fresh=0.5)
    assert resolved["auto"].limits == pytest.approx(advice["auto"].restart_after)
    assert resolved["auto"].overhead == pytest.approx(30)
    levers = policies_of(jobs, restarts={"none": 3, "payment": 3, "feed": 3})
    assert {name: len(policy.limits) for name, policy in levers.items()} == {"none": 3}


def test_a_policy_is_the_advice_at_the_median_given(random):
    history = history_of(load=straggling(random))
    advice = advice_for(history)["load"]
    assert policies_of({"load": AUTO}, history) == {"load": advice.policy}
    longer = policies_of({"load": AUTO | {"set_runtime": 6000}}, history)["load"]
    assert longer.limits[0] == pytest.approx(10 * advice.restart_after[0], rel=0.03)
    assert policies_of({"load": AUTO | {"set_runtime": 0}}, history) == {}


def test_written_limits_and_forecasts_share_the_doubt(random):
    history, job = (
        history_of(load=straggling(random)),
        {"restartable": True, "restart_after": "13m"},
    )
    assert policies_of({"load": job}, history)["load"].fresh == 0.5

    def late(job, **options):
        batch = {"jobs": {"load": job | {"sla": {"end_by": "+40m"}}}}
        return 1 - rd.forecast(batch, history=history, **options).chances[0]

    assert late(job) == pytest.approx((late({}) + late(job, fresh_tries=True)) / 2, abs=0.01)
    assert late(job, fresh_tries=True) == late(job | {"fresh_tries": True}) < 0.3 * late({})


def test_auto_does_little_harm_where_a_large_input_is_not_recorded():
    """Each retry takes as long as the first try, and the advice is renewed every fifth night."""
    random, tries, policy = np.random.default_rng(1), [], Policy()
    needed = straggling(random, 250) * random.lognormal(0, 0.2, 250)
    for night, (date, seconds) in enumerate(zip(dates(250), needed.tolist(), strict=True)):
        limits = [*takewhile(lambda limit, seconds=seconds: limit < seconds, policy.limits)]
        tries += [Try("load", date=date, runtime=it, status=Status.KILLED) for it in limits]
        tries.append(Try("load", date=date, runtime=seconds))
        if night % 5 == 4:
            policy = advice_for(History.of(tries))["load"].policy
    assert 0 < len(tries) - 250 <= 10
    assert not policy
    assert sum(it.runtime for it in tries) < 1.03 * needed.sum()
