"""What planning for the typical night and planning at a confidence have in common."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from restart_dask.ifwhat.levers.actions import Action, Found, Plan
from restart_dask.ifwhat.levers.candidates import Candidates
from restart_dask.ifwhat.losses import Loss
from restart_dask.ifwhat.targets import Score, Targets
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.problem import Problem

GRACE = 1.0
"""Seconds beyond the time limit, or Ctrl-C, in which a plan is finished and measured."""


class Figures(NamedTuple):
    """What a plan achieves, as `forecast` would report it."""

    end: float
    score: Score
    unfinished: float = 0.0
    """The share of nights on which a job fails for good."""


@dataclass(frozen=True, eq=False)
class Planner(ABC):
    candidates: Candidates
    executor: Executor
    limit: TimeLimit
    """For all that is asked of it."""
    confidence: float | None = None
    """None for the typical night."""

    @property
    def problem(self) -> Problem:
        return self.candidates.problem

    @property
    def searching(self) -> TimeLimit:
        """Once this has expired, a better plan is no longer looked for."""
        return self.limit

    @property
    def reporting(self) -> TimeLimit:
        return self.limit.leaving(0, GRACE)

    @abstractmethod
    def cheapest(
        self, targets: Targets, budget: float = math.inf, *, thorough: bool = True
    ) -> Found:
        """The plan may exceed the `budget`, which only says what is worth proving."""

    @abstractmethod
    def figures(self, plan: Plan, targets: Targets) -> Figures: ...

    @abstractmethod
    def optimistic_bound(self, targets: Targets) -> Score:
        """No plan does better than this, whatever it costs."""

    @abstractmethod
    def losses(self, plan: Plan, targets: Targets) -> dict[Action, Loss]:
        """What the rows of `figures` lose without each action that can be measured in time."""

    def holds(self, plan: Plan, targets: Targets) -> bool:
        """Whether a plan that was made for other targets surely meets these."""
        return self.figures(plan, targets).score.met

    def finished(self, plan: Plan, targets: Targets) -> Plan:
        """A plan from `cheapest` as it is reported."""
        return plan

    def restarts_suffice(self, targets: Targets) -> bool:
        """Whether ``restart_after: auto``, which no free lever offers, would meet the targets."""
        return False
