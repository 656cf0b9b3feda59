"""Late paths, annealing and confirmation, each against its obvious twin; and what plans cost."""

import datetime as dt
import itertools
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import lognorm

from benchmarks import estates
from restart_dask.api.example import example
from restart_dask.api.if_what import if_what
from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.levers.actions import strongest
from restart_dask.ifwhat.levers.candidates import Candidates
from restart_dask.ifwhat.local_search.annealing import PriceList, annealed
from restart_dask.ifwhat.local_search.late_paths import LatePaths, Savings, Tracing, traced
from restart_dask.ifwhat.local_search.search import LocalSearch
from restart_dask.ifwhat.losses import losses
from restart_dask.ifwhat.planner import confirmation
from restart_dask.ifwhat.planner.components import independent
from restart_dask.ifwhat.question import Question
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.targets import ending_by
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.runtimes.medians import Medians
from restart_dask.simulate.simulation import Simulation


def candidates_of(document):
    day = BatchDay(Batch.from_dict(document), dt.date(2026, 1, 5))
    medians = Medians.of(day)
    simulation = Simulation.from_medians(day, medians)
    return Candidates(day, medians, Question(meet_slas=True), simulation=simulation)


@pytest.fixture(scope="module")
def scenarios():
    """90 jobs that should end a fifth sooner, with cuts, drops and earlier starts."""
    document, random = estates.uncertain(90, seed=3), Random(0)
    for job in document["jobs"].values():
        other = {"drop": job["after"][0]} if job["after"] else {"start_earlier": 600}
        job["levers"] += [other | {"cost": 1}] * (random.random() < 0.5)
    candidates = candidates_of(document)
    problem = candidates.problem
    deadline = ending_by(problem.graph, 0.8 * problem.times().last_end)
    return ScenarioSet(problem, (deadline,), candidates.simulation, (*candidates.everything(),))


def some_plan(scenarios, seed):
    return strongest(Random(seed).sample(scenarios.actions, 15))


@pytest.mark.parametrize("seed", range(3))
def test_late_paths_are_exact_for_their_own_plan_and_a_floor_for_any_other(scenarios, seed):
    block, plan, other = (
        scenarios.draw(range(64)),
        *(some_plan(scenarios, seed + n) for n in (0, 9)),
    )

    def taken(plan):
        return np.array([action in plan for action in scenarios.actions], float)

    def by_paths(plan):
        late = np.zeros(64)
        np.maximum.at(late, paths.night, paths.need - paths.savings @ taken(plan))
        return late

    late, paths = traced(scenarios, block, Tracing(plan, taken(plan), Savings.of(scenarios)))
    assert late.max() > 0
    assert by_paths(plan) == pytest.approx(late[0].clip(0))
    assert (by_paths(other) <= scenarios.schedule(block, other).late[0].clip(0) + 1e-6).all()


@pytest.mark.parametrize("seed", range(3))
def test_one_backward_pass_gives_the_loss_of_every_action(scenarios, seed):
    evaluator, plan = Evaluator(scenarios, nights=range(128), risk=0.25), some_plan(scenarios, seed)
    whole = evaluator.score(plan)
    for action, loss in losses(evaluator, plan, plan).items():
        without = evaluator.score(plan - {action})
        assert whole.worst + loss.late_by[0] == pytest.approx(without.worst)
        assert whole.chance + loss.chance[0] == pytest.approx(without.chance)


@settings(max_examples=30)
@given(st.integers(0, 10**9))
def test_annealing_finds_the_cheapest_cover_of_a_small_problem(seed):
    random = np.random.default_rng(seed)
    savings = random.integers(1, 20, (40, 8)) * (random.random((40, 8)) < 0.5).astype(float)
    need = savings[:, ::2].sum(axis=1) * random.uniform(0, 0.9, 40)
    night, row = random.integers(0, 12, 40), random.integers(0, 2, 40)
    cost, allowed = random.integers(1, 10, 8).astype(float), np.array([2, 1])
    group = np.array([0, 0, 1, 2, 3, 3, 4, 5], np.int32)

    def is_valid(taken):
        late = need - savings @ taken > 1e-6
        misses = [len(set(night[late & (row == each)])) for each in (0, 1)]
        return (misses <= allowed).all() and len(set(group[taken])) == taken.sum()

    choices = map(np.array, itertools.product([False, True], repeat=8))
    paths = LatePaths(sparse.csr_array(savings), need, row, night)
    options = {"late_by": need.max(), "temperature": 1.0}
    runs = [
        annealed(paths, allowed, PriceList(cost, group), np.zeros(8, bool), seed=run, **options)
        for run in range(4)
    ]
    assert all(map(is_valid, runs))
    assert min(runs @ cost) == min(cost @ each for each in choices if is_valid(each))


def test_screened_nights_give_every_plan_the_same_score(scenarios):
    (deadline,) = scenarios.targets
    loose = replace(scenarios, targets=(deadline._replace(limit=1.5 * deadline.limit),))
    screened = replace(loose, screened=True)
    assert 200 < screened.draw(range(600)).screened_out < 600
    for seed in range(5):
        one, other = (
            Evaluator(it, nights=range(600)).score(some_plan(it, seed)) for it in (loose, screened)
        )
        assert sorted(one.late[one.missed]) == sorted(other.late[other.missed])
        assert one.chance == other.chance < 1


def test_a_part_with_its_own_queues_runs_as_it_does_in_the_whole():
    def job(host, *after, **keys):
        runtime = {"dist": "lognorm", "s": 0.5, "scale": 100}
        levers = [{"cut": 0.5, "cost": 1}, *({"drop": each, "cost": 1} for each in after)]
        return {"runtime": runtime, "host": host, "after": after, "levers": levers} | keys

    due = {"sla": {"end_by": "+1s"}}
    jobs = {"x": job("far"), "y": job("far", **due), "feed": job("free")}
    jobs |= {"rival": job("db", "feed"), "other": job("db"), "b": job("db", "other", **due)}
    hosts = {"far": {"slots": 1}, "db": {"slots": 1, "order": "ready"}}
    candidates = candidates_of({"jobs": jobs, "hosts": hosts})
    problem, actions = candidates.problem, (*candidates.everything(),)
    found = independent(problem, dict(enumerate(problem.slas)), actions)
    assert [{it.name for it in each.actions} for each in found] == [
        {"x", "y"},
        {"feed", "rival", "other", "b"},
    ]
    whole = ScenarioSet(problem, problem.slas, candidates.simulation, actions)
    part = replace(whole, targets=problem.slas[1:])
    assert len(part.nodes) == 4
    for plan in map(frozenset, itertools.combinations(actions, 2)):
        of_whole, of_part = (Evaluator(it, nights=range(50)).score(plan) for it in (whole, part))
        assert (of_whole.late[1] == of_part.late[0]).all()


def test_slas_are_split_only_where_no_lever_lies_behind_both():
    def job(*after, levers=({"cut": 0.5, "cost": 1},), **keys):
        return {"runtime": 10, "after": after, "levers": levers} | keys

    due = {"sla": {"end_by": "+5s"}}
    jobs = {"feed": job(levers=()), "hub": job("feed")}
    jobs |= {"a": job("hub", **due), "b": job("feed", **due), "c": job("hub", **due)}
    candidates = candidates_of({"jobs": jobs})
    problem = candidates.problem
    found = independent(problem, dict(enumerate(problem.slas)), candidates.everything())
    assert [(each.places, [it.name for it in each.actions]) for each in found] == [
        ([0, 2], ["hub", "a", "c"]),
        ([1], ["b"]),
    ]


def test_no_confirmation_sees_a_night_of_the_search_or_of_another(monkeypatch):
    """With no margin, the first plans fail theirs."""
    monkeypatch.setattr(confirmation, "SEARCHING_ERRORS", -4.0)
    seen, confirm = [], confirmation.Confirmation.__init__

    def spy(self, standard, search, *more):
        confirm(self, standard, search, *more)
        seen.extend([self.own.nights] if seen else [search.nights, self.own.nights])

    monkeypatch.setattr(confirmation.Confirmation, "__init__", spy)
    answer = if_what(estates.uncertain(90, seed=1), shorten="25%", nights=2000)
    assert answer.probability >= 0.95
    assert len(seen) > 2
    for one, other in itertools.combinations([*seen, range(2000)], 2):
        assert one.stop <= other.start or other.stop <= one.start


def test_an_action_that_only_the_margin_of_the_search_asks_for_is_pruned(monkeypatch):
    """The first cut gives 96%, and both 99%. The search aims at 97%."""
    monkeypatch.setattr(confirmation, "SEARCHING_ERRORS", 16.0)
    jobs = {
        name: {
            "runtime": {"dist": "lognorm", "s": 0.3, "scale": 1000 / lognorm.ppf(chance, 0.3)},
            "levers": [{"cut": 0.5, "cost": 1}],
        }
        for name, chance in (("often", 0.8), ("seldom", 0.96))
    }
    (only,) = if_what({"jobs": jobs}, finish_by="+1000s").actions
    assert only.name == "often"


def test_where_the_search_fails_it_does_not_buy_every_action(monkeypatch):
    batch = estates.uncertain(90, seed=1)
    usual = if_what(batch, shorten="25%", nights=2000).cost
    monkeypatch.setattr(LocalSearch, "cheapest", lambda _: None)
    assert if_what(batch, shorten="25%", nights=2000).cost <= 1.2 * usual


def test_the_plan_of_the_example_is_cheap_and_needs_each_action(tmp_path):
    """Free restarts come first and are not enough. Adding actions greedily pays over 90,000."""
    bank, prices, history, _ = example(tmp_path)
    answer = if_what([bank, prices], history=history, meet_slas=True)
    assert answer.cost <= 85_000
    assert max(action.chance_without for action in answer.actions) < 0.9506


def test_what_a_plan_at_95_percent_costs():
    """Release 0.1.0 paid 462,900, and adding actions greedily pays more still."""
    answer = if_what(estates.uncertain(1530, seed=3), finish_by="+20509s", time_limit="10m")
    assert answer.cost <= 380_000


def test_what_a_plan_with_slots_costs():
    """Late paths alone pay 40,700."""
    batch = estates.with_slots(estates.uncertain(360, seed=0), seed=0, slots=2)
    assert if_what(batch, shorten="15%", typical=True, time_limit="10m").cost <= 19_000
