"""Why a past night ended when it did."""

import datetime as dt
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from restart_dask.analysis.actual import Actual, Attempt, actual_night, in_ticks
from restart_dask.analysis.breaches import Kept, slas_kept
from restart_dask.analysis.causes import Causes, Comparison, Step, total
from restart_dask.analysis.forecast import Forecast, forecast_of
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.history import History, Status
from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.schedule.problem import Problem, Times
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.simulate.simulation import Simulation

if TYPE_CHECKING:
    import pandas as pd

NIGHTS_FOR_A_RANGE = 1024
"""Enough to draw the range in which each job was likely to end."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Result):
    """The lateness of a night, or of one `job` in it, split into its causes."""

    timeline: Problem
    """The typical night."""
    job: str | None
    tries: dict[str, list[Attempt]]
    """Of every job that ran."""
    typical_end: float
    path: tuple[Step, ...]
    causes: Causes
    slas: tuple[Kept, ...]
    """Each that the night settles, met or not."""
    unfinished: tuple[str, ...]
    """Jobs whose last try failed, was killed or is still running."""

    @property
    def day(self) -> Day:
        return self.timeline.day

    @property
    def end(self) -> float:
        return self.path[-1].tries[-1].end

    @property
    def lateness(self) -> float:
        return self.end - self.typical_end

    @property
    def violations(self) -> tuple[Kept, ...]:
        return tuple(it for it in self.slas if it.late_by is None or it.late_by > ON_TIME_WITHIN)

    @cached_property
    def expected(self) -> Forecast:
        """The forecast of the night from earlier history."""
        return forecast_of(Simulation(self.timeline), NIGHTS_FOR_A_RANGE)

    def _answer(self) -> dict[str, Any]:
        return {
            "date": self.day.date.isoformat(),
            "job": self.job,
            "end": self.end,
            "typical_end": self.typical_end,
            "lateness": self.lateness,
            "causes": self.causes._asdict(),
            "critical_path": [step.job for step in self.path],
            "steps": [step.to_json() for step in self.path],
            "violations": [promise.to_json() | {"by": by} for promise, by in self.violations],
            "unfinished": list(self.unfinished),
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [step.to_json() | {"tries": len(step.tries)} for step in self.path]
        return pd.DataFrame(rows).set_index("job")


def explain(night: BatchDay, job: str | None = None) -> Explanation:
    tonight = night.history.on(night.date)
    if not len(tonight):
        raise InputError(_why_no_runs(night))
    slas = slas_kept(night)
    night, notes = _comparable(night, tonight)
    timeline = Problem.of(night)
    typical = Times(*map(in_ticks, timeline.times()))
    actual, remarks = actual_night(night, tonight)
    graph = actual.graph
    ran = [graph.node[tonight.job_names[at]] for at in np.unique(tonight.job).tolist()]
    nodes = ran if job is None else [_node_of(job, night, actual)]
    last = actual.last(nodes)
    if last is None:
        raise InputError(
            f"{job or 'every job'} is still running on {night.date}: see forecast --as-of"
        )
    path = Comparison(night, actual, typical).path_to(last)
    typical_end = float(max(typical.end[node] for node in nodes if actual.ending(node)))
    spare = Causes(slack=path[-1].typical_end - typical_end)
    tries = {graph.names[node]: actual.tries[node] for node in ran}
    return Explanation(
        timeline=timeline,
        job=job,
        tries=tries,
        typical_end=typical_end,
        path=path,
        causes=total(spare, *(step.causes for step in path)),
        slas=slas,
        unfinished=tuple(name for name, own in tries.items() if own[-1].status != Status.SUCCESS),
        notes=(*night.notes, *notes, *timeline.notes, *remarks),
    )


def last_night(night: BatchDay) -> dt.date:
    """The date of the latest night in the history."""
    if not len(night.history):
        raise InputError(_why_no_runs(night))
    date: dt.date = night.history.date.max().item()
    return date


def _why_no_runs(night: BatchDay) -> str:
    if not len(night.history):
        return "there is no history of this batch's jobs: pass --history"
    dates = night.history.date
    return (
        f"--date: no run belongs to {night.date}; history goes from {dates.min()} to {dates.max()}"
    )


def _node_of(job: str, night: BatchDay, actual: Actual) -> int:
    if job not in night.batch.jobs:
        raise InputError(f"--job: unknown job '{job}'{did_you_mean(job, night.batch.jobs)}")
    if actual.graph.node.get(job) not in actual.tries:
        raise InputError(f"--job: the history has no run of '{job}' on {night.date}")
    return actual.graph.node[job]


def _comparable(night: BatchDay, tonight: History) -> tuple[BatchDay, list[Note]]:
    """The night with each job that ran scheduled, and with a run time to measure it against."""
    history, jobs = night.history, night.batch.jobs
    done = history.status == Status.SUCCESS
    earlier = np.unique(history.job[done & (history.date < tonight.date[0])]).tolist()
    ran = {tonight.job_names[job]: job for job in np.unique(tonight.job).tolist()}
    changes: dict[str, dict[str, Any]] = {name: {} for name in ran if name not in jobs}
    notes = []
    if unplanned := [name for name in ran if name in jobs and name not in night.scheduled.jobs]:
        changes |= {name: {"days": None} for name in unplanned}
        text = f"{some_of(unplanned, 3)} ran although the calendar leaves that date out"
        notes.append(Note("assumed", text, jobs=tuple(unplanned)))
    known = {name for name, job in jobs.items() if (job.runtime, job.set_runtime) != (None, None)}
    known.update(history.job_names[job] for job in earlier)
    new = [name for name in ran if name not in known]
    if new and night.default_runtime is None:
        first = np.searchsorted(history.job, np.arange(len(history.job_names) + 1))
        for name in new:
            rows = slice(first[ran[name]], first[ran[name] + 1])
            own = history.runtime[rows][done[rows]] if done[rows].any() else history.runtime[rows]
            changes.setdefault(name, {})["runtime"] = float(np.median(np.nan_to_num(own)))
        text = (
            f"nothing earlier is known of {some_of(new, 3)}: that night and later set what is usual"
        )
        notes.append(Note("assumed", text, jobs=tuple(new)))
    # A job that had never run, and did not then, was no part of the night.
    all_changes = changes | dict.fromkeys(jobs.keys() - known - ran.keys())
    overlay = {"jobs": all_changes} | ({"days": None} if unplanned else {})
    return (replace(night, batch=night.batch.overlaid(overlay)) if all_changes else night), notes
