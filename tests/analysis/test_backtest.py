"""The backtest: which nights it judges, its rivals, and whether forecasts are calibrated."""

import numpy as np
import pytest

from restart_dask import backtest
from restart_dask.analysis import backtest as judging
from restart_dask.analysis.rivals import adaptive_conformal, rivals
from restart_dask.model.history import History, Status
from tests.analysis.histories import Habits, day, ran, synthetic

CHAIN = {"jobs": {"a": {}, "b": {"after": "a"}, "c": {"after": "b"}}}


def whole(night, began=0):
    return [
        ran(job, night, began + 100 * at, began + 100 * at + 100) for at, job in enumerate("abc")
    ]


def test_only_nights_that_ran_to_their_end_are_judged():
    tries = [it for night in (*range(11), 14) for it in whole(night)]
    tries += [
        ran("a", 11, 0, 9, Status.FAILED),
        *(ran(job, 12, 0, 0, Status.SKIPPED) for job in "abc"),
    ]
    tries += [ran("a", 13, 0, 100, Status.FAILED), *whole(13)[1:], *whole(15)[:2]]
    found = backtest(CHAIN, history=History.of(tries), nights=256)
    assert [it.date for it in found.trials] == [day(10), day(13), day(14)]
    assert "not judged: 3" in found.notes[-1].text


def test_each_run_of_a_day_is_judged():
    tries = [it for hour in range(13) for it in whole(0, 3600 * hour)]
    found = backtest(CHAIN, history=History.of(tries), nights=256)
    assert [(it.end, it.halfway.end) for it in found.trials] == [(300, 300)] * 3
    assert (found.marks().loss, found.to_json()["halfway"]["loss"]) == (0, 0)


def test_a_history_of_durations_is_said_to_hide_queueing(cli, write):
    rows = "".join(f"a,{day(night)},{100 + night % 3}\n" for night in range(12))
    arguments = (
        write("b.yaml", {"jobs": {"a": {}}}),
        "--history",
        write("h.csv", "job,date,runtime\n" + rows),
    )
    assert "history has only" in cli("backtest", *arguments).stdout.split("From")[0]
    found = cli("backtest", *arguments, "--json").json
    assert (found["durations_only"], found["halfway"]) == (True, None)
    assert "0.99" in found["forecasts"][0]["end_quantiles"]


def test_the_rivals_see_only_earlier_ends_and_the_conformal_one_is_calibrated():
    ends, levels = np.random.default_rng(0).lognormal(8, 0.2, 1500), np.array([0.5, 0.95])
    before, after = (
        rivals(it, [20], levels) for it in (ends[:30], np.r_[ends[:20], 9 * ends[20:30]])
    )
    np.testing.assert_equal(before, after)
    held = (ends[:, None] <= adaptive_conformal(ends, levels))[10:].mean(axis=0)
    assert held == pytest.approx(levels, abs=0.015)


def test_halfway_a_slow_night_is_known_to_be_slow():
    found = judging.backtest(
        synthetic(Habits(noise=0.05, common=0.2), jobs=12, nights=80), last=30, nights=512
    )
    ours, means = (judging.Marks.of(found.halfway, it).loss for it in ("forecast", "critical_path"))
    assert ours < 0.5 * means
    assert ours < 0.4 * found.marks().loss


def test_on_a_real_history_it_beats_the_conformal_rival(shared):
    folder = shared / "data/histories/sm2"
    found = backtest(folder / "batch.yaml", history=folder / "history.csv", last=120, nights=512)
    assert found.marks().loss < found.marks("conformal").loss
    assert 0.8 <= found.marks().coverage <= 0.95
