"""Which launch, batch day and repeat each recorded run belongs to."""

import datetime as dt
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.runs import CLOCK_SKEW, DagRun
from restart_dask.formats.airflow.timetables import wall_clock
from restart_dask.formats.estate.dates import EVERY_DAY
from restart_dask.formats.estate.times import DAY, HOUR
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.clock import Clock
from restart_dask.model.grouping import grouped
from restart_dask.model.history import Status

_BY_HAND = ("manual", "backfill", "asset_materialization")
_ON_ASSETS = ("asset_triggered", "dataset_triggered")


class _Signal(NamedTuple):
    """A task in the run `source` has triggered a DAG, or updated an asset on which it waits."""

    time: float
    is_trigger: bool
    launch: DagLaunch
    source: DagRun
    source_launch: DagLaunch


def place_runs(
    runs: Sequence[DagRun], launches: Sequence[DagLaunch], clock: Clock, log: ImportLog
) -> list[tuple[DagLaunch, DagRun]]:
    """Give each run its place. They are in the order in which they were made, causes first."""
    of_dag = grouped((launch.dag.dag_id, launch) for launch in launches)
    started_by = grouped((cause.launch, (cause.task, it)) for it in launches for cause in it.causes)
    regular = {run.dag.dag_id for run in runs if run.kind not in _BY_HAND}
    signals: dict[str, list[_Signal]] = {name: [] for name in of_dag}
    placed: dict[tuple[DagLaunch, dt.date, int], DagRun] = {}
    for run in runs:
        name, place = run.dag.dag_id, launches[0].place
        if signal := _take_cause(run, signals[name]):
            launch = _place_after(signal, run)
        elif run.kind in _BY_HAND and name in regular:
            log.skipped("manual runs and backfills are left out", place, name)
            continue
        else:
            launch = _place_by_the_clock(run, of_dag[name], clock)
        if (key := (launch, run.date, run.repeat)) in placed:
            log.skipped("runs beyond those that the batch has are left out", place, name)
        if key not in placed or len(launch.causes) > 1:
            placed[key] = run
        for task, started in started_by.get(launch, ()):
            is_trigger = task.trigger_dag_id == started.dag.dag_id
            for each in run.attempts.get(task.task_id, ()):
                if time := each.start if is_trigger else each.status == Status.SUCCESS and each.end:
                    signal = _Signal(time, is_trigger, started, run, launch)
                    signals[started.dag.dag_id].append(signal)
    return [(launch, run) for (launch, _, _), run in placed.items()]


def _take_cause(run: DagRun, signals: list[_Signal]) -> _Signal | None:
    """The latest signal before a run that has not started another."""
    if run.kind in ("scheduled", "backfill"):
        return None
    made, is_triggered = run.created, run.kind not in _ON_ASSETS
    signals[:] = [signal for signal in signals if signal.time > made - DAY / 2]
    latest = made + CLOCK_SKEW
    fitting = (it for it in signals if it.is_trigger == is_triggered and it.time <= latest)
    if cause := max(fitting, key=lambda it: (it.time <= made, it.time), default=None):
        signals.remove(cause)
    return cause


def _place_after(signal: _Signal, run: DagRun) -> DagLaunch:
    launch, source = signal.launch, signal.source
    run.date, run.is_on_time, run.is_moved = source.date, source.is_on_time, source.is_moved
    run.repeat = source.repeat if signal.source_launch.runs_a_day == launch.runs_a_day else 0
    run.calendar_date = source.calendar_date if launch.caller else source.date
    return launch


def _place_by_the_clock(run: DagRun, launches: Sequence[DagLaunch], clock: Clock) -> DagLaunch:
    """As the run of the nearest start time among the launches of its DAG."""
    if not (timed := [launch for launch in launches if launch.starts]):
        # A run by hand, of a DAG that tasks start, was not made when it would have been.
        run.is_on_time = not (launches[0].causes and run.kind in _BY_HAND)
        made = run.created if run.is_on_time else run.due or run.created
        run.date = run.calendar_date = clock.day_at(dt.datetime.fromtimestamp(made, dt.UTC)).date
        return launches[0]
    is_scheduled = run.kind == "scheduled"
    is_outside = not is_scheduled and not run.dag.timetable.expressions
    due = run.created if is_outside or run.due is None else run.due
    date, at = wall_clock(due, timed[0])
    on_its_day = [it for it in timed if len(timed) > 1 and date in (it.days or EVERY_DAY)]
    launch = min(on_its_day or timed, key=lambda it: abs(_nearest(it.starts, at)[1]))
    place, shift = _nearest(starts := launch.starts, at)
    day = clock.day_at(dt.datetime.fromtimestamp(due + shift, dt.UTC))
    run.date, run.calendar_date = day.date, wall_clock(due + shift, launch)[0]
    run.repeat = (place - bisect_left(starts, wall_clock(day.opening, launch)[1])) % len(starts)
    run.is_on_time = -HOUR <= run.began - due < (DAY if is_scheduled else HOUR)
    run.is_moved = abs(shift) >= 60 and not is_outside
    return launch


def _nearest(starts: Sequence[int], at: int) -> tuple[int, int]:
    """Which start is nearest to a time of day, and how much later it is."""
    places = ((bisect_left(starts, at) - back) % len(starts) for back in (0, 1))
    shifts = ((place, (starts[place] - at + DAY // 2) % DAY - DAY // 2) for place in places)
    return min(shifts, key=lambda it: abs(it[1]))
