"""The run-time model and the profiles, on series whose truth is known."""

import datetime as dt
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.series import FIRST_NIGHT, fitted, history_of, night_after, profiled
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.history import History, Status
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.quantiles import MEDIAN, SCORES, learned
from restart_dask.runtimes.ranks import chance_below, score_of
from restart_dask.runtimes.seasonality import PATTERNS, patterns_on

NIGHT = np.arange(365)
YEAR = FIRST_NIGHT + NIGHT


@pytest.fixture
def noise():
    return np.random.default_rng(0).lognormal(0, 0.08, 365)


def quantile(model, chance, job=0):
    return np.interp(score_of(chance), SCORES, model.variation.tables[job])


@pytest.mark.parametrize(
    "runtimes",
    [[7], [100, 200], [5, 5, 6, 5, 900], [0], [0] * 40, [0, 0, 1], [600] * 450, [1e-6, 3e-6]],
)
def test_with_few_or_equal_runs_the_level_is_the_median(runtimes):
    [job] = profiled(runtimes)
    assert (job.level, job.median, job.changes) == (np.median(runtimes), np.median(runtimes), ())


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 2, 1e-4, 600, 1e9]),
            st.sampled_from([0, 0, 0, *Status]),
            st.sampled_from([np.nan, 0, 1, 8]),
        ),
        min_size=2,
        max_size=60,
    )
)
@pytest.mark.filterwarnings("error")
def test_any_history_gives_tables_that_rise(rows):
    runtimes, status, amount = np.array(rows[: len(rows) // 2 * 2]).T.reshape(3, 2, -1)
    model = fitted(runtimes, status=status, workload=amount, cpus=amount[::-1])
    assert (np.diff(model.variation.tables) >= -1e-6 * model.variation.tables[:, 1:]).all()
    assert (np.isfinite(model.runtime) == (model.runs > 0)).all()
    assert np.isfinite(model.restarts(np.arange(2)).tables).all()
    assert len(profiled(runtimes, status=status, workload=amount, cpus=amount[::-1])) == 2


@given(st.lists(st.tuples(st.none() | st.integers(-9, 9), st.integers(1, 5)), min_size=1))
def test_tables_are_plain_weighted_quantiles(rows):
    values, weights = np.array(rows, float).T
    known = sorted(
        ((value, weight) for value, weight in rows if value is not None), key=lambda it: it[0]
    )
    table = learned(np.array([-values, values]), weights).tables[1]
    if known:
        ordered, share = np.array(known, float).T
        share, one = share / share.sum(), 1 / len(known)
        chances = (share.cumsum() - share / 2 + one / 2) / (1 + one)
        within = (chance_below(SCORES) >= chances[0]) & (chance_below(SCORES) <= chances[-1])
        expected = np.interp(chance_below(SCORES), chances, ordered)
        np.testing.assert_allclose(table[within], expected[within], atol=1e-6)


def test_no_history():
    assert RuntimeModel.of(BatchDay(Batch(), dt.date(2026, 1, 1), History.of())).names == ()


def test_later_nights_have_no_bearing(noise):
    night = night_after(600 * noise * np.where(NIGHT < 200, 1, 5), ahead=-164)
    assert RuntimeModel.of(night).runtime == fitted(600 * noise[:200]).runtime


def test_a_model_travels_without_its_batch_or_history(noise):
    sent = pickle.dumps(fitted(600 * noise))
    assert not [name for name in (b"History", b"Batch", b"Record") if name in sent]
    assert pickle.loads(sent).runtime == pytest.approx(600, rel=0.03)


def test_all_parts_of_the_model_at_once(noise):
    def truth(dates):
        days = (dates - FIRST_NIGHT).astype(int)
        last = np.busday_offset((dates.astype("M8[M]") + 1).astype("M8[D]") - 1, 0, "backward")
        friday = np.is_busday(dates, weekmask="Fri")
        factors = np.where(days < 150, 1, 1.6) * np.where(friday, 1.3, 1)
        return 600 * 1.001**days * factors * np.where(dates == last, 2, 1)

    [job] = profiled(truth(YEAR) * noise)
    assert [change.date for change in job.changes] == [YEAR[150]]
    assert (list(job.weekdays), job.month_end.days, job.peaks) == (["fri"], "last business day", ())
    assert job.spread == pytest.approx(0.08, rel=0.15)
    ahead = np.array([1, 2, 15, 29, 30])
    levels = [fitted(truth(YEAR) * noise, days).runtime[0] for days in ahead]
    assert levels == pytest.approx(truth(YEAR[-1] + ahead), rel=0.07)


@pytest.mark.parametrize(
    ("name", "is_peak"),
    [
        ("day 10 of the month", lambda dates: (dates - dates.astype("M8[M]")).astype(int) == 9),
        ("every other wed", lambda dates: (dates - FIRST_NIGHT).astype(int) % 14 == 0),
        ("every other week", lambda dates: (dates - FIRST_NIGHT + 2).astype(int) % 14 < 7),
    ],
)
def test_peaks_on_a_day_of_the_month_and_every_other_week(noise, name, is_peak):
    runtimes = 600 * noise * np.where(is_peak(YEAR), 10, 1)
    assert profiled(runtimes)[0].peaks[0].days == name
    for ahead in (1, 7, 10, 14):
        truth = 6000 if is_peak(YEAR[-1:] + ahead)[0] else 600
        assert quantile(fitted(runtimes, ahead), [0.1, 0.9]) == pytest.approx(truth, rel=0.2)


def test_the_days_of_each_pattern():
    dates = np.arange("2026-01-25", "2026-02-04", dtype="M8[D]")
    belongs = patterns_on(dates, lambda date: date != dt.date(2026, 1, 30))
    days = {
        it.name: [d.day for d in dates[own].tolist()]
        for it, own in zip(PATTERNS, belongs.T, strict=True)
    }
    assert (days["last business day"], days["first business day"]) == ([29], [2])
    assert (days["last 3 days"], days["weekend"]) == ([29, 30, 31], [25, 31, 1])


def test_a_month_end_moves_with_the_batchs_holidays(noise):
    batch = Batch.from_dict({"days": {"cron": "* * mon-fri", "holidays": "2026-01-30"}})
    last = np.busday_offset((YEAR.astype("M8[M]") + 1).astype("M8[D]") - 1, 0, "backward")
    history = history_of(600 * noise * np.where(last == YEAR, 2, 1)).select(np.is_busday(YEAR))
    model = RuntimeModel.of(BatchDay(batch, dt.date(2026, 1, 29), history))
    assert (model.runtime[0], model.calendar[0]) == pytest.approx((1200, 2), rel=0.1)


def test_a_trend_is_not_carried_further_than_its_evidence():
    model = fitted(600 * 1.01 ** np.arange(31), ahead=1500)
    assert 600 * 1.01**30 < model.runtime[0] < 600 * 1.01**45
    assert model.runtime[0] == pytest.approx(model.variation.tables[0, MEDIAN])
    assert model.too_far_ahead


def test_one_straggler_last_night_does_not_move_p95(noise):
    model = fitted(600 * noise[:200] * np.where(NIGHT[:200] < 199, 1, 10))
    assert quantile(model, 0.95) < 800


@pytest.mark.parametrize("idle", [[1, 4, 7, 10], [37, 38, 39], [20, 21, 22, 23, 24, 25]])
def test_nights_with_nothing_to_do_hardly_move_p95(noise, idle):
    runtimes = 3600 * noise[: 40 if idle[0] > 1 else 12]
    runtimes[idle] = 3
    assert quantile(fitted(runtimes), 0.95) == pytest.approx(4000, rel=0.15)


@pytest.mark.parametrize(("idle", "level"), [(3, 3600), (7, 3600), (25, 3)])
def test_nights_with_nothing_to_do_are_a_new_level_only_if_they_last(noise, idle, level):
    model = fitted(noise[:90] * np.where(NIGHT[:90] < 90 - idle, 3600, 3))
    assert model.runtime[0] == pytest.approx(level, rel=0.1)


@pytest.mark.parametrize("ago", [15, 30, 50])
def test_a_step_is_not_taken_again_a_month_ahead(noise, ago):
    model = fitted(600 * noise[:100] * np.where(NIGHT[:100] < 100 - ago, 1, 2), ahead=30)
    assert quantile(model, 0.5) == pytest.approx(1200, rel=0.1)
    assert quantile(model, 0.95) < 1.5 * 1200


@pytest.mark.parametrize(("nights", "flat"), [(64, 0), (120, 0), (365, 290)])
def test_steady_growth_lifts_the_whole_range_a_month_ahead(noise, nights, flat):
    level = 600 * 1.006 ** np.maximum(np.arange(nights + 30) - flat, 0)
    model = fitted(level[:nights] * noise[:nights] ** 0.25, ahead=30)
    assert quantile(model, [0.05, 0.5, 0.95]) == pytest.approx(level[-1], rel=0.09)


def test_a_step_is_followed_and_not_taken_again(noise):
    model = fitted(600 * noise[:60] * np.where(NIGHT[:60] < 48, 1, 3))
    assert quantile(model, [0.1, 0.5, 0.95]) == pytest.approx(1800, rel=0.2)
    assert quantile(model, 0.99) < 1.5 * 1800


def test_a_new_job_borrows_no_wild_spread(noise):
    idle = np.where(NIGHT % 3, 3600, 3) * noise
    model = fitted([idle, np.where(NIGHT < 364, np.nan, 3600)])
    assert 3600 < quantile(model, 0.95, job=1) < 2 * 3600


def test_a_job_that_last_ran_long_ago_is_still_known():
    assert fitted([np.r_[70, [np.nan] * 449], [5] * 450]).runtime.tolist() == [70, 5]


def test_outliers_are_flagged_and_stay_in_the_tail(noise):
    runtimes = 600 * noise * np.where(np.isin(NIGHT, [40, 300]), 5, 1)
    outliers = [it.date for it in profiled(runtimes)[0].outliers]
    assert {*YEAR[[40, 300]].tolist()} <= set(outliers)
    assert len(outliers) <= 3
    assert quantile(fitted(runtimes), 0.998) > 2000
    assert not profiled([5] * 30 + [6, 4])[0].outliers
    assert [it.runtime for it in profiled([600] * 10 + [6000])[0].outliers] == [6000]


def test_killed_tries_count_as_long_and_failed_ones_not_at_all():
    status = [Status.SUCCESS] * 3 + [Status.KILLED, Status.SUCCESS] * 2 + [Status.FAILED] * 3
    night = night_after([10, 20, 30, 40, 9, 40, 9, 1, 1, 1], status=status)
    dates = FIRST_NIGHT + np.array([0, 1, 2, 3, 3, 4, 4, 5, 6, 7])
    model = RuntimeModel.of(replace(night, history=replace(night.history, date=dates)))
    assert model.runtime == [30]
    sample, _ = model.sample(0, 60)
    assert sample.runtime == pytest.approx([20, 40, 60, 80, 18, 80, 18, 2, 2, 2])
    assert np.flatnonzero(sample.retry).tolist() == [4, 6]


def test_workload_lasts_through_a_restart_and_leaves_month_ends_in_the_level(noise):
    is_month_end = (YEAR + 1).astype("M8[M]") != YEAR.astype("M8[M]")
    workload = np.random.default_rng(1).lognormal(9, 0.3, 365) * np.where(is_month_end, 4, 1)
    month_end, other = (fitted(workload**0.7 * noise, days, workload=workload) for days in (31, 1))
    assert other.workload.exponent == pytest.approx(0.7, abs=0.04)
    sample, headroom = other.sample(0, 100)
    assert np.log(sample.runtime).std() < 0.1
    assert headroom == pytest.approx(np.exp(0.7 * 0.3 * 2.33), rel=0.1)
    assert month_end.runtime / other.runtime == pytest.approx(4**0.7, rel=0.2)


def test_workload_that_only_ever_grew(noise):
    workload = np.linspace(1, 3, 365)
    model = fitted(600 * workload**0.5 * noise, workload=workload)
    assert model.workload.exponent == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("amount", [np.nan, 8.0, np.resize([100.0, 101.0], 365)])
def test_history_cannot_tell_of_what_hardly_varied(noise, amount):
    [job] = profiled(600 * noise, workload=amount, cpus=amount)
    assert (job.workload, job.cpus) == (None, None)


@pytest.mark.parametrize("cpus", [np.repeat([4, 8], [250, 115]), np.resize([4, 4, 8, 4, 8], 365)])
def test_cpus_explain_a_shift_and_amdahl_bounds_the_gain(noise, cpus):
    runtimes = (400 + 3200 / cpus) * noise
    assert not profiled(runtimes, cpus=cpus)[0].changes
    model = fitted(runtimes, cpus=cpus)
    assert model.runtime == pytest.approx(800, rel=0.04)
    for asked in (4, 16, 1000):
        assert model.cpus.factor(0, asked) == pytest.approx((400 + 3200 / asked) / 800, rel=0.15)


def test_tasks_give_the_same_model_as_one_call():
    rng = np.random.default_rng(0)
    night = night_after(rng.lognormal(5, 0.1, (200, 365)) * np.where(NIGHT % 7, 1, 2))
    apart, together = RuntimeModel.of(night, Executor(grain=1)), RuntimeModel.of(night)
    np.testing.assert_equal(tuple(apart.variation), tuple(together.variation))
    assert np.median(apart.runtime) == pytest.approx(np.exp(5), rel=0.01)


def test_a_restart_policy_is_no_drop_in_level():
    runtimes = np.random.default_rng(0).lognormal(5, 1.5, (20, 300))
    killed = (runtimes > 150) & (np.arange(300) >= 150)
    tries = np.stack([np.where(killed, 150, runtimes), np.where(killed, 50, np.nan)], axis=2)
    status = np.stack([killed * Status.KILLED, 0 * killed], axis=2)
    night = night_after(tries.reshape(20, -1), status=status.reshape(20, -1), ahead=-299)
    history = replace(night.history, date=FIRST_NIGHT + np.tile(np.arange(600) // 2, 20))
    model = RuntimeModel.of(replace(night, history=history.select(~np.isnan(history.runtime))))
    assert np.median(model.runtime) == pytest.approx(np.exp(5), rel=0.2)
