"""The slots that a task holds: of its pool, of its DAG, of its own limit, and of the whole site."""

from collections.abc import Sequence
from typing import Any

from restart_dask.formats.airflow import occupancy
from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.occupancy import Span, peak_load, recent_spans
from restart_dask.formats.airflow.serialized import Task
from restart_dask.formats.estate.definitions import Estate, JobDefinition
from restart_dask.formats.estate.pools import peak_bound
from restart_dask.model.grouping import grouped

SITE = "airflow"
"""The host whose slots are `parallelism`, or those of all workers if they have fewer."""
DEFAULT_PARALLELISM = 32

_DEFAULT_POOL = "default_pool"
_UNLIMITED = 10**9
_NEVER_DEFER = ("Bash", "Python", "Empty", "Docker", "SSH", "SQLExecuteQuery")
_RECENT_DAYS = 7
"""In which the site's limits are sought: each weekday once."""


def add_limits(launches: Sequence[DagLaunch], pools: Sequence[Any], estate: Estate) -> None:
    """Give each task its needs. `pools` are the rows of `slot_pool`. Sensors must be settled."""
    sizes = estate.pool_sizes
    sizes |= {row.pool: row.slots if row.slots >= 0 else _UNLIMITED for row in pools}
    counting_deferred = {row.pool for row in pools if row.include_deferred}
    # A task of a pool that does not exist is never scheduled.
    missing, unsure = 0 if _DEFAULT_POOL in sizes else _UNLIMITED, []
    for launch in launches:
        is_wide = _width(launch) > launch.dag.max_active_tasks
        runs_at_once = _runs_at_once(launch, is_wide=is_wide)
        for task in launch.dag.tasks:
            job = launch.jobs[task.task_id]
            is_link = job.kind == "milestone" and job.fixed
            if task.is_rescheduled or (job.kind == "milestone" and not is_link):
                continue
            sizes.setdefault(task.pool, missing)
            _add_needs(job, task, launch, runs_at_once, sizes)
            if defers := _defers(task, launch):
                _defer(job, counting_deferred, estate)
            elif is_link and (is_wide or task.pool != _DEFAULT_POOL):
                how = "the slot that a task holds while it pokes for another DAG is left out"
                job.approximated(how)
            if is_link:
                job.pools = {}
            elif defers is None:
                unsure.append(job)
    spans = occupancy.by_pool(recent_spans(launches, days=1))
    overrun = {pool for pool, own in spans.items() if peak_load(own, pool) > sizes[pool]}
    for job in (job for job in unsure if overrun.intersection(job.pools)):
        _defer(job, counting_deferred, estate)
        job.assumed("tasks that ran beyond their limits are taken to defer")
    _add_site_limits(launches, estate)


def _width(launch: DagLaunch) -> int:
    """At most so many tasks of one run are active."""
    waits = launch.dag.upstream.items()
    return peak_bound((task, before, launch.jobs[task].copies) for task, before in waits)


def _add_needs(
    job: JobDefinition, task: Task, launch: DagLaunch, runs_at_once: int, sizes: dict[str, int]
) -> None:
    dag = launch.dag
    # Airflow 2 limits the tasks of all runs of a DAG together, and Airflow 3 those of each.
    name, runs = (dag.dag_id, 1) if dag.version == 1 else (launch.name, runs_at_once)
    sizes[f"dag:{name}"] = dag.max_active_tasks * runs
    job.pools = {task.pool: max(task.pool_slots, 1), f"dag:{name}": 1}
    in_each_run = (task.max_active_tis_per_dagrun or 0) * runs_at_once
    limits = (task.max_active_tis_per_dag, in_each_run, job.copies * task.depends_on_past)
    if limit := min(filter(None, limits), default=None):
        own = f"task:{dag.dag_id}.{task.task_id}"
        sizes[own], job.pools[own] = limit, 1


def _defers(task: Task, launch: DagLaunch) -> bool | None:
    """None where neither the operator nor the rows of its tries tell."""
    if task.deferrable is True or task.operator.endswith("Async"):
        return True
    tries = (each for run in launch.recent for each in run.attempts.get(task.task_id, ()))
    if seen := [each.deferred for each in tries if each.deferred is not None]:
        return 2 * sum(seen) > len(seen)
    return False if not task.operator or any(it in task.operator for it in _NEVER_DEFER) else None


def _defer(job: JobDefinition, counting_deferred: set[str], estate: Estate) -> None:
    estate.log.modelled("deferred tasks")
    kept = (pool for pool in job.pools if pool in counting_deferred or pool.startswith("task:"))
    job.pools = {pool: job.pools[pool] for pool in kept}


def _runs_at_once(launch: DagLaunch, *, is_wide: bool) -> int:
    """For how many runs a limit on each must make room."""
    dag = launch.dag
    binds = (is_wide and dag.version > 1) or any(it.max_active_tis_per_dagrun for it in dag.tasks)
    if launch.max_runs == 1 or not binds:
        return launch.max_runs
    launch.approximated("a limit on each run is shared by as many runs as lately overlapped")
    runs = (run for run in launch.recent if run.is_on_time)
    ends = ((run.began, max(run.began, *map(run.end_of, run.attempts))) for run in runs)
    return max(peak_load([Span(launch, start, start, end) for start, end in ends]), 1)


def _add_site_limits(launches: Sequence[DagLaunch], estate: Estate) -> None:
    """Add a pool for `parallelism`, and one for each queue's workers, where they can run short.

    The database stores neither. Such a limit shows where tasks waited although their own pools had
    room, and whenever they did, the same large number of others ran.
    """
    tasks = ((task, each.jobs[task.task_id]) for each in launches for task in each.dag.tasks)
    active = [(task, job) for task, job in tasks if any(it.startswith("dag:") for it in job.pools)]
    queues = grouped((f"queue:{task.queue}", job) for task, job in active)
    groups = {SITE: [job for _, job in active]} | (queues if len(queues) > 1 else {})
    spans = list(recent_spans(launches, days=_RECENT_DAYS))
    held = occupancy.held_back(spans, estate.pool_sizes)
    most = sum(min(_width(each), each.dag.max_active_tasks) for each in launches)
    for pool, jobs in zip(groups, map(set, groups.values()), strict=True):
        own = [span for span in spans if span.job in jobs]
        size, waits = peak_load(own), [span.mid_wait for span in held if span.job in jobs]
        if 2 * (occupancy.load(own, waits) >= occupancy.NEARLY_FULL * size).sum() > len(waits):
            why = "history shows tasks waiting whenever so many ran"
        elif pool == SITE and most > max(size, DEFAULT_PARALLELISM):
            why = "the most that history shows" if size > DEFAULT_PARALLELISM else "the default"
            size = max(size, DEFAULT_PARALLELISM)
        else:
            continue
        estate.pool_sizes[pool] = size
        for job in jobs:
            job.pools[pool] = 1
        remark = f"the site's limits are not stored; the host '{pool}' has {size} slots: {why}"
        estate.log.assumed(remark, launches[0].place)
