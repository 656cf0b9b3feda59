"""The tasks of one DAG as entries, with their trigger rules as conditions."""

from collections.abc import Iterable

from restart_dask.formats.account import Account
from restart_dask.formats.airflow.serialized import Dag, Task
from restart_dask.formats.airflow.tries import job_name
from restart_dask.formats.estate.conditions import Condition, Ended, Failed, either, every
from restart_dask.formats.estate.entry import Due, Entry, Estate, Kind
from restart_dask.formats.source import Place

_AFTER_FAILURE = ("one_failed", "all_failed", "all_skipped")
_AFTER_THE_FIRST = ("one_success", "one_done")
_AFTER_ANY_END = (
    "all_done",
    "all_done_setup_success",
    "all_done_min_one_success",
    "none_failed",
    "none_failed_min_one_success",
    "none_failed_or_skipped",
)


def add_tasks(dag: Dag, estate: Estate, place: Place) -> None:
    upstream: dict[str, list[str]] = {task.task_id: [] for task in dag.tasks}
    for task in dag.tasks:
        for later in filter(upstream.__contains__, task.downstream):
            upstream[later].append(task.task_id)
    downstream = {task.task_id: task.downstream for task in dag.tasks}
    recoveries = [task.task_id for task in dag.tasks if task.trigger_rule in _AFTER_FAILURE]
    skippable = _reached(recoveries, downstream)
    through_skippable = {name: upstream.get(name, []) for name in skippable}
    limit = f"dag:{dag.dag_id}"
    estate.pool_sizes[limit] = dag.max_active_tasks
    for task in dag.tasks:
        name = job_name(dag.dag_id, task.task_id)
        entry = estate.entries[name] = Entry(name, place, _kind(task), dag.dag_id)
        entry.retries, entry.pools = max(task.retries, 0), {task.pool: task.pool_slots, limit: 1}
        entry.zone = estate.entries[dag.dag_id].zone
        entry.end_by = (Due(task.sla, on_clock=False),) if task.sla else ()
        before = upstream[task.task_id]
        if task.trigger_rule in _AFTER_ANY_END:
            # A recovery task is skipped only once all that it watches has ended.
            before = _reached(before, through_skippable)
        if before:
            names = [job_name(dag.dag_id, each) for each in before]
            entry.condition = _condition(task.trigger_rule, names)
        _account_for(task, entry, estate.account)


def _reached(first: Iterable[str], neighbours: dict[str, list[str]]) -> list[str]:
    found = list(first)
    seen = set(found)
    for name in found:
        fresh = [other for other in neighbours.get(name, ()) if other not in seen]
        seen.update(fresh)
        found += fresh
    return found


def _kind(task: Task) -> Kind:
    if task.is_empty or task.operator in ("EmptyOperator", "DummyOperator"):
        return "milestone"
    return "wait" if task.is_sensor else "work"


def _condition(rule: str, upstream: list[str]) -> Condition:
    if rule in _AFTER_FAILURE:
        return either(map(Failed, upstream))
    if rule in _AFTER_THE_FIRST:
        return either(map(Ended, upstream))
    if rule in _AFTER_ANY_END:
        return every(Ended(name, "met") for name in upstream)
    return every(() if rule in ("always", "dummy") else map(Ended, upstream))


def _account_for(task: Task, entry: Entry, account: Account) -> None:
    account.modelled("sensors" if task.is_sensor else "tasks")
    usual = ("all_success", "none_skipped", "always", "dummy")
    if task.trigger_rule not in (*usual, *_AFTER_FAILURE, *_AFTER_THE_FIRST, *_AFTER_ANY_END):
        what = f"the trigger rule '{task.trigger_rule}' is taken as all_success"
        account.unsupported(what, entry.place, entry.name)
    for applies, how in (
        (task.is_mapped, "a mapped task or loop is one job, from its first start to its last end"),
        (task.branches, "every branch is taken to run, and none to be skipped"),
        (task.depends_on_past, "`depends_on_past` is taken to be met"),
        (task.execution_timeout, "`execution_timeout` is not enforced: a long try is not killed"),
    ):
        if applies:
            account.approximated(how, entry.place, entry.name)
