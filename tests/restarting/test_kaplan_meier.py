import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from restart_dask.restarting.kaplan_meier import EventTable, impute

TRIES = st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=1, max_size=20)


@given(TRIES)
def test_the_estimate_is_scipys(tries):
    times, censored = np.array(tries).T
    theirs = stats.ecdf(stats.CensoredData.right_censored(times, censored > 0)).sf
    at = np.arange(0.0, times.max())
    ours = EventTable.of(times.astype(float), censored > 0).estimate().survival(at)
    assert ours == pytest.approx(theirs.evaluate(at))


@given(st.lists(st.integers(1, 200), min_size=1, max_size=20), st.sampled_from([0, 3]))
def test_the_steady_limit_is_the_best_of_all(times, overhead):
    times = np.array(times, float)
    means = [np.where(times > it, it + overhead, times).sum() / (times <= it).sum() for it in times]
    found = EventTable.of(times, times < 0).steady_limit(overhead, fewest=1)
    assert found.mean == pytest.approx(min(means))


def test_the_steady_limit_of_the_paper_survives_censoring():
    random = np.random.default_rng(0)
    times, cut = random.lognormal(-2.31, 0.97, 200_000), random.uniform(0.1, 3, 200_000)
    limit, mean = EventTable.of(np.minimum(times, cut), times > cut).steady_limit(0.02)
    assert (limit, mean) == (pytest.approx(0.2731, rel=0.2), pytest.approx(0.14981, rel=0.01))


def test_a_light_tail_has_no_steady_limit():
    times = np.linspace(9, 11, 50)
    assert EventTable.of(times, times < 0).steady_limit() == (math.inf, pytest.approx(10))


def test_imputed_tries_have_the_distribution_of_uncut_ones():
    random = np.random.default_rng(0)
    logs, cut = random.normal(size=4000), random.choice([0.0, 1.0, 9.0], 4000)
    filled = impute(np.minimum(logs, cut), logs > cut)
    assert (filled[logs > cut] > cut[logs > cut]).all()
    assert stats.ks_2samp(filled, logs).statistic < 0.02


def test_a_try_that_outlasted_all_is_taken_to_need_twice_as_long():
    filled = impute(np.log([1.0, 2, 5]), np.array([False, False, True]))
    assert np.exp(filled) == pytest.approx([1, 2, 10])


def test_it_imports_only_numpy():
    code = "import sys, restart_dask.restarting.kaplan_meier; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "pandas", "pydantic", "dask"} & {*loaded}
