import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from restart_dask.model.errors import InputError
from restart_dask.model.job import DistributionSpec
from restart_dask.restarting.distributions import distribution_of, from_scipy, parse_distribution
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.tabulated import TabulatedDistribution


def test_the_lognormal_is_scipys():
    distribution, theirs = (
        parse_distribution("LogNorm: s=0.4, loc=1m, scale=45m"),
        stats.lognorm(0.4, 60, 2700),
    )
    times, chances = np.array([0, 61, 2000, 9e4]), np.array([1e-9, 0.3, 0.999])
    assert distribution.survival(times) == pytest.approx(theirs.sf(times), rel=1e-12)
    assert distribution.log_density(times[1:]) == pytest.approx(theirs.logpdf(times[1:]), rel=1e-12)
    assert distribution.quantile(chances) == pytest.approx(theirs.ppf(chances), rel=1e-12)


@pytest.mark.parametrize("text", ["lognorm:s=0.4,loc=5,scale=7", "gamma:a=2,loc=5", "expon"])
def test_scaling_multiplies_every_quantile(text):
    distribution, scores = parse_distribution(text), np.array([-7.0, 0, 7])
    assert distribution.scaled(3).at_scores(scores) == pytest.approx(
        3 * distribution.at_scores(scores)
    )


def test_a_lognormal_needs_no_scipy():
    program = (
        "import sys; from restart_dask.restarting.distributions import parse_distribution;"
        "parse_distribution('lognorm:s=1').at_scores([0, 1]); sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lognormal:s=1", "did you mean 'lognorm'"),
        ("poisson:mu=3", "no continuous distribution"),
        ("lognorm", "'s' is missing"),
        ("lognorm:sigma=1", "unknown parameter 'sigma': lognorm takes s, loc, scale"),
        ("lognorm:s=-1", "out of range"),
        ("lognorm:s=1,scale=0", "out of range"),
        ("expon:scale=inf", "out of range"),
        ("lognorm:0.9", "has no name"),
        ("lognorm:s=1,s=2", "given twice"),
        ("lognorm:s=nan", "must be a number"),
        ("norm:loc=1", "negative run time with a chance of 0.16"),
    ],
)
def test_a_bad_distribution_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_distribution(text)


def test_an_error_in_a_batch_points_to_its_job():
    with pytest.raises(InputError, match=r"jobs\.load\.runtime: .*'a' is missing"):
        distribution_of(DistributionSpec(dist="gamma"), job="load")


def test_a_normal_far_from_zero_is_fine():
    assert TabulatedDistribution.of(parse_distribution("norm:loc=600,scale=60"), 1).moments[
        1
    ] == pytest.approx(600)


@pytest.mark.parametrize(
    "dist",
    [
        stats.uniform(5, 1),
        stats.triang(0.3),
        stats.beta(0.5, 0.5),
        stats.gamma(0.05),
        stats.weibull_min(0.2, scale=1e-6),
        stats.lognorm(3, scale=86_400),
        stats.lognorm(1e-6),
        stats.pareto(2.01),
        stats.fisk(2.5),
        stats.invgamma(2.2),
        stats.truncnorm(-1, 2, 10, 3),
    ],
    ids=lambda dist: f"{dist.dist.name}{dist.args}",
)
def test_the_table_holds_poles_kinks_and_tails_at_any_scale(dist):
    curve = TabulatedDistribution.of(from_scipy(dist), 2)
    mean, variance = dist.stats()
    assert curve.moments[1:] == pytest.approx([mean, variance + mean**2], rel=1e-7, abs=0)
    times = dist.ppf(np.linspace(0.001, 0.999, 97))
    assert curve.survival(times) == pytest.approx(dist.sf(times), abs=1e-7)


@pytest.mark.parametrize(
    ("text", "finite"),
    [("pareto:b=1", 0), ("pareto:b=2", 1), ("lomax:c=2.5", 2), ("levy", 0), ("halfcauchy", 0)],
)
def test_moments_are_infinite_from_the_tails_index_on(text, finite):
    assert (
        np.isfinite(TabulatedDistribution.of(parse_distribution(text), 3).moments).sum()
        == finite + 1
    )


def test_a_policy_limits_every_try_but_the_last():
    policy = Policy((10.0, 20.0), overhead=1.0)
    assert [policy.completion(tries) for tries in ([10], [11, 5], [99, 99, 99])] == [10, 16, 131]
    assert policy.scaled(2) == Policy((20.0, 40.0), 2.0)
    assert Policy((5.0,), endless=True).limit(99) == 5
    assert not policy.scaled(0)
    with pytest.raises(ValueError, match="finite"):
        Policy((math.inf,))
