"""WfFormat 1.5, in which WfCommons publishes real workflow executions."""

from typing import Any

from pydantic import AliasPath, BaseModel, Field

from restart_dask.formats.source import Source
from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.job import Job
from restart_dask.model.overlay import Overlay, validated
from restart_dask.model.part import Duration, Name


class _Task(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    id: Name
    parents: list[str] = []
    children: list[str] = []
    runtime: Duration | None = Field(None, alias="runtimeInSeconds")


class _Section(BaseModel, defer_build=True):
    tasks: list[_Task] = []


class _Instance(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    name: str | None = None
    tasks: list[_Task] = Field(validation_alias=AliasPath("workflow", "specification", "tasks"))
    execution: _Section | None = Field(None, validation_alias=AliasPath("workflow", "execution"))


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "workflow" in document and "jobs" not in document


def read(document: dict[str, Any]) -> Source:
    """Each task becomes a job named by its `id`, since `name` repeats."""
    if isinstance(document["workflow"], dict) and "specification" not in document["workflow"]:
        version = document.get("schemaVersion", "unknown")
        raise InputError(f"WfFormat {version} has no workflow.specification; convert it to 1.5")
    instance = validated(_Instance, document)
    tasks = _by_id(instance.tasks, "specification")
    runs = _by_id(instance.execution.tasks if instance.execution else [], "execution")
    # An edge may be written at either end.
    parents = {name: list(task.parents) for name, task in tasks.items()}
    for name, task in tasks.items():
        for child in task.children:
            parents[_known(child, tasks, f"a child of '{name}'")].append(name)
    runtimes = {_known(name, tasks, "an executed task"): run.runtime for name, run in runs.items()}
    jobs = {it: Job(after=(*dict.fromkeys(parents[it]),), runtime=runtimes.get(it)) for it in tasks}
    return Source(Overlay(name=instance.name, jobs={**jobs}))


def _by_id(section: list[_Task], title: str) -> dict[str, _Task]:
    tasks: dict[str, _Task] = {}
    for index, task in enumerate(section):
        if tasks.setdefault(task.id, task) is not task:
            raise InputError(f"duplicate id '{task.id}'", keys=("workflow", title, "tasks", index))
    return tasks


def _known(name: str, tasks: dict[str, _Task], role: str) -> str:
    if name not in tasks:
        hint = did_you_mean(name, tasks)
        raise InputError(f"'{name}', {role}, is not in the specification{hint}")
    return name
