"""The groups of options that commands share. Their names are those of the API."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from restart_dask.model.errors import InputError

AtLeastOne = Parameter(validator=validators.Number(gte=1))


@Parameter(name="*", group=Group("The batch", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class BatchFlags:
    history: tuple[str, ...] = ()
    """Past runs: a table, a journal or a scheduler's report. Repeatable."""
    date: str | None = None
    """The batch day, as YYYY-MM-DD. By default the first one after the history, or today."""
    default_runtime: str | None = None
    """The run time of jobs for which none is known."""
    timezone: str | None = None
    """The batch's time zone, such as Europe/London."""
    opens: str | None = None
    """When the batch day begins, such as 18:00."""
    strict: bool = False
    """Refuse an export that holds anything approximated or unsupported."""


@Parameter(name="*", group=Group("Reading tables", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class TableFlags:
    columns: Annotated[tuple[str, ...], Parameter(name="--column")] = ()
    """A column's own header, as runtime=Elapsed. Repeatable."""
    unit: str | None = None
    """The unit of bare numbers, such as ms or min. By default seconds."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read a date such as 01/02/2026."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in a number such as 1,234."""
    sheet: str | None = None
    """The worksheet to read."""


@Parameter(name="*", group=Group("Simulation", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class SimulationFlags:
    nights: Annotated[int, AtLeastOne] = 10_000
    """How many nights to simulate."""
    seed: int = 0
    """The same seed gives the same answer."""


@Parameter(name="*", group=Group("Where to compute", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class ClusterFlags:
    workers: Annotated[int | None, AtLeastOne] = None
    """Start a local Dask cluster with this many workers."""
    scheduler: str | None = None
    """The address of an existing Dask scheduler."""
    grain: Annotated[int | None, AtLeastOne] = None
    """How many small pieces of work make one Dask task."""
    tls: str | None = None
    """The folder that `certificates` made, for a tls:// scheduler. By default $RESTART_DASK_TLS."""


@Parameter(name="*", group=Group("Output", sort_key=5))
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    json: bool = False
    """Print one JSON object and nothing else."""
    report: Path | None = None
    """Also write a report, as one HTML file."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SharedFlags:
    batch: BatchFlags = BatchFlags()
    table: TableFlags = TableFlags()
    simulation: SimulationFlags = SimulationFlags()
    cluster: ClusterFlags = ClusterFlags()
    output: OutputFlags = OutputFlags()

    def options(self) -> dict[str, Any]:
        """The keyword arguments of `api.inputs.Options`."""
        columns = {"columns": pairs("column", self.table.columns, "runtime=Elapsed")}
        return asdict(self.batch) | asdict(self.table) | asdict(self.cluster) | columns


DEFAULTS = SharedFlags()


def pairs(option: str, given: tuple[str, ...], example: str) -> dict[str, str]:
    """The values of a repeated ``--option NAME=VALUE``."""
    for pair in given:
        if "=" not in pair:
            raise InputError(f"--{option}: expected something like {example}, but found '{pair}'")
    return dict(pair.rsplit("=", 1) for pair in given)
