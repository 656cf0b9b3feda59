"""Planning one component at a confidence: search on some nights, and confirm on others.

Each confirmation has nights of its own, so a plan that fails one gets no second chance at the
same luck. It is then held to a stricter standard on the nights of the search.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.levers.actions import Found, Plan, strongest
from restart_dask.ifwhat.local_search.search import LocalSearch
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.targets import standard_error
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.ifwhat.trimming import with_least_shifts
from restart_dask.model.graph import Floats
from restart_dask.parallel.executor import Executor

TOLERANCE = 0.04
"""By how much of itself a plan's true risk may pass the one asked for: 94.8% for 95%."""
CONFIRMING_ERRORS = 2.0
"""Standard errors by which a confirmation must clear that."""
SEARCHING_ERRORS = 1.5
"""By which a search aims higher, as a plan does a little worse on nights it was not fitted to."""
SAMPLING_ERRORS = 3.0
"""Beyond which a difference is taken to be sure."""
CONFIRMATIONS = 6

FEWEST_MISSES, USUAL_MISSES, MOST_MISSES = 200, 500, 1500
"""A search has enough nights for its plan to miss so many."""
SMALL_WORK, MOST_WORK = 6_000_000, 100_000_000
"""Nodes times nights up to which it takes more nights than usual, and beyond which fewer."""
MOST_NIGHTS = 200_000
CONFIRMING_NIGHTS = 3
"""For each night of the search; half as many where that has its `MOST_WORK`."""

_FIRST_NIGHT, _NIGHTS_APART = 2**28, 2**20
"""Far beyond the nights of any forecast, and more than a search or a confirmation takes."""


class Start(NamedTuple):
    """Where the planning of a component begins."""

    plan: Plan
    shortfall: Floats
    """For each row, by how much its chance under that plan is known to be too low."""
    revision: int
    """How often the whole plan has been revised."""
    is_whole: bool
    """Whether there is no other component, so that its costs are worth reporting."""


class Standard(NamedTuple):
    """What is asked of every component."""

    risk: float
    joint: bool
    searching: TimeLimit
    confirming: TimeLimit
    reporting: TimeLimit

    def threshold(self, nights: int) -> float:
        """The chance that a plan must show on so many new nights."""
        error = CONFIRMING_ERRORS * standard_error(self.risk, nights)
        return 1 - self.risk + max(error - TOLERANCE * self.risk, 0) - 1e-12

    def unseen(self, scenarios: ScenarioSet, executor: Executor, nights: int) -> Evaluator:
        """On the first nights of `forecast`, to which no plan is fitted."""
        return Evaluator(scenarios, executor, self.reporting, range(nights), self.risk, self.joint)

    def evaluator(self, scenarios: ScenarioSet, executor: Executor, errors: float) -> Evaluator:
        """On the nights of the search, allowing so many standard errors more risk."""
        small = SMALL_WORK * self.risk / max(scenarios.work, len(scenarios.problem.graph))
        usual = min(max(USUAL_MISSES, small), MOST_MISSES)
        misses = max(min(usual, MOST_WORK * self.risk / scenarios.work), FEWEST_MISSES)
        nights = min(1024 * math.ceil(misses / self.risk / 1024), MOST_NIGHTS)
        risk = max(self.risk + errors * standard_error(self.risk, nights), 0.0)
        own = range(_FIRST_NIGHT, _FIRST_NIGHT + nights)
        return Evaluator(scenarios, executor, self.searching, own, risk, self.joint, reused=True)


def confirmed_plan(
    standard: Standard, scenarios: ScenarioSet, start: Start, executor: Executor
) -> Found:
    """The bound is infinite if no plan can meet the component's targets, and else 0."""
    plan, shortfall, revision, is_whole = start
    if not is_whole:
        standard = standard._replace(searching=standard.searching.silent())
    evaluator = standard.evaluator(scenarios, executor, -SEARCHING_ERRORS)
    if standard.confirming.expired:
        return Found(None, 0.0, plan)
    if _out_of_reach(standard, evaluator, max(len(evaluator.nights) // 16, 256)):
        return Found(None, math.inf)
    search = LocalSearch(evaluator, standard.confirming)
    unseen = count(
        _FIRST_NIGHT + _NIGHTS_APART * (1 + revision * (CONFIRMATIONS + 1)), _NIGHTS_APART
    )
    for _ in range(CONFIRMATIONS):
        if (shortfall > 0).any():
            found = (
                search.stricter(plan, shortfall)
                if plan or search.simulations
                else search.cheapest()
            )
            if found is None:
                break
            plan = with_least_shifts(replace(search.evaluator, limit=standard.searching), found)
        if not ((shortfall := _shortfall(standard, evaluator, plan, unseen)) > 0).any():
            return Found(plan, 0.0)
    if standard.confirming.expired:
        return Found(None, 0.0, search.latest)
    if _out_of_reach(standard, evaluator, len(evaluator.nights)):
        return Found(None, math.inf)
    # The search's nights have no more to teach, but every action at once may still hold.
    plan = strongest(scenarios.actions)
    holds = not (_shortfall(standard, evaluator, plan, unseen) > 0).any()
    return Found(plan if holds else None, 0.0, search.latest)


def _out_of_reach(standard: Standard, evaluator: Evaluator, nights: int) -> bool:
    evaluator = replace(evaluator, nights=evaluator.nights[:nights], limit=standard.confirming)
    score = evaluator.optimistic_bound(evaluator.scenarios.actions)
    error = SAMPLING_ERRORS * standard_error(standard.risk, score.nights) + 2 / score.nights
    return not replace(score, risk=standard.risk + error).met


def _shortfall(
    standard: Standard, evaluator: Evaluator, plan: Plan, unseen: Iterator[int]
) -> Floats:
    """Confirm a plan on new nights. A few are enough where the outcome is clear."""
    standard.confirming.report("confirming")
    first, few = next(unseen), len(evaluator.nights) // 4
    is_slow = evaluator.scenarios.work * len(evaluator.nights) >= MOST_WORK
    nights = range(first, first + CONFIRMING_NIGHTS * len(evaluator.nights) // (1 + is_slow))
    scenarios = replace(evaluator.scenarios, actions=tuple(sorted(plan)))
    evaluator = replace(evaluator, scenarios=scenarios, limit=standard.confirming, reused=False)
    score = replace(evaluator, nights=nights[:few]).score(plan)
    if abs(1 - standard.risk - score.chance) < SAMPLING_ERRORS * standard_error(standard.risk, few):
        score = evaluator.scored(
            [score.late, replace(evaluator, nights=nights[few:]).score(plan).late]
        )
    return standard.threshold(score.nights) - score.row_chances
