"""Planning at a confidence, by sample average approximation.

Targets that no action links are planned for apart, each set as a Dask task. The whole plan is then
applied as the overlay that would be saved, and must hold on the nights of `forecast` as well.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from restart_dask.ifwhat import apriori
from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.levers.actions import NOTHING, Action, Found, Plan, affordable, cost_of
from restart_dask.ifwhat.losses import Loss, losses
from restart_dask.ifwhat.planner.base import GRACE, Figures, Planner
from restart_dask.ifwhat.planner.bound import cost_bound
from restart_dask.ifwhat.planner.components import Linked, independent
from restart_dask.ifwhat.planner.confirmation import Standard, Start, confirmed_plan
from restart_dask.ifwhat.scenarios import ScenarioSet, upstream
from restart_dask.ifwhat.targets import (
    SAMPLING_ERRORS,
    ForecastEnd,
    Score,
    Targets,
    ending_by,
    is_deadline,
)
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.job import SlaKind
from restart_dask.model.overlay import Overlay
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import Owner, SlaConstraint
from restart_dask.simulate.simulation import Simulation

_Given = TypeVar("_Given")
_Value = TypeVar("_Value")
_Work = Callable[[Standard, ScenarioSet, _Given, Executor], _Value]

REVISIONS = 4
"""Of a plan that is confirmed, but falls short on the nights of `forecast`."""
RESERVE = 3.0
"""The time that is kept back to confirm and report a plan, in forecasts of the batch."""
MOST_CASES, WORK_IN_CASES = 2000, 200_000_000
"""Plans that are tried one by one to prove a budget too small, and nodes times nights in all."""
SECONDS_A_POLICY = 0.005
"""About what the advice for one job takes. Nothing can interrupt it."""
SCREENED_BELOW = 0.4
"""The share of late nights up to which it pays to screen the others out."""
BOUND_NIGHTS = 1024
"""On which `optimistic_bound` is worked out."""


class _ForecastNights(NamedTuple):
    """How a plan does on each night of `forecast`."""

    ends: Floats
    late: dict[tuple[Owner, str, SlaKind], Floats]
    """By the owner, name and kind of each SLA."""
    seconds: float
    """What it takes to simulate them all."""

    def figures(self, targets: Targets, risk: float, joint: bool) -> Figures:
        finished = np.where(self.ends < UNFINISHED, self.ends, np.nan)
        late = np.empty((len(targets), len(self.ends)))
        for row, target in zip(late, targets, strict=True):
            ends = finished if isinstance(target, ForecastEnd) else self.ends
            row[:] = self.late[target[:3]] if target.name else ends - target.limit
        end = Score(finished[None], risk, joint=False).worst
        return Figures(end, Score(late, risk, joint), float(np.isnan(finished).mean()))


@dataclass(frozen=True, eq=False)
class ChanceConstrainedPlanner(Planner):
    confidence: float = 0.95
    _forecasts: dict[Plan, _ForecastNights] = field(default_factory=dict)

    @property
    def searching(self) -> TimeLimit:
        return self.limit.leaving(self._reserve)

    def cheapest(
        self, targets: Targets, budget: float = math.inf, *, thorough: bool = True
    ) -> Found:
        found, components = self._planned(targets, thorough)
        if affordable(found.cost, budget) or not (thorough and components):
            return found
        # The bound is far below the optimum, so it is of use only to rule a budget out.
        bounds = self._each(cost_bound, [(each, None) for each in components], "bound-cost")
        found = found._replace(bound=min(found.cost, math.fsum(bounds)))
        if not affordable(found.bound, budget):
            return found
        # A plan that is within sampling error of the goal cannot be ruled out.
        actions = tuple(action for each in components for action in each.actions)
        scenarios = self._scenarios([it for each in components for it in each.targets], actions)
        lenient = self._standard.evaluator(scenarios, self.executor, SAMPLING_ERRORS)
        most = min(MOST_CASES, WORK_IN_CASES // (scenarios.work * len(lenient.nights)))
        return found._replace(
            bound=apriori.first_to_meet(lenient, actions, found, most, budget).bound
        )

    def figures(self, plan: Plan, targets: Targets) -> Figures:
        if plan not in self._forecasts:
            # The first sets the deadline and the reserve, and must leave time for the search.
            first = self.limit.leaving(self.limit.seconds_left * 2 / 3, GRACE / 4)
            overlay, limit = (
                (self.candidates.overlay(plan), self.reporting) if plan else (None, first)
            )
            self._forecasts[plan] = self._forecast(overlay, limit)
        return self._forecasts[plan].figures(targets, 1 - self.confidence, self._joint)

    def holds(self, plan: Plan, targets: Targets) -> bool:
        score = self.figures(plan, targets).score
        return score.chance >= self._standard.threshold(score.nights)

    def restarts_suffice(self, targets: Targets) -> bool:
        names, levers = self.candidates.restartable, self.candidates.levers
        offered = all(any(it.restarts and not it.cost for it in levers(name)) for name in names)
        if offered or self.limit.seconds_left < self._reserve + SECONDS_A_POLICY * len(names):
            return False
        overlay = Overlay.from_dict({"jobs": {name: {"restart_after": "auto"} for name in names}})
        nights = self._forecast(overlay, self.limit)
        score = nights.figures(targets, 1 - self.confidence, self._joint).score
        return score.chance >= self._standard.threshold(score.nights)

    def optimistic_bound(self, targets: Targets) -> Score:
        scenarios = self._scenarios(targets, tuple(self.candidates.everything()))
        evaluator = self._standard.unseen(scenarios, self.executor)
        return replace(evaluator, nights=range(BOUND_NIGHTS)).optimistic_bound(scenarios.actions)

    def losses(self, plan: Plan, targets: Targets) -> dict[Action, Loss]:
        sets = [each for each in self._apart(targets, sorted(plan)) if each.actions]
        tasks = [(self._scenarios([targets[at] for at in own], it), None) for own, it in sets]
        found = {}
        for linked, own in zip(sets, self._each(_losses, tasks, "measure-plan"), strict=True):
            for action, loss in own.items():
                found[action] = Loss(*np.zeros((2, 1 if self._joint else len(targets))))
                rows = self._rows(linked.targets)
                found[action].late_by[rows], found[action].chance[rows] = loss
        return found

    def _planned(self, targets: Targets, thorough: bool) -> tuple[Found, list[ScenarioSet]]:
        """The plan, and the components of the targets that were not safe without it."""
        plan, score = NOTHING, self.figures(NOTHING, targets).score
        unsure = planned = score.row_chances < self._standard.threshold(score.nights)
        components: dict[ScenarioSet, list[int]] = {}
        needed: dict[Action, float] = {}
        for revision in range(REVISIONS + 1):
            if not unsure.any():
                return Found(plan, 0.0, NOTHING, needed), [*components]
            if revision == REVISIONS or self._standard.confirming.expired:
                break
            components = self._components(targets, planned := planned | unsure)
            shortfall = np.where(score.failing, self.confidence - score.row_chances, 0.0)
            # A revision would be pruned back to the very plan that fell short.
            effort = revision, thorough and not revision, len(components) == 1
            tasks = [
                (each, Start(_share(plan, each), shortfall[rows], *effort))
                for each, rows in components.items()
                if unsure[rows].any()
            ]
            # The longest go first, so that the workers end together.
            tasks.sort(key=lambda task: -task[0].work * task[1].shortfall.sum())
            results = self._each(confirmed_plan, tasks, "plan-component")
            if any(each.bound == math.inf for each in results):
                return Found(None, math.inf), []
            plan = plan.difference(*(start.plan for _, start in tasks))
            needed = {action: needed[action] for action in plan & needed.keys()}
            for each in results:
                plan |= each.attempt if each.plan is None else each.plan
                needed |= each.chances_without
            if any(each.plan is None for each in results):
                break
            self.limit.report("confirming", cost_of(plan))
            score = self.figures(plan, targets).score
            unsure = score.failing
        return Found(None, 0.0, plan), [*components]

    def _each(
        self, work: _Work[_Given, _Value], parts: Sequence[tuple[ScenarioSet, _Given]], name: str
    ) -> list[_Value]:
        """Each component is a task, but one that outweighs the rest makes tasks of its own."""
        total = sum(scenarios.work for scenarios, _ in parts)
        is_task = [2 * scenarios.work <= total for scenarios, _ in parts]
        shared = work, self._standard, self._scenarios([], ())
        items = [
            (it.targets, it.actions, it.screened, given) for it, given in compress(parts, is_task)
        ]
        done = iter(self.executor.map(_as_a_task, shared, items, name=name, seconds_each=0.2))
        return [
            next(done) if task else work(self._standard, replace(scenarios), given, self.executor)
            for (scenarios, given), task in zip(parts, is_task, strict=True)
        ]

    def _components(self, targets: Targets, rows: Flags) -> dict[ScenarioSet, list[int]]:
        """Those that hold some rows of the score, each with all of its own rows."""
        # With queues or alarms, an action can harm a target that it was not meant for.
        whole = self._joint or self.problem.queues or not all(map(is_deadline, targets))
        places = list(range(len(targets))) if whole else np.flatnonzero(rows).tolist()
        wanted, components = [targets[at] for at in places], {}
        actions = self.candidates.of(np.flatnonzero(upstream(self.problem, wanted)).tolist())
        for own, its in self._apart(wanted, actions):
            scenarios = self._scenarios([wanted[at] for at in own], its)
            late = self.figures(NOTHING, scenarios.targets).score.missed.any(axis=0).mean()
            screened = bool(late < SCREENED_BELOW) and all(map(is_deadline, scenarios.targets))
            own_rows = self._rows([places[at] for at in own])
            components[replace(scenarios, screened=screened)] = own_rows
        return components

    def _apart(self, targets: Targets, actions: list[Action]) -> list[Linked]:
        if self._joint or len(targets) < 2:
            return [Linked(list(range(len(targets))), tuple(actions))]
        return independent(self.problem, targets, actions)

    def _rows(self, places: list[int]) -> list[int]:
        return [0] if self._joint else places

    def _scenarios(self, targets: Targets, actions: tuple[Action, ...]) -> ScenarioSet:
        return ScenarioSet(self.problem, tuple(targets), self.candidates.simulation, actions)

    def _forecast(self, overlay: Overlay | None, limit: TimeLimit) -> _ForecastNights:
        question, simulation = self.candidates.question, self.candidates.simulation
        if overlay is not None or simulation is None:
            changed = self.candidates.under(overlay or Overlay())
            simulation = Simulation.from_medians(changed.day, changed.medians, question.seed)
        began, problem = time.time(), simulation.problem
        targets = (ending_by(problem.graph, 0.0, SlaConstraint), *problem.slas)
        scenarios, nights = ScenarioSet(problem, targets, simulation), range(question.nights)
        ends, *late = Evaluator(scenarios, self.executor, limit, nights).score(NOTHING).late
        by_sla = {sla[:3]: row for sla, row in zip(problem.slas, late, strict=True)}
        return _ForecastNights(ends, by_sla, (time.time() - began) * len(nights) / len(ends))

    @property
    def _joint(self) -> bool:
        return self.candidates.question.joint

    @cached_property
    def _reserve(self) -> float:
        self.figures(NOTHING, [])
        most = self.candidates.question.time_limit / 3
        return min(RESERVE * self._forecasts[NOTHING].seconds, most)

    @cached_property
    def _standard(self) -> Standard:
        confirming = self.limit.leaving(self._reserve / RESERVE, GRACE / 2)
        limits = self.searching, confirming, self.reporting
        return Standard(1 - self.confidence, self._joint, self.candidates.question.nights, *limits)


def _share(plan: Plan, scenarios: ScenarioSet) -> Plan:
    """The actions of a plan that belong to one component."""
    keys = {action.key for action in scenarios.actions}
    return frozenset(action for action in plan if action.key in keys)


def _as_a_task(
    shared: tuple[_Work[_Given, _Value], Standard, ScenarioSet],
    item: tuple[tuple[SlaConstraint, ...], tuple[Action, ...], bool, _Given],
) -> _Value:
    (work, standard, scenarios), (targets, actions, screened, given) = shared, item
    own = replace(scenarios, targets=targets, actions=actions, screened=screened)
    return work(standard, own, given, Executor())


def _losses(
    standard: Standard, scenarios: ScenarioSet, _: None, executor: Executor
) -> dict[Action, Loss]:
    if standard.reporting.expired:
        return {}
    evaluator = standard.unseen(scenarios, executor)
    return losses(evaluator, frozenset(scenarios.actions), scenarios.actions)
