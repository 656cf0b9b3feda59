"""What the two kinds of planning, for the typical night and at a confidence, have in common."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from restart_dask.ifwhat.actions import Action, Found, Plan
from restart_dask.ifwhat.candidates import Candidates
from restart_dask.ifwhat.score import Score
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.ifwhat.trimming import Loss
from restart_dask.schedule.slas import SlaConstraint

Targets = Sequence[SlaConstraint]


class Figures(NamedTuple):
    """What a plan achieves, as `forecast` would report it."""

    end: float
    score: Score
    unfinished: float = 0.0
    """The share of nights on which a job fails for good."""


class Planner(Protocol):
    @property
    def menu(self) -> Candidates: ...

    @property
    def watch(self) -> TimeLimit: ...

    @property
    def confidence(self) -> float | None:
        """None for the typical night."""

    def at(self, confidence: float) -> "Planner":
        """The same for another confidence, if it has one."""

    def cheapest(
        self, targets: Targets, budget: float = math.inf, *, thorough: bool = True
    ) -> Found:
        """The plan may exceed the `budget`, which only says what is worth proving."""

    def figures(self, plan: Plan, targets: Targets) -> Figures: ...

    def utmost(self, targets: Targets) -> Score:
        """No plan does better than this, whatever it costs."""

    def explained(self, plan: Plan, targets: Targets) -> dict[Action, Loss]:
        """The plan's final offers, each with what is lost without it."""
