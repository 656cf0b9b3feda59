"""The latest version of each serialized DAG. Airflow leaves out what has its default value."""

import json
import zlib
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from restart_dask.formats.airflow.database import Database, seconds
from restart_dask.formats.files import LARGEST_TEXT
from restart_dask.model.errors import InputError
from restart_dask.model.overlay import first_problem


def unwrapped(value: Any) -> Any:
    """A value without the envelope that names its Python type."""
    return value.get("__var", value.get("__data__", value)) if isinstance(value, dict) else value


def _either(*names: str, default: Any) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Seconds = Annotated[float, Field(ge=0, le=1e9)]


class _Serialized(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _plain(cls, written: Any) -> Any:
        """A mapped task keeps its settings in `partial_kwargs`."""
        keys = unwrapped(written)
        if not isinstance(keys, dict):
            return keys
        keys = keys | (keys.get("partial_kwargs") or {})
        return {key: unwrapped(value) for key, value in keys.items() if value is not None}


class Task(_Serialized):
    task_id: str
    operator: str = _either("task_type", "_task_type", default="")
    downstream: list[str] = _either("downstream_task_ids", "_downstream_task_ids", default=[])
    trigger_rule: str = "all_success"
    retries: int = 0
    pool: str = "default_pool"
    pool_slots: int = 1
    execution_timeout: Seconds | None = None
    sla: Seconds | None = None
    depends_on_past: bool = False
    is_empty: bool = _either("_is_empty", "_is_dummy", default=False)
    is_mapped: bool = _either("_is_mapped", "_needs_expansion", default=False)
    is_marked_sensor: bool = _either("_is_sensor", default=False)
    can_skip: bool = _either("_can_skip_downstream", default=False)
    external_dag_id: str = ""
    external_task_id: str = ""
    external_task_ids: Annotated[list[str], BeforeValidator(_listed)] = []
    external_task_group_id: str = ""
    trigger_dag_id: str = ""
    wait_for_completion: bool | str = False

    @property
    def is_sensor(self) -> bool:
        return self.is_marked_sensor or "Sensor" in self.operator

    @property
    def branches(self) -> bool:
        return self.can_skip or any(w in self.operator for w in ("Branch", "ShortCircuit"))


class Dag(_Serialized):
    dag_id: str = _either("dag_id", "_dag_id", default=...)
    tasks: list[Task] = []
    timetable: dict[str, Any] = {}
    timetable_type: str = ""
    schedule_interval: Any = None
    """What stands for the timetable up to Airflow 2.10, where the DAG gives only this."""
    timezone: Any = None
    max_active_tasks: int = _either("max_active_tasks", "_max_active_tasks", default=16)
    dagrun_timeout: Seconds | None = None
    deadline: Annotated[list[Any], BeforeValidator(_listed)] = []


def latest_dags(database: Database) -> list[Dag]:
    columns = ("dag_id", "data", "data_compressed", "created_at last_updated")
    latest: dict[str, Any] = {}
    for row in database.rows("serialized_dag", *columns):
        earlier = latest.setdefault(row.dag_id, row)
        if (seconds(row.created_at) or 0) >= (seconds(earlier.created_at) or 0):
            latest[row.dag_id] = row
    return [_dag(name, latest[name].data, latest[name].data_compressed) for name in sorted(latest)]


def _dag(name: str, data: Any, compressed: bytes | None) -> Dag:
    try:
        if compressed:
            data = zlib.decompressobj().decompress(compressed, LARGEST_TEXT)
        document = json.loads(data) if isinstance(data, str | bytes) else data
        dag, defaults = document["dag"], (document.get("client_defaults") or {}).get("tasks", {})
        tasks = [defaults | unwrapped(task) for task in dag.get("tasks", ())]
        kind = (dag.get("timetable") or {}).get("__type", "")
        return Dag.model_validate(dag | {"tasks": tasks, "timetable_type": kind})
    except ValidationError as error:
        problem = str(first_problem(error))
    except (zlib.error, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        problem = "it is not the JSON of a DAG"
    raise InputError(f"the serialized DAG '{name}' cannot be read: {problem}")
