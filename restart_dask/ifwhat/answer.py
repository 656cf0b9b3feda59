"""The answer to an if-what question."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from restart_dask.analysis.fidelity import Fidelity
from restart_dask.analysis.forecast import Forecast, forecast
from restart_dask.ifwhat.levers.actions import Action, Plan, cost_of
from restart_dask.ifwhat.levers.candidates import Candidates
from restart_dask.ifwhat.planner.best_effort import Obstacle
from restart_dask.ifwhat.question import Question
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.levers import Lever
from restart_dask.model.overlay import Overlay
from restart_dask.model.result import Result
from restart_dask.schedule.blocked import Blocked
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import SlaConstraint

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["optimal", "feasible", "infeasible", "unknown"]


def _seconds(value: float | None) -> float | None:
    """A time that is never reached is null in JSON."""
    return value if value is not None and abs(value) < UNFINISHED else None


class PlannedAction(NamedTuple):
    """One lever of a plan, and how the goal would fare without it, where that was measured."""

    action: Action
    late_without: float | None = None
    chance_without: float | None = None
    delay_without: float | None = None
    """The most by which anything that the plan achieves would come later."""

    @property
    def owner(self) -> str:
        """``"job"`` or ``"host"``."""
        return self.action.owner

    @property
    def name(self) -> str:
        return self.action.name

    @property
    def lever(self) -> Lever:
        """As in the file, but with only as much of `start_earlier` as is needed."""
        return self.action.lever

    def to_json(self) -> dict[str, Any]:
        return self.action.to_json()

    def benefit_json(self) -> dict[str, Any]:
        return {
            self.owner: self.name,
            "late_without": _seconds(self.late_without),
            "delay_without": _seconds(self.delay_without),
            **_probability(self.chance_without, "probability_without"),
            **self.action.benefit(),
        }


class Standing(NamedTuple):
    """How one SLA, or the batch's deadline, fares under a plan."""

    target: SlaConstraint
    late_by: float
    probability: float | None
    blocked: tuple[str, ...] = ()
    """The jobs that it needs, and that will not end unless an operator acts."""
    obstacle: Obstacle | None = None

    def to_json(self) -> dict[str, Any]:
        what = self.target.to_json() if self.target.name else {"batch": True, "sla": "end_by"}
        stuck = {"blocked": list(self.blocked)} if self.blocked else {}
        chain = {"blocked_by": self.obstacle._asdict()} if self.obstacle else {}
        return (
            what | {"by": _seconds(self.late_by)} | _probability(self.probability) | stuck | chain
        )


@dataclass(frozen=True)
class Proposal:
    """A plan with its figures."""

    actions: tuple[PlannedAction, ...]
    end: float
    probability: float | None
    """Of meeting the goal: that of the worst SLA, or with `joint` of all at once."""
    standings: tuple[Standing, ...]
    nights: int
    """Behind the figures. They are fewer than were asked for if the time ran out."""

    @property
    def plan(self) -> Plan:
        return frozenset(each.action for each in self.actions)

    @property
    def cost(self) -> float:
        return cost_of(self.plan)

    def to_json(self) -> dict[str, Any]:
        return {
            "cost": self.cost,
            "actions": [action.to_json() for action in self.actions],
            "end_after": _seconds(self.end),
            **_probability(self.probability),
            **({} if self.probability is None else {"nights": self.nights}),
            "benefits": [action.benefit_json() for action in self.actions],
            "slas": [each.to_json() for each in self.standings if each.target.name],
        }


class Point(NamedTuple):
    """A plan on the frontier."""

    cost: float
    end: float
    probability: float | None
    actions: tuple[Action, ...]
    advised: bool
    """Whether it is the answer's own plan, or its best effort."""
    better: tuple[str, ...] = ()
    """In which of ``"end"`` and ``"probability"`` it beats every cheaper point."""

    def to_json(self) -> dict[str, Any]:
        figures = {"cost": self.cost, "end": _seconds(self.end)} | _probability(self.probability)
        actions = [action.to_json() for action in self.actions]
        return figures | {"advised": self.advised, "better": list(self.better), "actions": actions}


def _probability(value: float | None, key: str = "probability") -> dict[str, Any]:
    return {} if value is None else {key: value}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class IfWhat(Result):
    """The cheapest changes that reach a goal, or what stands in the way."""

    candidates: Candidates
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
    blocked: tuple[Blocked, ...] = ()
    """Jobs that will not end unless an operator acts. The plan is for the case that one does."""
    fidelity: Fidelity | None = None
    restarts_suffice: bool = False
    """Whether ``restart_after: auto`` on the restartable jobs would meet the goal for free."""
    stopped: Literal["time limit", "interrupt"] | None = None

    @property
    def day(self) -> BatchDay:
        return self.candidates.day

    @property
    def question(self) -> Question:
        return self.candidates.question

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
        return self.candidates.overlay(self.proposal.plan)

    def overlay_of(self, point: Point) -> Overlay:
        """Write one plan of the frontier as a partial batch file.

        Parameters
        ----------
        point
            One of `frontier`.

        Returns
        -------
        Overlay
            It can be given to any command after the batch.
        """
        return self.candidates.overlay(frozenset(point.actions))

    @cached_property
    def before(self) -> Forecast:
        """The forecast as things are."""
        return self._forecast(self.day)

    @cached_property
    def after(self) -> Forecast:
        """The forecast with the `proposal` applied."""
        return self._forecast(self.day.with_scenario(self.overlay))

    def _forecast(self, day: BatchDay) -> Forecast:
        question, model = self.question, self.candidates.medians.model
        found = forecast(day, question.nights, question.seed, model=model, check=False)
        return replace(found, fidelity=self.fidelity)

    def _answer(self) -> dict[str, Any]:
        answer = {
            "date": self.day.date.isoformat(),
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
        return answer | {
            "blocked": [each.to_json(self.candidates.problem.slas) for each in self.blocked],
            "fidelity": self.fidelity and self.fidelity.to_json(),
            "restarts_suffice": self.restarts_suffice,
            "stopped": self.stopped,
        }

    def to_pandas(self) -> "pd.DataFrame":
        """Tabulate the `proposal`.

        Returns
        -------
        pandas.DataFrame
            One row for each action.
        """
        import pandas as pd

        columns = ["owner", "name", "lever", "value", "cost", "late_without", "chance_without"]
        rows = [
            (it.owner, it.name, it.kind, it.value, it.cost, late_without, chance_without)
            for it, late_without, chance_without, _ in self.proposal.actions
        ]
        return pd.DataFrame(rows, columns=columns)
