"""The forecast of one night."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.graph import Floats
from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.quantiles import THIN
from restart_dask.schedule.critical_path import critical_path
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import NEVER
from restart_dask.schedule.slack import Slack, slack
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint
from restart_dask.simulate.simulation import CHANCES, Simulation, SimulationSummary

if TYPE_CHECKING:
    import pandas as pd

NIGHTS = 10_000
MOST_NIGHTS = 10_000_000
CONFIDENCE = 0.95

_QUANTILE_KEYS = tuple(map(str, CHANCES))


class Violation(NamedTuple):
    promise: SlaConstraint
    by: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Forecast(Result):
    """The typical night and, where run times vary, the odds on simulated nights."""

    timeline: Problem
    times: Times
    odds: SimulationSummary | None = None
    confidence: float = CONFIDENCE
    """The chance below which an SLA is `at_risk`."""

    @property
    def end(self) -> float:
        return self.times.last_end

    @cached_property
    def slack(self) -> Slack:
        return slack(self.timeline, self.times)

    @cached_property
    def critical_path(self) -> tuple[str, ...]:
        return critical_path(self.timeline, self.times)

    @cached_property
    def late_by(self) -> Floats:
        """For each promise on the typical night; negative where there is time to spare."""
        return np.array([promise.late_by(self.times) for promise in self.timeline.promises])

    @property
    def violations(self) -> tuple[Violation, ...]:
        late = map(Violation, self.timeline.promises, self.late_by.tolist())
        return tuple(violation for violation in late if violation.by > ON_TIME_WITHIN)

    @property
    def chances(self) -> Floats:
        """That each promise is met: 1 or 0 where nothing varies."""
        if self.odds:
            return self.odds.outcome.chances
        timeline, late_by = self.timeline, self.late_by
        if self.lost:
            runtime = np.where(timeline.progress.given_up, NEVER, timeline.runtime)
            times = replace(timeline, runtime=runtime).times()
            late_by = np.maximum(late_by, [it.late_by(times) for it in timeline.promises])
        return (late_by <= ON_TIME_WITHIN).astype(np.float64)

    @property
    def lost(self) -> tuple[str, ...]:
        """In a replay, the jobs whose last try did not succeed. SLAs that need one are missed."""
        names, night = self.timeline.graph.names, self.timeline.night
        nodes = np.flatnonzero(self.timeline.progress.given_up)
        return tuple(names[node] for node in nodes) if night.replay and night.as_of is None else ()

    @property
    def at_risk(self) -> tuple[SlaConstraint, ...]:
        promises = zip(self.timeline.promises, self.chances, strict=True)
        return tuple(promise for promise, chance in promises if chance < self.confidence)

    @property
    def end_quantiles(self) -> dict[float, float]:
        outcome = self.odds and self.odds.outcome
        return {it: outcome.end_quantile(it) if outcome else self.end for it in CHANCES}

    def _answer(self) -> dict[str, Any]:
        answer = {
            "date": self.timeline.day.date.isoformat(),
            "end": self.end,
            "jobs": self._jobs(),
            "critical_path": list(self.critical_path),
            "violations": [it.promise.to_json() | {"by": it.by} for it in self.violations],
            "at_risk": [promise.to_json() for promise in self.at_risk],
        }
        if self.odds is None:
            return answer
        outcome, promises = self.odds.outcome, self.timeline.promises
        return answer | {
            "nights": len(outcome.end),
            "end_quantiles": _keyed(list(self.end_quantiles.values())),
            "slas": [
                promise.to_json() | {"probability": chance}
                for promise, chance in zip(promises, outcome.chances.tolist(), strict=True)
            ],
            "all_slas_probability": outcome.all_met_chance,
            "unfinished_probability": outcome.unfinished_chance,
            "processes": {
                name: {"end_quantiles": _keyed(ends.tolist())}
                for name, ends in self.odds.process_quantiles.items()
            },
        }

    def _jobs(self) -> dict[str, dict[str, Any]]:
        nodes = self.timeline.graph.job_nodes
        columns = {key: column[nodes].tolist() for key, column in self._columns().items()}
        columns["sla_slack"] = [None if math.isinf(it) else it for it in columns["sla_slack"]]
        if self.odds:
            columns["end_quantiles"] = list(map(_keyed, self.odds.end_quantiles[nodes].tolist()))
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return dict(zip(self.timeline.night.scheduled.jobs, rows, strict=True))

    def _columns(self) -> dict[str, Floats]:
        slacks = {"slack": self.slack.to_end, "sla_slack": self.slack.to_sla}
        criticality = {"criticality": self.odds.criticality} if self.odds else {}
        return self.times._asdict() | slacks | criticality

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        columns, graph = self._columns(), self.timeline.graph
        if self.odds:
            labels = (f"end_p{round(100 * chance)}" for chance in CHANCES)
            columns |= dict(zip(labels, self.odds.end_quantiles.T, strict=True))
        return pd.DataFrame(columns, index=pd.Index(graph.names, name="job")).iloc[graph.job_nodes]


def _keyed(quantiles: list[float]) -> dict[str, float]:
    return dict(zip(_QUANTILE_KEYS, quantiles, strict=True))


def forecast(
    night: BatchDay, nights: int = NIGHTS, seed: int = 0, executor: Executor | None = None
) -> Forecast:
    return forecast_of(Simulation.of(night, seed), nights, executor)


def forecast_of(simulation: Simulation, nights: int, executor: Executor | None = None) -> Forecast:
    timeline, played = simulation.timeline, first_nights(nights)
    odds = simulation.odds(played, executor) if simulation.varies else None
    notes = (*timeline.night.notes, *timeline.notes, *_remarks(timeline, odds))
    return Forecast(timeline=timeline, times=timeline.times(), odds=odds, notes=notes)


def first_nights(count: int) -> range:
    if not 1 <= count <= MOST_NIGHTS:
        raise InputError(f"--nights must be from 1 to {MOST_NIGHTS:,}, but is {count:,}")
    return range(count)


def _remarks(timeline: Problem, odds: SimulationSummary | None) -> list[Note]:
    remarks, outlook = [], timeline.outlook
    if odds and outlook.past:
        runs = np.append(outlook.past.profiles.runs, 0)[outlook.row]
        if thin := [timeline.graph.names[it] for it in np.flatnonzero((runs > 0) & (runs < THIN))]:
            text = f"fewer than {THIN} runs are known of {some_of(thin, 3)}: the spread is rough"
            remarks.append(Note("assumed", text, jobs=tuple(thin)))
    if odds and (unfinished := odds.outcome.unfinished_chance) >= 0.005:
        text = (
            f"on {unfinished:.1%} of nights a job fails with no retry left and is not rerun: "
            "they miss the SLAs that need it, and are left out of the quantiles"
        )
        remarks.append(Note("assumed", text))
    return remarks
