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
from restart_dask.ifwhat.planner.components import Component, independent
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
        bounds = self._each(cost_bound, components, components, "bound-cost")
        found = found._replace(bound=min(found.cost, math.fsum(bounds)))
        if not affordable(found.bound, budget):
            return found
        # A plan that is within sampling error of the goal cannot be ruled out.
        actions = tuple(action for each in components for action in each.actions)
        scenarios = self._scenarios([it for each in components for it in each.targets], actions)
        lenient = self._standard.evaluator(scenarios, SAMPLING_ERRORS)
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
        evaluator = replace(self._standard.unseen(scenarios), nights=range(BOUND_NIGHTS))
        return evaluator.optimistic_bound(scenarios.actions)

    def losses(self, plan: Plan, targets: Targets) -> dict[Action, Loss]:
        parts = [it for it in self._apart(dict(enumerate(targets)), sorted(plan)) if it.actions]
        found = {}
        for part, own in zip(parts, self._each(_losses, parts, parts, "measure-plan"), strict=True):
            for action, loss in own.items():
                found[action] = Loss(*np.zeros((2, 1 if self._joint else len(targets))))
                found[action].late_by[part.places], found[action].chance[part.places] = loss
        return found

    def _planned(self, targets: Targets, thorough: bool) -> tuple[Found, list[Component]]:
        """The plan, and the components of the targets that were not safe without it."""
        plan, score = NOTHING, self.figures(NOTHING, targets).score
        unsure = planned = score.row_chances < self._standard.threshold(score.nights)
        components, needed = list[Component](), dict[Action, float]()
        for revision in range(REVISIONS + 1):
            if not unsure.any():
                return Found(plan, 0.0, NOTHING, needed), components
            if revision == REVISIONS or self._standard.confirming.expired:
                break
            components = self._components(targets, planned := planned | unsure)
            shortfall = np.where(score.failing, self.confidence - score.row_chances, 0.0)
            # The longest go first, so that the workers end together.
            parts = [each for each in components if unsure[each.places].any()]
            parts.sort(key=lambda each: -len(each.actions) * shortfall[each.places].sum())
            # A revision would be pruned back to the very plan that fell short.
            effort = revision, thorough and not revision
            starts = [Start(it, it.share(plan), shortfall[it.places], *effort) for it in parts]
            results = self._each(confirmed_plan, starts, parts, "plan-component")
            if any(each.bound == math.inf for each in results):
                return Found(None, math.inf), []
            plan = plan.difference(*(start.plan for start in starts))
            needed = {action: needed[action] for action in plan & needed.keys()}
            for each in results:
                plan |= each.attempt if each.plan is None else each.plan
                needed |= each.chances_without
            if any(each.plan is None for each in results):
                break
            self.limit.report("confirming", cost_of(plan))
            score = self.figures(plan, targets).score
            unsure = score.failing
        return Found(None, 0.0, plan), components

    def _each(
        self,
        work: Callable[[Standard, _Given], _Value],
        items: Sequence[_Given],
        parts: Sequence[Component],
        name: str,
    ) -> list[_Value]:
        """An item for each component is a task, but one that outweighs the rest makes its own."""
        standard, sizes = self._standard, [len(each.actions) + 1 for each in parts]
        if len(parts) > 1:
            # The costs of one component would be taken for those of the plan.
            standard = standard._replace(searching=standard.searching.silent())
        is_task = 2 * np.array(sizes) <= sum(sizes)
        in_task, tasks = standard._replace(executor=Executor()), [*compress(items, is_task)]
        done = iter(self.executor.map(work, in_task, tasks, name=name, seconds_each=0.2))
        return [
            next(done) if task else work(standard, it)
            for it, task in zip(items, is_task, strict=True)
        ]

    def _components(self, targets: Targets, rows: Flags) -> list[Component]:
        """Those that hold some rows of the score."""
        # With queues or alarms, an action can harm a target that it was not meant for.
        whole = self._joint or self.problem.queues or not all(map(is_deadline, targets))
        wanted = {at: target for at, target in enumerate(targets) if whole or rows[at]}
        nodes = np.flatnonzero(upstream(self.problem, wanted.values())).tolist()

        def screened(component: Component) -> Component:
            late = self.figures(NOTHING, component.targets).score.missed.any(axis=0).mean()
            pays = bool(late < SCREENED_BELOW) and all(map(is_deadline, component.targets))
            return component._replace(screened=pays)

        return list(map(screened, self._apart(wanted, self.candidates.of(nodes))))

    def _apart(self, targets: dict[int, SlaConstraint], actions: list[Action]) -> list[Component]:
        """Their `places` are rows of the score, of which a joint one has only one."""
        if self._joint:
            return [Component([0], tuple(targets.values()), tuple(actions))]
        return independent(self.problem, targets, actions)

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
        asked = 1 - self.confidence, self._joint, self.candidates.question.nights
        limits = self.searching, confirming, self.reporting
        return Standard(self.problem, self.candidates.simulation, *asked, *limits, self.executor)


def _losses(standard: Standard, component: Component) -> dict[Action, Loss]:
    if standard.reporting.expired:
        return {}
    plan = frozenset(component.actions)
    return losses(standard.unseen(standard.scenarios(component)), plan, plan)
