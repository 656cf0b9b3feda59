"""Simulated nights against theory, and the one-walk kernel against the plain passes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import restart_dask
from restart_dask.analysis.forecast import forecast
from restart_dask.examples.bank import bank_batch
from restart_dask.parallel.clusters import local_cluster
from restart_dask.parallel.executor import Executor
from restart_dask.restarting.policy import Policy
from restart_dask.schedule.critical_path import critical_path
from restart_dask.simulate.simulation import CHANCES, Simulation
from tests.analysis.naive import batches, night_of

ALL_KINDS = ("start_by", "end_by", "max_run", "min_run")


def lognormal(s, scale):
    return {"dist": "lognorm", "s": s, "scale": scale}


def runtimes(jobs, nights=100_000, seed=0):
    return Simulation.of(night_of({"jobs": jobs}), seed).draws(range(nights)).runtime


def varied(document):
    for job in document["jobs"].values():
        job["runtime"] = job["runtime"] and lognormal(0.5, job["runtime"])
    return document


@pytest.mark.parametrize(
    ("written", "law"),
    [
        (lognormal(1.5, 60), stats.lognorm(1.5, scale=60)),
        ({"dist": "expon", "scale": 100}, stats.expon(scale=100)),
        ({"dist": "uniform", "loc": 10, "scale": 20}, stats.uniform(10, 20)),
        ({"dist": "pareto", "b": 1.5, "scale": 5}, stats.pareto(1.5, scale=5)),
    ],
)
def test_draws_follow_the_written_distribution_into_its_tail(written, law):
    (drawn,) = runtimes({"a": {"runtime": written}}, 1_000_000)
    assert stats.kstest(drawn, law.cdf).statistic < 0.002
    assert 60 < (drawn > law.isf(1e-4)).sum() < 140


def test_written_jobs_are_independent_of_each_other_and_of_the_night_before():
    drawn = np.log(runtimes({f"j{n}": {"runtime": lognormal(1, 1)} for n in range(20)}))
    correlations = np.corrcoef(np.vstack((drawn[:, 1:], drawn[:, :-1])))
    assert np.abs(correlations - np.eye(40)).max() < 0.015


def test_a_chain_of_exponentials_ends_as_a_gamma():
    step = {"runtime": {"dist": "expon", "scale": 100}}
    jobs = {f"j{n}": step | {"after": [f"j{n - 1}"] if n else []} for n in range(5)}
    jobs["j4"] |= {"sla": {"end_by": "+700s"}}
    found, law = forecast(night_of({"jobs": jobs}), 100_000).to_json(), stats.gamma(5, scale=100)
    assert list(found["end_quantiles"].values()) == pytest.approx(law.ppf(CHANCES), rel=0.015)
    assert found["slas"][0]["probability"] == pytest.approx(law.cdf(700), abs=0.005)
    assert list(found["jobs"]["j2"]["end_quantiles"].values()) == pytest.approx(
        stats.gamma(3, scale=100).ppf(CHANCES), rel=0.02
    )


def test_draws_depend_only_on_seed_name_and_night():
    job = {"runtime": lognormal(1, 60)}
    (alone,) = runtimes({"a": job}, 1000)
    assert np.array_equal(runtimes({"other": job, "a": job}, 1000)[1], alone)
    assert not np.array_equal(runtimes({"a": job}, 1000, seed=1)[0], alone)
    later = Simulation.of(night_of({"jobs": {"a": job}})).draws(range(250, 700))
    assert np.array_equal(later.runtime[0], alone[250:700])


def test_restarts_give_the_mean_of_the_restart_model():
    law, limits = stats.lognorm(1.5, scale=100), (150.0, 200.0)
    mean = law.mean()
    for limit in reversed(limits):
        mean = law.expect(lambda time: time, ub=limit) + law.sf(limit) * (limit + mean)
    job = {"runtime": lognormal(1.5, 100), "restart_after": limits}
    (restarted,) = runtimes({"a": job | {"restartable": True}}, 400_000)
    (left_alone,) = runtimes({"a": job}, 400_000)
    assert restarted.mean() == pytest.approx(mean, rel=0.01)
    assert left_alone.mean() == pytest.approx(law.mean(), rel=0.02)
    as_a_lever = Simulation.of(night_of({"jobs": {"a": job}})).varied({0: Policy(limits)}, {})
    assert np.array_equal(as_a_lever.draws(range(500)).runtime[0], restarted[:500])


@given(st.booleans().flatmap(lambda slots: batches(slots=slots, slas=ALL_KINDS)).map(varied))
@settings(max_examples=60)
def test_the_tally_equals_the_plain_passes_on_the_same_draws(document):
    simulation, nights = Simulation.of(night_of(document)), range(200, 800)
    summary, times = simulation.summary(nights), simulation.problem.lanes(*simulation.draws(nights))
    jobs = simulation.problem.graph.job_nodes
    met = [sla.late_by(times) <= 1e-6 for sla in simulation.problem.slas]
    assert np.array_equal(summary.outcome.end, times.end[jobs].max(axis=0))
    assert np.array_equal(summary.outcome.first_start, times.start[jobs].min(axis=0))
    assert summary.outcome.chances.tolist() == [it.mean() for it in met]
    assert summary.outcome.all_met_chance == np.all(met, axis=0).mean()
    error = np.abs(summary.end_quantiles - np.quantile(times.end, CHANCES, axis=1).T)
    assert (error[jobs] <= 0.2 * times.end[jobs].std(axis=1, keepdims=True) + 1e-6).all()


def test_recycling_rows_changes_no_night_of_a_large_batch():
    batch = bank_batch()
    simulation, nights = (
        Simulation.of(night_of(varied(batch.to_overlay().model_dump()))),
        range(300),
    )
    times = simulation.problem.lanes(*simulation.draws(nights))
    assert np.array_equal(simulation.outcome(nights).end, times.end.max(axis=0))


@pytest.mark.parametrize("hosts", [{}, {"db": {"slots": 2}}])
def test_criticality_is_how_often_a_job_is_on_the_critical_path(hosts):
    rng = np.random.default_rng(0)
    jobs = {
        f"j{n}": {
            "runtime": lognormal(0.6, 10),
            "host": "db",
            "after": [{"any" if n % 3 else "all": [f"j{it}" for it in rng.integers(n, size=2)]}]
            if n > 2
            else [],
        }
        for n in range(10)
    }
    simulation = Simulation.of(night_of({"hosts": hosts, "jobs": dict(reversed(jobs.items()))}))
    problem, counted = simulation.problem, dict.fromkeys(jobs, 0)
    for runtime in simulation.draws(range(200)).runtime.T:
        night = replace(problem, runtime=runtime.copy())
        for node in critical_path(night):
            counted[night.graph.names[node]] += 1
    found = simulation.summary(range(200)).criticality
    assert {name: round(200 * found[problem.graph.node[name]]) for name in jobs} == counted


def test_the_answer_is_the_same_on_threads_and_on_a_cluster_at_any_grain():
    jobs = {name: {"runtime": lognormal(0.5, 60), "sla": {"max_run": 90}} for name in "abc"}
    night = night_of({"jobs": jobs})
    expected = forecast(night, 1500).to_json()
    assert forecast(night, 1500, executor=Executor(grain=1)).to_json() == expected
    with local_cluster(2, dashboard=False) as client:
        assert forecast(night, 1500, executor=Executor(client, 2)).to_json() == expected


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("shape", [0.05, 0.01])
def test_a_very_heavy_tail_gives_the_right_chance(shape, slots):
    """Its draws pass any histogram's range, and the greatest number of single precision."""
    heavy = {"runtime": {"dist": "pareto", "b": shape, "scale": 60}, "sla": {"end_by": "+10h"}}
    jobs = {"heavy": heavy | {"host": "h"}, "next": {"runtime": 5, "after": "heavy", "host": "h"}}
    found = restart_dask.forecast({"jobs": jobs, "hosts": {"h": {"slots": slots}}})
    assert found.chances[0] == pytest.approx(1 - 600**-shape, abs=0.02)
