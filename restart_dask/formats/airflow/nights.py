"""Which launch, batch day and repeat each recorded run belongs to."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from restart_dask.formats.account import Account
from restart_dask.formats.airflow.launches import Launch
from restart_dask.formats.airflow.runs import DagRun
from restart_dask.formats.airflow.timetables import date_of, time_of_day, zone_of
from restart_dask.formats.estate.times import DAY, HOUR
from restart_dask.model.clock import Clock
from restart_dask.model.history import Status

_BY_HAND = ("manual", "backfill", "asset_materialization")
_ON_ASSETS = ("asset_triggered", "dataset_triggered")
_CLOCK_SKEW = 5
"""Seconds by which a run may seem to be made before what caused it."""


@dataclass(frozen=True, eq=False)
class PlacedRun:
    """A run in its place in the batch."""

    run: DagRun
    launch: Launch
    date: dt.date
    repeat: int
    """Which of the day's runs it is, from 0."""
    calendar_date: dt.date
    """The date on which its launch's `days` are consulted."""
    is_on_time: bool
    """Whether it ran when it was due, so that its clock times mean something."""
    is_moved: bool = False
    """Whether it was due at a time that the DAG no longer has."""


class _Event(NamedTuple):
    """A task has triggered a DAG or updated an asset."""

    time: float
    launch: Launch
    source: PlacedRun
    is_trigger: bool


def place_runs(
    runs: Sequence[DagRun], launches: Sequence[Launch], clock: Clock, account: Account
) -> list[PlacedRun]:
    """`runs` are in the order in which they were made, so each comes after its cause."""
    first = {launch.dag.dag_id: launch for launch in reversed(launches)}
    started_by: dict[Launch, list[tuple[str, Launch]]] = {}
    for launch in launches:
        for cause in launch.causes:
            started_by.setdefault(cause.launch, []).append((cause.task.task_id, launch))
    regular = {run.dag.dag_id for run in runs if run.kind not in _BY_HAND}
    events: dict[str, list[_Event]] = {name: [] for name in first}
    placed: dict[tuple[Launch, dt.date, int], PlacedRun] = {}
    for run in runs:
        name = run.dag.dag_id
        launch, place = first[name], first[name].entry.place
        if event := _take_cause(run, events[name]):
            own = _after(event, run)
        elif run.kind in _BY_HAND and name in regular:
            account.skipped("manual runs and backfills are left out", place, name)
            continue
        else:
            own = _by_the_clock(run, launch, clock)
        earlier = placed.setdefault((own.launch, own.date, own.repeat), own)
        if earlier is not own and len(own.launch.causes) > 1:
            placed[own.launch, own.date, own.repeat] = own
        if earlier is not own:
            account.skipped("runs beyond those that the batch has are left out", place, name)
        for event in _events(own, started_by.get(own.launch, ())):
            events[event.launch.dag.dag_id].append(event)
    return list(placed.values())


def _events(source: PlacedRun, started: Sequence[tuple[str, Launch]]) -> Iterator[_Event]:
    for task_id, launch in started:
        is_trigger = source.run.dag.by_id[task_id].trigger_dag_id == launch.dag.dag_id
        for attempt in source.run.attempts.get(task_id, ()):
            if is_trigger:
                yield _Event(attempt.start, launch, source, True)
            elif attempt.status == Status.SUCCESS and attempt.end:
                yield _Event(attempt.end, launch, source, False)


def _take_cause(run: DagRun, events: list[_Event]) -> _Event | None:
    """The latest event before a run that has not started another."""
    if run.kind in ("scheduled", "backfill"):
        return None
    made, is_triggered = run.created, run.kind not in _ON_ASSETS
    events[:] = [event for event in events if event.time > made - DAY / 2]
    fitting = (e for e in events if e.is_trigger == is_triggered and e.time <= made + _CLOCK_SKEW)
    cause = max(fitting, key=lambda event: (event.time <= made, event.time), default=None)
    if cause is not None:
        events.remove(cause)
    return cause


def _after(event: _Event, run: DagRun) -> PlacedRun:
    launch, source = event.launch, event.source
    repeat = source.repeat if source.launch.runs_a_day == launch.runs_a_day else 0
    calendar_date = source.calendar_date if launch.caller else source.date
    return PlacedRun(
        run, launch, source.date, repeat, calendar_date, source.is_on_time, source.is_moved
    )


def _by_the_clock(run: DagRun, launch: Launch, clock: Clock) -> PlacedRun:
    starts, zone = launch.entry.starts, zone_of(launch.entry)
    if not starts:
        date = clock.day_at(dt.datetime.fromtimestamp(run.created, dt.UTC)).date
        return PlacedRun(run, launch, date, 0, date, True)
    is_outside = run.kind != "scheduled" and not launch.dag.timetable.kind.startswith("Cron")
    due = run.created if is_outside or run.due is None else run.due
    at = time_of_day(due, zone)
    shift = min(((start - at + DAY // 2) % DAY - DAY // 2 for start in starts), key=abs)
    day = clock.day_at(dt.datetime.fromtimestamp(due + shift, dt.UTC))
    elapsed = due + shift - day.opening
    repeat = sum(0 < (at + shift - start) % DAY <= elapsed for start in starts)
    is_on_time = -HOUR <= run.began - due < DAY
    is_moved = abs(shift) >= 60 and not is_outside
    return PlacedRun(
        run, launch, day.date, repeat, date_of(due + shift, zone), is_on_time, is_moved
    )
