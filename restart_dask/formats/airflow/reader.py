"""A metadata database as a batch with its history. Each DAG is a process."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from math import inf

from restart_dask.formats.airflow.branches import add_branches
from restart_dask.formats.airflow.database import Database, opened
from restart_dask.formats.airflow.deadlines import add_deadlines, read_alerts
from restart_dask.formats.airflow.history import HistoryReader
from restart_dask.formats.airflow.keys import NEWEST_VERSION
from restart_dask.formats.airflow.launches import DagLaunch, LaunchFinder, read_producers
from restart_dask.formats.airflow.limits import add_limits
from restart_dask.formats.airflow.placing import place_runs
from restart_dask.formats.airflow.runs import DagRun, read_runs
from restart_dask.formats.airflow.sensors import add_sensors
from restart_dask.formats.airflow.serialized import Dag, latest_dags
from restart_dask.formats.airflow.tasks import add_tasks
from restart_dask.formats.estate.conversion import to_source
from restart_dask.formats.estate.dates import NO_DAY
from restart_dask.formats.estate.definitions import Estate
from restart_dask.formats.estate.times import DAY, BatchClock
from restart_dask.formats.locations import shown
from restart_dask.formats.source import Place, ReadContext, Source
from restart_dask.model.errors import InputError
from restart_dask.model.grouping import grouped

_LATELY = 7 * DAY
"""A paused DAG that has run within this time is on hold, and not retired."""


def read(location: str, context: ReadContext) -> Source:
    """The batch and the history in the database at a path or a URL."""
    place, estate = Place(shown(location)), Estate(context)
    with opened(location) as database:
        dags = _current_dags(database, estate, place)
        runs = read_runs(database, dags, estate.log, place)
        producers, alerts = read_producers(database, dags), read_alerts(database)
        pools = list(database.rows("slot_pool", "pool", "slots", "include_deferred"))
    by_dag = grouped((run.dag.dag_id, run) for run in runs)
    launches = LaunchFinder(dags, by_dag, producers, estate, place).launches()
    for launch in launches:
        add_deadlines(launch, alerts, estate.log)
        _note_settings(launch)
    _switch_off(launches, runs)

    clock = BatchClock.of(estate)
    placed = place_runs(runs, launches, clock.clock, estate.log)
    for launch, run in sorted(placed, key=lambda each: (each[1].date, each[1].repeat)):
        launch.runs.append(run)
    # Of two tasks with one priority, that of the earlier run goes first.
    for launch in sorted(launches, key=lambda each: _first_due(each, clock)):
        add_tasks(launch, by_dag.get(launch.dag.dag_id, []), estate)
    for launch in launches:
        add_branches(launch)
    links = add_sensors(launches)
    add_limits(launches, pools, estate)

    reader = HistoryReader(location, launches, links, clock.clock)
    history = reader.history(placed, estate.log)
    for launch in launches:
        launch.runs = []  # The reader outlives this call.
    return replace(to_source(estate, clock), history=history, reread=reader)


def _current_dags(database: Database, estate: Estate, place: Place) -> dict[str, Dag]:
    """A sub-DAG is left out, since its operator's time covers it."""
    dags = {dag.dag_id: dag for dag in latest_dags(database) if dag.tasks and not dag.is_subdag}
    if not dags:
        raise InputError("the database holds no serialized DAG with tasks")
    current = {name: dag for name, dag in dags.items() if not dag.is_gone} or dags
    for name in filterfalse(current.__contains__, dags):
        estate.log.skipped("DAGs whose files are gone are left out", place, name)
    estate.log.modelled("DAGs", len(current))
    return current


def _note_settings(launch: DagLaunch) -> None:
    dag = launch.dag
    launch.unknown_settings(dag.unread)
    if dag.version > NEWEST_VERSION:
        what = f"serialization version {dag.version} is read as version {NEWEST_VERSION}"
        launch.unsupported(what)
    launch.unrunnable += ["fail_fast=True"] * dag.fail_fast
    if dag.max_active_runs == 1 and launch.name != dag.dag_id:
        launch.approximated("`max_active_runs` does not keep apart runs that different tasks start")


def _first_due(launch: DagLaunch, clock: BatchClock) -> float:
    return min((clock.next_time(at, launch, clock.opening) for at in launch.starts), default=inf)


def _switch_off(launches: Sequence[DagLaunch], runs: Sequence[DagRun]) -> None:
    """Paused DAGs and those that nothing starts do not run, unless no DAG would be left."""
    running = set(launches)
    paused = {each for each in launches if each.dag.is_paused}
    unstarted = {each for each in launches if not (each.starts or each.causes)}
    for idle, state in ((paused, "paused"), (unstarted, "without a schedule")):
        for each in running if running <= idle else ():
            each.assumed(f"all DAGs are {state}, but are taken to run")
            each.unrunnable.append(f"the DAG is {state}")
        running = running - idle or running
    lately = {run.dag.dag_id for run in runs if run.created > runs[-1].created - _LATELY}
    for launch in filterfalse(running.__contains__, launches):
        is_awaited = launch.end_by or launch.caller or any(task.sla for task in launch.dag.tasks)
        if launch not in unstarted and is_awaited and launch.dag.dag_id in lately:
            launch.hold = True
            launch.assumed("paused DAGs that have SLAs and ran lately are on hold")
        else:
            launch.days = NO_DAY
