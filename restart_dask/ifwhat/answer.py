"""The answer to an if-what question."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from restart_dask.analysis.forecast import Forecast, forecast
from restart_dask.ifwhat.actions import Action, cost_of
from restart_dask.ifwhat.compromise import Obstacle
from restart_dask.ifwhat.question import Question
from restart_dask.ifwhat.saving import overlay_of
from restart_dask.model.levers import Lever
from restart_dask.model.overlay import Overlay
from restart_dask.model.result import Result
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import SlaConstraint

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["optimal", "feasible", "infeasible", "unknown"]


def _seconds(value: float | None) -> float | None:
    """A time that is never reached is null in JSON."""
    return value if value is not None and abs(value) < UNFINISHED else None


class PlannedAction(NamedTuple):
    """One lever of a plan, and how the plan's goal would fare without it."""

    offer: Action
    late_without: float
    chance_without: float | None

    @property
    def owner(self) -> Literal["job", "host"]:
        return self.offer.owner

    @property
    def name(self) -> str:
        return self.offer.name

    @property
    def lever(self) -> Lever:
        """As in the file, but with only as much of `start_earlier` as is needed."""
        lever, shift = self.offer.lever, self.offer.shift
        return lever.model_copy(update={"start_earlier": shift}) if shift else lever

    def to_json(self) -> dict[str, Any]:
        return {self.owner: self.name} | self.lever.to_json()

    def benefit_json(self) -> dict[str, Any]:
        benefit = {self.owner: self.name, "late_without": _seconds(self.late_without)}
        policy = {"restart_after": list(self.offer.limits)} if self.offer.limits else {}
        return benefit | _probability(self.chance_without, "probability_without") | policy


class Standing(NamedTuple):
    """How one SLA, or the batch's deadline, fares under a plan."""

    target: SlaConstraint
    late_by: float
    probability: float | None
    obstacle: Obstacle | None = None

    def to_json(self) -> dict[str, Any]:
        what = self.target.to_json() if self.target.name else {"batch": True, "sla": "end_by"}
        blocked = {"blocked_by": self.obstacle._asdict()} if self.obstacle else {}
        return what | {"by": _seconds(self.late_by)} | _probability(self.probability) | blocked


@dataclass(frozen=True)
class Proposal:
    """A plan with its figures."""

    actions: tuple[PlannedAction, ...]
    end: float
    probability: float | None
    """Of meeting the goal: that of the worst SLA, or with `joint` of all at once."""
    standings: tuple[Standing, ...]

    @property
    def cost(self) -> float:
        return cost_of(action.offer for action in self.actions)

    def to_json(self) -> dict[str, Any]:
        return {
            "cost": self.cost,
            "actions": [action.to_json() for action in self.actions],
            "end_after": _seconds(self.end),
            **_probability(self.probability),
            "benefits": [action.benefit_json() for action in self.actions],
            "slas": [each.to_json() for each in self.standings if each.target.name],
        }


class Point(NamedTuple):
    """A plan on the frontier."""

    cost: float
    end: float
    probability: float | None
    offers: tuple[Action, ...]

    def to_json(self) -> dict[str, Any]:
        actions = [PlannedAction(offer, 0.0, None).to_json() for offer in self.offers]
        figures = {"cost": self.cost, "end": _seconds(self.end)} | _probability(self.probability)
        return figures | {"actions": actions}


def _probability(value: float | None, key: str = "probability") -> dict[str, Any]:
    return {} if value is None else {key: value}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class IfWhat(Result):
    """The cheapest changes that reach a goal, or what stands in the way."""

    question: Question
    timeline: Problem
    status: Status
    bound: float
    """No plan that reaches the goal costs less. It is infinite if there is none."""
    confidence: float | None
    """None where the plan is for the typical night."""
    deadline: float | None
    unchanged: Proposal
    proposal: Proposal
    """The plan, or where the goal is not `reached` the best effort."""
    cost_needed: float | None = None
    """Of the cheapest plan found, where that is over the budget."""
    unmet: tuple[Standing, ...] = ()
    frontier: tuple[Point, ...] = ()
    stopped: Literal["time limit", "interrupt"] | None = None

    @property
    def reached(self) -> bool:
        return self.status in ("optimal", "feasible")

    @property
    def actions(self) -> tuple[PlannedAction, ...]:
        return self.proposal.actions if self.reached else ()

    @property
    def cost(self) -> float | None:
        return self.proposal.cost if self.reached else None

    @property
    def end_before(self) -> float:
        return self.unchanged.end

    @property
    def end_after(self) -> float | None:
        return self.proposal.end if self.reached else None

    @property
    def probability(self) -> float | None:
        return self.proposal.probability if self.reached else None

    @property
    def best_effort(self) -> Proposal | None:
        return None if self.reached else self.proposal

    @cached_property
    def overlay(self) -> Overlay:
        """The `proposal` as a partial batch file."""
        return overlay_of(frozenset(each.offer for each in self.proposal.actions), self.timeline)

    @cached_property
    def before(self) -> Forecast:
        return forecast(self.timeline.night, self.question.nights, self.question.seed)

    @cached_property
    def after(self) -> Forecast:
        night = self.timeline.night.with_scenario(self.overlay)
        return forecast(night, self.question.nights, self.question.seed)

    def _answer(self) -> dict[str, Any]:
        answer = {
            "date": self.timeline.day.date.isoformat(),
            "status": self.status,
            "bound": self.bound if math.isfinite(self.bound) else None,
            "deadline": self.deadline,
            "confidence": self.confidence,
            "end_before": _seconds(self.end_before),
            **_probability(self.unchanged.probability, "probability_before"),
        }
        if self.reached:
            answer |= self.proposal.to_json()
        else:
            answer |= {"cost": None, "actions": [], "end_after": None}
            answer |= {"cost_needed": self.cost_needed, "best_effort": self.proposal.to_json()}
        answer["unmet"] = [standing.to_json() for standing in self.unmet]
        if self.question.frontier:
            answer["frontier"] = [point.to_json() for point in self.frontier]
        return answer | {"stopped": self.stopped}

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each action of the `proposal`."""
        import pandas as pd

        columns = ["owner", "name", "lever", "value", "cost", "late_without", "chance_without"]
        rows = [
            (
                *(each.owner, each.name, each.offer.kind, getattr(each.lever, each.offer.kind)),
                *(each.lever.cost, each.late_without, each.chance_without),
            )
            for each in self.proposal.actions
        ]
        return pd.DataFrame(rows, columns=columns)
