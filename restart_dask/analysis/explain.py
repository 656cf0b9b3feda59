"""Why a past night ended when it did."""

import datetime as dt
import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from restart_dask.analysis.actual import Actual, TrySpan, actual_night, in_ticks
from restart_dask.analysis.breaches import SlaLateness, sla_lateness
from restart_dask.analysis.causes import Causes, Comparison, Step, total
from restart_dask.analysis.fidelity import Fidelity, fidelity
from restart_dask.analysis.forecast import Forecast, forecast
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.calendars import Calendar
from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.history import History, Status
from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.schedule.branches import Branches
from restart_dask.schedule.build import likeliest, problem_of, with_every_side
from restart_dask.schedule.critical_path import critical_path
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.recorded import Recorded
from restart_dask.schedule.slas import ON_TIME_WITHIN

if TYPE_CHECKING:
    import pandas as pd

NIGHTS_FOR_A_RANGE = 1024
"""Enough to draw the range in which each job was likely to end."""

_DAYS_COMPARED = 56
"""A job belongs to an ordinary night if it was scheduled on half of the nights in so many days."""


class Culprit(NamedTuple):
    """The job that added most to a night's lateness."""

    job: str
    cause: str
    """A field of `Causes`."""
    seconds: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Result):
    """The lateness of a night, or of one `job` in it, split into its causes."""

    expected: Forecast
    """The forecast of the night from earlier history."""
    job: str | None
    tries: dict[str, list[TrySpan]]
    """Of every job that ran."""
    typical_end: float
    """On an ordinary date, without what the calendar does to this one."""
    path: tuple[Step, ...]
    causes: Causes
    calendar_job: str | None
    """The job through which the calendar changes the end most."""
    slas: tuple[SlaLateness, ...]
    """Each that the night settles, met or not."""
    unfinished: tuple[str, ...]
    """Jobs whose last try failed, was killed or is still running."""
    fidelity: Fidelity | None

    @property
    def day(self) -> Day:
        return self.expected.problem.day

    @property
    def end(self) -> float:
        return self.path[-1].tries[-1].end

    @property
    def lateness(self) -> float:
        return self.end - self.typical_end

    @property
    def violations(self) -> tuple[SlaLateness, ...]:
        return tuple(it for it in self.slas if it.late_by is None or it.late_by > ON_TIME_WITHIN)

    @cached_property
    def culprit(self) -> Culprit | None:
        """None unless the night was late."""
        found = [
            Culprit(step.job, cause, seconds)
            for step in self.path
            for cause, seconds in step.causes._asdict().items()
            if cause != "slack"
        ]
        found.append(Culprit(self.calendar_job or "", "calendar", self.causes.calendar))
        worst = max(found, key=lambda it: it.seconds)
        return worst if worst.job and min(worst.seconds, self.lateness) > ON_TIME_WITHIN else None

    def _answer(self) -> dict[str, Any]:
        return {
            "date": self.day.date.isoformat(),
            "job": self.job,
            "end": self.end,
            "typical_end": self.typical_end,
            "lateness": self.lateness,
            "causes": self.causes._asdict(),
            "culprit": self.culprit and self.culprit._asdict(),
            "critical_path": [step.job for step in self.path],
            "steps": [step.to_json() for step in self.path],
            "violations": [sla.to_json() | {"by": by} for sla, by in self.violations],
            "unfinished": list(self.unfinished),
            "fidelity": self.fidelity and self.fidelity.to_json(),
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [step.to_json() | {"tries": len(step.tries)} for step in self.path]
        return pd.DataFrame(rows).set_index("job")


def explain(day: BatchDay, job: str | None = None) -> Explanation:
    tonight = day.tonight.select(day.tonight.status != Status.SKIPPED)
    if not len(tonight):
        raise InputError(_why_no_runs(day))
    slas, replayed = sla_lateness(day), fidelity(replace(day, replay=True))
    day, notes = _comparable(day, tonight)
    model = RuntimeModel.of(day)
    whole = with_every_side(day, Medians.of(day, model))
    instances = whole.instances
    ran = Recorded.of(tonight, instances, day.clock.opening).ran
    problem = likeliest(
        replace(whole, branches=Branches.as_recorded(day.scheduled, instances, ran))
    )
    typical = Times(*map(in_ticks, problem.times()))
    actual, remarks = actual_night(day, model, problem, tonight)
    nodes = np.flatnonzero(ran).tolist() if job is None else _nodes_of(job, day, problem, actual)
    last = actual.last(nodes)
    if last is None:
        raise InputError(
            f"{job or 'every job'} is still running on {day.date}: see forecast --as-of"
        )
    path = Comparison(day.scheduled, problem, actual, typical).path_to(last)
    nodes = [node for node in nodes if actual.ending(node)]
    for_the_date = float(typical.end[nodes].max())
    calendar, calendar_job = _by_the_calendar(day, model, problem, nodes, job)
    spare = Causes(slack=path[-1].typical_end - for_the_date, calendar=calendar)
    tries: dict[str, list[TrySpan]] = {}
    unfinished: dict[str, None] = {}
    for node in instances.graph.job_nodes[ran[instances.graph.job_nodes]].tolist():
        tries.setdefault(instances.graph.names[node], []).extend(actual.tries[node])
        if actual.tries[node][-1].status != Status.SUCCESS:
            unfinished[instances.graph.names[node]] = None
    return Explanation(
        expected=forecast(day, NIGHTS_FOR_A_RANGE, model=model, confidence=0, check=False),
        job=job,
        tries=tries,
        typical_end=for_the_date - calendar,
        path=path,
        causes=total(spare, *(step.causes for step in path)),
        calendar_job=calendar_job,
        slas=slas,
        unfinished=tuple(unfinished),
        fidelity=replayed,
        notes=(*day.notes, *notes, *problem.notes, *remarks),
    )


def _by_the_calendar(
    day: BatchDay, model: RuntimeModel, problem: Problem, nodes: list[int], job: str | None
) -> tuple[float, str | None]:
    """How much later some nodes end on this date than on an ordinary one, and through which job."""
    usual = replace(day, batch=_on_an_ordinary_day(day.batch, day.date, job))
    medians = Medians.of(usual, model)
    ordinary = problem_of(usual, replace(medians, runtime=medians.runtime / medians.calendar))
    graph, names = ordinary.graph, problem.graph.names
    # Jobs that this night lacks count too, but not the jobs and runs that it left undone.
    runs = dict.fromkeys(day.scheduled.jobs, -1.0)
    runs |= {names[node]: math.inf for node in np.flatnonzero(problem.branches.skipped)}
    runs |= {
        names[node]: problem.instances.run[node]
        for node in sorted(nodes, key=problem.instances.run.item)
    }
    counted = [
        node
        for node in graph.job_nodes.tolist()
        if job in (None, graph.names[node])
        and ordinary.instances.run[node] <= runs.get(graph.names[node], math.inf)
    ]
    if not counted:
        return 0.0, None
    later = float(
        in_ticks(problem.times().end[nodes].max()) - in_ticks(ordinary.times().end[counted].max())
    )
    longer, shorter, its = (problem, ordinary, nodes) if later > 0 else (ordinary, problem, counted)

    def added(node: int) -> float:
        other = shorter.graph.node.get(longer.graph.names[node])
        return float(longer.runtime[node] - (0 if other is None else shorter.runtime[other]))

    most = max(critical_path(longer, np.array(its, np.int32)), key=added, default=None)
    return later, longer.graph.names[most] if later and most is not None else None


def _on_an_ordinary_day(batch: Batch, date: dt.date, kept: str | None) -> Batch:
    """With the jobs of most nights, and the one `kept`, scheduled on the date."""
    dates = [date - dt.timedelta(days) for days in range(_DAYS_COMPARED)]
    dates = list(filter(batch.runs_on, dates))

    @cache
    def is_usual(days: str | Calendar) -> bool:
        return 2 * sum(batch.holds(days, it) for it in dates) >= len(dates)

    changes = {
        name: {"days": None} if name == kept or is_usual(job.days) else None
        for name, job in batch.jobs.items()
        if job.days and (name == kept or is_usual(job.days)) != batch.holds(job.days, date)
    }
    return batch.overlaid({"jobs": changes}) if changes else batch


def last_night(day: BatchDay) -> dt.date:
    """The date of the latest night in the history."""
    if not len(day.history):
        raise InputError(_why_no_runs(day))
    date: dt.date = day.history.date.max().item()
    return date


def _why_no_runs(day: BatchDay) -> str:
    if not len(day.history):
        return "there is no history of this batch's jobs: pass --history"
    dates = day.history.date
    return f"--date: no run belongs to {day.date}; history goes from {dates.min()} to {dates.max()}"


def _nodes_of(job: str, day: BatchDay, problem: Problem, actual: Actual) -> list[int]:
    if job not in day.batch.jobs:
        raise InputError(f"--job: unknown job '{job}'{did_you_mean(job, day.batch.jobs)}")
    nodes = problem.instances.nodes_of(job).tolist() if job in problem.graph.node else []
    if not (nodes := [node for node in nodes if node in actual.tries]):
        raise InputError(f"--job: the history has no run of '{job}' on {day.date}")
    return nodes


def _comparable(day: BatchDay, tonight: History) -> tuple[BatchDay, list[Note]]:
    """The night with each job that ran scheduled, and with a run time to measure it against."""
    history, jobs = day.history, day.batch.jobs
    done = history.status == Status.SUCCESS
    earlier = np.unique(history.job[done & (history.date < tonight.date[0])]).tolist()
    ran = {tonight.job_names[job]: job for job in np.unique(tonight.job).tolist()}
    changes: dict[str, dict[str, Any]] = {name: {} for name in ran if name not in jobs}
    notes = []
    if unplanned := [name for name in ran if name in jobs and name not in day.scheduled.jobs]:
        changes |= {name: {"days": None} for name in unplanned}
        text = f"{some_of(unplanned, 3)} ran although the calendar leaves that date out"
        notes.append(Note("assumed", text, jobs=tuple(unplanned)))
    known = {name for name, job in jobs.items() if (job.runtime, job.set_runtime) != (None, None)}
    known.update(history.job_names[job] for job in earlier)
    new = [name for name in ran if name not in known]
    if new and day.default_runtime is None:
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
    return (replace(day, batch=day.batch.overlaid(overlay)) if all_changes else day), notes
