"""The tasks of a DAG as jobs: trigger rules, priorities, retries and mapped instances."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from math import inf, prod
from operator import or_
from statistics import mean, median

from restart_dask.formats.airflow.launches import RECENT_RUNS, DagLaunch
from restart_dask.formats.airflow.runs import START_UP_SECONDS, DagRun
from restart_dask.formats.airflow.serialized import Dag, Task, unwrapped
from restart_dask.formats.airflow.timetables import lifetime
from restart_dask.formats.estate.conditions import Completed, Condition, Failed, all_of, any_of
from restart_dask.formats.estate.definitions import Deadline, Estate, JobDefinition
from restart_dask.model.grouping import grouped
from restart_dask.model.history import Status

_AFTER_FAILURE = ("one_failed", "all_failed")
_AFTER_THE_FIRST = ("one_success", "one_done")
_DESPITE_FAILURE = ("all_done", "all_done_setup_success")
_DESPITE_SKIPS = (
    *_DESPITE_FAILURE,
    *("none_failed", "none_failed_min_one_success", "none_failed_or_skipped", "all_skipped"),
)
_AFTER_ALL = ("all_success", "none_skipped", "all_done_min_one_success")
_AT_ONCE = ("always", "dummy")


def add_tasks(launch: DagLaunch, runs_of_dag: Sequence[DagRun], estate: Estate) -> None:
    """A launch that has never happened takes its run times from the other `runs_of_dag`."""
    dag, recent = launch.dag, launch.recent
    conditions, weights = _conditions(launch), total_weights(dag)
    # Airflow leaves ties to its database, which tends to break them as it did before.
    for task in sorted(dag.tasks, key=lambda task: _usual_start(task, recent)):
        is_empty = task.is_empty or task.operator in ("EmptyOperator", "DummyOperator")
        job = JobDefinition(launch.name_of(task.task_id), launch.place, parent=launch)
        estate.jobs[job.name] = launch.jobs[task.task_id] = job
        job.kind, job.condition = "milestone" if is_empty else "work", conditions[task.task_id]
        job.zone, job.user = launch.zone, task.run_as_user or None
        job.end_by = (Deadline(task.sla, on_clock=False),) if task.sla else ()
        job.queue_priority = weights.get(task.task_id) or _recorded_weight(task, recent)
        if (task.start_date, task.end_date) != (dag.start_date, dag.end_date):
            job.days = lifetime(launch, dag, task, launch.runs)
        if not recent and (lengths := _successes(task.task_id, runs_of_dag[-RECENT_RUNS:])):
            job.runtime = median(lengths)
        estate.log.modelled("sensors" if task.is_sensor else "tasks")
        _add_retries(job, task, recent)
        _add_past(job, task, recent)
        _note_settings(job, task)
        is_mapped = task.is_mapped or (recent and task.task_id in recent[-1].widths)
        if is_mapped and task.task_id not in dag.looped:
            estate.log.modelled("mapped tasks")
            _add_copies(job, task, recent)
    for group in dag.groups:
        launch.unknown_settings(group.unread)
        names = map(launch.name_of, group.task_ids)
        if group.loop:
            how = "the first tasks of a loop stand for all its rounds but the last"
            estate.log.approximated(how, launch.place, *names)
            for job in filter(None, map(launch.jobs.get, group.task_ids)):
                job.unrunnable.append(f"the loop '{group.group_id}'")
        elif group.is_mapped:
            how = "in a mapped group, a task waits for every instance of the one before it"
            estate.log.approximated(how, launch.place, *names)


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


def _conditions(launch: DagLaunch) -> dict[str, Condition]:
    dag, runs = launch.dag, launch.runs
    recoveries = (task.task_id for task in dag.tasks if task.trigger_rule in _AFTER_FAILURE)
    downstream = {task.task_id: task.downstream for task in dag.tasks}
    through_recoveries = {it: dag.upstream.get(it, []) for it in _reached(recoveries, downstream)}
    skippable = behind_branches(dag)

    def condition(rule: str, before: list[str]) -> Condition:
        if not before or rule in _AT_ONCE:
            return all_of(())
        if rule in _AFTER_FAILURE:
            return any_of(Failed(launch.name_of(name)) for name in before)
        if rule in _AFTER_THE_FIRST and _can_race(before, skippable, runs):
            return any_of(Completed(launch.name_of(name)) for name in before)
        if rule in (*_DESPITE_SKIPS, *_AFTER_THE_FIRST):
            # A recovery task is skipped only once all that it watches has ended.
            watched = _reached(before, through_recoveries)
            return all_of(Completed(launch.name_of(name), "met") for name in watched)
        return all_of(Completed(launch.name_of(name)) for name in before)

    return {t.task_id: condition(t.trigger_rule, dag.upstream[t.task_id]) for t in dag.tasks}


def _can_race(tasks: list[str], skippable: set[str], runs: Sequence[DagRun]) -> bool:
    """Of the sides of a branch only one runs, and one that is skipped is no success."""
    return skippable.isdisjoint(tasks) or any(len(run.attempts.keys() & tasks) > 1 for run in runs)


def total_weights(dag: Dag) -> dict[str, int]:
    """Each task's own weight plus those of all tasks after it, or before it, by its rule."""
    bits = {name: 1 << at for at, name in enumerate(dag.upstream)}
    upstream, downstream = dict(bits), dict(bits)
    edges = [(before, name) for name, own in dag.upstream.items() for before in own]
    for before, name in edges:
        upstream[name] |= upstream[before]
    for before, name in reversed(edges):
        downstream[before] |= downstream[name]
    relatives = {"absolute": bits, "upstream": upstream, "downstream": downstream}
    weighing = grouped((task.priority_weight, bits[task.task_id]) for task in dag.tasks)
    sets = [(weight, reduce(or_, own)) for weight, own in weighing.items()]
    return {
        task.task_id: sum(weight * (own & rule[task.task_id]).bit_count() for weight, own in sets)
        for task in dag.tasks
        if (rule := relatives.get(task.weight_rule))
    }


def _recorded_weight(task: Task, runs: Sequence[DagRun]) -> int:
    """For a weight rule of the site's own."""
    weights = (run.weights.get(task.task_id) for run in reversed(runs))
    return next((weight for weight in weights if weight is not None), task.priority_weight)


def _usual_start(task: Task, runs: Sequence[DagRun]) -> float:
    own = ((run.attempts.get(task.task_id), run) for run in runs)
    return median([tries[0].start - run.began for tries, run in own if tries] or [inf])


def _add_retries(job: JobDefinition, task: Task, runs: Sequence[DagRun]) -> None:
    # The site's default is not serialized. Clearing a task raises its `max_tries`.
    given = (run.max_tries.get(task.task_id) for run in runs[-3:])
    recorded = min((tries for tries in given if tries is not None), default=0)
    job.retries = max(recorded if task.retries is None else task.retries, 0)
    if job.retries:
        job.retry_delay = task.retry_delay
    if job.retries and task.retry_exponential_backoff:
        job.retry_delay = min(2 * task.retry_delay, task.max_retry_delay or inf)
        job.approximated("under exponential backoff, each retry waits as long as the first may")
    if task.execution_timeout and not task.is_sensor:
        # A try's recorded time includes its start-up, and its timeout does not.
        limit, lengths = task.execution_timeout, _successes(task.task_id, runs)
        spared = (int(length) + 1 for length in lengths if length < limit + START_UP_SECONDS)
        job.timeout = max([limit, *spared])


def _add_past(job: JobDefinition, task: Task, runs: Sequence[DagRun]) -> None:
    if not (task.depends_on_past or task.wait_for_downstream):
        return
    setting = "wait_for_downstream" if task.wait_for_downstream else "depends_on_past"
    job.unrunnable.append(f"{setting}=True")
    lasts = [run.attempts[task.task_id][-1] for run in runs if task.task_id in run.attempts][-1:]
    failures = (Status.FAILED, Status.KILLED)
    job.hold = any(last.status in failures and not last.retries_left for last in lasts)
    fate = "holds the task, as its last run failed" if job.hold else "is taken to be met"
    job.approximated(f"`{setting}` {fate}")


def _add_copies(job: JobDefinition, task: Task, runs: Sequence[DagRun]) -> None:
    counts = [run.widths[task.task_id] for run in runs if task.task_id in run.widths]
    job.unrunnable.append("the arguments of each mapped instance")
    if written := _written_count(task):
        job.copies = written
    elif counts:
        job.copies, optional = max(counts), range(min(counts), max(counts))
        job.copy_chances = tuple(round(mean(n > index for n in counts), 3) for index in optional)
    else:
        job.approximated("no run shows how many instances a mapped task has, so it has one")


def _written_count(task: Task) -> int:
    """The number of instances; 0 unless the DAG lists their arguments."""
    given = task.expand_input if isinstance(task.expand_input, dict) else {}
    value = unwrapped(given.get("value"))
    lists = [unwrapped(each) for each in value.values()] if isinstance(value, dict) else [value]
    return prod(len(each) if isinstance(each, list) else 0 for each in lists)


def _note_settings(job: JobDefinition, task: Task) -> None:
    rule = task.trigger_rule
    if rule not in (*_AFTER_FAILURE, *_AFTER_THE_FIRST, *_DESPITE_SKIPS, *_AFTER_ALL, *_AT_ONCE):
        job.unsupported(f"the trigger rule '{rule}' is taken as all_success")
    elif rule not in ("all_success", "one_success", *_AT_ONCE):
        job.unrunnable.append(f"trigger_rule={rule}")
    if task.has_retry_policy:
        job.unsupported("a `retry_policy` is left out")
    for dep in task.deps:
        if not dep.startswith("airflow.ti_deps."):
            job.unsupported(f"the dependency rule {dep} is taken to be met")
    job.unknown_settings(task.unread)
    placement = ("executor", "executor_config", "resources")
    job.unrunnable += [key for key in placement if getattr(task, key)]
    job.unrunnable += [f"queue={task.queue}"] * (task.queue != "default")
