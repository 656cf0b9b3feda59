"""A metadata database as a batch with its history. Each DAG is a process."""

from collections.abc import Mapping
from dataclasses import replace

from restart_dask.formats.airflow.database import Database, opened
from restart_dask.formats.airflow.links import Linker
from restart_dask.formats.airflow.schedules import add_deadlines, add_schedule
from restart_dask.formats.airflow.serialized import Dag, latest_dags
from restart_dask.formats.airflow.tasks import add_tasks
from restart_dask.formats.airflow.tries import Nights, Run, job_name, read_runs
from restart_dask.formats.estate.conditions import Fact
from restart_dask.formats.estate.days import NO_DAY
from restart_dask.formats.estate.entry import Entry, Estate
from restart_dask.formats.estate.lowering import lower
from restart_dask.formats.estate.times import Dial
from restart_dask.formats.locations import shown
from restart_dask.formats.source import Known, Place, Source
from restart_dask.model.errors import InputError


def read(location: str, known: Known) -> Source:
    place, estate = Place(shown(location)), Estate()
    with opened(location) as database:
        paused, dags = _current_dags(database, estate, place)
        runs = read_runs(database, place, estate.account)
        _add_dags(dags, runs, database, estate, place)
        dial = Dial.of(estate, known)
        timed = {dag.dag_id for dag in dags if estate.entries[dag.dag_id].starts}
        nights = Nights(dial.clock, timed, place, estate.account)
        chosen = nights.of(runs)
        tasks = {job_name(dag.dag_id, task.task_id): task for dag in dags for task in dag.tasks}
        linker = Linker(estate, {key: run for key, run in chosen.items() if nights.is_on_time(run)})
        linker.link(dags, tasks, database)
    _switch_off({dag.dag_id: estate.entries[dag.dag_id] for dag in dags}, paused, estate)
    history = nights.history(chosen, tasks, linker.links)
    return replace(lower(estate, known, dial), history=history)


def _current_dags(database: Database, estate: Estate, place: Place) -> tuple[set[str], list[Dag]]:
    """The names of the paused DAGs, and all DAGs whose files still exist."""
    rows = list(database.rows("dag", "dag_id", "is_paused", "is_stale", "is_active"))
    gone = {row.dag_id for row in rows if row.is_stale or row.is_active in (False, 0)}
    dags = [dag for dag in latest_dags(database) if dag.tasks]
    if not dags:
        raise InputError("the database holds no serialized DAG with tasks")
    if current := [dag for dag in dags if dag.dag_id not in gone]:
        for name in sorted(gone):
            estate.account.skipped("DAGs whose files are gone are left out", place, name)
    return {row.dag_id for row in rows if row.is_paused}, current or dags


def _add_dags(
    dags: list[Dag], runs: list[Run], database: Database, estate: Estate, place: Place
) -> None:
    last_due = dict(
        sorted((run.dag, run.due) for run in runs if run.kind == "scheduled" and run.due)
    )
    alerts = {
        str(row.id).replace("-", ""): row._asdict()
        for row in database.rows("deadline_alert", "id", "reference", "interval")
    }
    for pool, slots in database.rows("slot_pool", "pool", "slots"):
        estate.pool_sizes[pool] = slots if slots >= 0 else 10**9
    for dag in dags:
        entry = estate.entries[dag.dag_id] = Entry(dag.dag_id, place, "folder")
        estate.account.modelled("DAGs")
        add_schedule(entry, dag, last_due.get(dag.dag_id), estate.account)
        add_deadlines(entry, dag, alerts, estate.account)
        if dag.dagrun_timeout:
            how = "`dagrun_timeout` is not enforced: a long run is not failed"
            estate.account.approximated(how, place, entry.name)
        add_tasks(dag, estate, place)


def _switch_off(dags: Mapping[str, Entry], paused: set[str], estate: Estate) -> None:
    """Paused DAGs and those that nothing starts do not run, unless no DAG would be left."""
    unstarted = {
        name
        for name, dag in dags.items()
        if not (dag.starts or dag.parent) and dag.condition in (Fact.MET, Fact.OUTSIDE)
    }
    running = set(dags)
    for names, state in ((paused, "paused"), (unstarted, "without a schedule")):
        if running <= names:
            remark = f"all DAGs are {state}, but are taken to run"
            estate.account.assumed(remark, dags[min(running)].place, *sorted(running))
        else:
            running -= names
    for name in dags.keys() - running:
        dags[name].days = NO_DAY
