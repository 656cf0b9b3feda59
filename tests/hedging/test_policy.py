"""The learner's decisions, on a simulated clock. A typical task takes a second."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.hedging.delays import fit
from restart_dask.hedging.throttles import FIRST_BACKUPS
from tests.hedging.simulation import Stage


def light(rng, key=None, now=None):
    return rng.lognormvariate(0, 0.3)


def hangs(rng, key, now):
    return 1000 if rng.random() < 0.04 else light(rng)


def heavy(rng, key, now):
    return rng.lognormvariate(0, 1.5)


def slow_by_key(rng, key, now):
    return light(rng) * (20 if key % 10 == 3 else 1)


def heavy_by_key(rng, key, now):
    return random.Random(key).lognormvariate(0, 1.2) * rng.lognormvariate(0, 0.1)


each_kind_of_loser = pytest.mark.parametrize("losers", ["run on", "cancelled", "killed"])


@each_kind_of_loser
def test_hangs_cost_little_time_and_few_calls(losers):
    stage = Stage(hangs, 1000, losers=losers)
    assert stage.seconds < 1.3 * Stage(light, 1000, budget=0).seconds
    assert stage.extra < 0.07


@pytest.mark.parametrize(("tasks", "threads"), [(2, 2), (8, 8), (8, 1), (20, 4)])
def test_any_call_of_a_small_stage_is_protected(tasks, threads):
    for unlucky in range(tasks):
        once = iter([1000])
        stage = Stage(
            lambda rng, key, _, at=unlucky, once=once: next(once, 1) if key == at else light(rng),
            tasks,
            threads,
        )
        assert max(stage.latencies) < 10


def test_a_larger_budget_is_used_where_it_pays():
    small, large = (Stage(heavy, 2000, budget=budget) for budget in (0.1, 1))
    assert np.mean(large.latencies) < 1.3 < np.mean(small.latencies) < 2.5  # 3.08 without.


@each_kind_of_loser
@pytest.mark.parametrize("draw", [light, slow_by_key, heavy_by_key])
def test_backups_stop_where_they_do_not_win(draw, losers):
    stage = Stage(draw, 1000, budget=1, losers=losers)
    assert stage.extra < 0.05
    assert stage.seconds < 1.05 * Stage(draw, 1000, budget=0).seconds


def test_backups_that_win_by_a_hair_do_not_earn_further_ones():
    """Two tries of a slow key take about as long, so either may end first."""

    def draw(rng, key, now):
        return rng.lognormvariate(0, 0.25) * (10 if key % 10 == 3 else 1)

    assert np.mean([Stage(draw, 200, 16, 1, seed=seed).extra for seed in range(6)]) < 0.05


@pytest.mark.parametrize("budget", [0, 0.02, 0.1, 0.3])
@pytest.mark.parametrize("tasks", [10, 500])
def test_the_budget_holds(budget, tasks):
    stage = Stage(lambda rng, *_: rng.lognormvariate(0, 3), tasks, budget=budget)
    assert len(stage.backups_at) <= (budget and max(budget * tasks, FIRST_BACKUPS))


@pytest.mark.parametrize("slowdown", [20, 1e6])
def test_an_outage_adds_no_load_and_its_calls_are_rescued_afterwards(slowdown):
    def draw(rng, key, now):
        return light(rng) * slowdown if 30 < now < 130 else hangs(rng, key, now)

    stage = Stage(draw, 2000, budget=1)
    assert sum(33 < at < 130 for at in stage.backups_at) <= 8  # For 32 threads, all of them late.
    assert stage.seconds < 600


def test_nothing_is_killed_before_any_try_has_completed():
    assert not Stage(lambda *_: 600, 5, threads=1, budget=1, losers="killed").backups_at


@given(st.lists(st.tuples(st.floats(0, 1e4), st.booleans()), max_size=50), st.floats(0, 2))
def test_any_tries_give_a_delay(tries, budget):
    runtime, censored = map(np.array, zip((1.0, False), *tries, strict=True))
    delay = fit(runtime, censored, budget)
    assert 0 < delay.first < np.inf
    assert 0 <= delay.late <= 1 + 1e-9


def test_the_delay_comes_close_to_the_papers_optimum():
    runtime = np.random.default_rng(0).lognormal(0, 1.5, 20_000)

    def mean_with(limit):
        return np.minimum(runtime, limit).mean() / (runtime <= limit).mean()

    delay = fit(runtime, np.zeros(len(runtime), bool), budget=10).first
    assert mean_with(delay) < 1.01 * min(map(mean_with, np.geomspace(0.05, 50, 100)))
