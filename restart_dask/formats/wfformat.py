"""WfFormat 1.5, in which WfCommons publishes real workflow executions."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from restart_dask.formats.source import Source
from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.job import Job
from restart_dask.model.overlay import Overlay, first_problem
from restart_dask.model.part import Duration, Name


class _Entry(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


class _Task(_Entry):
    id: Name
    parents: list[str] = Field(default_factory=list)
    children: list[str] = Field(default_factory=list)
    runtime: Duration | None = Field(None, alias="runtimeInSeconds")


class _Tasks(_Entry):
    tasks: list[_Task] = Field(default_factory=list)


class _Workflow(_Entry):
    specification: _Tasks
    execution: _Tasks = Field(default_factory=_Tasks)


class _Instance(_Entry):
    name: str | None = None
    workflow: _Workflow


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "workflow" in document and "jobs" not in document


def read(document: dict[str, Any]) -> Source:
    """Each task becomes a job named by its `id`, since `name` repeats."""
    if isinstance(document["workflow"], dict) and "specification" not in document["workflow"]:
        version = document.get("schemaVersion", "unknown")
        raise InputError(f"WfFormat {version} has no workflow.specification; convert it to 1.5")
    try:
        instance = _Instance.model_validate(document)
    except ValidationError as error:
        raise first_problem(error) from None
    tasks = _by_id(instance.workflow.specification, "specification")
    runs = _by_id(instance.workflow.execution, "execution")
    # An edge may be written at either end.
    parents = {name: list(task.parents) for name, task in tasks.items()}
    for name, task in tasks.items():
        for child in task.children:
            parents[_known(child, tasks, f"a child of '{name}'")].append(name)
    runtimes = {_known(name, tasks, "an executed task"): run.runtime for name, run in runs.items()}
    jobs = {
        name: Job(after=tuple(dict.fromkeys(after)), runtime=runtimes.get(name))
        for name, after in parents.items()
    }
    return Source(Overlay(name=instance.name, jobs={**jobs}))


def _by_id(section: _Tasks, title: str) -> dict[str, _Task]:
    tasks: dict[str, _Task] = {}
    for index, task in enumerate(section.tasks):
        if tasks.setdefault(task.id, task) is not task:
            raise InputError(f"duplicate id '{task.id}'", keys=("workflow", title, "tasks", index))
    return tasks


def _known(name: str, tasks: dict[str, _Task], role: str) -> str:
    if name not in tasks:
        raise InputError(
            f"'{name}', {role}, is not in the specification{did_you_mean(name, tasks)}"
        )
    return name
