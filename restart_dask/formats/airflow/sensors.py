"""What a sensor waits for: a job of the batch, work that the batch set off, or an input.

An input arrives by the clock, however late its sensor starts. Work that the batch set off takes
its time from the start, so a delay before it is passed on.
"""

import re
from collections.abc import Sequence
from statistics import median

from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.runs import DagRun
from restart_dask.formats.airflow.serialized import Task
from restart_dask.formats.estate.conditions import Completed, all_of
from restart_dask.formats.estate.dates import NO_DAY
from restart_dask.formats.estate.definitions import JobDefinition
from restart_dask.formats.estate.times import DAY
from restart_dask.model.history import Status

Links = dict[str, list[str]]
"""The tasks that only wait for jobs of the batch, each with those jobs."""

_BY_THE_CLOCK = re.compile(r"(Time|TimeDelta|DayOfWeek)Sensor")
_FIXED_WAIT = re.compile(r"^WaitSensor")
_OWN_WORK = re.compile(
    "Job|Step|Run|Batch|Execution|Cluster|Pipeline|Workflow|Build|Training|Tuning|Transform"
    "|Crawler|Operation|Statement|Status|TaskState|TaskCompleted|Endpoint|Notebook|Session"
    "|Athena|Emr|Livy|Spark|Airbyte|Fivetran|Dataflow|Dataform|Databricks"
)
"""Words in the names of the providers' sensors that follow a submitted job."""
_BY_A_PERSON = re.compile("HITL|^ApprovalOperator")
_FEWEST_RUNS = 5
_STEADIER = 2
"""How many times steadier a sensor's length or its end must be for history to decide."""


def add_sensors(launches: Sequence[DagLaunch]) -> Links:
    """Settle the kind of each task that waits. All launches must have their jobs."""
    first = {launch.dag.dag_id: launch for launch in reversed(launches)}
    links: Links = {}
    for launch in launches:
        if caller := launch.caller:
            _call(caller.launch, caller.launch.jobs[caller.task.task_id], launch)
            links[caller.name] = list(map(launch.name_of, launch.dag.by_id))
        for task in filter(_waits, launch.dag.tasks):
            job, other = launch.jobs[task.task_id], first.get(task.external_dag_id)
            if other and (targets := _targets(task, other)) and _can_pair(task, launch, other):
                links[job.name] = list(map(other.name_of, targets))
                _link(task, launch, targets, other)
            else:
                _classify(job, task, launch)
    return links


def _waits(task: Task) -> bool:
    return task.is_sensor or _BY_A_PERSON.search(task.operator) is not None


def _call(launch: DagLaunch, caller: JobDefinition, called: DagLaunch) -> None:
    """A DAG that is awaited takes the place of the task that triggers it."""
    called.parent, called.condition, called.triggered = launch, caller.condition, False
    called.limit_days(caller.days)
    caller.kind, caller.fixed, caller.condition = "milestone", True, Completed(called.name)


def _targets(task: Task, other: DagLaunch) -> list[str]:
    """The tasks that an `ExternalTaskSensor` awaits; none if some are not in their DAG."""
    dag = other.dag
    if group := task.external_task_group_id:
        members = [name for each in dag.groups if each.group_id == group for name in each.task_ids]
        return members or [name for name in dag.by_id if name.startswith(f"{group}.")]
    named = [name for name in task.external_task_ids or [task.external_task_id] if name]
    return (named or list(dag.by_id)) if all(name in dag.by_id for name in named) else []


def _can_pair(task: Task, launch: DagLaunch, other: DagLaunch) -> bool:
    """A task in the midst of a repeating DAG can only await the other's run of the same number."""
    is_first = not launch.dag.upstream[task.task_id]
    return is_first or launch.runs_a_day == 1 or other.runs_a_day in (1, launch.runs_a_day)


def _link(task: Task, launch: DagLaunch, targets: list[str], other: DagLaunch) -> None:
    """Make a sensor wait for its `targets` in the `other` DAG."""
    sensor, dag = launch.jobs[task.task_id], other.dag.dag_id
    sensor.kind, sensor.fixed = "milestone", True
    ends = {run.date: max(map(run.end_of, targets)) for run in other.runs[::-1] if run.is_on_time}
    passes = ((it.end_of(task.task_id), ends.get(it.date)) for it in launch.runs if it.is_on_time)
    early = [passed < ended for passed, ended in passes if passed and ended]
    if 2 * sum(early) > len(early):
        how = f"history shows that the sensor awaits an earlier night of '{dag}'"
    elif other.days == NO_DAY:
        how, sensor.hold = f"the sensor awaits '{dag}', which does not run, so it is held", True
    else:
        how = f"`execution_delta` is not stored; the sensor awaits '{dag}' on the nights it runs"
        is_partial = task.external_task_ids or task.external_task_id or task.external_task_group_id
        names = map(other.name_of, targets) if is_partial else [other.name]
        # Where two DAGs sense each other, the earlier one must mean an earlier night.
        sensor.condition = all_of([sensor.condition, *(Completed(n, "passes", 1) for n in names)])
    sensor.approximated(how)


def _classify(job: JobDefinition, task: Task, launch: DagLaunch) -> None:
    job.unrunnable.append(f"the condition of its {task.operator or 'sensor'}")
    if task.external_dag_id:
        what = f"what it awaits in '{task.external_dag_id}' cannot be told, so it is an input"
        job.note("unsupported", what)
    before = (launch.dag.by_id[name] for name in launch.dag.upstream[task.task_id])
    if _FIXED_WAIT.search(task.operator):
        job.fixed = True
    elif task.external_dag_id or _BY_THE_CLOCK.search(task.operator):
        job.kind = "wait"
    elif all(each.is_sensor for each in before) or not _watches_own_work(task, launch.runs):
        job.kind = "wait"
        job.assumed("these sensors wait for inputs that arrive by the clock; see `external`")
    else:
        job.assumed("these sensors follow work that the batch set off; see `external`")


def _watches_own_work(task: Task, runs: Sequence[DagRun]) -> bool:
    """As the sensor's start varies, either its length stays the same or its end does."""
    spans = [
        (tries[0].start - each.date.toordinal() * DAY, tries[-1].end - tries[0].start)
        for each in runs
        if each.is_on_time and not each.repeat and (tries := each.attempts.get(task.task_id))
        if tries[-1].end and tries[-1].status == Status.SUCCESS
    ]
    if len(spans) >= _FEWEST_RUNS:
        starts, lengths = (_spread(column) for column in zip(*spans, strict=True))
        ends = _spread([start + length for start, length in spans])
        # One that finds its input there has a steady length too, but hardly any.
        if _STEADIER * lengths < ends and median(length for _, length in spans) > starts:
            return True
        if _STEADIER * ends < lengths:
            return False
    return task.pulls_xcom or _OWN_WORK.search(task.operator) is not None


def _spread(values: Sequence[float]) -> float:
    """The median absolute deviation."""
    middle = median(values)
    return median(abs(value - middle) for value in values)
