"""A metadata database as a batch with its history. Each DAG is a process."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse

from restart_dask.formats.airflow.branches import add_branches
from restart_dask.formats.airflow.database import Database, opened
from restart_dask.formats.airflow.deadlines import add_deadlines, read_alerts
from restart_dask.formats.airflow.history import HistoryReader
from restart_dask.formats.airflow.keys import NEWEST_VERSION
from restart_dask.formats.airflow.launches import DagLaunch, LaunchFinder, read_producers
from restart_dask.formats.airflow.limits import add_limits, read_pools
from restart_dask.formats.airflow.nights import PlacedRun, place_runs
from restart_dask.formats.airflow.runs import DagRun, read_runs
from restart_dask.formats.airflow.sensors import add_sensors
from restart_dask.formats.airflow.serialized import Dag, latest_dags
from restart_dask.formats.airflow.site_limits import add_site_limits
from restart_dask.formats.airflow.tasks import add_tasks, borrow_runtimes
from restart_dask.formats.estate.days import NO_DAY
from restart_dask.formats.estate.entry import Estate
from restart_dask.formats.estate.lowering import lower
from restart_dask.formats.estate.times import DAY, BatchClock, Timing
from restart_dask.formats.locations import shown
from restart_dask.formats.source import Place, ReadContext, Source
from restart_dask.model.errors import InputError

_LATELY = 7 * DAY
"""A paused DAG that has run within this time is on hold, and not retired."""


def read(location: str, context: ReadContext) -> Source:
    """The batch and the history in the database at a path or a URL."""
    place, estate = Place(shown(location)), Estate(repeated_hour="second")
    with opened(location) as database:
        dags = _current_dags(database, estate, place)
        runs = read_runs(database, dags, estate.log, place)
        producers, alerts = read_producers(database, dags), read_alerts(database)
        counting_deferred = read_pools(database, estate)
    by_dag: dict[str, list[DagRun]] = {}
    for run in runs:
        by_dag.setdefault(run.dag.dag_id, []).append(run)
    launches = LaunchFinder(dags, by_dag, producers, estate, place).launches()
    for launch in launches:
        add_deadlines(launch.entry, launch.dag, alerts, estate)
        _account_for(launch, estate)
    _switch_off(launches, runs, estate)

    dial = BatchClock.of(estate, context)
    placed = place_runs(runs, launches, dial.clock, estate.log)
    runs_of: dict[DagLaunch, list[PlacedRun]] = {launch: [] for launch in launches}
    for each in sorted(placed, key=lambda each: (each.date, each.repeat)):
        runs_of[each.launch].append(each)
    # Of two tasks with one priority, that of the earlier run goes first.
    for launch in sorted(launches, key=lambda each: _first_due(each, dial)):
        add_tasks(launch, [each.run for each in runs_of[launch]], estate)
        if not runs_of[launch]:
            borrow_runtimes(launch, by_dag.get(launch.dag.dag_id, []), estate)
    for launch in launches:
        add_branches(launch, runs_of[launch], estate)
    links = add_sensors(launches, runs_of, estate)
    add_limits(runs_of, counting_deferred, estate)
    add_site_limits(runs_of, estate)

    reader = HistoryReader(location, launches, estate.entries, links, dial.clock)
    history = reader.history(placed, estate.log)
    return replace(lower(estate, context, dial), history=history, reread=reader)


def _current_dags(database: Database, estate: Estate, place: Place) -> dict[str, Dag]:
    """A sub-DAG is left out, since its operator's time covers it."""
    dags = [dag for dag in latest_dags(database) if dag.tasks and not dag.is_subdag]
    if not dags:
        raise InputError("the database holds no serialized DAG with tasks")
    if current := [dag for dag in dags if not dag.is_gone]:
        for dag in filter(lambda dag: dag.is_gone, dags):
            estate.log.skipped("DAGs whose files are gone are left out", place, dag.dag_id)
    return {dag.dag_id: dag for dag in current or dags}


def _account_for(launch: DagLaunch, estate: Estate) -> None:
    dag, entry = launch.dag, launch.entry
    estate.log.modelled("DAGs", entry.name == dag.dag_id)
    estate.check_keys(entry, dag.unread, ())
    if dag.version > NEWEST_VERSION:
        what = f"serialization version {dag.version} is read as version {NEWEST_VERSION}"
        estate.unsupported(what, entry)
    entry.unsupported += ["fail_fast=True"] * dag.fail_fast
    if dag.max_active_runs == 1 and entry.name != dag.dag_id:
        how = "`max_active_runs` does not keep apart runs that different tasks start"
        estate.log.approximated(how, entry.place, entry.name)


def _first_due(launch: DagLaunch, dial: BatchClock) -> tuple[bool, float]:
    return not launch.entry.starts, dial.timing(launch.entry, Timing(dial.opening)).not_before


def _switch_off(launches: Sequence[DagLaunch], runs: Sequence[DagRun], estate: Estate) -> None:
    """Paused DAGs and those that nothing starts do not run, unless no DAG would be left."""
    running = list(launches)
    paused = {each for each in launches if each.dag.is_paused}
    unstarted = {each for each in launches if not (each.entry.starts or each.causes)}
    for idle, state in ((paused, "paused"), (unstarted, "without a schedule")):
        if idle.issuperset(running):
            remark = f"all DAGs are {state}, but are taken to run"
            estate.log.assumed(remark, running[0].entry.place, *(e.entry.name for e in running))
            for each in running:
                each.entry.unsupported.append(f"the DAG is {state}")
        else:
            running = [each for each in running if each not in idle]
    lately = {run.dag.dag_id for run in runs if run.created > runs[-1].created - _LATELY}
    for launch in filterfalse(set(running).__contains__, launches):
        dag, entry = launch.dag, launch.entry
        is_awaited = entry.end_by or launch.caller or any(task.sla for task in dag.tasks)
        if launch not in unstarted and is_awaited and dag.dag_id in lately:
            entry.hold = True
            remark = "paused DAGs that have SLAs and ran lately are on hold"
            estate.log.assumed(remark, entry.place, entry.name)
        else:
            entry.days = NO_DAY
