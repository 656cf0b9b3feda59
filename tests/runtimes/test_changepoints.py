import json
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.series import STATIONARY, autoregressive, change_points, profiled
from restart_dask.history import groups
from restart_dask.runtimes import changepoints

NIGHT = np.arange(200)


def noisy(levels, noise=0.1, jobs=100):
    return levels * np.random.default_rng(0).lognormal(0, noise, (jobs, len(levels)))


@pytest.mark.parametrize("kind", STATIONARY)
@pytest.mark.parametrize("nights", [60, 365])
def test_few_stationary_series_get_a_change_a_trend_or_a_pattern(kind, nights):
    jobs = profiled(STATIONARY[kind](np.random.default_rng(1), (200, nights)))
    for finding in ("changes", "trend", "weekdays", "month_end", "peaks"):
        assert np.mean([bool(getattr(job, finding)) for job in jobs]) < 0.05, finding


@pytest.mark.parametrize(
    ("name", "planted"),
    [("quality_control_1", [144]), ("quality_control_2", [97]), ("quality_control_5", [])],
)
@pytest.mark.parametrize("scale", [1, 10, 100])
def test_the_planted_changes_of_public_series(shared, name, planted, scale):
    series = json.loads((shared / "data/change_points/series.json").read_text())
    [found] = change_points(1000 + scale * np.array(series[name]["values"]))
    assert found == pytest.approx(planted, abs=2)


@pytest.mark.parametrize(
    ("levels", "planted"),
    [
        (np.where(NIGHT < 120, 600, 800), [120]),
        (np.where(NIGHT < 193, 600, 1200), [193]),
        (np.where(abs(NIGHT - 100) < 20, 400, 600), [81, 120]),
        (600 * 1.4 ** (NIGHT // 50), [50, 100, 150]),
        ((600 + 2 * NIGHT) * np.where(NIGHT < 120, 1, 0.6), [120]),
        (np.where(NIGHT % 7 > 4, 200, 600) * np.where(NIGHT < 120, 1, 1.3), [120]),
        (600 + 3.0 * NIGHT, []),
        (np.where(abs(NIGHT - 100) < 4, 1200, 600), []),
    ],
    ids=["step", "recent", "dip", "stairs", "sawtooth", "weekly", "growth", "spell"],
)
def test_changes_are_found_where_they_are(levels, planted):
    right = [found == pytest.approx(planted, abs=3) for found in change_points(noisy(levels))]
    assert np.mean(right) >= 0.9


def test_a_change_is_found_amid_spells_and_stragglers():
    rng = np.random.default_rng(0)
    runtimes = np.where(NIGHT < 120, 600, 900) * np.exp(0.1 * autoregressive(rng, (100, 200), 0.6))
    runtimes *= np.where(rng.random(runtimes.shape) < 0.03, 10, 1)
    assert (
        np.mean([found == pytest.approx([120], abs=4) for found in change_points(runtimes)]) >= 0.9
    )


@pytest.mark.parametrize(
    ("runtimes", "planted"),
    [
        ([600] * 10 + [900] * 10, [10]),
        ([600] * 30 + [900] * 30 + [600] * 30, [30, 60]),
        ([600] * 99 + [9000], []),
        ([600] * 50 + [9000] + [600] * 50, []),
        (range(600, 2600, 10), []),
    ],
)
def test_series_without_noise(runtimes, planted):
    assert change_points(np.array(runtimes))[0] == planted


values = st.lists(st.integers(-20, 20).map(lambda each: each / 4), min_size=10, max_size=22)


@given(values)
def test_pulling_in_agrees_with_a_plain_running_median(series):
    tamed = np.empty(len(series))
    changepoints._pull_in(np.array(series), 0.5, 0.0, tamed)
    starts = np.clip(np.arange(len(series)) - 4, 0, len(series) - 9)
    middle = np.array([np.median(series[start : start + 9]) for start in starts])
    np.testing.assert_equal(tamed, np.clip(series, middle - 0.5, middle + 0.5))


@settings(max_examples=25)
@given(values, st.floats(0.5, 20))
def test_the_partition_is_the_best_of_all(series, price):
    z, t, count = np.array(series), np.arange(len(series), dtype=float), len(series)

    def cost(cuts):
        total = 0.0
        for a, b in pairwise(cuts):
            line = np.polyval(np.polyfit(t[a:b], z[a:b], 1), t[a:b])
            sloped = ((z[a:b] - line) ** 2).sum() + 2 if b - a >= 10 else np.inf
            total += price + min(z[a:b].var() * (b - a), sloped)
        return total

    inner = (each for size in range(4) for each in combinations(range(5, count - 4), size))
    allowed = (cuts for each in inner if min(np.diff(cuts := (0, *each, count))) >= 5)
    totals = np.vstack([np.zeros(5), np.cumsum(np.stack([t, z, t * t, t * z, z * z], 1), 0)])
    found = changepoints._partition(totals, np.ones(count + 1, np.bool_), 5, price, 2.0)
    assert cost(found) == pytest.approx(min(map(cost, allowed)))


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(-30, 30))))
def test_medians_of_groups_agree_with_numpy(rows):
    group, value = np.array([g for g, _ in rows], np.intp), np.array([v for _, v in rows])
    slow = [np.median(value[group == each]) if each in group else 0 for each in range(4)]
    np.testing.assert_allclose(groups.medians(value, group, 4), slow, atol=1e-9)
