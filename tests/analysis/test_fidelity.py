"""Histories are made from a true batch, and checked against it and against wrong ones."""

import copy
import datetime as dt
from dataclasses import replace

import numpy as np
import pytest

from restart_dask.analysis.fidelity import fidelity
from restart_dask.api.forecast import forecast
from restart_dask.api.inputs import InputOptions, Reading
from restart_dask.model.history import History, Status, Try
from tests.analysis import naive
from tests.analysis.naive import DATE

#  extract -+- four parts, on two slots -+- report
#  rates ---+                            +- urgent (first in the queue, with a deadline)
TRUE = {
    "hosts": {"db": {"slots": 2}},
    "jobs": {
        "extract": {"runtime": 600},
        "rates": {"runtime": 1500},
        **{
            f"part{n}": {"runtime": 900, "after": ["extract", "rates"], "host": "db"}
            for n in range(3)
        },
        "urgent": {"runtime": 900, "after": ["rates"], "host": "db", "queue_priority": 1},
        "report": {"runtime": 300, "after": ["part0", "part1", "part2", "urgent"]},
    },
}
TRUE["jobs"]["urgent"]["sla"] = {"end_by": "+3000s"}


def history_of(document, nights=7, lag=20):
    """Each job waits up to `lag` seconds for the scheduler."""
    rng, tries = np.random.default_rng(0), []
    for back in range(nights, 0, -1):
        date = DATE - dt.timedelta(back)
        opening = dt.datetime.combine(date, dt.time(), dt.UTC).timestamp()
        lags = {name: rng.uniform(lag / 2, lag) for name in document["jobs"]}
        extra = {name: own + rng.uniform(0, 60) for name, own in lags.items()}
        for name, (start, end) in naive.times(document, extra).items():
            tries.append(Try(name, opening + start + lags[name], opening + end))
    return tries


def checked(batch, tries):
    return fidelity(Reading(InputOptions(history=History.of(tries), date=DATE)).batch_day(batch))


def changed(name, keys):
    document = copy.deepcopy(TRUE)
    owners = document["hosts" if name == "db" else "jobs"]
    owners[name] = owners[name] | keys
    return document


@pytest.mark.parametrize("lag", [0, 20, 120])
def test_ordinary_lag_is_no_fault(lag):
    found = checked(TRUE, history_of(TRUE, lag=lag))
    assert (found.nights, found.jobs, found.caveat) == (7, (), "")
    assert found.error < 0.01


@pytest.mark.parametrize(
    ("name", "keys", "named"),
    [
        ("db", {"slots": None}, "part2"),
        ("db", {"slots": 1}, "part2"),
        ("report", {"after": ["extract"]}, "report"),
        ("extract", {"after": ["rates"]}, "extract"),
        ("rates", {"start": "+1h"}, "rates"),
        ("urgent", {"queue_priority": 0}, "urgent"),
        ("report", {"days": "1 jul *"}, "report"),
    ],
)
def test_a_wrong_file_is_found_out_and_the_job_is_named(name, keys, named):
    found = checked(changed(name, keys), history_of(TRUE))
    assert not found.reliable
    assert named in found.jobs


def test_a_job_that_no_longer_runs_is_named_but_a_new_one_is_not():
    tries = history_of(TRUE, nights=12)
    reports = [it for it in tries if it.job == "report"]
    assert checked(TRUE, [it for it in tries if it not in reports[3:]]).jobs == ("report",)
    assert checked(TRUE, [it for it in tries if it not in reports[:-1]]).reliable


def test_a_night_that_a_failure_cut_short_is_reproduced():
    tries = [it for it in history_of(TRUE) if it.job != "report"] + history_of(TRUE, 20)[:7]
    tries = [it._replace(status=Status.FAILED) if it.job == "part2" else it for it in tries]
    assert checked(TRUE, tries).reliable


def test_a_job_of_unknown_length_is_not_taken_to_need_no_time():
    tries = [it for it in history_of(TRUE) if it.job != "rates"]
    assert checked(changed("rates", {"runtime": None}), tries).reliable


def test_the_history_may_have_run_before_the_last_overlay():
    assert checked([TRUE, {"hosts": {"db": {"slots": 4}}}], history_of(TRUE)).reliable


def test_run_times_alone_cannot_be_checked():
    assert checked(TRUE, [Try("extract", date=DATE - dt.timedelta(1), runtime=5.0)]) is None


def test_learned_lags_hide_a_missing_limit_from_the_forecast_but_not_from_its_headline():
    found = forecast(
        changed("db", {"slots": None}), history=History.of(history_of(TRUE)), nights=256
    )
    assert found.end > 3600
    assert found.to_json()["fidelity"]["error"] == pytest.approx(0.24, abs=0.03)
    assert "The model cannot reproduce the last 7 nights" in repr(found)


@pytest.mark.parametrize("name", ["flowbench/eht_imaging", "flowbench/somospie", "histories/sm2"])
def test_real_schedulers_lag_raises_no_alarm(shared, name):
    folder = shared / "data" / name
    day = Reading(InputOptions(history=folder / "history.csv")).batch_day(folder / "batch.yaml")
    dates = np.unique(day.history.date)[10::50].tolist()
    assert all(fidelity(replace(day, date=date)).reliable for date in dates)
