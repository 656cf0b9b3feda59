"""Advice while it is in doubt whether a retry is a fresh draw."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from restart_dask.api.restarts import restarts
from restart_dask.formats.attempts import Attempt
from restart_dask.model.sample import Sample
from restart_dask.restarting.advice import advise
from restart_dask.restarting.kaplan_meier import EventTable
from restart_dask.restarting.moments import CompletionTime
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import RestartQuestion
from restart_dask.restarting.robust import robust_limits
from restart_dask.runner.exec import learning
from restart_dask.views.commands.restarts import document
from tests.restarting.naive import TWO_MODES, Modes

HEAVY = {
    "hangs": Modes((0.97, 60, 0.1), (0.03, 30_000, 0.1)),
    "modes": TWO_MODES,
    "lognormal": stats.lognorm(1.5),
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def if_slow_stays_slow(policy, times):
    return np.array([policy.completion(itertools.repeat(time)) for time in times])


def with_retries(dist, count, random, *, fresh):
    """300 runs that were left alone, then runs under the advice until it has made some retries."""
    rows = [(seconds, 0, False) for seconds in dist.rvs(size=300, random_state=random)]
    policy = Policy((float(dist.ppf(0.88)),) * 2) if dist is HEAVY["lognormal"] else None
    policy = policy or restarts([row[0] for row in rows], independent=True).policy
    assert policy
    while sum(row[2] for row in rows) < count:
        draws = dist.rvs(size=len(policy.limits) + 1, random_state=random)
        for number, seconds in enumerate(draws if fresh else [draws[0]] * len(draws), start=1):
            killed = seconds > policy.limit(number)
            rows.append((min(seconds, policy.limit(number)), 2 * killed, number > 1))
            if not killed:
                break
    seconds, status, retry = zip(*rows, strict=True)
    return Sample.of(seconds, status, retry=retry)


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([1.0, 1.5, 2.0, 7.0, 40.0, 300.0]), min_size=4, max_size=13),
    st.sampled_from([{}, {"moment": 2}, {"deadline": 8.3}, {"quantile": 0.93}]),
    st.sampled_from([0.2, 0.5, 0.8]),
)
def test_the_robust_policy_is_the_best_by_enumeration(times, asked, fresh):
    question, times = RestartQuestion(restarts=3, **asked), np.array(times)

    def cost(times, policy):
        estimate = EventTable.of(times, times < 0).estimate(2)
        return float(CompletionTime.of(estimate, policy).cost(question))

    def expected(policy):
        slow = if_slow_stays_slow(policy, times)
        both = fresh * cost(times, policy) + (1 - fresh) * cost(slow, Policy())
        return both if slow.mean() <= 1.1 * times.mean() else np.inf

    table = EventTable.of(times, times < 0)
    rows = table.estimate(question.moment)
    rows = type(rows)(rows.times, rows.mass[None], rows.order)
    [found] = robust_limits(rows, table.times + 0.01, question, 0.1, fresh, np.inf)
    best = min(expected(Policy((it + 0.01,) * k, 0.1)) for it in table.times for k in range(4))
    assert expected(Policy(tuple(found[found < np.inf]), 0.1)) == pytest.approx(best)


@pytest.mark.parametrize(("name", "gain"), [("hangs", 0.9), ("modes", 0.5), ("lognormal", 0.02)])
def test_untried_restarts_keep_much_of_the_gain_and_risk_a_tenth(name, gain, random):
    advice = restarts(HEAVY[name].rvs(size=2000, random_state=random))
    new = HEAVY[name].rvs(size=20_000, random_state=random)
    assert advice.mean_if_slow_stays_slow <= 1.1 * advice.baseline.mean
    assert if_slow_stays_slow(advice.policy, new).mean() < 1.11 * new.mean()
    assert gain < advice.gain <= advice.potential_gain + 0.001
    assert advice.policy.fresh == 0.5


@pytest.mark.parametrize("dist", HEAVY.values(), ids=HEAVY)
def test_twenty_fresh_retries_release_the_gain(dist, random):
    advice = restarts(with_retries(dist, 20, random, fresh=True))
    best = restarts(dist, overhead=advice.policy.overhead)
    assert advice.to_json()["fresh_tries"]["known"]
    assert 1 - best.completion(advice.policy).moments[1] / best.baseline.mean > 0.9 * best.gain


@pytest.mark.parametrize(("name", "vouched"), [*((name, False) for name in HEAVY), ("modes", True)])
def test_ten_slow_retries_withdraw_the_advice(name, vouched, random):
    advice = restarts(with_retries(HEAVY[name], 10, random, fresh=False), fresh_tries=vouched)
    assert not advice.policy


def test_one_quick_retry_moves_the_weight_but_not_the_bound(random):
    advice = restarts(with_retries(TWO_MODES, 1, random, fresh=True))
    assert advice.policy.fresh > 0.8
    assert advice.mean_if_slow_stays_slow <= 1.1 * advice.baseline.mean


def test_a_retry_that_is_slow_too_ends_the_limits_of_a_night(random):
    sample = Sample.of(TWO_MODES.rvs(size=500, random_state=random))
    vouched = RestartQuestion(fresh_tries=True)
    policy = advise(sample, vouched, nightly=True).policy
    assert len(policy.limits) == 2 < len(advise(sample, vouched).restart_after)
    assert policy.lifted_by([*policy.limits, 12_000])
    assert not policy.lifted_by([*policy.limits, 600])


def test_the_headline_names_the_world_the_risk_and_the_way_to_know(random):
    said = document(restarts(HEAVY["lognormal"].rvs(2000, random))).headline
    for part in ("if a new try is a fresh", "If slow stays slow", "instead of", "--fresh-tries"):
        assert part in said


def test_exec_learns_with_the_same_doubt(random, tmp_path):
    seconds = HEAVY["lognormal"].rvs(1000, random).tolist()
    tries = [Attempt(at, "success", at, at + it) for at, it in enumerate(seconds, start=1)]
    learning.record(tmp_path, "job", tries)
    assert len(learning.policy_from(tmp_path, "job").limits) <= 1
    assert len(learning.policy_from(tmp_path, "job", fresh_tries=True).limits) > 4
