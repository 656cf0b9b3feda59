import datetime as dt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.series import FIRST_NIGHT, fitted, history_of
from restart_dask.model.batch import Batch
from restart_dask.model.history import History, Status
from restart_dask.parallel.executor import connect
from restart_dask.runtimes.fit import fit
from restart_dask.runtimes.seasonality import MONTH_TURNS

YEAR = FIRST_NIGHT + np.arange(365)
NEW_YEAR = dt.date(2026, 1, 1)


@pytest.fixture
def noise():
    return np.random.default_rng(0).lognormal(0, 0.08, 365)


@pytest.mark.parametrize(
    "runtimes",
    [[7], [100, 200], [5, 5, 6, 5, 900], [0], [0] * 40, [0, 0, 1], [600] * 400, [1e-6, 3e-6]],
)
def test_without_a_pattern_the_level_is_the_median(runtimes):
    profiles = fitted(runtimes)
    assert profiles.level(NEW_YEAR) == profiles.median == [np.median(runtimes)]
    assert not profiles.changed.any()


@settings(max_examples=60)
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
def test_level_and_residual_give_back_each_run_time(rows):
    runtimes, status, amount = np.array(rows[: len(rows) // 2 * 2]).T.reshape(3, 2, -1)
    profiles = fitted(runtimes, status=status, workload=amount, cpus=amount[::-1])
    offset, has_runs = (each[profiles.tries.job] for each in (profiles.offset, profiles.runs > 0))
    again = (profiles.expected + offset) * np.exp(profiles.residual) - offset
    np.testing.assert_allclose(again[has_runs], runtimes.ravel()[has_runs], rtol=1e-6, atol=1e-9)
    assert np.isfinite(profiles.unexplained[has_runs]).all()
    assert (np.isfinite(profiles.level(NEW_YEAR)) == (profiles.runs > 0)).all()


def test_no_history():
    profiles = fit(History.of(), Batch(), NEW_YEAR)
    assert profiles.level(NEW_YEAR).size == 0
    assert profiles.index(["a"]) == [-1]


def test_later_nights_have_no_bearing(noise):
    date = YEAR[200].item()
    whole = fit(history_of(600 * noise * np.where(date > YEAR, 1, 5)), Batch(), date)
    assert whole.level(date) == fitted(600 * noise[:200]).level(date)


def test_all_parts_of_the_model_at_once(noise):
    def truth(dates):
        days = (dates - FIRST_NIGHT).astype(int)
        last = np.busday_offset((dates.astype("M8[M]") + 1).astype("M8[D]") - 1, 0, "backward")
        friday = np.is_busday(dates, weekmask="Fri")
        factors = np.where(days < 150, 1, 1.6) * np.where(friday, 1.3, 1)
        return 600 * 1.001**days * factors * np.where(dates == last, 2, 1)

    profiles = fitted(truth(YEAR) * noise)
    assert np.flatnonzero(profiles.changed) == [150]
    assert np.flatnonzero(profiles.effects.weekdays) == [4]
    assert MONTH_TURNS[profiles.effects.turn[0]].name == "last business day"
    january = YEAR[-1] + np.arange(1, 32)
    levels = [profiles.level(date)[0] for date in january.tolist()]
    assert levels == pytest.approx(truth(january), rel=0.07)
    assert profiles.spread == pytest.approx(0.08, rel=0.15)


def test_a_month_end_moves_with_the_batchs_holidays(noise):
    batch = Batch.from_dict({"days": {"cron": "* * mon-fri", "holidays": "2026-01-30"}})
    last = np.busday_offset((YEAR.astype("M8[M]") + 1).astype("M8[D]") - 1, 0, "backward")
    history = history_of(600 * noise * np.where(last == YEAR, 2, 1)).select(np.is_busday(YEAR))
    assert fit(history, batch).level(dt.date(2026, 1, 29)) == pytest.approx(1200, rel=0.1)


def test_a_trend_is_not_carried_further_than_it_was_seen():
    profiles = fitted(600 * 1.01 ** np.arange(31))
    assert profiles.level(dt.date(2030, 1, 1)) == pytest.approx(600 * 1.01**30 * 1.3, rel=0.01)


def test_outliers_are_flagged_and_stay_in_the_residuals(noise):
    profiles = fitted(600 * noise * np.where(np.isin(np.arange(365), [40, 300]), 5, 1))
    assert {40, 300} <= set(np.flatnonzero(profiles.outlier))
    assert profiles.outlier.sum() <= 3
    assert profiles.residual[40] == pytest.approx(np.log(5), abs=0.25)
    assert not fitted([5] * 30 + [6, 4]).outlier.any()
    assert np.flatnonzero(fitted([600] * 10 + [6000]).outlier) == [10]


def test_killed_tries_count_as_long_and_failed_ones_not_at_all():
    status = [Status.SUCCESS] * 3 + [Status.KILLED] * 2 + [Status.FAILED] * 3
    profiles = fitted([10, 20, 30, 40, 40, 1, 1, 1], status=status)
    assert profiles.level(NEW_YEAR) == [30]
    assert profiles.censored.tolist() == [each == Status.KILLED for each in status]
    assert profiles.failure_rate == [3 / 8]


def test_workload_explains_residuals_but_leaves_month_ends_in_the_level(noise):
    is_month_end = (YEAR + 1).astype("M8[M]") != YEAR.astype("M8[M]")
    workload = np.random.default_rng(1).lognormal(9, 0.3, 365) * np.where(is_month_end, 4, 1)
    profiles = fitted(workload**0.7 * noise, workload=workload)
    assert profiles.workload_factor(2.0) == pytest.approx(2**0.7, rel=0.03)
    assert profiles.residual.std() > 0.2
    assert profiles.unexplained.std() == pytest.approx(0.08, rel=0.15)
    month_end, other = (profiles.level(dt.date(2026, 1, day)) for day in (31, 15))
    assert month_end / other == pytest.approx(4**0.7, rel=0.2)


def test_workload_that_only_ever_grew(noise):
    workload = np.linspace(1, 3, 365)
    profiles = fitted(600 * workload**0.5 * noise, workload=workload)
    assert profiles.workload_response.exponent == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("amount", [np.nan, 8.0, np.resize([100.0, 101.0], 365)])
def test_history_cannot_tell_of_what_hardly_varied(noise, amount):
    profiles = fitted(600 * noise, workload=amount, cpus=amount)
    assert np.isnan([profiles.workload_factor(2.0), profiles.cpus_factor(16.0)]).all()


@pytest.mark.parametrize("cpus", [np.repeat([4, 8], [250, 115]), np.resize([4, 4, 8, 4, 8], 365)])
def test_cpus_explain_a_shift_and_amdahl_bounds_the_gain(noise, cpus):
    profiles = fitted((400 + 3200 / cpus) * noise, cpus=cpus)
    assert not profiles.changed.any()
    assert profiles.level(NEW_YEAR) == pytest.approx(800, rel=0.03)
    for asked in (4, 16, 1000):
        assert profiles.cpus_factor(asked) == pytest.approx((400 + 3200 / asked) / 800, rel=0.1)


def test_a_job_is_fitted_alike_in_any_company():
    rng = np.random.default_rng(0)
    runtimes = rng.lognormal(5, 0.1, (200, 365)) * np.where(np.arange(365) % 7, 1, 2)
    with connect(grain=1) as executor:
        together = fit(history_of(runtimes), Batch(), executor=executor)
    for job in (0, 89, 90, 199):
        assert together.level(NEW_YEAR)[job] == pytest.approx(fitted(runtimes[job]).level(NEW_YEAR))
    dates, residuals = together.by_night(together.residual)
    np.testing.assert_equal((dates, residuals.ravel()), (YEAR, together.residual))


def test_a_restart_policy_is_no_drop_in_level():
    runtimes = np.random.default_rng(0).lognormal(5, 1.5, (20, 300))
    killed = (runtimes > 150) & (np.arange(300) >= 150)
    found = fitted(np.where(killed, 150, runtimes), status=killed * Status.KILLED)
    assert not found.changed.any()
    assert np.median(found.latest_level) == pytest.approx(np.exp(5), rel=0.15)
