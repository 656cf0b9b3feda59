"""The slots that a task holds: of its pool, of its DAG, and of its own limit."""

from collections.abc import Mapping, Sequence

from restart_dask.formats.airflow.database import Database
from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.nights import PlacedRun
from restart_dask.formats.airflow.occupancy import Span, by_pool, peak_load, recent_spans, width
from restart_dask.formats.airflow.serialized import Task
from restart_dask.formats.airflow.tasks import RECENT_RUNS
from restart_dask.formats.estate.entry import Entry, Estate

_DEFAULT_POOL = "default_pool"
_UNLIMITED = 10**9
_NEVER_DEFER = ("Bash", "Python", "Empty", "Docker", "SSH", "SQLExecuteQuery")


def read_pools(database: Database, estate: Estate) -> set[str]:
    """Give the estate its pools, and return those that count deferred tasks."""
    rows = list(database.rows("slot_pool", "pool", "slots", "include_deferred"))
    estate.pool_sizes |= {row.pool: row.slots if row.slots >= 0 else _UNLIMITED for row in rows}
    return {row.pool for row in rows if row.include_deferred}


def add_limits(
    runs: Mapping[DagLaunch, Sequence[PlacedRun]], counting_deferred: set[str], estate: Estate
) -> None:
    """Give each task its needs. Sensors must have been settled."""
    missing = 0 if _DEFAULT_POOL in estate.pool_sizes else _UNLIMITED
    unsure = []
    for launch, own in runs.items():
        recent, dag = own[-RECENT_RUNS:], launch.dag
        is_wide = width(launch, estate) > dag.max_active_tasks
        runs_at_once = _runs_at_once(launch, recent, estate, is_wide=is_wide)
        for task in dag.tasks:
            entry = estate.entries[launch.job(task.task_id)]
            is_link = entry.kind == "milestone" and entry.fixed
            if task.is_rescheduled or (entry.kind == "milestone" and not is_link):
                continue
            # A task of a pool that does not exist is never scheduled.
            estate.pool_sizes.setdefault(task.pool, missing)
            _add_needs(entry, task, launch, runs_at_once, estate)
            defers = _defers(task, recent)
            if defers:
                _defer(entry, counting_deferred, estate)
            elif is_link and (is_wide or task.pool != _DEFAULT_POOL):
                how = "the slot that a task holds while it pokes for another DAG is left out"
                estate.log.approximated(how, entry.place, entry.name)
            if is_link:
                entry.pools = {}
            elif defers is None:
                unsure.append(entry)
    spans = by_pool(recent_spans(runs, estate, days=1))
    overrun = {it for it, own in spans.items() if peak_load(own, it) > estate.pool_sizes[it]}
    for entry in (entry for entry in unsure if overrun.intersection(entry.pools)):
        _defer(entry, counting_deferred, estate)
        remark = "tasks that ran beyond their limits are taken to defer"
        estate.log.assumed(remark, entry.place, entry.name)


def _add_needs(
    entry: Entry, task: Task, launch: DagLaunch, runs_at_once: int, estate: Estate
) -> None:
    dag, sizes = launch.dag, estate.pool_sizes
    # Airflow 2 limits the tasks of all runs of a DAG together, and Airflow 3 those of each.
    name, runs = (dag.dag_id, 1) if dag.version == 1 else (launch.entry.name, runs_at_once)
    sizes[f"dag:{name}"] = dag.max_active_tasks * runs
    entry.pools = {task.pool: max(task.pool_slots, 1), f"dag:{name}": 1}
    own_limits = (
        task.max_active_tis_per_dag,
        (task.max_active_tis_per_dagrun or 0) * runs_at_once,
        entry.copies * task.depends_on_past,
    )
    if limit := min(filter(None, own_limits), default=None):
        own = f"task:{dag.dag_id}.{task.task_id}"
        sizes[own], entry.pools[own] = limit, 1


def _defers(task: Task, runs: Sequence[PlacedRun]) -> bool | None:
    """None where neither the operator nor the rows of its tries tell."""
    if task.deferrable is True or task.operator.endswith("Async"):
        return True
    tries = (attempt for each in runs for attempt in each.run.attempts.get(task.task_id, ()))
    if seen := [attempt.deferred for attempt in tries if attempt.deferred is not None]:
        return 2 * sum(seen) > len(seen)
    return False if not task.operator or any(it in task.operator for it in _NEVER_DEFER) else None


def _defer(entry: Entry, counting_deferred: set[str], estate: Estate) -> None:
    estate.log.modelled("deferred tasks")
    entry.pools = {
        pool: amount
        for pool, amount in entry.pools.items()
        if pool in counting_deferred or pool.startswith("task:")
    }


def _runs_at_once(
    launch: DagLaunch, recent: Sequence[PlacedRun], estate: Estate, *, is_wide: bool
) -> int:
    """For how many runs a limit on each must make room."""
    dag, entry = launch.dag, launch.entry
    binds = (is_wide and dag.version > 1) or any(it.max_active_tis_per_dagrun for it in dag.tasks)
    if entry.max_runs == 1 or not binds:
        return entry.max_runs
    how = "a limit on each run is shared by as many runs as lately overlapped"
    estate.log.approximated(how, entry.place, entry.name)
    runs = (each.run for each in recent if each.is_on_time)
    ends = ((run.began, max(run.began, *map(run.end_of, run.attempts))) for run in runs)
    return max(peak_load([Span(entry, start, start, end) for start, end in ends]), 1)
