"""Kills that are judged by tonight's SLAs.

load -> report (10m, with the SLA). `load` takes 10m, or on one night in eight 60m.
"""

import datetime as dt

import numpy as np
import pytest

import restart_dask as rd
from restart_dask.api.inputs import InputOptions, reading
from restart_dask.simulate.simulation import Simulation

FIRST, NIGHTS = dt.datetime(2025, 1, 1), 300
TONIGHT = FIRST + dt.timedelta(NIGHTS)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    random, rows = np.random.default_rng(0), ["job,start,end,status"]
    for night in range(NIGHTS):
        start = FIRST + dt.timedelta(night)
        usual = 3600 if random.random() < 1 / 8 else 600
        end = start + dt.timedelta(seconds=round(usual * random.lognormal(0, 0.03)))
        rows += [
            f"load,{start},{end},success",
            f"report,{end},{end + dt.timedelta(0, 600)},success",
        ]
    rows.append(f"load,{TONIGHT},,running")
    path = tmp_path_factory.mktemp("history") / "history.csv"
    path.write_text("\n".join(rows))
    return path


def batch(end_by, **load):
    report = {"after": "load", "command": "true", "sla": {"end_by": end_by}}
    load = {"restartable": True, "command": "true", **load}
    return {"opens": "00:00", "jobs": {"load": load, "report": report}}


def decision(history, end_by, as_of, **load):
    asked = {"history": history, "date": TONIGHT.date(), "as_of": as_of}
    return rd.restarts(batch(end_by, **load), **asked).running["load"]


def test_a_straggler_is_restarted_for_its_sla_as_far_as_fresh_tries_are_known(history):
    vouched = decision(history, "00:50", "00:20", fresh_tries=True)
    assert (vouched.action, vouched.sla.name) == ("restart now", "report")
    assert 0.01 < vouched.if_waiting < 0.08
    assert vouched.if_restarted == pytest.approx(7 / 8, abs=0.05)
    assert decision(history, "00:50", "00:20").if_restarted == pytest.approx(7 / 16, abs=0.05)


def test_a_try_that_may_yet_be_ordinary_is_given_its_time(history):
    found = decision(history, "00:50", "00:05", fresh_tries=True)
    assert found.action == "wait until"
    assert 11 * 60 < found.at < 30 * 60
    assert found.if_restarted > 0.96


def test_a_straggler_that_will_be_in_time_is_left_alone(history):
    found = decision(history, "01:16", "00:58", fresh_tries=True)
    assert found.action == "wait"
    assert found.if_waiting > 0.75 > 0.1 > found.if_restarted


def test_a_job_that_is_not_restartable_is_never_to_be_killed(history, cli, write):
    path = write("batch.yaml", batch("00:50", restartable=False))
    asked = "restarts", path, "--history", history, "--date", TONIGHT.date(), "--as-of", "00:20"
    assert cli(*asked, "--json").json["running"]["load"]["action"] == "wait"
    assert "not marked restartable" in cli(*asked).stdout
    write("batch.yaml", batch("00:50"))
    assert cli(*asked).stdout.startswith("load: restart now: ")


def test_auto_spares_a_try_whose_kill_would_lose_the_night(history):
    """A straggler ends by 01:05 if left alone, and after 01:07 if killed and still slow."""

    def chance(end_by, **load):
        return rd.forecast(batch(end_by, **load), history=history, date=TONIGHT.date()).chances[0]

    with reading(InputOptions(history=history, date=TONIGHT.date())) as inputs:
        policy = Simulation.of(inputs.batch_day(batch("01:16", restart_after="auto"))).policies[0]
    assert policy.limit(1, start=0) == np.inf
    assert policy.limit(1, start=-3600) == policy.limit(1, start=1800) == policy.limits[0]
    assert chance("01:16", restart_after="auto") == chance("01:16") > 0.965
    assert chance("01:16", restart_after=policy.limits) < chance("01:16") - 0.02
    assert chance("00:50", restart_after="auto") > chance("00:50") + 0.04


def test_a_blocked_night_is_named(history, cli, write):
    held = write("held.yaml", {"jobs": {"report": {"hold": True}}})
    night = "--history", history, "--date", TONIGHT.date(), "--as-of", "00:05"
    done = cli("restarts", write("batch.yaml", batch("09:00")), held, *night)
    assert "blocked by report" in " ".join(done.stdout.split())


def overdue(**load):
    """Without a history of its own, `load` has run for 105 minutes, and 30 are written."""
    running = rd.Try("load", TONIGHT.replace(tzinfo=dt.UTC).timestamp(), status=rd.Status.RUNNING)
    asked = {"history": rd.History.of([running]), "date": TONIGHT.date(), "as_of": "01:45"}
    night = batch("02:50", runtime="30m", **load), {"jobs": {"report": {"runtime": "30m"}}}
    return rd.restarts(list(night), **asked).running


def test_a_written_constant_does_not_show_that_a_new_try_is_fresh():
    doubted, vouched = overdue()["load"], overdue(fresh_tries=True)["load"]
    assert (doubted.fresh, vouched.fresh, vouched.if_restarted) == (0.5, 1, 1)
    assert doubted.if_restarted == pytest.approx(0.5, abs=0.05)


def test_a_wait_for_an_input_is_no_try_to_restart():
    assert not overdue(external=True, restartable=False)


def test_nothing_is_running_on_a_day_without_jobs():
    weekly = {"opens": "00:00", "days": "* * sun", "jobs": {"load": {"runtime": 60}}}
    assert not rd.restarts(weekly, date="2027-03-01", as_of="00:05").running
