"""The parts of `manifest.json` and `run_results.json` that bear on time."""

import datetime as dt
import re
from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, Field, model_validator

from restart_dask.formats.dbt import keys
from restart_dask.formats.documents import parse_json
from restart_dask.formats.files import read_text, reporting
from restart_dask.model.errors import InputError
from restart_dask.model.overlay import validated
from restart_dask.model.part import Count, Duration

NODE_TYPES = {
    "build": ("model", "seed", "snapshot", "test", "unit_test", "function"),
    "run": ("model",),
    "test": ("test", "unit_test"),
    "seed": ("seed",),
    "snapshot": ("snapshot",),
}
"""What each command runs."""

Moment = Annotated[dt.datetime, AfterValidator(lambda at: at.replace(tzinfo=at.tzinfo or dt.UTC))]

_LARGEST_ARTIFACT = 512 * 2**20
"""Bytes. Most of a manifest is SQL, which takes little more than its size in memory."""


class _Checked(BaseModel, defer_build=True):
    inert: ClassVar[frozenset[str]]

    unread: list[str] = []
    """The keys that are neither fields nor inert."""

    @model_validator(mode="before")
    @classmethod
    def _with_unread(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        others = written.keys() - cls.inert - cls.model_fields.keys()
        return written | {"unread": sorted(key for key in others if written[key])}


class _Metadata(BaseModel, defer_build=True):
    dbt_schema_version: str = ""
    generated_at: Moment
    invocation_id: str | None = None
    project_name: str | None = None


class _Config(BaseModel, defer_build=True):
    materialized: str | None = None
    enabled: bool = True
    incremental_strategy: str | None = None
    concurrent_batches: Any = None


class Node(_Checked):
    """A model, a test or anything else that the manifest defines."""

    inert = keys.INERT_IN_NODE

    resource_type: str = "unit_test"
    config: _Config = Field(default_factory=_Config)
    tags: list[str] = []
    index: int | None = None

    @property
    def is_ephemeral(self) -> bool:
        return self.config.materialized == "ephemeral"


class Manifest(_Checked):
    """A `manifest.json`: the nodes of a project, and their parents."""

    inert = keys.INERT_IN_MANIFEST

    file: str
    metadata: _Metadata
    nodes: dict[str, Node]
    unit_tests: dict[str, Node] = {}
    functions: dict[str, Node] = {}
    parent_map: dict[str, list[str]]

    @cached_property
    def all_nodes(self) -> dict[str, Node]:
        return self.nodes | self.unit_tests | self.functions


class _Phase(BaseModel, defer_build=True):
    started_at: Moment | None = None
    completed_at: Moment | None = None


class NodeResult(_Checked):
    """How one node fared in one invocation."""

    inert = keys.INERT_IN_RESULT

    unique_id: str
    status: Annotated[str, AfterValidator(lambda status: status.strip().lower())]
    execution_time: Duration
    thread_id: str | None = None
    timing: list[_Phase] = []

    @property
    def start(self) -> float | None:
        starts = (phase.started_at.timestamp() for phase in self.timing if phase.started_at)
        return min(starts, default=None)

    @property
    def end(self) -> float | None:
        """`execution_time` begins a moment before `start`, so their sum would be too late."""
        if (start := self.start) is None:
            return None
        ends = (phase.completed_at.timestamp() for phase in self.timing if phase.completed_at)
        latest, recorded = start + self.execution_time, max(ends, default=start)
        return recorded if start < recorded < latest < recorded + 1 else latest


class _Arguments(_Checked):
    inert = keys.INERT_ARGUMENTS

    which: str = "build"
    invocation_command: str | None = None
    target: str | None = None
    threads: Count | None = None
    single_threaded: bool | None = None
    empty: bool | None = None
    sample: Any = None
    select: Any = None
    models: Any = None
    exclude: Any = None
    selector: Any = None
    selector_name: Any = None
    resource_types: list[str] | None = None
    exclude_resource_types: list[str] | None = None


class RunResults(_Checked):
    """A `run_results.json`: what one command did."""

    inert = keys.INERT_IN_RESULTS

    file: str
    metadata: _Metadata
    results: list[NodeResult]
    args: _Arguments = Field(default_factory=_Arguments)

    @cached_property
    def began(self) -> float:
        """When its first node started."""
        starts = (start for result in self.results if (start := result.start) is not None)
        return min(starts, default=self.metadata.generated_at.timestamp())

    @cached_property
    def ended(self) -> float:
        return max(filter(None, (each.end for each in self.results)), default=self.began)

    @cached_property
    def selected(self) -> frozenset[str]:
        """Its nodes, without the hooks that every command runs."""
        names = (result.unique_id for result in self.results)
        return frozenset(name for name in names if not name.startswith("operation."))

    @property
    def whole_types(self) -> set[str]:
        """The types of which it was told to run every node."""
        args = self.args
        if any((args.select, args.models, args.exclude, args.selector, args.selector_name)):
            return set()
        types = set(NODE_TYPES.get(args.which, ()))
        if args.resource_types and not {"all", "default"}.intersection(args.resource_types):
            types &= set(args.resource_types)
        return types.difference(args.exclude_resource_types or ())


def read_artifact(path: str) -> Manifest | RunResults:
    """A manifest or run results, whichever the file says that it is."""
    with reporting(path):
        document = parse_json(read_text(path, _LARGEST_ARTIFACT))
        written = document if isinstance(document, dict) else {}
        schema = re.search(r"/dbt/([\w-]+)/v", str(written.get("metadata")))
        kind = schema[1] if schema else "artifact"
        if kind not in keys.NEWEST_VERSIONS:
            raise InputError(f"a dbt {kind} is not read; give manifest.json and run_results.json")
        if kind == "manifest":
            return validated(Manifest, written | {"file": path})
        invocation = validated(RunResults, written | {"file": path})
        if (command := invocation.args.which) not in (*NODE_TYPES, "retry", "clone"):
            raise InputError(
                f"these are results of `dbt {command.replace('generate', 'docs generate')}`, "
                "whose times are not run times; give those of `dbt build` or `dbt run`"
            )
        return invocation


def unknowns(artifact: Manifest | RunResults) -> list[str]:
    """What an artifact holds that this reader was not written for."""
    if isinstance(artifact, Manifest):
        kind, unread = "manifest", [key for it in artifact.all_nodes.values() for key in it.unread]
    else:
        kind, unread = "run-results", [key for it in artifact.results for key in it.unread]
        arguments = artifact.args.unread
        unread += [it for it in arguments if not it.startswith(keys.INERT_ARGUMENT_PREFIXES)]
    found = [f"unknown setting `{key}`" for key in dict.fromkeys([*artifact.unread, *unread])]
    version = re.search(r"/v(\d{1,9})", artifact.metadata.dbt_schema_version)
    if version and int(version[1]) > (newest := keys.NEWEST_VERSIONS[kind]):
        found.append(f"{kind} v{version[1]} is read as v{newest}")
    return found
