"""The tasks of a DAG as entries: trigger rules, priorities, retries and mapped instances."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf, prod
from statistics import mean, median

from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.runs import START_UP_SECONDS, DagRun
from restart_dask.formats.airflow.serialized import Dag, Task, unwrapped
from restart_dask.formats.airflow.timetables import lifetime
from restart_dask.formats.estate.conditions import Completed, Condition, Failed, either, every
from restart_dask.formats.estate.days import EVERY_DAY
from restart_dask.formats.estate.entry import Due, Entry, Estate
from restart_dask.model.history import Status

RECENT_RUNS = 30
"""Settings change, so what history must tell of them is taken from so many runs."""

_AFTER_FAILURE = ("one_failed", "all_failed")
_AFTER_THE_FIRST = ("one_success", "one_done")
_DESPITE_FAILURE = ("all_done", "all_done_setup_success")
_DESPITE_SKIPS = (
    *_DESPITE_FAILURE,
    *("none_failed", "none_failed_min_one_success", "none_failed_or_skipped", "all_skipped"),
)
_AFTER_ALL = ("all_success", "none_skipped", "all_done_min_one_success")
_AT_ONCE = ("always", "dummy")


def add_tasks(launch: DagLaunch, runs: Sequence[DagRun], estate: Estate) -> None:
    """`runs` are those of this launch, oldest first."""
    dag, recent = launch.dag, runs[-RECENT_RUNS:]
    conditions, weights = _conditions(launch, runs), total_weights(dag)
    last_due = max((run.due or run.began for run in runs), default=None)
    # Airflow leaves ties to its database, which tends to break them as it did before.
    for task in sorted(dag.tasks, key=lambda task: _usual_start(task, recent)):
        name = launch.job(task.task_id)
        is_empty = task.is_empty or task.operator in ("EmptyOperator", "DummyOperator")
        entry = estate.entries[name] = Entry(
            name,
            launch.entry.place,
            "milestone" if is_empty else "work",
            launch.entry.name,
            conditions[task.task_id],
            zone=launch.entry.zone,
            end_by=(Due(task.sla, on_clock=False),) if task.sla else (),
            queue_priority=weights.get(task.task_id) or _recorded_weight(task, recent),
            user=task.run_as_user,
        )
        if (task.start_date, task.end_date) != (dag.start_date, dag.end_date):
            days = lifetime(launch.entry, dag, task, last_due)
            entry.days = None if days == EVERY_DAY else days
        estate.log.modelled("sensors" if task.is_sensor else "tasks")
        _add_retries(entry, task, recent, estate)
        _add_past(entry, task, recent, estate)
        _account_for(entry, task, estate)
        if task.task_id not in dag.looped:
            _add_copies(entry, task, recent, estate)
    for group in dag.groups:
        estate.check_keys(launch.entry, group.unread, ())
        if group.is_mapped or group.loop:
            how = (
                "the first tasks of a loop stand for all its rounds but the last"
                if group.loop
                else "in a mapped group, a task waits for every instance of the one before it"
            )
            estate.log.approximated(how, launch.entry.place, *map(launch.job, group.task_ids))
        for task_id in filter(dag.by_id.__contains__, group.task_ids if group.loop else ()):
            estate.entries[launch.job(task_id)].unsupported.append(f"the loop '{group.group_id}'")


def borrow_runtimes(launch: DagLaunch, runs: Sequence[DagRun], estate: Estate) -> None:
    """For a launch that has never happened, from the other runs of its DAG."""
    for task_id in launch.dag.by_id:
        if lengths := _successes(task_id, runs[-RECENT_RUNS:]):
            estate.entries[launch.job(task_id)].runtime = median(lengths)


def _successes(task_id: str, runs: Sequence[DagRun]) -> list[float]:
    tries = (each for run in runs for each in run.attempts.get(task_id, ()))
    return [each.length for each in tries if each.status == Status.SUCCESS]


def _reached(first: Iterable[str], neighbours: Mapping[str, list[str]]) -> list[str]:
    """These tasks, and all to which `neighbours` leads from them."""
    found = list(first)
    seen = set(found)
    for name in found:
        fresh = [other for other in neighbours.get(name, ()) if other not in seen]
        seen.update(fresh)
        found += fresh
    return found


def behind_branches(dag: Dag) -> set[str]:
    """The tasks that a branch or a short circuit may skip."""
    sides = (name for task in dag.tasks if task.branches for name in task.downstream)
    return set(_reached(sides, {task.task_id: task.downstream for task in dag.tasks}))


def _conditions(launch: DagLaunch, runs: Sequence[DagRun]) -> dict[str, Condition]:
    dag = launch.dag
    recoveries = (task.task_id for task in dag.tasks if task.trigger_rule in _AFTER_FAILURE)
    downstream = {task.task_id: task.downstream for task in dag.tasks}
    through_recoveries = {
        name: dag.upstream.get(name, []) for name in _reached(recoveries, downstream)
    }
    skippable = behind_branches(dag)

    def condition(rule: str, before: list[str]) -> Condition:
        if not before or rule in _AT_ONCE:
            return every(())
        if rule in _AFTER_FAILURE:
            return either(Failed(launch.job(name)) for name in before)
        if rule in _AFTER_THE_FIRST and _can_race(before, skippable, runs):
            return either(Completed(launch.job(name)) for name in before)
        if rule in (*_DESPITE_SKIPS, *_AFTER_THE_FIRST):
            # A recovery task is skipped only once all that it watches has ended.
            return every(
                Completed(launch.job(n), "met") for n in _reached(before, through_recoveries)
            )
        return every(Completed(launch.job(name)) for name in before)

    return {t.task_id: condition(t.trigger_rule, dag.upstream[t.task_id]) for t in dag.tasks}


def _can_race(tasks: list[str], skippable: set[str], runs: Sequence[DagRun]) -> bool:
    """Of the sides of a branch only one runs, and one that is skipped is no success."""
    if any(sum(name in run.attempts for name in tasks) > 1 for run in runs):
        return True
    return skippable.isdisjoint(tasks)


def total_weights(dag: Dag) -> dict[str, int]:
    """Each task's own weight plus those of all tasks after it, or before it, by its rule."""
    order = list(dag.upstream)
    bit = {name: 1 << at for at, name in enumerate(order)}
    with_weight: dict[int, int] = {}
    for task in dag.tasks:
        with_weight[task.priority_weight] = (
            with_weight.get(task.priority_weight, 0) | bit[task.task_id]
        )
    relatives = {rule: dict(bit) for rule in ("absolute", "upstream", "downstream")}
    for name in order:
        for before in dag.upstream[name]:
            relatives["upstream"][name] |= relatives["upstream"][before]
    for name in reversed(order):
        for before in dag.upstream[name]:
            relatives["downstream"][before] |= relatives["downstream"][name]
    return {
        task.task_id: sum(
            weight * (tasks & relatives[task.weight_rule][task.task_id]).bit_count()
            for weight, tasks in with_weight.items()
        )
        for task in dag.tasks
        if task.weight_rule in relatives
    }


def _recorded_weight(task: Task, runs: Sequence[DagRun]) -> int:
    """For a weight rule of the site's own."""
    weights = (run.settings.get(task.task_id, (None, None))[1] for run in reversed(runs))
    return next((weight for weight in weights if weight is not None), task.priority_weight)


def _usual_start(task: Task, runs: Sequence[DagRun]) -> float:
    own = ((run.attempts.get(task.task_id), run) for run in runs)
    return median([tries[0].start - run.began for tries, run in own if tries] or [inf])


def _add_retries(entry: Entry, task: Task, runs: Sequence[DagRun], estate: Estate) -> None:
    # The site's default is not serialized. Clearing a task raises its `max_tries`.
    given = (run.settings.get(task.task_id, (None, None))[0] for run in runs[-3:])
    recorded = min((tries for tries in given if tries is not None), default=0)
    entry.retries = max(recorded if task.retries is None else task.retries, 0)
    if entry.retries:
        entry.retry_delay = task.retry_delay
    if entry.retries and task.retry_exponential_backoff:
        entry.retry_delay = min(2 * task.retry_delay, task.max_retry_delay or inf)
        how = "under exponential backoff, each retry waits as long as the first may"
        estate.log.approximated(how, entry.place, entry.name)
    if task.execution_timeout and not task.is_sensor:
        # A try's recorded time includes its start-up, and its timeout does not.
        lengths, allowed = _successes(task.task_id, runs), task.execution_timeout + START_UP_SECONDS
        entry.timeout = max(
            [task.execution_timeout, *(int(at) + 1 for at in lengths if at < allowed)]
        )


def _add_past(entry: Entry, task: Task, runs: Sequence[DagRun], estate: Estate) -> None:
    if not (task.depends_on_past or task.wait_for_downstream):
        return
    setting = "wait_for_downstream" if task.wait_for_downstream else "depends_on_past"
    entry.unsupported.append(f"{setting}=True")
    last = next(
        (r.attempts[task.task_id][-1] for r in runs[::-1] if task.task_id in r.attempts), None
    )
    entry.hold = bool(
        last and last.status in (Status.FAILED, Status.KILLED) and not last.retries_left
    )
    fate = "holds the task, as its last run failed" if entry.hold else "is taken to be met"
    estate.log.approximated(f"`{setting}` {fate}", entry.place, entry.name)


def _add_copies(entry: Entry, task: Task, runs: Sequence[DagRun], estate: Estate) -> None:
    counts = [run.widths[task.task_id] for run in runs if task.task_id in run.widths]
    if not (task.is_mapped or (runs and task.task_id in runs[-1].widths)):
        return
    estate.log.modelled("mapped tasks")
    entry.unsupported.append("the arguments of each mapped instance")
    if written := _written_count(task):
        entry.copies = written
    elif counts:
        entry.copies, optional = max(counts), range(min(counts), max(counts))
        entry.copy_chances = tuple(round(mean(n > index for n in counts), 3) for index in optional)
    else:
        how = "no run shows how many instances a mapped task has, so it has one"
        estate.log.approximated(how, entry.place, entry.name)


def _written_count(task: Task) -> int:
    """The number of instances; 0 unless the DAG lists their arguments."""
    value = (
        unwrapped(task.expand_input.get("value")) if isinstance(task.expand_input, dict) else None
    )
    lists = [unwrapped(each) for each in value.values()] if isinstance(value, dict) else [value]
    return prod(len(each) if isinstance(each, list) else 0 for each in lists)


def _account_for(entry: Entry, task: Task, estate: Estate) -> None:
    rule = task.trigger_rule
    if rule not in (*_AFTER_FAILURE, *_AFTER_THE_FIRST, *_DESPITE_SKIPS, *_AFTER_ALL, *_AT_ONCE):
        estate.unsupported(f"the trigger rule '{rule}' is taken as all_success", entry)
    elif rule not in ("all_success", "one_success", *_AT_ONCE):
        entry.unsupported.append(f"trigger_rule={rule}")
    if task.has_retry_policy:
        estate.unsupported("a `retry_policy` is left out", entry)
    for dep in task.deps:
        if not dep.startswith("airflow.ti_deps."):
            estate.unsupported(f"the dependency rule {dep} is taken to be met", entry)
    estate.check_keys(entry, task.unread, ())
    placement = ("executor", "executor_config", "resources")
    entry.unsupported += [key for key in placement if getattr(task, key)]
    entry.unsupported += [f"queue={task.queue}"] * (task.queue != "default")
