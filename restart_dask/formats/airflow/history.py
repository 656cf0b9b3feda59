"""Placed runs as the rows of a history."""

import datetime as dt
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from restart_dask.formats.airflow.database import opened
from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.placing import place_runs
from restart_dask.formats.airflow.runs import DagRun, TaskTry, read_runs
from restart_dask.formats.airflow.sensors import Links
from restart_dask.formats.airflow.serialized import Task
from restart_dask.formats.estate.definitions import JobDefinition
from restart_dask.formats.estate.times import DAY
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.clock import Clock
from restart_dask.model.grouping import grouped
from restart_dask.model.history import History, Status, Try


@dataclass(frozen=True, repr=False)
class HistoryReader:
    """How the runs of one database become tries of the batch that was read from it."""

    location: str
    launches: Sequence[DagLaunch]
    links: Links
    clock: Clock

    def __call__(self, date: dt.date) -> History:
        """Read the tries of one batch day again, and no DAG or older run."""
        dags = {launch.dag.dag_id: launch.dag for launch in self.launches}
        since, log = self.clock.day(date).opening - DAY / 2, ImportLog()
        with opened(self.location) as database:
            runs = read_runs(database, dags, log, self.launches[0].place, since)
        return self.history(place_runs(runs, self.launches, self.clock, log), log).on(date)

    def history(self, runs: Sequence[tuple[DagLaunch, DagRun]], log: ImportLog) -> History:
        ends = self._awaited_ends(runs)
        tries: list[Try] = []
        for launch, run in runs:
            if run.is_moved or not run.is_on_time:
                remark = "runs made late, or on an earlier schedule, give no clock times"
                log.assumed(remark, launch.place, launch.name)
            for task_id, attempts in run.attempts.items():
                job, task = launch.jobs[task_id], launch.dag.by_id[task_id]
                if job.name in self.links:
                    attempts = _after_targets(attempts, ends[job.name])
                elif task_id in launch.dag.looped:
                    is_first = launch.dag.looped.isdisjoint(launch.dag.upstream[task_id])
                    attempts = _last_round(attempts, with_earlier=is_first)
                judged = [_judged(attempt, task, job, log) for attempt in attempts]
                if job.copy_chances and job.name not in self.links:
                    absent = range(run.widths.get(task_id, 1), job.copies)
                    judged += _skips(absent, min(attempt.start for attempt in attempts))
                tries += _tries(judged, job, launch, run)
            for task_id, at in run.skipped.items():
                job = launch.jobs[task_id]
                tries += _tries(_skips(range(job.copies), at or run.began), job, launch, run)
        return History.of(tries)

    def _awaited_ends(self, runs: Sequence[tuple[DagLaunch, DagRun]]) -> dict[str, list[float]]:
        """For each link, when any of the jobs that it awaits has ended, in order."""
        tried = ((launch, run, it) for launch, run in runs if self.links for it in run.attempts)
        ends = grouped((launch.name_of(it), run.end_of(it)) for launch, run, it in tried)
        links = self.links.items()
        return {it: sorted(end for job in jobs for end in ends.get(job, ())) for it, jobs in links}


def _skips(indices: range, moment: float) -> list[TaskTry]:
    return [TaskTry(index, 1, moment, moment, Status.SKIPPED) for index in indices]


def _tries(
    attempts: list[TaskTry], job: JobDefinition, launch: DagLaunch, run: DagRun
) -> Iterator[Try]:
    # An input's arrival does not depend on when its DAG was scheduled.
    is_timed = run.is_on_time and (not run.is_moved or job.kind == "wait")
    copies, repeats = 1 if job.kind == "milestone" else job.copies, launch.runs_a_day > 1
    for index, number, start, end, status, retries_left, _ in attempts:
        runtime = None if end is None else round(end - start, 6)
        copy = min(index, copies - 1) if repeats else index
        instance = run.repeat * copies + max(copy, 0) + 1
        if is_timed or runtime is not None:
            began, ended = (start, end) if is_timed else (None, None)
            yield Try(job.name, began, ended, status, run.date, runtime, number)._replace(
                instance=instance if repeats or copies > 1 or index > 0 else 0,
                retries_left=retries_left if status in (Status.FAILED, Status.KILLED) else -1,
            )


def _judged(attempt: TaskTry, task: Task, job: JobDefinition, log: ImportLog) -> TaskTry:
    """A timeout has no state of its own."""
    if attempt.status == Status.SKIPPED and job.kind == "milestone":
        return attempt._replace(status=Status.SUCCESS)
    if attempt.status == Status.SKIPPED:
        log.skipped("successes without a start or an end give no run time", job.place, job.name)
    if attempt.status == Status.FAILED and attempt.length >= (task.execution_timeout or inf):
        remark = "a failed try as long as its `execution_timeout` was killed by it"
        log.assumed(remark, job.place, job.name)
        return attempt._replace(status=Status.KILLED)
    return attempt


def _after_targets(attempts: list[TaskTry], ends: list[float]) -> list[TaskTry]:
    """A link's own time is what it takes to notice that the jobs it awaits have ended."""
    last = max(attempts, key=lambda each: each.end or inf)
    if last.end is None or (last.status != Status.SUCCESS and last.retries_left > 0):
        return []
    latest = bisect_right(ends, last.end)
    awaited = ends[latest - 1] if latest else last.start
    start = max(last.start, awaited) if last.status == Status.SUCCESS else last.end
    return [last._replace(map_index=-1, number=1, start=start)]


def _last_round(attempts: list[TaskTry], *, with_earlier: bool) -> list[TaskTry]:
    """The first tasks of a loop are charged with all its earlier rounds."""
    last = max(attempts, key=lambda each: each.start)
    start = min(each.start for each in attempts) if with_earlier else last.start
    return [last._replace(map_index=-1, number=1, start=start)]
