"""Plans on known run times equal those of trying every choice of levers."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.api.forecast import forecast
from restart_dask.api.if_what import if_what
from tests.ifwhat import naive

GOALS = st.sampled_from([(10, False), (20, False), (45, False), (None, True), (5, True)])
BUDGETS = st.sampled_from([None, None, 1, 4])


def check(document, goal, budget, method="auto"):
    shorten, meet_slas = goal
    answer = if_what(document, shorten=shorten, meet_slas=meet_slas, budget=budget, method=method)
    result = answer.to_json()
    deadline = math.inf if shorten is None else naive.outcome(document, [])[0] - shorten

    def reaches(end, broken):
        return end <= deadline + 1e-6 and not (meet_slas and broken)

    least = min((c for c, *rest in naive.outcomes(document) if reaches(*rest)), default=math.inf)
    if least > (1e9 if budget is None else budget):
        assert (result["status"], result["actions"]) == ("infeasible", [])
        assert result["cost_needed"] == (None if least == math.inf else least)
        assert result["unmet"]
        return answer
    assert (result["status"], result["cost"], result["bound"]) == ("optimal", least, least)
    end, broken = naive.outcome(document, result["actions"])
    assert reaches(end, broken)
    assert result["end_after"] == pytest.approx(end)
    assert forecast([document, answer.overlay]).end == pytest.approx(end)
    for action, benefit in zip(result["actions"], result["benefits"], strict=True):
        others = [other for other in result["actions"] if other is not action]
        end_without, broken_without = naive.outcome(document, others)
        assert not reaches(end_without, broken_without), "an action is needless"
        if not meet_slas:
            assert benefit["late_without"] == pytest.approx(end_without - deadline)
        if "start_earlier" in action:
            less = action | {"start_earlier": action["start_earlier"] - 0.01}
            assert not reaches(*naive.outcome(document, [*others, less])), "a shift is too long"
    return answer


@settings(max_examples=300)
@given(naive.batches(), GOALS, BUDGETS)
def test_all_levers_slas_and_budgets(document, goal, budget):
    check(document, goal, budget)


@settings(max_examples=100)
@given(naive.batches(), GOALS, BUDGETS)
def test_apriori(document, goal, budget):
    check(document, goal, budget, "apriori")


@settings(max_examples=100)
@given(naive.batches(slots=True, shifts=False), GOALS, BUDGETS)
def test_limited_slots(document, goal, budget):
    check(document, goal, budget)


@settings(max_examples=100)
@given(naive.batches(spans=True, shifts=False), BUDGETS)
def test_alarms_of_processes(document, budget):
    check(document, (None, True), budget)


@settings(max_examples=60)
@given(naive.batches(slots=True, spans=True), GOALS)
def test_nothing_is_claimed_without_proof_where_part_of_a_shift_may_be_best(document, goal):
    shorten, meet_slas = goal
    result = if_what(document, shorten=shorten, meet_slas=meet_slas).to_json()
    deadline = result["deadline"] if shorten else math.inf
    costs = [
        cost
        for cost, end, broken in naive.outcomes(document)
        if end <= deadline + 1e-6 and not (meet_slas and broken)
    ]
    if costs:
        assert result["bound"] <= result["cost"] <= min(costs)
    if result["cost"] is not None:
        end, broken = naive.outcome(document, result["actions"])
        assert end <= deadline + 1e-6
        assert not (meet_slas and broken)


@settings(max_examples=60)
@given(naive.batches(), st.sampled_from([0, 1, 3, 100]))
def test_best_effort_is_the_soonest_end_that_the_budget_buys(document, budget):
    best = if_what(document, finish_by="-1000s", budget=budget).to_json()["best_effort"]
    end, cost = min((round(e, 6), c) for c, e, _ in naive.outcomes(document) if c <= budget)
    assert (best["end_after"], best["cost"]) == (pytest.approx(end), cost)
    assert naive.outcome(document, best["actions"])[0] == pytest.approx(end)


@settings(max_examples=40)
@given(naive.batches())
def test_frontier_has_every_efficient_plan(document):
    efficient = []
    for cost, end in sorted((c, round(e, 6)) for c, e, _ in naive.outcomes(document)):
        if not efficient or end < efficient[-1][1]:
            efficient.append((cost, end))
    frontier = if_what(document, shorten=10, frontier=True).frontier
    assert [(point.cost, round(point.end, 6)) for point in frontier] == efficient
