import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from restart_dask.api.restarts import restarts
from restart_dask.views.commands import document_of


@pytest.fixture
def random():
    return np.random.default_rng(0)


def played(draws, delays):
    """Each call's time and its backups, where a row of `draws` holds the times of its tries."""
    end, backups = draws[:, 0], 0
    for column, delay in enumerate(delays, start=1):
        backups, end = backups + (end > delay), np.minimum(end, delay + draws[:, column])
    return end, np.mean(backups)


def test_every_figure_equals_simulation(random):
    advice = restarts(dist="lognorm:s=1.5,scale=20ms", hedge=True, deadline="200ms")
    draws = 0.02 * random.lognormal(0, 1.5, (400_000, 5))
    assert [*advice.comparison] == ["advice", "no backup", "backup at P95"]
    for row in advice.comparison.values():
        ends, load = played(draws, row.hedge_after)
        assert row.extra_load == pytest.approx(load, abs=0.002)
        assert row.outcome.mean == pytest.approx(ends.mean(), rel=0.02)
        assert row.outcome.probability == pytest.approx((ends <= 0.2).mean(), abs=0.002)
        assert row.p99 == pytest.approx(np.quantile(ends, 0.99), rel=0.03)


@pytest.mark.parametrize("budget", [0.05, 0.3, 1])
def test_no_pair_of_delays_within_the_budget_does_better(budget, random):
    advice = restarts(dist="lognorm:s=1.5", hedge=True, budget=budget, restarts=2)
    draws = random.lognormal(0, 1.5, (30_000, 3))
    pairs = itertools.combinations_with_replacement(np.geomspace(0.3, 100, 24), 2)
    tried = (played(draws, pair) for pair in pairs)
    best = min(ends.mean() for ends, load in tried if load <= budget)
    assert advice.comparison["advice"].extra_load <= budget
    assert played(draws, advice.hedge_after)[0].mean() < 1.015 * best


def test_rare_hangs_need_less_load_than_a_backup_at_p95_and_gain_more(random):
    seconds = np.where(random.random(3000) < 0.03, 8, random.normal(0.02, 0.001, 3000))
    rows = restarts(seconds, hedge=True, budget="5%").comparison
    assert rows["advice"].extra_load <= 0.05
    assert rows["advice"].outcome.mean < 0.85 * rows["backup at P95"].outcome.mean


def test_no_backups_without_a_gain_enough_tries_or_fresh_draws(random):
    spells = np.exp(signal.lfilter([1.1], [1, -0.7], random.normal(size=300)))
    for seconds, verdict in [
        (random.uniform(9, 11, 300), "no gain"),
        ([1, 90], "too little data"),
        (spells, "dependent"),
    ]:
        answer = restarts(seconds, hedge=True).to_json()
        assert (answer["verdict"], answer["hedge_after"]) == (verdict, [])
        assert answer["next_step"]


def test_milliseconds_are_shown_as_milliseconds(cli, write, random):
    path = write("log.csv", "\n".join(map(str, ["latency_ms", *random.lognormal(3, 1.2, 2000)])))
    delays = cli("restarts", path, "--hedge", "--json").json["hedge_after"]
    shown = " ".join(cli("restarts", path, "--hedge").stdout.split())
    assert shown.startswith(f"Send a backup after {1000 * delays[0]:.4g}ms")
    assert "If slow stays slow" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--budget", "5%"], "give --hedge too"),
        (["--hedge", "--budget", "0"], "--budget: expected a share"),
        (["--hedge", "--for", "airflow"], "cannot run backups"),
        (["--date", "2026-01-01"], "--date goes with a batch"),
    ],
)
def test_options_that_do_not_go_together(arguments, message, cli):
    assert message in cli("restarts", "--dist", "expon", *arguments).error


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([0, 1e-7, 1, 1, 1, 1.5, 40, 1e9, np.inf]), min_size=1, max_size=20),
    st.sampled_from([{}, {"moment": 5}, {"deadline": 5}, {"quantile": 0.9}, {"restarts": 0}]),
    st.sampled_from([{"hedge": True, "budget": 0.5}, {"target": "grpc"}, {"target": "airflow"}]),
)
@pytest.mark.filterwarnings("error")
def test_any_sample_gets_an_answer_that_can_be_shown(times, asked, wanted):
    advice = restarts(times * 9, fresh_tries=True, **asked, **wanted)
    assert json.loads(json.dumps(advice.to_json(), allow_nan=False))["verdict"] == advice.verdict
    assert document_of(advice).headline
    assert advice.gain >= 0
