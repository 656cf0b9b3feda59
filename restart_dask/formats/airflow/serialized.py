"""The latest version of each serialized DAG. Airflow leaves out what has its default value."""

import datetime as dt
import zlib
from collections.abc import Iterator
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator

from restart_dask.formats.airflow import keys
from restart_dask.formats.airflow.database import Database, document, seconds
from restart_dask.formats.files import LARGEST_TEXT
from restart_dask.model.errors import InputError
from restart_dask.model.grouping import grouped
from restart_dask.model.overlay import validated

DEFAULT_LIMIT = 16
"""Airflow's own for a DAG's active tasks, and for its active runs."""


def unwrapped(value: Any) -> Any:
    """A value without the envelope that names its Python type."""
    return value.get("__var", value.get("__data__", value)) if isinstance(value, dict) else value


def _either(*names: str, default: Any = None) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


_T = TypeVar("_T")
_Listed = Annotated[list[_T], BeforeValidator(lambda it: it if isinstance(it, list) else [it])]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Timestamp = Annotated[float, Field(ge=-6e10, le=2.6e11)]


class _Serialized(BaseModel, defer_build=True):
    inert: ClassVar[frozenset[str]]

    unread: list[str] = []
    """The keys that are neither fields, nor inert, nor an operator's own arguments."""

    @classmethod
    @cache
    def known_keys(cls) -> frozenset[str]:
        aliases = (field.validation_alias for field in cls.model_fields.values())
        return cls.inert.union(cls.model_fields, *(getattr(it, "choices", ()) for it in aliases))

    @model_validator(mode="before")
    @classmethod
    def _plain(cls, written: Any) -> Any:
        """A mapped task keeps its settings in `partial_kwargs`."""
        own = unwrapped(written)
        if not isinstance(own, dict):
            return own
        others = own.keys() - cls.known_keys() - set(own.get("template_fields") or ())
        given = own | (own.get("partial_kwargs") or {})
        plain = {key: unwrapped(value) for key, value in given.items() if value is not None}
        return plain | {"unread": sorted(key for key in others if own[key] is not None)}


class Task(_Serialized):
    """One operator of a DAG."""

    inert = keys.INERT_IN_TASK

    task_id: str
    operator: str = _either("task_type", "_task_type", default="")
    template_fields: list[str] = []
    downstream: list[str] = _either("downstream_task_ids", "_downstream_task_ids", default=[])
    trigger_rule: str = "all_success"
    deps: list[str] = []
    start_date: Timestamp | None = None
    end_date: Timestamp | None = None
    sla: Seconds | None = None
    depends_on_past: bool = False
    wait_for_downstream: bool = False
    outlets: _Listed[Any] = []

    retries: int | None = None
    retry_delay: Seconds = 300.0
    retry_exponential_backoff: float = 0.0
    max_retry_delay: Seconds | None = None
    has_retry_policy: bool = False
    execution_timeout: Seconds | None = None

    pool: str = "default_pool"
    pool_slots: int = 1
    priority_weight: int = 1
    weight_rule: str = "downstream"
    max_active_tis_per_dag: int | None = _either("max_active_tis_per_dag", "task_concurrency")
    max_active_tis_per_dagrun: int | None = None
    queue: str = "default"
    executor: Any = None
    executor_config: Any = None
    resources: Any = None
    run_as_user: str | None = None

    is_empty: bool = _either("_is_empty", "_is_dummy", default=False)
    is_mapped: bool = _either("_is_mapped", "_needs_expansion", default=False)
    expand_input: Any = _either("expand_input", "op_kwargs_expand_input")
    can_skip: bool = _either("_can_skip_downstream", default=False)
    is_marked_sensor: bool = _either("_is_sensor", default=False)
    reschedule: bool = False
    mode: Any = None
    deferrable: bool | str = _either("deferrable", "start_from_trigger", default=False)
    external_dag_id: str = ""
    external_task_id: str = ""
    external_task_ids: _Listed[str] = []
    external_task_group_id: str = ""
    trigger_dag_id: str = ""
    wait_for_completion: bool | str = False
    pulls_xcom: bool = False
    """Whether an argument comes from another task's result."""

    @property
    def is_sensor(self) -> bool:
        rescheduling = any(dep.endswith("ReadyToRescheduleDep") for dep in self.deps)
        return self.is_marked_sensor or rescheduling or "Sensor" in self.operator

    @property
    def is_rescheduled(self) -> bool:
        return self.reschedule or self.mode == "reschedule"

    @property
    def branches(self) -> bool:
        words = ("Branch", "ShortCircuit", "LatestOnly")
        return not self.is_sensor and (self.can_skip or any(w in self.operator for w in words))


class SerializedGroup(_Serialized):
    """A group of tasks, which may be mapped or be a loop."""

    inert = keys.INERT_IN_GROUP

    group_id: str = _either("_group_id", default="")
    children: dict[str, tuple[str, Any]] = {}
    is_mapped: bool = False
    loop: Any = None

    @cached_property
    def groups(self) -> list["SerializedGroup"]:
        """Those inside it, at any depth."""
        inner = (child for kind, child in self.children.values() if kind != "operator")
        own = (validated(SerializedGroup, child) for child in inner)
        return [each for group in own for each in (group, *group.groups)]

    @property
    def task_ids(self) -> list[str]:
        children = (child for each in (self, *self.groups) for child in each.children.values())
        return [str(child) for kind, child in children if kind == "operator"]


class Timetable(_Serialized):
    """When a DAG's runs are due."""

    inert = keys.INERT_IN_TIMETABLE

    kind: str = ""
    """The name of its class."""
    expressions: _Listed[str] = _either("expressions", "expression", default=[])
    timezone: Any = None
    delta: Any = None
    interval: Any = 0
    event_dates: list[dt.datetime] = []


class Dag(_Serialized):
    """A DAG as it was serialized, with what the table `dag` adds."""

    inert = keys.INERT_IN_DAG | {"schedule_interval", "dataset_triggers"}

    dag_id: str = _either("dag_id", "_dag_id", default=...)
    version: int = 1
    tasks: list[Task] = []
    task_group: SerializedGroup | None = _either("task_group", "_task_group")
    timetable: Timetable
    timezone: Any = None
    assets: Any = None
    """Its condition on assets, if it has one."""
    is_gated: bool = False
    """Whether the assets hold the timetable's runs back, and start none of their own."""
    start_date: Timestamp | None = None
    end_date: Timestamp | None = None
    max_active_tasks: int = _either(
        "max_active_tasks", "_max_active_tasks", "_concurrency", "site_tasks", default=DEFAULT_LIMIT
    )
    max_active_runs: int = _either("max_active_runs", "site_runs", default=DEFAULT_LIMIT)
    dagrun_timeout: Seconds | None = None
    deadline: _Listed[Any] = []
    fail_fast: bool = False
    is_subdag: bool = False
    is_gone: bool = False
    is_paused: bool = False
    """Also where it is draining, or its file no longer imports: no run is made."""
    next_due: float | None = None

    @cached_property
    def upstream(self) -> dict[str, list[str]]:
        """The tasks that each waits for. Each comes after them."""
        waits = grouped((later, task.task_id) for task in self.tasks for later in task.downstream)
        upstream = {name: waits.get(name, []) for name in self.by_id}
        try:
            return {name: upstream[name] for name in TopologicalSorter(upstream).static_order()}
        except CycleError as error:
            cycle = " -> ".join(error.args[1][:50])
            raise InputError(f"the tasks of '{self.dag_id}' form a cycle: {cycle}") from None

    @cached_property
    def by_id(self) -> dict[str, Task]:
        return {task.task_id: task for task in self.tasks}

    @property
    def groups(self) -> list[SerializedGroup]:
        return self.task_group.groups if self.task_group else []

    @cached_property
    def looped(self) -> set[str]:
        """The tasks whose instances are the rounds of a loop."""
        return {name for group in self.groups if group.loop for name in group.task_ids}


def latest_dags(database: Database) -> Iterator[Dag]:
    """In the order of their names."""
    columns = ("dag_id", "data", "data_compressed", "created_at last_updated")
    latest: dict[str, Any] = {}
    for row in database.rows("serialized_dag", *columns):
        if (seconds(row.created_at) or 0) >= (seconds(latest.get(row.dag_id, row).created_at) or 0):
            latest[row.dag_id] = row
    states = _states(database)
    for name, row in sorted(latest.items()):
        try:
            dag = validated(Dag, _flattened(row) | states.get(name, {}))
            _ = dag.groups
        except (zlib.error, ValueError, TypeError, KeyError, AttributeError, RecursionError) as why:
            problem = why if isinstance(why, InputError) else "it is not the JSON of a DAG"
            raise InputError(f"the serialized DAG '{name}' cannot be read: {problem}") from None
        yield dag


def _states(database: Database) -> dict[str, dict[str, Any]]:
    """A limit that is the site's default is not serialized, but is in this table."""
    stops = ("is_paused", "is_draining", "has_import_errors")
    others = ("is_stale", "is_active", "max_active_tasks", "max_active_runs")
    return {
        row.dag_id: {
            "is_paused": any(getattr(row, column) for column in stops),
            "is_gone": bool(row.is_stale) or row.is_active in (False, 0),
            "site_tasks": row.max_active_tasks or None,
            "site_runs": row.max_active_runs or None,
            "next_due": seconds(row.next_dagrun_create_after),
        }
        for row in database.rows("dag", "dag_id", *stops, *others, "next_dagrun_create_after")
    }


def _flattened(row: Any) -> dict[str, Any]:
    """The keys of a `Dag`, from wherever each release has them."""
    packed = row.data_compressed
    whole = document(zlib.decompressobj().decompress(packed, LARGEST_TEXT) if packed else row.data)
    dag, defaults = whole["dag"], (whole.get("client_defaults") or {}).get("tasks", {})
    outer = dag.get("timetable") or _as_timetable(dag.get("schedule_interval"))
    own = dict(outer.get("__var") or {})
    conditions = [own.pop(key, None) for key in ("asset_condition", "dataset_condition")]
    inner = own.get("timetable") or outer | {"__var": own}
    found = {
        "version": whole.get("__version"),
        "timetable": inner["__var"] | {"kind": inner.get("__type", "").rpartition(".")[2]},
        # The envelope keeps the condition's own, which says whether it is an `any` or an `all`.
        "assets": {"__var": next(filter(None, (*conditions, dag.get("dataset_triggers"))), None)},
        "is_gated": "AndTime" in outer.get("__type", ""),
        "tasks": [
            defaults | unwrapped(task) | {"pulls_xcom": _pulls_xcom(unwrapped(task))}
            for task in dag.get("tasks", ())
        ],
    }
    return dict(dag) | found


def _as_timetable(schedule_interval: Any) -> dict[str, Any]:
    """Up to Airflow 2.10, a DAG may give only this."""
    written = unwrapped(schedule_interval)
    if written in (None, "@once", "Dataset"):
        return {}
    kind, key = ("Cron", "expression") if isinstance(written, str) else ("Delta", "delta")
    return {"__type": f"{kind}DataIntervalTimetable", "__var": {key: written}}


def _pulls_xcom(task: dict[str, Any]) -> bool:
    return any("xcom" in str(task.get(key)).lower() for key in task.get("template_fields") or ())
