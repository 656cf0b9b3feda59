"""Planning one component at a confidence: search on some nights, and confirm on others.

Each confirmation has nights of its own, so a plan that fails one gets no second chance at the
same luck. It is then held to a stricter standard on the nights of the search.

The search aims a little too high, so it may buy an action that the goal does not need. A plan is
therefore pruned: an action stays only if the plan would fail its confirmation without it.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.levers.actions import Action, Found, Plan
from restart_dask.ifwhat.local_search.search import LocalSearch
from restart_dask.ifwhat.losses import losses
from restart_dask.ifwhat.planner.components import Component
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.targets import SAMPLING_ERRORS, standard_error
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.ifwhat.trimming import with_least_shifts
from restart_dask.model.graph import Floats
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.problem import Problem
from restart_dask.simulate.simulation import Simulation

TOLERANCE = 0.04
"""By how much of itself a plan's true risk may pass the one asked for: 94.8% for 95%."""
CONFIRMING_ERRORS = 2.0
"""Standard errors by which a confirmation must clear that."""
SEARCHING_ERRORS = 1.5
"""By which a search aims higher, as a plan does a little worse on nights it was not fitted to."""
CONFIRMATIONS = 6

FEWEST_MISSES, USUAL_MISSES, MOST_MISSES = 200, 500, 1500
"""A search has enough nights for its plan to miss so many."""
SMALL_WORK, MOST_WORK = 6_000_000, 100_000_000
"""Nodes times nights up to which it takes more nights than usual, and beyond which fewer."""
MOST_NIGHTS = 200_000
CONFIRMING_NIGHTS = 3
"""For each night of the search; half as many where that has its `MOST_WORK`."""
FIRST_LOOK = 12
"""One in so many of them is enough where the outcome is clear."""
SURE_SHARE = 0.6
"""Of the loss without an action. If even that much fails the plan, it is kept without a trial."""
MOST_PRUNED = 30
"""Actions. In a larger plan most are worth less than the sampling error, and pruning would pick
those that the confirmation's nights happen to favour."""

_FIRST_NIGHT, _NIGHTS_APART = 2**28, 2**20
"""Far beyond the nights of any forecast, and more than a search or a confirmation takes."""


class Start(NamedTuple):
    """Where the planning of a component begins."""

    component: Component
    plan: Plan
    shortfall: Floats
    """For each row, by how much its chance under that plan is known to be too low."""
    revision: int
    """How often the whole plan has been revised."""
    prunes: bool


class Standard(NamedTuple):
    """What is asked of every component, and on which nights."""

    problem: Problem
    simulation: Simulation | None
    risk: float
    joint: bool
    forecast_nights: int
    searching: TimeLimit
    confirming: TimeLimit
    reporting: TimeLimit
    executor: Executor

    def scenarios(self, component: Component) -> ScenarioSet:
        _, targets, actions, screened = component
        return ScenarioSet(self.problem, targets, self.simulation, actions, screened)

    def threshold(self, nights: int) -> float:
        """The chance that a plan must show on so many new nights."""
        error = CONFIRMING_ERRORS * standard_error(self.risk, nights)
        return 1 - self.risk + max(error - TOLERANCE * self.risk, 0) - 1e-12

    def unseen(self, scenarios: ScenarioSet) -> Evaluator:
        """On the nights of `forecast`, to which no plan is fitted."""
        nights = range(self.forecast_nights)
        return Evaluator(scenarios, self.executor, self.reporting, nights, self.risk, self.joint)

    def evaluator(self, scenarios: ScenarioSet, errors: float) -> Evaluator:
        """On the nights of the search, allowing so many standard errors more risk."""
        small = SMALL_WORK * self.risk / max(scenarios.work, len(scenarios.problem.graph))
        usual = min(max(USUAL_MISSES, small), MOST_MISSES)
        misses = max(min(usual, MOST_WORK * self.risk / scenarios.work), FEWEST_MISSES)
        nights = min(1024 * math.ceil(misses / self.risk / 1024), MOST_NIGHTS)
        risk = max(self.risk + errors * standard_error(self.risk, nights), 0.0)
        own = range(_FIRST_NIGHT, _FIRST_NIGHT + nights)
        return replace(
            self.unseen(scenarios), limit=self.searching, nights=own, risk=risk, reused=True
        )


def confirmed_plan(standard: Standard, start: Start) -> Found:
    """The bound is infinite if no plan can meet the component's targets, and else 0."""
    evaluator = standard.evaluator(standard.scenarios(start.component), -SEARCHING_ERRORS)
    if standard.confirming.expired:
        return Found(None, 0.0, start.plan)
    if _out_of_reach(standard, evaluator, max(len(evaluator.nights) // 16, 256)):
        return Found(None, math.inf)
    plan, shortfall = start.plan, start.shortfall
    search = LocalSearch(evaluator, standard.confirming)
    for number in range(CONFIRMATIONS):
        if (shortfall > 0).any():
            is_first = not (plan or search.simulations)
            found = search.cheapest() if is_first else search.stricter(plan, shortfall)
            if found is None and not standard.confirming.expired:
                found = search.from_above()
            if found is None or (number and found == plan):
                break
            plan = with_least_shifts(replace(search.evaluator, limit=standard.searching), found)
        confirmation = Confirmation(
            standard, evaluator, plan, start.revision * CONFIRMATIONS + number
        )
        if (verdict := confirmation.verdict(plan)).holds:
            return confirmation.pruned(plan, verdict) if start.prunes else Found(plan, 0.0)
        shortfall = verdict.shortfall
    if not standard.confirming.expired and _out_of_reach(
        standard, evaluator, len(evaluator.nights)
    ):
        return Found(None, math.inf)
    return Found(None, 0.0, search.latest)


def _out_of_reach(standard: Standard, evaluator: Evaluator, nights: int) -> bool:
    evaluator = replace(evaluator, nights=evaluator.nights[:nights], limit=standard.confirming)
    score = evaluator.optimistic_bound(evaluator.scenarios.actions)
    error = SAMPLING_ERRORS * standard_error(standard.risk, score.nights) + 2 / score.nights
    return not replace(score, risk=standard.risk + error).met


class Verdict(NamedTuple):
    chances: Floats
    """Of each row, on the set of nights on which it is lower."""
    shortfall: Floats
    """By how much each is too low."""

    @property
    def holds(self) -> bool:
        return bool(self.shortfall.max() <= 0)


class Confirmation:
    """Judges a plan, and plans with fewer of its actions, on nights of its own."""

    def __init__(self, standard: Standard, search: Evaluator, plan: Plan, number: int) -> None:
        standard.confirming.report("confirming")
        scenarios, first = search.scenarios, _FIRST_NIGHT + (1 + number) * _NIGHTS_APART
        nights = CONFIRMING_NIGHTS * len(search.nights)
        self.standard, self.search = standard, search
        self.is_quick = scenarios.work * nights < MOST_WORK
        nights //= 2 if scenarios.work * len(search.nights) >= MOST_WORK else 1
        exact = scenarios.screened and scenarios.monotone
        scenarios = replace(scenarios, actions=tuple(sorted(plan)), screened=exact)
        unseen = standard.unseen(scenarios)
        self.forecast = replace(unseen, limit=standard.confirming, reused=exact)
        self.own = replace(self.forecast, nights=range(first, first + nights))

    def verdict(self, plan: Plan) -> Verdict:
        """A plan must hold on the nights of `forecast` too. If quick, those are tried first."""
        risk, own, chances = self.standard.risk, self.own, np.ones(1)
        if self.is_quick:
            score = self.forecast.score(plan)
            chances = score.row_chances
            if not score.met:
                return Verdict(chances, (1 - risk - chances) * score.failing)
        few = len(own.nights) // FIRST_LOOK
        score = replace(own, nights=own.nights[:few]).score(plan)
        if abs(1 - risk - score.chance) < SAMPLING_ERRORS * standard_error(risk, few):
            score = own.scored([score.late, replace(own, nights=own.nights[few:]).score(plan).late])
        shortfall = self.standard.threshold(score.nights) - score.row_chances
        return Verdict(np.minimum(chances, score.row_chances), shortfall)

    def pruned(self, plan: Plan, verdict: Verdict) -> Found:
        """Without each action, the dearest first, that a confirmed plan can do without.

        The nights of the search say which are worth a trial.
        """
        needed: dict[Action, float] = {}
        lost = losses(self.search, plan, plan) if self.is_quick and len(plan) <= MOST_PRUNED else {}
        for action in sorted(lost, key=lambda it: (-it.cost, it.key)):
            surplus, loss = verdict.chances - (1 - self.standard.risk), lost[action].chance
            if (surplus + SURE_SHARE * loss < 0).any():
                needed[action] = float((verdict.chances + loss).min())
            elif self.standard.searching.expired:
                break
            elif (without := self.verdict(plan - {action})).holds:
                plan, verdict = plan - {action}, without
            else:
                needed[action] = float(without.chances.min())
        return Found(plan, 0.0, chances_without=needed)
