"""DAG runs and their tries, as the database records them."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from restart_dask.formats.airflow.database import Database, seconds
from restart_dask.formats.airflow.serialized import Dag
from restart_dask.formats.import_log import ImportLog
from restart_dask.formats.source import Place
from restart_dask.model.history import Status

START_UP_SECONDS = 60
"""The most that a try takes before its own code runs."""
CLOCK_SKEW = 5
"""Seconds by which the clocks of the scheduler and a worker may differ."""

_STATUSES = {
    "success": Status.SUCCESS,
    **dict.fromkeys(("failed", "up_for_retry"), Status.FAILED),
    **dict.fromkeys(("restarting", "shutdown"), Status.KILLED),
    **dict.fromkeys(("running", "deferred", "up_for_reschedule", "awaiting_input"), Status.RUNNING),
}
_PENDING = (None, "scheduled", "queued")
_NOT_RUN = ("skipped", "upstream_failed", "removed")
_STATES = frozenset({*_STATUSES, *_PENDING, *_NOT_RUN})
_RUN_TYPES = (
    *("scheduled", "manual", "backfill", "operator_triggered"),
    *("dataset_triggered", "asset_triggered", "asset_materialization"),
)
_KEY = ("dag_id", "run_id", "task_id", "map_index region_index", "try_number")
_OF_A_TRY = (
    *("task_instance_id id", "state", "start_date", "end_date", "queued_dttm", "updated_at"),
    *("max_tries", "next_method", "priority_weight", "archived_reason"),
)


class TaskTry(NamedTuple):
    """One try of one instance of a task."""

    map_index: int
    number: int
    start: float
    end: float | None
    status: Status
    retries_left: int = -1
    deferred: bool | None = None
    """None where the row does not show whether it gave its slot back meanwhile."""

    def is_same(self, other: "TaskTry") -> bool:
        return self.start == other.start or 0 < self.number == other.number

    @property
    def length(self) -> float:
        return 0.0 if self.end is None else self.end - self.start


@dataclass(eq=False)
class DagRun:
    """One run of a DAG. Times are seconds since the epoch."""

    dag: Dag
    kind: str
    due: float | None
    queued: float | None
    timed_out: bool
    attempts: dict[str, list[TaskTry]] = field(default_factory=dict)
    skipped: dict[str, float | None] = field(default_factory=dict)
    """When each task was skipped of which no instance ran."""
    widths: dict[str, int] = field(default_factory=dict)
    """How many instances each mapped task was expanded to."""
    max_tries: dict[str, int | None] = field(default_factory=dict)
    weights: dict[str, int | None] = field(default_factory=dict)
    """The `priority_weight` that each task was given."""
    date: dt.date = dt.date.min
    """Its batch day. `place_runs` sets this and the rest."""
    repeat: int = 0
    """Which of the day's runs it is, from 0."""
    calendar_date: dt.date = dt.date.min
    """The date on which its launch's `days` are consulted."""
    is_on_time: bool = True
    """Whether it ran when it was due, so that its clock times mean something."""
    is_moved: bool = False
    """Whether it was due at a time that the DAG no longer has."""

    @cached_property
    def began(self) -> float:
        starts = (each.start for own in self.attempts.values() for each in own)
        return min(starts, default=self.queued or self.due or 0.0)

    @property
    def created(self) -> float:
        """Clearing a run queues it anew."""
        return min(self.began, self.queued or self.began)

    def end_of(self, task_id: str) -> float:
        """Zero where the task has not ended."""
        return max((each.end or 0.0 for each in self.attempts.get(task_id, ())), default=0.0)


def read_runs(
    database: Database,
    dags: Mapping[str, Dag],
    log: ImportLog,
    place: Place,
    since: float | None = None,
) -> list[DagRun]:
    """The runs in which something has happened, in the order in which they were made."""
    runs = dict(_dag_runs(database, dags, log, place, since))
    first_checks = _first_checks(database, since)
    rows: dict[tuple[DagRun, str], list[tuple[Any, bool]]] = {}
    # Airflow 2.9 keeps earlier tries only in `task_fail`; 3.4 keeps all in `task_instance`.
    archive = "task_instance_history" if database.columns("task_instance_history") else "task_fail"
    for table in (archive, "task_instance"):
        for row in database.rows(table, *_KEY, *_OF_A_TRY, since=since):
            run = runs.get((row.dag_id, row.run_id))
            if run is None or row.task_id not in run.dag.by_id:
                continue
            if row.state not in _STATES:
                what = f"tries in the unknown state '{row.state}' are left out"
                log.unsupported(what, place, f"{row.dag_id}.{row.task_id}")
            is_latest = table == "task_instance" and not row.archived_reason
            rows.setdefault((run, row.task_id), []).append((row, is_latest))
    for (run, task_id), own in rows.items():
        _add_task(run, task_id, own, first_checks)
    for run in runs.values():
        _complete_ends(run)
    return sorted((run for run in runs.values() if run.attempts), key=lambda run: run.created)


def _dag_runs(
    database: Database, dags: Mapping[str, Dag], log: ImportLog, place: Place, since: float | None
) -> Iterator[tuple[tuple[str, str], DagRun]]:
    dates = ("run_after", "data_interval_end", "logical_date execution_date", "queued_at")
    columns = ("dag_id", "run_id", "run_type", "state", "start_date", "end_date", *dates)
    for row in database.rows("dag_run", *columns, since=since):
        if (dag := dags.get(row.dag_id)) is None:
            continue
        if row.run_type not in _RUN_TYPES:
            what = f"runs of the unknown type '{row.run_type}' are taken as manual"
            log.unsupported(what, place, dag.dag_id)
        kind = row.run_type if row.run_type in _RUN_TYPES else "manual"
        # Under an interval timetable a run is due at the end of its interval.
        scheduled = row.run_after if kind == "scheduled" else None
        due = seconds(scheduled or row.data_interval_end or row.logical_date or row.run_after)
        length = (seconds(row.end_date) or 0) - (seconds(row.start_date) or 0)
        timed_out = row.state == "failed" and 0 < (dag.dagrun_timeout or 0) <= length
        yield (row.dag_id, row.run_id), DagRun(dag, kind, due, seconds(row.queued_at), timed_out)


def _first_checks(database: Database, since: float | None) -> dict[object, float]:
    """A rescheduled sensor's row may show only its last check."""
    first: dict[object, float] = {}
    for row in database.rows("task_reschedule", *_KEY, "ti_id", "start_date", since=since):
        key = row.ti_id or tuple(row[: len(_KEY)])
        if (start := seconds(row.start_date)) is not None:
            first[key] = min(start, first.get(key, start))
    return first


def _add_task(
    run: DagRun, task_id: str, rows: list[tuple[Any, bool]], first_checks: Mapping[object, float]
) -> None:
    instances: dict[int, list[TaskTry]] = {}
    skips = []
    # Where a try has two rows, the archived one says how it ended.
    for row, is_latest in sorted(rows, key=lambda each: (each[1], each[0].try_number or 0)):
        index = -1 if row.map_index is None else row.map_index
        tries = instances.setdefault(index, [])
        first_check = first_checks.get(row.task_instance_id) or first_checks.get(row[: len(_KEY)])
        attempt = _attempt(row, index, first_check, run, is_latest=is_latest)
        if attempt and not any(map(attempt.is_same, tries)):
            tries.append(attempt)
        if not is_latest:
            continue
        run.max_tries[task_id], run.weights[task_id] = row.max_tries, row.priority_weight
        if index >= run.widths.get(task_id, 0) and row.state != "removed":
            run.widths[task_id] = index + 1
        if row.state == "skipped":
            skips.append(seconds(row.end_date))
        if tries and tries[-1].status in (Status.FAILED, Status.KILLED):
            tries[-1:] = _after_failure(tries[-1], row)
    if attempts := [each for tries in instances.values() for each in _numbered(tries)]:
        run.attempts[task_id] = attempts
    elif skips and not run.timed_out:
        run.skipped[task_id] = skips[0]


def _after_failure(failed: TaskTry, latest: Any) -> list[TaskTry]:
    """A last try that failed, and what the task's present state makes of it."""
    if latest.state == "success":
        at = max(seconds(latest.end_date) or 0.0, failed.end or failed.start)
        return [failed, TaskTry(failed.map_index, failed.number + 1, at, at, Status.SKIPPED)]
    is_over = latest.state in ("failed", *_NOT_RUN)
    return [failed._replace(retries_left=0 if is_over else max(failed.retries_left, 1))]


def _numbered(tries: list[TaskTry]) -> Iterator[TaskTry]:
    for position, attempt in enumerate(sorted(tries, key=lambda each: each.start), 1):
        yield attempt if attempt.number else attempt._replace(number=position)


def _attempt(
    row: Any, index: int, first_check: float | None, run: DagRun, *, is_latest: bool
) -> TaskTry | None:
    """None for a row that stands for no try."""
    start, end, number = seconds(row.start_date), seconds(row.end_date), row.try_number or 0
    queued = seconds(row.queued_dttm)
    # A task that resumes is queued again, and keeps its start.
    resumed = queued > start + CLOCK_SKEW if queued and start else None
    deferred = row.state == "deferred" or resumed
    if first_check and not (start and start < first_check):
        start = first_check
    attempt = partial(TaskTry, index, number)
    if row.state == "skipped":
        # It has run if it was a sensor that failed softly, or `dagrun_timeout` cut it off.
        if not (start and end and number and end - start > START_UP_SECONDS):
            return None
        return attempt(start, end, Status.KILLED if run.timed_out else Status.SUCCESS)
    status = _STATUSES.get(row.state if row.state or is_latest else "failed")
    is_resuming = is_latest and row.state in _PENDING and (row.next_method or first_check)
    if start and (status == Status.RUNNING or is_resuming):
        return attempt(start, None, Status.RUNNING, deferred=deferred)
    left = max(row.max_tries - number + 1, 0) if (row.max_tries or 0) > 0 else -1
    last_seen = end or seconds(row.updated_at)
    if status is not None and start and (end is None or end > start or (end == start and number)):
        return attempt(start, last_seen and max(start, last_seen), status, left, deferred)
    if row.state not in ("success", "failed"):
        return None
    # It was marked by hand, or it failed in the queue.
    at = last_seen or start or run.queued or run.due or 0.0
    return attempt(at, at, Status.FAILED if row.state == "failed" else Status.SKIPPED, left)


def _complete_ends(run: DagRun) -> None:
    """Some releases record no end for a task that ends in the triggerer."""
    for task_id, attempts in run.attempts.items():
        for at, attempt in enumerate(attempts):
            if attempt.end is None and attempt.status != Status.RUNNING:
                later = (run.attempts.get(name, ()) for name in run.dag.by_id[task_id].downstream)
                starts = [each.start for own in later for each in own if each.start > attempt.start]
                unknown = not starts and attempt.status == Status.SUCCESS
                attempts[at] = attempt._replace(
                    end=min(starts, default=attempt.start),
                    status=Status.SKIPPED if unknown else attempt.status,
                    deferred=True,
                )
