"""Why a past night ended when it did.

The night is set beside the typical night for its date, as forecast from earlier history. Along the
path that really decided the end, each job's wait and run differ from their typical lengths, and
those differences are the causes. They add up to the lateness if that path is also the typical
night's. If it is not, it had slack, which used up part of them and is the one further term.
"""

import datetime as dt
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.history import History, Status
from restart_dask.model.night import Night
from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.profiles.outlook_record import Record
from restart_dask.timeline.actual import CLOCK_SKEW, Actual, Attempt, Ending
from restart_dask.timeline.arrays import Timeline, Times
from restart_dask.timeline.breaches import SlaRecord, sla_records

if TYPE_CHECKING:
    import pandas as pd

_TICK = 2.0**-20
"""Times are whole numbers of these, so that sums in floating point are exact."""
_NO_WAIT = 60.0
"""Seconds. An external job that ends this soon found its input already there."""


class Causes(NamedTuple):
    """Seconds of lateness. A negative part made the night earlier."""

    late_inputs: float = 0.0
    waiting: float = 0.0
    slow_jobs: float = 0.0
    failed_tries: float = 0.0
    """With the pauses between them."""
    slack: float = 0.0


class Step(NamedTuple):
    """A job on the actual critical path."""

    job: str
    ready: float
    tries: tuple[Attempt, ...]
    typical_start: float
    typical_end: float
    causes: Causes

    def to_json(self) -> dict[str, Any]:
        return {
            "job": self.job,
            "ready": self.ready,
            "start": self.tries[0].start,
            "end": self.tries[-1].end,
            "typical_start": self.typical_start,
            "typical_end": self.typical_end,
            **self.causes._asdict(),
            "tries": [
                {"start": start, "end": end, "runtime": end - start, "status": status.name.lower()}
                for start, end, status in self.tries
            ],
        }


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Result):
    """The lateness of a night, or of one `job` in it, split into its causes."""

    timeline: Timeline
    """The typical night."""
    job: str | None
    tries: dict[str, list[Attempt]]
    """Of every job that ran."""
    typical_end: float
    path: tuple[Step, ...]
    causes: Causes
    violations: tuple[SlaRecord, ...]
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
            "violations": [
                {each.owner: each.name, "sla": each.kind, "by": each.breaches[0].by}
                for each in self.violations
            ],
            "unfinished": list(self.unfinished),
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [step.to_json() | {"tries": len(step.tries)} for step in self.path]
        return pd.DataFrame(rows).set_index("job")


def explain(night: Night, job: str | None = None) -> Explanation:
    tonight = night.history.on(night.date)
    if not len(tonight):
        raise InputError(_why_no_runs(night))
    night, notes = _comparable(night, tonight)
    timeline = Timeline.of(night)
    typical = Times(*(np.round(each / _TICK) * _TICK for each in timeline.times()))
    actual, remarks = _actual(night, tonight)
    graph = actual.graph
    nodes = list(actual.tries) if job is None else [_node_of(job, night, actual)]
    last = actual.last(nodes)
    if last is None:
        raise InputError(
            f"{job or 'every job'} is still running on {night.date}: see forecast --as-of"
        )
    path = _path(night, actual, typical, last)
    typical_end = float(max(typical.end[node] for node in nodes if actual.ending(node)))
    total = Causes(*map(math.fsum, zip(*(step.causes for step in path), strict=True)))
    records = sla_records(night, Record.of(night, tonight.date[:1]))
    tries = {graph.names[node]: own for node, own in actual.tries.items()}
    return Explanation(
        timeline=timeline,
        job=job,
        tries=tries,
        typical_end=typical_end,
        path=path,
        causes=total._replace(slack=total.slack + path[-1].typical_end - typical_end),
        violations=tuple(each for each in records if each.breaches),
        unfinished=tuple(name for name, own in tries.items() if own[-1].status != Status.SUCCESS),
        notes=(*night.notes, *notes, *timeline.notes, *remarks),
    )


def last_night(night: Night) -> dt.date:
    """The date of the latest night in the history."""
    if not len(night.history):
        raise InputError(_why_no_runs(night))
    date: dt.date = night.history.date.max().item()
    return date


def _why_no_runs(night: Night) -> str:
    if not len(night.history):
        return "there is no history of this batch's jobs: pass --history"
    dates = night.history.date
    return (
        f"--date: no run belongs to {night.date}; history goes from {dates.min()} to {dates.max()}"
    )


def _node_of(job: str, night: Night, actual: Actual) -> int:
    if job not in night.batch.jobs:
        raise InputError(f"--job: unknown job '{job}'{did_you_mean(job, night.batch.jobs)}")
    if actual.graph.node.get(job) not in actual.tries:
        raise InputError(f"--job: the history has no run of '{job}' on {night.date}")
    return actual.graph.node[job]


def _comparable(night: Night, tonight: History) -> tuple[Night, list[Note]]:
    """The night with each job that ran scheduled, and with a run time to measure it against."""
    history, jobs = night.history, night.batch.jobs
    done = history.status == Status.SUCCESS
    seen = set(np.unique(history.job[done & (history.date < tonight.date[0])]).tolist())
    ran = {tonight.job_names[job]: job for job in np.unique(tonight.job).tolist()}
    changes: dict[str, dict[str, Any]] = {name: {} for name in ran if name not in jobs}
    notes = []
    if unplanned := [name for name in ran if name in jobs and name not in night.scheduled.jobs]:
        changes |= {name: {"days": None} for name in unplanned}
        text = f"{some_of(unplanned, 3)} ran although the calendar leaves that date out"
        notes.append(Note("assumed", text, jobs=tuple(unplanned)))
    known = {name for name, job in jobs.items() if (job.runtime, job.set_runtime) != (None, None)}
    new = [name for name, job in ran.items() if job not in seen and name not in known]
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
    overlay = {"jobs": changes} | ({"days": None} if unplanned else {})
    return (replace(night, batch=night.batch.overlaid(overlay)) if changes else night), notes


def _actual(night: Night, tonight: History) -> tuple[Actual, list[Note]]:
    graph, notes = night.scheduled.graph, []
    nodes = [graph.node[tonight.job_names[job]] for job in tonight.job.tolist()]
    start, end = tonight.start - night.day.opening, tonight.end - night.day.opening
    if np.isnan(start).any():
        text = "history lacks start times, so jobs are taken to have started as soon as they could"
        notes.append(Note("assumed", text))
        clock = Timeline.of(replace(night, replay=True)).times().start.copy()
        for row in np.flatnonzero(np.isnan(start)):
            start[row], end[row] = clock[nodes[row]], clock[nodes[row]] + tonight.runtime[row]
            clock[nodes[row]] = np.fmax(start[row], end[row])
    columns = [(np.round(each / _TICK) * _TICK).tolist() for each in (start, end)]
    tries: dict[int, list[Attempt]] = {}
    for node, began, ended, status in zip(nodes, *columns, tonight.status.tolist(), strict=True):
        tries.setdefault(node, []).append(Attempt(began, ended, Status(status)))
    for own in tries.values():
        # A try whose end went unrecorded was over by the time that the next one started.
        for at in range(len(own) - 1):
            if math.isnan(own[at].end):
                own[at] = own[at]._replace(end=own[at + 1].start)
    jobs = night.scheduled.jobs
    absent = [
        name
        for name, job in jobs.items()
        if graph.node[name] not in tries and 0 not in (job.runtime, job.set_runtime)
    ]
    if absent:
        text = (
            f"no run of {some_of(absent, 3)} is recorded that night: only the others are compared"
        )
        notes.append(Note("skipped", text, jobs=tuple(absent)))
    return Actual(graph, tries), notes


def _path(night: Night, actual: Actual, typical: Times, last: Ending) -> tuple[Step, ...]:
    steps = []
    ending: Ending | None = last
    while ending:
        step, ending = _step(night, actual, typical, ending)
        steps.append(step)
    return tuple(reversed(steps))


def _step(
    night: Night, actual: Actual, typical: Times, ending: Ending
) -> tuple[Step, Ending | None]:
    """A job's part in the lateness, and the job before it on the path."""
    node, name = ending.node, actual.graph.names[ending.node]
    job, cause, first, last = night.scheduled.jobs[name], actual.cause(ending), *_ends(ending)
    usual_start, usual_end = float(typical.start[node]), float(typical.end[node])
    release = round(night.day.seconds(job.start) / _TICK) * _TICK if job.start else None
    if cause and release is not None and cause.end < release <= first.start + CLOCK_SKEW:
        cause = None
    befores = typical.end[actual.graph.predecessors.of(node)].tolist()
    usual_ready = max([*befores, *([] if release is None else [release])], default=0.0)
    if cause:
        ready, usual_cause = cause.end, float(typical.end[cause.node])
    else:
        ready = usual_cause = usual_ready if release is None else release
    if job.external and (cause is None or last.end - first.start > _NO_WAIT):
        cause, causes = None, Causes(late_inputs=last.end - usual_end)
    else:
        overrun = (last.end - last.start) - (usual_end - usual_start)
        succeeded = last.status == Status.SUCCESS
        causes = Causes(
            late_inputs=overrun if job.external and succeeded else 0.0,
            waiting=(first.start - ready) - (usual_start - usual_ready),
            slow_jobs=overrun if succeeded and not job.external else 0.0,
            failed_tries=last.start - first.start + (0.0 if succeeded else overrun),
            slack=usual_cause - usual_ready,
        )
    return Step(name, ready, tuple(ending.tries), usual_start, usual_end, causes), cause


def _ends(ending: Ending) -> tuple[Attempt, Attempt]:
    return ending.tries[0], ending.tries[-1]
