"""The row statistics and the smoothers, beside plain versions of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.runtimes import levels, series
from restart_dask.runtimes.ranks import normal_scores, score_of

rows = st.lists(st.none() | st.integers(-40, 40), min_size=1, max_size=40)


@given(rows)
def test_medians_and_ranks_agree_with_numpy(row):
    table = np.array([row[::-1], row], float)
    known = table[1][~np.isnan(table[1])]
    np.testing.assert_equal(series.medians(table)[1], np.median(known) if len(known) else np.nan)
    ranks = np.argsort(np.argsort(known, kind="stable"))
    expected = score_of((ranks + 0.5) / max(len(known), 1))
    assert normal_scores(table)[1][~np.isnan(table[1])] == pytest.approx(expected, abs=0.02)


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=30))
def test_where_no_value_is_far_a_smoother_is_a_plain_one(values):
    out, level = np.zeros((len(values) + 1, 1)), [0.0]
    levels._smooth(np.array([values]).T, 0.4, 2, np.array([[0, 1e3, 10, 0, 0, 0]]).T, out)
    for value in values:
        level.append(level[-1] + 0.4 * (value - level[-1]))
    assert out[:, 0] == pytest.approx(level, abs=1e-12)


def test_a_smoother_passes_over_a_straggler_and_jumps_after_a_step():
    found = levels._smoothed(np.array([[5.0] * 12 + [50, 5, np.nan, 9, 8, 8, 8, 8]]))[:, 0]
    assert (found[:, :17] == 5).all()
    assert found[:, 17].tolist() == [5, 5, 8, 8]
    assert found[:, -1].tolist() == [8] * 4


def test_memory_is_long_for_a_steady_series_and_short_for_one_that_switches():
    rng = np.random.default_rng(0)
    steady = rng.normal(size=300)
    switching = 0.05 * steady + np.repeat(rng.integers(0, 2, 25), 12) * np.arange(300) / 100
    long, short = (1 / (levels.memory_of(it, 1).weights ** 2).sum() for it in (steady, switching))
    assert long > 100 > 0.8 * short
