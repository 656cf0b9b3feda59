"""Which launch, batch day and repeat each recorded run belongs to."""

import datetime as dt
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.runs import CLOCK_SKEW, DagRun
from restart_dask.formats.airflow.timetables import date_of, time_of_day, zone_of
from restart_dask.formats.estate.days import EVERY_DAY
from restart_dask.formats.estate.times import DAY, HOUR
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.clock import Clock
from restart_dask.model.history import Status

_BY_HAND = ("manual", "backfill", "asset_materialization")
_ON_ASSETS = ("asset_triggered", "dataset_triggered")


@dataclass(frozen=True, eq=False)
class PlacedRun:
    """A run in its place in the batch."""

    run: DagRun
    launch: DagLaunch
    date: dt.date
    repeat: int
    """Which of the day's runs it is, from 0."""
    calendar_date: dt.date
    """The date on which its launch's `days` are consulted."""
    is_on_time: bool
    """Whether it ran when it was due, so that its clock times mean something."""
    is_moved: bool = False
    """Whether it was due at a time that the DAG no longer has."""


class _Signal(NamedTuple):
    """A task has triggered a DAG or updated an asset."""

    time: float
    launch: DagLaunch
    source: PlacedRun
    is_trigger: bool


def place_runs(
    runs: Sequence[DagRun], launches: Sequence[DagLaunch], clock: Clock, log: ImportLog
) -> list[PlacedRun]:
    """`runs` are in the order in which they were made, so each comes after its cause."""
    of_dag: dict[str, list[DagLaunch]] = {}
    started_by: dict[DagLaunch, list[tuple[str, DagLaunch]]] = {}
    for launch in launches:
        of_dag.setdefault(launch.dag.dag_id, []).append(launch)
        for cause in launch.causes:
            started_by.setdefault(cause.launch, []).append((cause.task.task_id, launch))
    regular = {run.dag.dag_id for run in runs if run.kind not in _BY_HAND}
    events: dict[str, list[_Signal]] = {name: [] for name in of_dag}
    placed: dict[tuple[DagLaunch, dt.date, int], PlacedRun] = {}
    for run in runs:
        name, place = run.dag.dag_id, launches[0].entry.place
        if event := _take_cause(run, events[name]):
            own = _after(event, run)
        elif run.kind in _BY_HAND and name in regular:
            log.skipped("manual runs and backfills are left out", place, name)
            continue
        else:
            own = _by_the_clock(run, of_dag[name], clock)
        earlier = placed.setdefault((own.launch, own.date, own.repeat), own)
        if earlier is not own and len(own.launch.causes) > 1:
            placed[own.launch, own.date, own.repeat] = own
        if earlier is not own:
            log.skipped("runs beyond those that the batch has are left out", place, name)
        for event in _events(own, started_by.get(own.launch, ())):
            events[event.launch.dag.dag_id].append(event)
    return list(placed.values())


def _events(source: PlacedRun, started: Sequence[tuple[str, DagLaunch]]) -> Iterator[_Signal]:
    for task_id, launch in started:
        is_trigger = source.run.dag.by_id[task_id].trigger_dag_id == launch.dag.dag_id
        for attempt in source.run.attempts.get(task_id, ()):
            if is_trigger:
                yield _Signal(attempt.start, launch, source, True)
            elif attempt.status == Status.SUCCESS and attempt.end:
                yield _Signal(attempt.end, launch, source, False)


def _take_cause(run: DagRun, events: list[_Signal]) -> _Signal | None:
    """The latest event before a run that has not started another."""
    if run.kind in ("scheduled", "backfill"):
        return None
    made, is_triggered = run.created, run.kind not in _ON_ASSETS
    events[:] = [event for event in events if event.time > made - DAY / 2]
    fitting = (e for e in events if e.is_trigger == is_triggered and e.time <= made + CLOCK_SKEW)
    cause = max(fitting, key=lambda event: (event.time <= made, event.time), default=None)
    if cause is not None:
        events.remove(cause)
    return cause


def _after(event: _Signal, run: DagRun) -> PlacedRun:
    launch, source = event.launch, event.source
    repeat = source.repeat if source.launch.runs_a_day == launch.runs_a_day else 0
    calendar_date = source.calendar_date if launch.caller else source.date
    return PlacedRun(
        run, launch, source.date, repeat, calendar_date, source.is_on_time, source.is_moved
    )


def _by_the_clock(run: DagRun, launches: Sequence[DagLaunch], clock: Clock) -> PlacedRun:
    """As the run of the nearest start time among the launches of its DAG."""
    if not (timed := [launch for launch in launches if launch.entry.starts]):
        # A run by hand, of a DAG that tasks start, was not made when it would have been.
        is_on_time = not (launches[0].causes and run.kind in _BY_HAND)
        made = run.created if is_on_time else run.due or run.created
        date = clock.day_at(dt.datetime.fromtimestamp(made, dt.UTC)).date
        return PlacedRun(run, launches[0], date, 0, date, is_on_time)
    zone, is_scheduled = zone_of(timed[0].entry), run.kind == "scheduled"
    is_outside = not is_scheduled and not run.dag.timetable.expressions
    due = run.created if is_outside or run.due is None else run.due
    at, date = time_of_day(due, zone), date_of(due, zone)
    launch, (place, shift) = min(
        ((launch, _nearest(launch.entry.starts, at)) for launch in timed),
        key=lambda it: (
            len(timed) > 1 and date not in (it[0].entry.days or EVERY_DAY),
            abs(it[1][1]),
        ),
    )
    day, starts = clock.day_at(dt.datetime.fromtimestamp(due + shift, dt.UTC)), launch.entry.starts
    repeat = (place - bisect_left(starts, time_of_day(day.opening, zone))) % len(starts)
    is_on_time = -HOUR <= run.began - due < (DAY if is_scheduled else HOUR)
    is_moved = abs(shift) >= 60 and not is_outside
    return PlacedRun(
        run, launch, day.date, repeat, date_of(due + shift, zone), is_on_time, is_moved
    )


def _nearest(starts: Sequence[int], at: int) -> tuple[int, int]:
    """Which start is nearest to a time of day, and how much later it is."""
    places = ((bisect_left(starts, at) - back) % len(starts) for back in (0, 1))
    shifts = ((place, (starts[place] - at + DAY // 2) % DAY - DAY // 2) for place in places)
    return min(shifts, key=lambda it: abs(it[1]))
