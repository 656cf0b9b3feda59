"""What a reader is told, and what it returns."""

import datetime as dt
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

from restart_dask.model.history import History
from restart_dask.model.notes import Note
from restart_dask.model.options import Flag, NamedValues, named_values, option_group
from restart_dask.model.overlay import Overlay

DateOrder = Literal["dmy", "mdy"]


class Place(NamedTuple):
    """Where something is written. A database has no lines."""

    file: str
    line: int | None = None


@option_group
class TableOptions:
    """Reading tables.

    Parameters
    ----------
    columns
        A column's own header, as runtime=Elapsed. Repeatable.
    unit
        The unit of bare numbers, such as ms or min. By default seconds.
    date_order
        How to read a date such as 01/02/2026.
    decimal
        The decimal mark in a number such as 1,234.
    sheet
        The worksheet to read.
    """

    columns: Annotated[NamedValues, Flag("--column")] = named_values("runtime=Elapsed")
    unit: str | None = None
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None


@option_group
class Known(TableOptions):
    """What options and other files say of the things that a file leaves open."""

    timezone: str | None = None
    opens: str | None = None
    sized_hosts: frozenset[str] = frozenset()
    """The hosts whose slots an overlay gives."""
    jobs: frozenset[str] = frozenset()
    """The jobs that are defined so far."""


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
