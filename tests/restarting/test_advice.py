import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

from restart_dask.api import restarts as api
from restart_dask.model.sample import Sample
from restart_dask.restarting.advice import falling_hazard
from restart_dask.restarting.kaplan_meier import EventTable
from restart_dask.restarting.moments import CompletionTime
from restart_dask.restarting.policy import Policy
from tests.restarting import naive
from tests.restarting.naive import TWO_MODES

restarts = partial(api.restarts, fresh_tries=True)

HEAVY = {"lognormal": stats.lognorm(1.5), "Weibull": stats.weibull_min(0.5), "modes": TWO_MODES}
LIGHT = {
    "exponential": stats.expon(0, 100),
    "gamma": stats.gamma(2),
    "uniform": stats.uniform(),
    "narrow": stats.lognorm(0.3),
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def truth(dist):
    """The optimum, and a function for the true gain of any policy."""
    best = restarts(dist, overhead=0.05 * dist.median())
    return (
        best,
        lambda policy: 1 - CompletionTime.of(best.try_time, policy).moments[1] / best.baseline.mean,
    )


def stragglers(random, size=1000):
    """Ten minutes nine times in ten, else two hundred."""
    return random.permutation(np.repeat([600.0, 12_000.0], [size * 9 // 10, size // 10]))


@pytest.mark.parametrize("size", [30, 200])
@pytest.mark.parametrize("dist", LIGHT.values(), ids=LIGHT)
def test_a_light_tail_rarely_gets_a_restart(dist, size, random):
    _, gain = truth(dist)
    advised = [restarts(dist.rvs(size=size, random_state=random)).policy for _ in range(200)]
    assert sum(map(bool, advised)) <= 10
    assert np.mean([*map(gain, advised)]) > -0.005


@pytest.mark.parametrize("dist", HEAVY.values(), ids=HEAVY)
def test_a_heavy_tail_gets_most_of_its_gain_with_an_honest_interval(dist, random):
    best, gain = truth(dist)
    advised = [restarts(dist.rvs(size=200, random_state=random)) for _ in range(100)]
    assert np.mean([gain(it.policy) for it in advised]) > 0.9 * best.gain
    assert sum(it.interval[0] <= gain(it.policy) <= it.interval[1] for it in advised) >= 88
    assert np.mean([it.gain - gain(it.policy) for it in advised]) < 0.02


@pytest.mark.parametrize("most", [10, "unlimited"])
def test_stragglers_are_cut_with_a_margin(most, random):
    advice = restarts(stragglers(random), restarts=most, overhead=0)
    assert set(advice.restart_after) == {630}
    assert advice.baseline.mean == pytest.approx(29 * 60)
    assert advice.outcome.mean == pytest.approx(600 + 630 / 9, rel=2e-3)
    assert advice.extra_work == pytest.approx((1 / 9, 630 / 9), rel=1e-3)


@pytest.mark.parametrize("step", [1, -1])
def test_typed_rows_in_order_of_size_are_no_slow_spell(step):
    advice = api.restarts(([600] * 90 + [12_000] * 10)[::step])
    assert set(advice.restart_after) == {630}
    assert "sorted" in advice.why


def test_thirty_draws_of_a_heavy_tail_mostly_get_their_gain(random):
    best, gain = truth(HEAVY["lognormal"])
    samples = HEAVY["lognormal"].rvs((60, 30), random)
    assert np.mean([gain(restarts(it).policy) for it in samples]) > 0.6 * best.gain


@pytest.mark.parametrize("limit", [1.5, math.inf])
def test_the_hazard_of_a_job_without_memory_scores_as_a_standard_normal(limit, random):
    tables = (
        EventTable.of(it.clip(max=limit), it > limit) for it in random.exponential(1, (500, 30))
    )
    scores = np.array([falling_hazard(it, 0) for it in tables])
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.2)


def test_advice_does_not_depend_on_the_unit(random):
    seconds = HEAVY["Weibull"].rvs(2000, random)
    tiny = restarts(seconds * 1e-6).policy.scaled(1e6)
    assert tiny.limits == pytest.approx(restarts(seconds).restart_after)


def test_restarts_that_gain_nothing_more_are_not_offered(random):
    advice = restarts(stragglers(random), overhead=0)
    assert advice.worst_delay == 4 * 630
    assert advice.mean_if_slow_stays_slow == pytest.approx(29 * 60 + 0.1 * 4 * 630)


def test_a_quantile_that_one_restart_only_just_reaches_is_still_reached(random):
    best = restarts(TWO_MODES, quantile=0.99, overhead=30)
    for sample in TWO_MODES.rvs(size=(5, 300), random_state=random):
        policy = restarts(sample, quantile=0.99).policy
        assert best.completion(policy).quantile(0.99) < 1.3 * best.outcome.quantile


def test_a_limit_allows_for_run_times_that_were_rounded(random):
    assert restarts(random.choice([2, 100], 300, p=[0.8, 0.2])).restart_after[0] == 2.5


@pytest.mark.parametrize("asked", [{"moment": 2}, {"deadline": 6}, {"quantile": 0.99}])
@pytest.mark.parametrize("most", [5, "unlimited"])
def test_other_objectives_come_near_their_optimum(asked, most, random):
    dist = HEAVY["lognormal"]
    best = restarts(dist, overhead=0.05, restarts=most, **asked)
    advice = restarts(dist.rvs(3000, random), overhead=0.05, restarts=most, **asked)
    before, after = (best.completion(it).cost(best.question) for it in (Policy(), advice.policy))
    assert 1 - after / before > 0.95 * best.gain
    assert advice.gain == pytest.approx(1 - after / before, abs=0.06)


@pytest.mark.parametrize("asked", [{"moment": 2}, {"deadline": 250}, {"quantile": 0.95}])
def test_other_objectives_rarely_restart_an_exponential(asked, random):
    samples = LIGHT["exponential"].rvs((20, 100), random)
    assert sum(bool(restarts(sample, **asked).policy) for sample in samples) <= 1


@pytest.mark.parametrize("dist", HEAVY.values(), ids=HEAVY)
def test_a_history_censored_by_its_own_policy_keeps_that_policy(dist, random):
    best, gain = truth(dist)
    policy, history = Policy(), []
    for _ in range(20):
        history += naive.recorded(dist, policy, 200, random)
        seconds, status, retry = zip(*history, strict=True)
        policy = restarts(Sample.of(seconds, status, retry=retry)).policy
        assert gain(policy) > 0.9 * best.gain


@pytest.mark.parametrize(("name", "restarted"), [("modes", True), ("exponential", False)])
def test_a_tail_that_was_never_seen_is_modelled_and_said_to_be(name, restarted, random):
    dist = (HEAVY | LIGHT)[name]
    draws, timeout = dist.rvs(size=400, random_state=random), 1.4 * dist.median()
    advice = restarts(
        draws.clip(max=timeout), status=np.where(draws > timeout, "killed", "success")
    )
    assert bool(advice.policy) == restarted
    assert "no try was seen beyond" in advice.notes[0].text


def test_tries_that_never_end(random):
    hanging = np.where(random.random(300) < 0.1, math.inf, random.uniform(9, 11, 300))
    limited, unlimited = restarts(hanging), restarts(hanging, restarts="unlimited")
    assert len(limited.restart_after) == 10
    assert limited.to_json()["baseline"]["mean"] == "inf"
    assert 10 < unlimited.outcome.mean < 12


def test_tries_that_hung_until_killed_are_not_counted_as_in_time(random):
    seconds = np.where(np.arange(200) % 10, random.uniform(9, 11, 200), 60)
    advice = restarts(seconds, status=np.where(seconds == 60, "killed", "success"), deadline=100)
    assert advice.baseline.probability == pytest.approx(0.9)
    assert advice.outcome.probability > 0.999


def test_quick_failures_are_no_quick_completions(random):
    failed = random.random(400) < 0.4
    seconds = np.where(failed, 0.1, random.normal(100, 5, 400))
    assert restarts(seconds).policy
    advice = restarts(seconds, status=np.where(failed, "failed", "success"))
    assert (advice.verdict, round(advice.baseline.mean)) == ("no gain", 100)
    assert not restarts(np.where(failed, 0, seconds)).policy


@pytest.mark.parametrize(
    ("seconds", "verdict"),
    [([5, 500], "too little data"), ([7] * 50, "no gain"), ([0] * 50, "no gain"),
     ([10] * 20 + [900] + [10] * 20, "no gain")],
)  # fmt: skip
def test_the_reason_for_no_restart(seconds, verdict):
    assert restarts(seconds).verdict == verdict


def test_slow_spells_get_no_promise_but_their_shuffle_does(random):
    spells = np.exp(signal.lfilter([1.1], [1, -0.7], random.normal(size=300)))
    advice = api.restarts(spells)
    assert (advice.verdict, [*advice.comparison]) == ("dependent", ["no restart"])
    assert api.restarts(random.permutation(spells)).policy
    assert api.restarts(spells, independent=True).policy
    assert "sorted" in api.restarts(np.sort(spells)).why


def test_retries_that_stay_slow_get_no_promise(random):
    tries = []
    for seconds in stragglers(random, 300):
        tries += [(600, 0, 0)] if seconds == 600 else [(900, 2, 0), (seconds, 0, 1)]
    seconds, status, retry = zip(*tries, strict=True)
    advice = api.restarts(Sample.of(seconds, status, retry=retry))
    assert advice.verdict == "dependent"
    assert "30 of 30 recorded retries" in advice.why


def test_retries_that_are_fast_outweigh_slow_spells():
    spell = [(600, 0, 0)] * 40 + [(9000, 0, 0)] * 6 + [(900, 2, 0), (600, 0, 1)] * 6
    seconds, status, retry = zip(*spell * 8, strict=True)
    assert api.restarts(Sample.of(seconds, status, retry=retry)).policy


def test_the_comparison_equals_simulation_from_the_sample(random):
    sample = HEAVY["lognormal"].rvs(500, random)
    advice = restarts(sample, timeout=5, deadline=8)
    assert [*advice.comparison] == [
        "advice", "no restart", "timeout at P95", "timeout at P99", "your timeout",
        "Luby's sequence"
    ]  # fmt: skip
    for policy, outcome in advice.comparison.values():
        ends = np.array([policy.completion(row) for row in random.choice(sample, (5000, 11))])
        assert outcome.mean == pytest.approx(ends.mean(), abs=4 * stats.sem(ends))
        assert outcome.probability == pytest.approx((ends <= 8).mean(), abs=0.02)


@settings(max_examples=80)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1e-7, 1, 1, 1, 1.5, 2, 40, 1e9, math.inf]),
            st.sampled_from([0, 0, 0, 0, 1, 2, 3]),
        ),
        max_size=25,
    ),
    st.sampled_from([1, 8]),
    st.sampled_from([{}, {"moment": 20}, {"deadline": 5}, {"quantile": 0.9}, {"overhead": 0}]),
    st.sampled_from([0, 2, "unlimited"]),
    st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_any_sample_gets_an_answer_that_is_no_worse_than_no_restart(
    tries, repeats, asked, most, fresh
):
    seconds, status = np.reshape(tries * repeats, (-1, 2)).T
    advice = restarts(Sample.of(seconds, status), restarts=most, fresh_tries=fresh, **asked)
    assert advice.to_json()["restart_after"] == [*advice.policy.limits]
    if advice.policy:
        assert 0 < advice.interval[1] >= advice.gain >= advice.interval[0]
        assert advice.completion().cost(advice.question) <= advice.completion(Policy()).cost(
            advice.question
        )
