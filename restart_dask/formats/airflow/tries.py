"""Runs and their tries, as recorded and as history."""

import datetime as dt
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from restart_dask.formats.account import Account
from restart_dask.formats.airflow.database import Database, seconds
from restart_dask.formats.airflow.serialized import Task
from restart_dask.formats.estate.times import DAY, HOUR
from restart_dask.formats.source import Place
from restart_dask.model.clock import Clock
from restart_dask.model.history import History, Status, Try

_STATUSES = {
    "success": Status.SUCCESS,
    **dict.fromkeys(("failed", "up_for_retry"), Status.FAILED),
    **dict.fromkeys(("restarting", "shutdown"), Status.KILLED),
    **dict.fromkeys(("running", "deferred", "up_for_reschedule"), Status.RUNNING),
}
_KEY = ("dag_id", "run_id", "task_id", "map_index region_index", "try_number")


class Attempt(NamedTuple):
    start: float
    end: float | None
    status: Status
    number: int

    @property
    def length(self) -> float:
        return 0.0 if self.end is None else self.end - self.start


Attempts = dict[tuple[int, int], Attempt]
"""Those of one task in one run, by mapped index and number."""


@dataclass
class Run:
    dag: str
    kind: str
    due: float | None
    attempts: dict[str, Attempts] = field(default_factory=dict)

    @property
    def began(self) -> float:
        return min(each.start for own in self.attempts.values() for each in own.values())


def job_name(dag: str, task: str) -> str:
    return f"{dag}.{task}"


def read_runs(database: Database, place: Place, account: Account) -> list[Run]:
    columns = ("run_type", "run_after", "data_interval_end", "logical_date execution_date")
    runs = {
        (row.dag_id, row.run_id): Run(row.dag_id, row.run_type or "", _due(row))
        for row in database.rows("dag_run", "dag_id", "run_id", *columns)
    }
    first_checks = _first_checks(database)
    columns = ("task_instance_id id", "state", "start_date", "end_date")
    # Where a try is in both tables, the archived row is the one that says how it ended.
    for table in ("task_instance", "task_instance_history"):
        for row in database.rows(table, *_KEY, *columns):
            status, run = _STATUSES.get(row.state), runs.get((row.dag_id, row.run_id))
            if status is None or run is None:
                continue
            name, key = job_name(row.dag_id, row.task_id), tuple(row[: len(_KEY)])
            start, end = seconds(row.start_date), seconds(row.end_date)
            if start is None or (status != Status.RUNNING and (end is None or end < start)):
                account.skipped("tries without a start or an end are left out", place, name)
                continue
            start = min(
                start, first_checks.get(key, start), first_checks.get(row.task_instance_id, start)
            )
            number = row.try_number or 0
            attempt = Attempt(start, None if status == Status.RUNNING else end, status, number)
            run.attempts.setdefault(name, {})[row.map_index or 0, number] = attempt
    return [run for run in runs.values() if run.attempts]


def _due(run: Any) -> float | None:
    """Under an interval timetable that is the end of the interval, not the logical date."""
    scheduled = run.run_after if run.run_type == "scheduled" else None
    return seconds(scheduled or run.data_interval_end or run.logical_date or run.run_after)


def _first_checks(database: Database) -> dict[object, float]:
    """A rescheduled sensor's row may show only its last check."""
    first: dict[object, float] = {}
    for row in database.rows("task_reschedule", *_KEY, "ti_id", "start_date"):
        key = row.ti_id or tuple(row[: len(_KEY)])
        if (start := seconds(row.start_date)) is not None:
            first[key] = min(start, first.get(key, start))
    return first


@dataclass(frozen=True)
class Nights:
    """Chooses one run of each DAG for each batch day."""

    clock: Clock
    timed: Set[str]
    """The DAGs that start by the clock."""
    place: Place
    account: Account

    def of(self, runs: list[Run]) -> dict[tuple[str, dt.date], Run]:
        regular = {run.dag for run in runs if _is_regular(run)}
        chosen: dict[tuple[str, dt.date], Run] = {}
        for due, _, run in sorted((self._due(run), at, run) for at, run in enumerate(runs)):
            date = self.clock.day_at(dt.datetime.fromtimestamp(due, dt.UTC)).date
            if run.dag in regular and not _is_regular(run):
                self.account.skipped("manual runs and backfills are left out", self.place, run.dag)
            elif chosen.setdefault((run.dag, date), run) is not run:
                self.account.skipped("runs after a day's first are left out", self.place, run.dag)
        return chosen

    def history(
        self, nights: Mapping[tuple[str, dt.date], Run], tasks: Mapping[str, Task], links: Set[str]
    ) -> History:
        """`links` only wait for other DAGs, so all that is kept of them is when they ended."""
        tries = []
        for (dag, date), run in nights.items():
            is_on_time = self.is_on_time(run)
            if not is_on_time:
                remark = "runs made long after they were due give run times, but no clock times"
                self.account.assumed(remark, self.place, dag)
            for name, attempts in run.attempts.items():
                task = tasks.get(name)
                if name in links:
                    found = _passing(attempts)
                elif task and task.is_mapped:
                    found = [_span(attempts, in_parallel=not is_on_time)]
                else:
                    found = [self._judged(name, each, task) for each in attempts.values()]
                for start, end, status, number in found:
                    runtime = None if end is None else round(end - start, 6)
                    if is_on_time:
                        tries.append(Try(name, start, end, status, date, runtime, number))
                    elif runtime is not None:
                        tries.append(Try(name, None, None, status, date, runtime, number))
        return History.of(tries)

    def is_on_time(self, run: Run) -> bool:
        return -HOUR <= run.began - self._due(run) < DAY

    def _due(self, run: Run) -> float:
        return run.due if run.dag in self.timed and run.due is not None else run.began

    def _judged(self, name: str, attempt: Attempt, task: Task | None) -> Attempt:
        """A timeout has no state of its own."""
        timeout = task and task.execution_timeout
        if timeout and attempt.status == Status.FAILED and attempt.length >= timeout:
            remark = "a failed try as long as its `execution_timeout` was killed by it"
            self.account.assumed(remark, self.place, name)
            return attempt._replace(status=Status.KILLED)
        return attempt


def _is_regular(run: Run) -> bool:
    return run.kind not in ("manual", "backfill")


def _passing(attempts: Attempts) -> list[Attempt]:
    ends = [each.end for each in attempts.values() if each.end and each.status == Status.SUCCESS]
    return [Attempt(max(ends), max(ends), Status.SUCCESS, 1)] if ends else []


def _span(attempts: Attempts, *, in_parallel: bool) -> Attempt:
    """All the instances of a mapped task as one try, with the worst of their outcomes.

    Where their start times mean nothing, they are taken to have run `in_parallel`.
    """
    last = {index: attempt for (index, _), attempt in sorted(attempts.items())}.values()
    status = max(attempt.status for attempt in last)
    start = min(attempt.start for attempt in attempts.values())
    end = max((start if in_parallel else attempt.start) + attempt.length for attempt in last)
    return Attempt(start, None if status == Status.RUNNING else end, status, 1)
