import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from restart_dask.api.restarts import restarts
from restart_dask.parallel.clusters import local_cluster
from restart_dask.restarting import kernels
from restart_dask.restarting.distributions import from_scipy, parse_distribution
from restart_dask.restarting.moments import CompletionTime
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.tabulated import TabulatedDistribution
from tests.restarting import naive
from tests.restarting.naive import PAPER

families = st.one_of(
    st.builds(stats.lognorm, st.floats(0.2, 1.5)),
    st.builds(stats.weibull_min, st.floats(0.5, 3)),
    st.builds(stats.lomax, st.floats(5, 9)),
    st.builds(stats.uniform, st.floats(0, 1), st.floats(0.5, 3)),
)
mixtures = st.builds(
    lambda fast, second, third, sigma: naive.Modes(
        (fast, 1, sigma), (0.7 * (1 - fast), second, sigma), (0.3 * (1 - fast), third, 0.3)
    ),
    st.floats(0.1, 0.8),
    st.floats(1.5, 6),
    st.floats(6, 60),
    st.floats(0.03, 0.4),
)
overheads = st.sampled_from([0.0, 0.02, 0.5])
policies = st.builds(Policy, st.lists(st.floats(0.05, 4), max_size=3).map(tuple), overheads)


def curve_of(dist, order=1):
    return TabulatedDistribution.of(from_scipy(dist), order)


def test_the_papers_example_policy_has_its_known_moments():
    completion = CompletionTime.of(
        TabulatedDistribution.of(parse_distribution(PAPER), 3), Policy((0.25, 0.2, 0.15), 0.02)
    )
    assert completion.moments[1:] == pytest.approx([0.1503443627, 0.0450081295, 0.0218290132], 1e-8)


@pytest.mark.parametrize("order", ["backward", "forward", "alternating"])
@pytest.mark.parametrize(
    ("overhead", "steady", "steady_mean", "optima"),
    [
        (0, 0.188362, 0.14495684, [0.1449568417, 0.03942152852, 0.01620113076]),
        (0.02, 0.273102, 0.14981377, [0.1498137668, 0.04421648507, 0.02012978717]),
    ],
)
def test_the_optima_for_the_papers_lognormal(order, overhead, steady, steady_mean, optima):
    for moment, optimum in enumerate(optima, start=1):
        advice = restarts(dist=PAPER, restarts=15, moment=moment, overhead=overhead, order=order)
        assert len(advice.restart_after) == 15
        assert advice.outcome.moment == pytest.approx(optimum, rel=3e-8)
        assert advice.approximations.bulk == pytest.approx(steady, abs=5e-7)
        assert advice.approximations.bulk_mean == pytest.approx(steady_mean, abs=5e-9)


def test_many_limits_tend_to_the_three_approximations():
    advice = restarts(dist=PAPER, restarts=400, moment=2)
    left, bulk, right, _ = advice.approximations
    limits = advice.restart_after
    assert (limits[0], limits[200], limits[-1]) == pytest.approx((left, bulk, right), rel=3e-3)


@settings(max_examples=12)
@given(families, policies, st.integers(1, 3))
def test_moments_equal_quadrature(dist, policy, n):
    expected = naive.moment_by_quadrature(dist, policy.limits, policy.overhead, n)
    assert CompletionTime.of(curve_of(dist, n), policy).moments[n] == pytest.approx(expected, 1e-6)


@settings(max_examples=15)
@given(families, policies, st.booleans())
def test_the_completion_time_equals_simulation(dist, policy, endless):
    policy = Policy((*policy.limits, 1.2), policy.overhead, True) if endless else policy
    ends = naive.simulate(dist, policy, 3000, np.random.default_rng(0))
    completion = CompletionTime.of(curve_of(dist), policy)
    assert completion.moments[1] == pytest.approx(ends.mean(), abs=4.5 * stats.sem(ends))
    assert stats.kstest(ends, lambda times: 1 - completion.survival(times)).pvalue > 1e-4
    assert (ends <= completion.quantile(0.9)).mean() == pytest.approx(0.9, abs=0.025)


def test_the_density_is_zero_while_a_restart_is_under_way():
    completion = CompletionTime.of(curve_of(stats.expon()), Policy((1.0,), overhead=0.5))
    density = completion.density(np.array([0.9999, 1, 1.5, 1.5001]))
    assert density == pytest.approx([1 / math.e, 0, 1 / math.e], abs=1e-4)


@settings(max_examples=25)
@given(mixtures, overheads, st.integers(1, 4))
def test_no_search_beats_the_optimum_of_a_moment(dist, overhead, n):
    advice = restarts(dist, restarts=3, moment=n, overhead=overhead)
    curve = curve_of(dist, n)
    times, survival, _, partial = curve.cells

    class Remembered:
        """The table, read quickly where a limit is one of its own times."""

        moments, survival = curve.moments, staticmethod(curve.survival)

        def partial(self, limits):
            return partial[times.searchsorted(limits)] if limits.size > 3 else curve.partial(limits)

    found = naive.least_by_search(
        lambda limits: CompletionTime(Remembered(), limits, overhead).moments[:, n],
        times[np.unique((1 - survival).searchsorted(np.linspace(0.02, 0.98, 22)))],
        3,
    )
    assert advice.outcome.moment <= found * (1 + 1e-8)


@settings(max_examples=15)
@given(st.one_of(mixtures, families), overheads, st.floats(0.5, 12))
def test_no_search_beats_the_optimum_for_a_deadline(dist, overhead, deadline):
    advice = restarts(dist, restarts=2, deadline=deadline, overhead=overhead)
    late = naive.chance_late(dist, advice.restart_after, overhead, deadline)
    assert advice.outcome.probability == pytest.approx(1 - late, abs=1e-8)
    found = naive.least_by_search(
        lambda limits: (
            np.ones(len(limits))
            * CompletionTime(advice.try_time, limits, overhead).survival(deadline)
        ),
        np.linspace(0, deadline, 60)[1:],
        2,
    )
    assert late <= found * (1 + 1e-4) + 3e-9


@pytest.mark.parametrize("dist", [stats.lognorm(1.5), stats.weibull_min(0.5), naive.TWO_MODES])
def test_the_lowest_quantile_is_the_earliest_deadline_that_is_met_so_often(dist):
    advice = restarts(dist, quantile="P99", overhead=0.1)
    lowest = advice.outcome.quantile
    assert advice.baseline.quantile == pytest.approx(dist.ppf(0.99))
    assert naive.chance_late(dist, advice.restart_after, 0.1, lowest) == pytest.approx(0.01, 1e-6)
    assert restarts(dist, deadline=lowest * 0.9999, overhead=0.1).outcome.probability < 0.99


@pytest.mark.parametrize("asked", [{}, {"moment": 3}, {"deadline": 2}, {"quantile": 0.99}])
@pytest.mark.parametrize("dist", ["expon", "gamma:a=2", "uniform", "weibull_min:c=1.01"])
@pytest.mark.parametrize("most", [10, "unlimited"])
def test_a_light_tail_is_not_restarted(dist, asked, most):
    advice = restarts(dist=dist, restarts=most, **asked)
    assert (advice.restart_after, advice.outcome) == ((), advice.baseline)


@pytest.mark.parametrize("scale", [1e-6, 86_400.0])
@pytest.mark.parametrize("dist", ["lognorm:s=0.97", "weibull_min:c=0.6"])
def test_limits_follow_the_scale(dist, scale):
    unit = restarts(dist=dist, moment=3, overhead=0.1).restart_after
    scaled = restarts(dist=f"{dist},scale={scale}", moment=3, overhead=0.1 * scale).restart_after
    assert np.divide(scaled, scale) == pytest.approx(unit, rel=1e-5)


def test_a_moment_that_lies_far_out_in_the_tail():
    # The last restart comes where τᴺ is about E[Tᴺ], here at 9.7 standard deviations.
    [limit] = restarts(dist="lognorm:s=0.97", moment=20, restarts=1).restart_after
    assert math.log(limit) / 0.97 == pytest.approx(9.7, abs=0.3)


def test_free_restarts_of_a_falling_hazard_tend_to_the_limit_zero():
    advice = restarts(dist="weibull_min:c=0.5", restarts=1)
    # The hazard 1 / (2√τ) equals 1 / E[T] = 1/2 at τ = 1.
    assert advice.restart_after == pytest.approx([1.0])
    assert advice.approximations.bulk == 0
    assert restarts(dist="lomax:c=3", restarts="unlimited").outcome.mean == pytest.approx(
        1 / 3, 1e-4
    )


def test_an_infinite_moment_is_said_to_be_so():
    limited = restarts(dist="pareto:b=1.5", moment=2).to_json()
    assert (limited["moment"], limited["baseline"]["moment"], limited["gain"]) == (
        "inf",
        "inf",
        None,
    )
    assert limited["mean"] < limited["baseline"]["mean"] == pytest.approx(3)
    unlimited = restarts(dist="pareto:b=0.8", moment=2, restarts="unlimited")
    assert unlimited.outcome.moment < unlimited.baseline.mean == math.inf


def test_unlimited_restarts_beat_any_constant_limit_for_a_higher_moment():
    advice = restarts(dist=PAPER, restarts="unlimited", moment=2)
    assert advice.policy.endless
    assert advice.outcome.moment == pytest.approx(0.0394215285, rel=1e-8)
    assert advice.outcome.moment < advice.cost_by_limit(np.linspace(0.1, 0.3, 200)).min()


def test_each_sub_optimisation_is_a_task_at_grain_one(monkeypatch):
    from distributed import get_task_stream

    steps, advance = [], kernels.advance
    with monkeypatch.context() as patch:
        patch.setattr(
            kernels, "advance", lambda *given: (steps.extend(given[-1]), advance(*given))[1]
        )
        alone = restarts(dist=PAPER, restarts=3, moment=2).restart_after
    assert restarts(dist=PAPER, restarts=3, moment=2, grain=2).restart_after == alone
    with local_cluster(1, dashboard=False) as client:
        for grain, tasks in [(1, len(steps)), (None, 1)]:
            with get_task_stream(client) as stream:
                advice = restarts(dist=PAPER, restarts=3, moment=2, client=client, grain=grain)
            assert advice.restart_after == alone
            assert sum("restart-time" in str(task["key"]) for task in stream.data) == tasks
