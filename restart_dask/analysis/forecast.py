"""The forecast of one night."""

import math
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from restart_dask.analysis.blame import jobs_to_blame
from restart_dask.analysis.fidelity import Fidelity, fidelity
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Floats
from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.quantiles import THIN
from restart_dask.schedule.blocked import Blocked, blocked
from restart_dask.schedule.critical_path import critical_path
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slack import Slack, slack
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint
from restart_dask.simulate.options import NIGHTS
from restart_dask.simulate.simulation import CHANCES, Simulation, SimulationSummary

if TYPE_CHECKING:
    import pandas as pd

CONFIDENCE = 0.95

_OFTEN_UNFINISHED = 0.005
"""The share of nights without an end from which it is worth a note."""

_BACKTESTED = 100
"""Forecasts from history are known to hold out to one night in so many, and no further."""

_QUANTILE_KEYS = tuple(map(str, CHANCES))


class Violation(NamedTuple):
    """An SLA that the typical night breaks, and by how many seconds."""

    sla: SlaConstraint
    by: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Forecast(Result):
    """The typical night and, where run times vary, what came of simulated nights.

    All times assume that the `blocked` jobs start at once. The chances of the SLAs do not.
    """

    batch: Batch
    """The jobs that are scheduled."""
    problem: Problem
    times: Times
    simulated: SimulationSummary | None
    blocked: tuple[Blocked, ...]
    confidence: float
    """The chance below which an SLA is `at_risk`."""
    blame: dict[int, tuple[str, ...]]
    """For the worst of the SLAs at risk, by place in `slas`: the jobs that most make it late."""
    unrecorded: tuple[str, ...]
    """In a replay, the jobs for which usual times stand in."""
    nights_behind: int
    """How many nights the chances are worth: a risk below one in so many is not known."""
    fidelity: Fidelity | None = None

    @property
    def end(self) -> float:
        return self.times.last_end

    @property
    def slas(self) -> tuple[SlaConstraint, ...]:
        return self.problem.slas

    @cached_property
    def slack(self) -> Slack:
        return slack(self.problem, self.times)

    @cached_property
    def critical_nodes(self) -> list[int]:
        return critical_path(self.problem)

    @property
    def critical_path(self) -> tuple[str, ...]:
        """The jobs that decide the typical end, each named once."""
        return tuple(dict.fromkeys(self.problem.graph.names[it] for it in self.critical_nodes))

    @cached_property
    def late_by(self) -> Floats:
        """For each SLA on the typical night; negative where there is time to spare."""
        return np.array([sla.late_by(self.times) for sla in self.slas])

    @property
    def violations(self) -> tuple[Violation, ...]:
        late = map(Violation, self.slas, self.late_by.tolist())
        return tuple(violation for violation in late if violation.by > ON_TIME_WITHIN)

    @cached_property
    def blocked_by(self) -> dict[int, list[Blocked]]:
        """What each SLA that is blocked waits for, by its place in `slas`."""
        causes: dict[int, list[Blocked]] = {}
        for job in self.blocked:
            for at in job.slas:
                causes.setdefault(at, []).append(job)
        return causes

    @cached_property
    def chances_if_rerun(self) -> Floats:
        """That each SLA is met if all blocked jobs start at once: 1 or 0 where nothing varies."""
        if self.simulated:
            return self.simulated.outcome.chances
        return (self.late_by <= ON_TIME_WITHIN).astype(np.float64)

    @cached_property
    def chances(self) -> Floats:
        """That each SLA is met if nobody acts."""
        chances = self.chances_if_rerun.copy()
        chances[list(self.blocked_by)] = 0
        return chances

    @property
    def all_met_chance(self) -> float:
        if self.simulated and not self.blocked_by:
            return self.simulated.outcome.all_met_chance
        return float(self.chances.all())

    @property
    def worst_first(self) -> list[int]:
        """The places of `slas`: those at risk by priority, and then all by their chance."""
        priority = np.array([sla.priority or math.inf for sla in self.slas])
        is_safe = self.chances >= self.confidence
        keys = -self.late_by, self.chances, np.where(is_safe, 0, priority), is_safe
        return list(np.lexsort(keys).tolist())

    @property
    def at_risk(self) -> tuple[SlaConstraint, ...]:
        each = zip(self.slas, self.chances, strict=True)
        return tuple(sla for sla, chance in each if chance < self.confidence)

    @property
    def end_quantiles(self) -> dict[float, float]:
        outcome = self.simulated and self.simulated.outcome
        return {it: outcome.end_quantile(it) if outcome else self.end for it in CHANCES}

    @cached_property
    def by_job(self) -> dict[str, Floats]:
        """Columns in the order of the file. A job spans its instances, with their least slack."""
        first, nodes = self.problem.instances.by_job
        columns = {
            "start": (np.minimum, self.times.start),
            "end": (np.maximum, self.times.end),
            "slack": (np.minimum, self.slack.to_end),
            "sla_slack": (np.minimum, self.slack.to_sla),
        }
        if self.simulated:
            columns["criticality"] = np.maximum, self.simulated.criticality
        return {key: of.reduceat(it[nodes], first[:-1]) for key, (of, it) in columns.items()}

    def _answer(self) -> dict[str, Any]:
        answer = {
            "date": self.problem.day.date.isoformat(),
            "end": self.end,
            "jobs": self._jobs(),
            "critical_path": list(self.critical_path),
            "violations": [it.sla.to_json() | {"by": it.by} for it in self.violations],
            "at_risk": [sla.to_json() for sla in self.at_risk],
            "blocked": [job.to_json(self.slas) for job in self.blocked],
            "blame": [self.slas[at].to_json() | {"jobs": [*it]} for at, it in self.blame.items()],
            "fidelity": self.fidelity and self.fidelity.to_json(),
        }
        if self.simulated is None:
            return answer
        outcome = self.simulated.outcome
        return answer | {
            "nights": len(outcome.end),
            "end_quantiles": _keyed(list(self.end_quantiles.values())),
            "slas": list(map(self._sla, range(len(self.slas)))),
            "all_slas_probability": self.all_met_chance,
            "unfinished_probability": 1.0 if self.blocked else outcome.unfinished_chance,
            "processes": {
                name: {"end_quantiles": _keyed(ends.tolist())}
                for name, ends in self.simulated.process_quantiles.items()
            },
        }

    def _sla(self, at: int) -> dict[str, Any]:
        sla: dict[str, Any] = {**self.slas[at].to_json(), "probability": float(self.chances[at])}
        if at in self.blocked_by:
            sla["blocked_by"] = [it.job for it in self.blocked_by[at]]
            sla["probability_if_rerun"] = float(self.chances_if_rerun[at])
        return sla

    def _jobs(self) -> dict[str, dict[str, Any]]:
        instances, branches = self.problem.instances, self.problem.branches
        columns = {key: column.tolist() for key, column in self.by_job.items()}
        columns["sla_slack"] = [None if math.isinf(it) else it for it in columns["sla_slack"]]
        if self.simulated:
            ends = self.simulated.end_quantiles[instances.last_end]
            columns["end_quantiles"] = list(map(_keyed, ends.tolist()))
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        jobs = dict(zip(instances.jobs, rows, strict=True))
        for node in instances.by_job.nodes[instances.is_one_of_several[instances.by_job.nodes]]:
            if not branches.skipped[node]:
                span = {key: float(it[node]) for key, it in self.times._asdict().items()}
                jobs[instances.graph.names[node]].setdefault("instances", []).append(span)
        for node in np.flatnonzero(self.slack.unproven.any(axis=0)).tolist():
            jobs[instances.graph.names[node]]["slack_is_lower_bound"] = True
        for name in filter(lambda name: self.batch.jobs[name].branch, jobs):
            node = instances.graph.node[name]
            jobs[name]["skipped"] = bool(branches.skipped[node])
            jobs[name]["run_probability"] = float(branches.chance[node])
        return jobs

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each job."""
        import pandas as pd

        columns, instances = dict(self.by_job), self.problem.instances
        if self.simulated:
            labels = (f"end_p{round(100 * chance)}" for chance in CHANCES)
            ends = self.simulated.end_quantiles[instances.last_end]
            columns |= dict(zip(labels, ends.T, strict=True))
        return pd.DataFrame(columns, index=pd.Index(instances.jobs, name="job"))


def _keyed(quantiles: list[float]) -> dict[str, float]:
    return dict(zip(_QUANTILE_KEYS, quantiles, strict=True))


def forecast(
    day: BatchDay,
    nights: int = NIGHTS,
    seed: int = 0,
    executor: Executor | None = None,
    *,
    model: RuntimeModel | None = None,
    confidence: float = CONFIDENCE,
    check: bool = True,
) -> Forecast:
    """Forecast a batch day. Without a `model`, one is fitted. With `check`, it has a `fidelity`."""
    medians = Medians.of(day, model or RuntimeModel.of(day, executor))
    simulation = Simulation.from_medians(day, medians, seed, final=True)
    problem = simulation.problem
    simulated = simulation.summary(range(nights), executor) if simulation.varies else None
    stuck = blocked(problem, timeouts=simulated is None)
    found = Forecast(
        batch=day.scheduled,
        problem=problem,
        times=problem.times(),
        simulated=simulated,
        blocked=stuck,
        confidence=confidence,
        blame={},
        unrecorded=medians.unrecorded,
        nights_behind=min(nights, _nights_of_evidence(day, medians)),
        fidelity=fidelity(day) if check else None,
        notes=(
            *day.notes,
            *problem.notes,
            *(_remarks(day, medians, simulated) if simulated else ()),
        ),
    )
    late = [at for at in found.worst_first[: len(found.at_risk)] if at not in found.blocked_by]
    found.blame.update(jobs_to_blame(simulation, nights if simulated else 0, late))
    return found


def _nights_of_evidence(day: BatchDay, medians: Medians) -> int:
    """Only written distributions, before the night, are as sure as any number of nights."""
    runs = np.append(medians.model.runs, 0)[medians.row].max(initial=0)
    if 0 < runs < THIN:
        return THIN
    return _BACKTESTED if runs or day.as_of is not None else sys.maxsize


def _remarks(day: BatchDay, medians: Medians, simulated: SimulationSummary) -> list[Note]:
    remarks, names = [], day.scheduled.graph.names
    runs = np.append(medians.model.runs, 0)[medians.row]
    if thin := [names[it] for it in np.flatnonzero((runs > 0) & (runs < THIN))]:
        text = f"fewer than {THIN} runs are known of {some_of(thin, 3)}: the spread is rough"
        remarks.append(Note("assumed", text, jobs=tuple(thin)))
    if (unfinished := simulated.outcome.unfinished_chance) >= _OFTEN_UNFINISHED:
        text = (
            f"on {unfinished:.1%} of nights a job fails or times out with no retry left: "
            "they miss the SLAs that need it, and are left out of the quantiles"
        )
        remarks.append(Note("assumed", text))
    return remarks
