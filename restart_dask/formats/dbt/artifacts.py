"""The parts of `manifest.json` and `run_results.json` that bear on time."""

import datetime as dt
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from restart_dask.formats.documents import parse_json
from restart_dask.formats.files import read_text, reporting
from restart_dask.model.errors import InputError
from restart_dask.model.overlay import first_problem
from restart_dask.model.part import Count, Duration

_RUNNING_COMMANDS = ("build", "run", "test", "seed", "snapshot", "retry", "clone")

Moment = Annotated[dt.datetime, AfterValidator(lambda at: at.replace(tzinfo=at.tzinfo or dt.UTC))]


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _Metadata(_Part):
    generated_at: Moment
    invocation_id: str | None = None
    project_name: str | None = None


class _Config(_Part):
    materialized: str | None = None
    enabled: bool = True


class Node(_Part):
    resource_type: str = "unit_test"
    config: _Config = Field(default_factory=_Config)
    tags: list[str] = Field(default_factory=list)
    index: int | None = None

    @property
    def is_ephemeral(self) -> bool:
        return self.config.materialized == "ephemeral"


class Manifest(_Part):
    file: str
    metadata: _Metadata
    nodes: dict[str, Node]
    unit_tests: dict[str, Node] = Field(default_factory=dict)
    parent_map: dict[str, list[str]]


class _Phase(_Part):
    started_at: Moment | None = None


class Outcome(_Part):
    unique_id: str
    status: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
    execution_time: Duration
    thread_id: str | None = None
    timing: list[_Phase] = Field(default_factory=list)

    @property
    def start(self) -> float | None:
        starts = (phase.started_at.timestamp() for phase in self.timing if phase.started_at)
        return min(starts, default=None)


class _Arguments(_Part):
    which: str = "build"
    threads: Count | None = None
    select: Any = None
    models: Any = None
    exclude: Any = None
    selector: Any = None
    selector_name: Any = None


class Invocation(_Part):
    file: str
    metadata: _Metadata
    results: list[Outcome]
    args: _Arguments = Field(default_factory=_Arguments)

    @property
    def began(self) -> float:
        starts = (start for result in self.results if (start := result.start) is not None)
        return min(starts, default=self.metadata.generated_at.timestamp())

    @property
    def is_partial(self) -> bool:
        """Whether it was told to run less than the whole project."""
        args = self.args
        chosen = (args.select, args.models, args.exclude, args.selector, args.selector_name)
        return args.which != "build" or any(chosen)


def read_artifact(path: str) -> Manifest | Invocation:
    with reporting(Path(path)):
        document = parse_json(read_text(Path(path)))
        keys = document if isinstance(document, dict) else {}
        schema = re.search(r"/dbt/([\w-]+)/v", str(keys.get("metadata")))
        kind = schema[1] if schema else "artifact"
        if kind not in ("manifest", "run-results"):
            raise InputError(f"a dbt {kind} is not read; give manifest.json and run_results.json")
        try:
            if kind == "manifest":
                return Manifest.model_validate(keys | {"file": path})
            invocation = Invocation.model_validate(keys | {"file": path})
        except ValidationError as error:
            raise first_problem(error) from None
        if (command := invocation.args.which) not in _RUNNING_COMMANDS:
            raise InputError(
                f"these are results of `dbt {command.replace('generate', 'docs generate')}`, "
                "whose times are not run times; give those of `dbt build` or `dbt run`"
            )
        return invocation
