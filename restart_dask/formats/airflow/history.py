"""Placed runs as the rows of a history."""

import datetime as dt
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from restart_dask.formats.airflow.database import opened
from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.nights import PlacedRun, place_runs
from restart_dask.formats.airflow.runs import TaskTry, read_runs
from restart_dask.formats.airflow.sensors import Links
from restart_dask.formats.airflow.serialized import Task
from restart_dask.formats.estate.entry import Entry
from restart_dask.formats.estate.times import DAY
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.clock import Clock
from restart_dask.model.history import History, Status, Try


@dataclass(frozen=True, repr=False)
class HistoryReader:
    """How the runs of one database become tries of the batch that was read from it."""

    location: str
    launches: Sequence[DagLaunch]
    entries: Mapping[str, Entry]
    links: Links
    clock: Clock

    def __call__(self, date: dt.date) -> History:
        """Read the tries of one batch day again, and no DAG or older run."""
        dags = {launch.dag.dag_id: launch.dag for launch in self.launches}
        since, log = self.clock.day(date).opening - DAY / 2, ImportLog()
        with opened(self.location) as database:
            runs = read_runs(database, dags, log, self.launches[0].entry.place, since)
        return self.history(place_runs(runs, self.launches, self.clock, log), log).on(date)

    def history(self, runs: Sequence[PlacedRun], log: ImportLog) -> History:
        ends = self._awaited_ends(runs)
        tries: list[Try] = []
        for each in runs:
            launch = each.launch
            if each.is_moved or not each.is_on_time:
                remark = "runs made late, or on an earlier schedule, give no clock times"
                log.assumed(remark, launch.entry.place, launch.entry.name)
            for task_id, attempts in each.run.attempts.items():
                entry, task = self.entries[launch.job(task_id)], launch.dag.by_id[task_id]
                if entry.name in self.links:
                    attempts = _after_targets(attempts, ends[entry.name])
                elif task_id in launch.dag.looped:
                    is_first = launch.dag.looped.isdisjoint(launch.dag.upstream[task_id])
                    attempts = _last_round(attempts, with_earlier=is_first)
                judged = [_judged(attempt, task, entry, log) for attempt in attempts]
                if entry.copy_chances and entry.name not in self.links:
                    absent = range(each.run.widths.get(task_id, 1), entry.copies)
                    judged += _skips(absent, min(attempt.start for attempt in attempts))
                tries += _tries(judged, entry, each)
            for task_id, at in each.run.skipped.items():
                entry = self.entries[launch.job(task_id)]
                tries += _tries(_skips(range(entry.copies), at or each.run.began), entry, each)
        return History.of(tries)

    def _awaited_ends(self, runs: Sequence[PlacedRun]) -> dict[str, list[float]]:
        """For each link, when any of the jobs that it awaits has ended, in order."""
        ends: dict[str, list[float]] = {job: [] for jobs in self.links.values() for job in jobs}
        for each in runs if ends else ():
            for task_id in each.run.attempts:
                ends.get(each.launch.job(task_id), []).append(each.run.end_of(task_id))
        return {
            link: sorted(end for job in jobs for end in ends[job])
            for link, jobs in self.links.items()
        }


def _skips(indices: range, moment: float) -> list[TaskTry]:
    return [TaskTry(index, 1, moment, moment, Status.SKIPPED) for index in indices]


def _tries(attempts: list[TaskTry], entry: Entry, placed: PlacedRun) -> Iterator[Try]:
    # An input's arrival does not depend on when its DAG was scheduled.
    is_timed = placed.is_on_time and (not placed.is_moved or entry.kind == "wait")
    copies, repeats = 1 if entry.kind == "milestone" else entry.copies, placed.launch.runs_a_day > 1
    for index, number, start, end, status, retries_left, _ in attempts:
        runtime = None if end is None else round(end - start, 6)
        copy = min(index, copies - 1) if repeats else index
        instance = placed.repeat * copies + max(copy, 0) + 1
        if is_timed or runtime is not None:
            yield Try(
                entry.name,
                start=start if is_timed else None,
                end=end if is_timed else None,
                status=status,
                date=placed.date,
                runtime=runtime,
                number=number,
                instance=instance if repeats or copies > 1 or index > 0 else 0,
                retries_left=retries_left if status in (Status.FAILED, Status.KILLED) else -1,
            )


def _judged(attempt: TaskTry, task: Task, entry: Entry, log: ImportLog) -> TaskTry:
    """A timeout has no state of its own."""
    if attempt.status == Status.SKIPPED and entry.kind == "milestone":
        return attempt._replace(status=Status.SUCCESS)
    if attempt.status == Status.SKIPPED:
        remark = "successes without a start or an end give no run time"
        log.skipped(remark, entry.place, entry.name)
    if attempt.status == Status.FAILED and attempt.length >= (task.execution_timeout or inf):
        remark = "a failed try as long as its `execution_timeout` was killed by it"
        log.assumed(remark, entry.place, entry.name)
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
