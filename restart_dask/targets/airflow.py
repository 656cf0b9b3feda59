"""Airflow: a cluster policy that sets timeouts, retries and priorities without editing a DAG."""

import math
import shlex

from restart_dask.model.job import Job
from restart_dask.restarting.timeouts import Timeout
from restart_dask.targets.changes import ChangeSet

LATENCY = 3.0
"""Seconds from a timeout to the next try's start, besides the retry delay, on an idle site."""
_MOST_RETRIES = 20
_DAG = "dag:"
"""How the reader names the host that stands for a DAG's `max_active_tasks`."""

_TASK_POLICY = """

def task_policy(task):
    for key, value in TASKS.get(f"{task.dag_id}.{task.task_id}", {}).items():
        if key == "weight_rule":
            from airflow.task.priority_strategy import validate_and_load_priority_weight_strategy

            value = validate_and_load_priority_weight_strategy(value)
        setattr(task, key, value)"""
_DAG_POLICY = """

def dag_policy(dag):
    dag.max_active_tasks = MAX_ACTIVE_TASKS.get(dag.dag_id, dag.max_active_tasks)"""


def write(changes: ChangeSet) -> str:
    tasks = {
        name: _arguments(timeout, changes.job(name))
        for name, timeout in changes.choose_timeouts(_MOST_RETRIES, LATENCY).items()
    }
    for queue in changes.queues.values():
        for weight, name in enumerate(reversed(queue), start=1):
            priority = {"priority_weight": str(weight), "weight_rule": repr("absolute")}
            tasks[name] = tasks.get(name, {}) | priority
    dags = {it.removeprefix(_DAG): n for it, n in changes.slots.items() if it.startswith(_DAG)}
    for pool in (pool for pool in changes.slots if not pool.startswith(_DAG)):
        command = f"airflow pools set -- {shlex.quote(pool)} {changes.slots[pool]} DESCRIPTION"
        changes.say("", f"resize a pool: {command}")
    changes.by_hand(slots=False, queues=False)
    code = ["from datetime import timedelta", ""] * bool(changes.timeouts)
    if "" in tasks:
        changes.say("", "pass these arguments to the task's operator.")
        return changes.commented(*code, f"default_args = {_dict(tasks[''])}")
    if tasks:
        rows = (f"    {name!r}: {_dict(arguments)}," for name, arguments in tasks.items())
        code += ["TASKS = {", *rows, "}", _TASK_POLICY]
    if dags:
        code += ["", f"MAX_ACTIVE_TASKS = {dags!r}", _DAG_POLICY]
    if code:
        changes.say("", "add this to airflow_local_settings.py. Tasks are named DAG.TASK.")
    return changes.commented(*code)


def _arguments(timeout: Timeout, job: Job) -> dict[str, str]:
    """Python expressions, by the operator's argument."""
    return {
        "execution_timeout": f"timedelta(seconds={math.ceil(timeout.timeout * 1000) / 1000})",
        "retries": str(max(timeout.retries, job.retries)),
        "retry_delay": f"timedelta(seconds={timeout.retry_delay:.15g})",
    }


def _dict(expressions: dict[str, str]) -> str:
    return "{" + ", ".join(f"{key!r}: {value}" for key, value in expressions.items()) + "}"
