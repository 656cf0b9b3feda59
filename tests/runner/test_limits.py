"""The rules that keep automatic limits from doing harm, as `run` applies them."""

import datetime as dt

import numpy as np
import pytest

from restart_dask import History, Try, run
from restart_dask.formats.attempts import Attempt
from restart_dask.runner.client.dispatcher import Dispatcher
from restart_dask.runner.client.run_record import RunRecord

DATE = dt.date(2026, 1, 1)


def plan_of(**keys):
    """A job that takes about 100 s, and on one night in five about 400 s."""
    rng = np.random.default_rng(0)
    times = np.where(rng.random(300) < 0.2, 400, 100) * rng.lognormal(0, 0.03, 300)
    nights = (Try("x", date=DATE - dt.timedelta(n), runtime=it) for n, it in enumerate(times, 1))
    job = {"command": "true", "restartable": True, "restart_after": "auto", "fresh_tries": True}
    return run(
        {"jobs": {"x": job | keys}}, history=History.of(nights), date=DATE, dry_run=True
    ).plan


def test_no_try_is_killed_where_that_would_lower_the_chance_of_an_sla():
    """Left alone, a slow second try ends within 490 s. A slow third, 117 s later, does not."""
    plan = plan_of(sla={"end_by": "+10000s"})
    rules, opening = plan.jobs["x"].rules, plan.day.opening
    killed = [Attempt(1, "restarted", 0, 110)]
    assert rules.limit_after(killed, opening + 10_000 - 490) is None
    assert rules.limit_after(killed, opening) == pytest.approx(110, abs=15)


@pytest.mark.parametrize(("last_try", "keeps_limits"), [(50, True), (400, False)])
def test_a_slow_last_retry_lifts_the_limits_of_later_instances(last_try, keeps_limits):
    plan = plan_of(repeat={"at": ["+1h"]})
    record = RunRecord.in_memory(plan)
    limits = plan.jobs["x#1"].rules.policy.limits
    for number, limit in enumerate(limits, 1):
        record.add_try("x#1", Attempt(number, "restarted", 1, 1 + limit))
    record.add_try("x#1", Attempt(len(limits) + 1, "success", 1, 1 + last_try))
    assert limits
    assert bool(Dispatcher(record).order(plan.node["x#2"]).rules.policy) == keeps_limits
