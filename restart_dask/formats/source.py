"""What a reader is told, and what it returns."""

import datetime as dt
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from restart_dask.model.clock import Clock, parse_opening, parse_zone
from restart_dask.model.errors import InputError
from restart_dask.model.history import History
from restart_dask.model.notes import Note
from restart_dask.model.options import Flag, NamedValues, Parsed, named_values, option_group, pairs
from restart_dask.model.overlay import Overlay

DateOrder = Literal["dmy", "mdy", "ymd"]


class Place(NamedTuple):
    """Where something is written. A database has no lines."""

    file: str
    line: int | None = None

    def error(self, cause: str) -> InputError:
        return InputError(cause, file=self.file, line=self.line)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this line to each error that has none."""
        try:
            yield
        except InputError as error:
            error.line = error.line or self.line
            raise


class Intervention(NamedTuple):
    """What an operator did to a job of one night, as the keys that have the same effect."""

    date: dt.date
    time: float
    """Seconds since the epoch."""
    job: str
    keys: Mapping[str, Any]


def _filters(given: Mapping[str, Any] | Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The values that each column may have. A value may hold ``=``, as a URL does."""
    filters: dict[str, tuple[str, ...]] = {}
    for column, value in pairs(given, "endpoint=/search"):
        if "=" in column and not isinstance(given, Mapping):
            column, _, value = f"{column}={value}".partition("=")
        values = value if isinstance(value, list | tuple) else [value]
        filters[column] = (*filters.get(column, ()), *map(str, values))
    return filters


@option_group
class TableOptions:
    """Reading tables.

    Parameters
    ----------
    columns
        A column's own header, as runtime=Elapsed. Repeatable.
    unit
        The unit of bare numbers, such as ms, min or hhmmss. By default seconds.
    date_order
        How to read a date such as 01/02/2026.
    decimal
        The decimal mark in a number such as 1,234.
    sheet
        The worksheet to read.
    statuses
        What a status means, as OOM=failed: success, failed, killed, running or skipped. Repeatable.
    where
        Read only the rows that have this value, as endpoint=/search. Repeatable.
    """

    columns: Annotated[NamedValues, Flag("--column")] = named_values("runtime=Elapsed")
    unit: str | None = None
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    statuses: Annotated[NamedValues, Flag("--status")] = named_values("OOM=failed")
    where: NamedValues = Parsed(_filters, unset={})


@option_group
class ReadContext(TableOptions):
    """What options and other files say of the things that a file leaves open."""

    timezone: str | None = None
    opens: str | None = None
    sized_hosts: frozenset[str] = frozenset()
    """The hosts whose slots an overlay gives."""
    jobs: frozenset[str] = frozenset()
    """The jobs that are defined so far."""

    @property
    def clock(self) -> Clock:
        opens = parse_opening(self.opens) if self.opens else None
        return Clock(parse_zone(self.timezone or "UTC"), opens)


@dataclass(frozen=True, eq=False)
class Source:
    """The content of one input: definitions, past runs, or both."""

    overlay: Overlay = field(default_factory=Overlay)
    history: History = field(default_factory=History.of)
    notes: tuple[Note, ...] = ()
    name: str = ""
    """The input as messages may show it."""
    places: Mapping[str, Place] = field(default_factory=dict)
    """Where each job of an export is defined."""
    reader: str = ""
    files: tuple[str, ...] = field(default=(), repr=False)
    """All that was read for it. A URL here still has its password."""
    reread: Callable[[dt.date], History] | None = field(default=None, repr=False)
    """Reads the tries of one batch day again, at little cost. Only a live database has it."""
    interventions: tuple[Intervention, ...] = ()
