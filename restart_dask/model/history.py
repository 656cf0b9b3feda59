"""What happened on past nights: one row for each try."""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.grouping import factorized


class Status(IntEnum):
    """How a try ended. The time of a killed or running one is only a lower bound."""

    SUCCESS = 0
    FAILED = 1
    KILLED = 2
    RUNNING = 3
    SKIPPED = 4
    """The job was passed over. It counts as done, and says nothing of its run time."""


class Try(NamedTuple):
    """One row of a `History`. Give `start` and `end`, or `date` and `runtime`."""

    job: str
    start: float | None = None
    """Seconds since the epoch, as is `end`."""
    end: float | None = None
    status: Status = Status.SUCCESS
    date: dt.date | None = None
    """The batch day, where the source knows it."""
    runtime: float | None = None
    number: int = 0
    """Which try of its night this is, from 1; 0 where the source does not say."""
    workload: float | None = None
    cpus: float | None = None
    host: str = ""
    run: str = ""
    """Tells apart several runs of the batch in one day."""
    instance: int = 0
    """Which of a job's repeats or copies in that run this is, from 1; 0 where it is not said."""
    retries_left: int = -1
    """What the scheduler says after a try that failed or was killed; -1 where it does not."""


def _unknown(value: Any, kind: DTypeLike) -> Callable[[], NDArray[Any]]:
    return lambda: np.array(value, kind)


@dataclass(frozen=True, eq=False)
class History:
    """The columns of `Try`. What is not known is NaN or NaT, never zero.

    A column that is left out, or given as one value, takes no memory and is read-only.
    """

    job_names: tuple[str, ...]
    host_names: tuple[str, ...]
    job: Indices
    """An index into `job_names`, as `host` and `run` are into theirs."""
    start: Floats = field(default_factory=_unknown(np.nan, np.float64))
    end: Floats = field(default_factory=_unknown(np.nan, np.float64))
    status: NDArray[np.int8] = field(default_factory=_unknown(Status.SUCCESS, np.int8))
    date: NDArray[np.datetime64] = field(default_factory=_unknown("NaT", "datetime64[D]"))
    runtime: Floats = field(default_factory=_unknown(np.nan, np.float64))
    number: Indices = field(default_factory=_unknown(0, np.int32))
    workload: Floats = field(default_factory=_unknown(np.nan, np.float64))
    cpus: Floats = field(default_factory=_unknown(np.nan, np.float64))
    host: Indices = field(default_factory=_unknown(0, np.int32))
    run_names: tuple[str, ...] = ("",)
    run: Indices = field(default_factory=_unknown(0, np.int32))
    instance: Indices = field(default_factory=_unknown(0, np.int32))
    retries_left: Indices = field(default_factory=_unknown(-1, np.int32))

    def __post_init__(self) -> None:
        for key in _COLUMNS:
            if np.ndim(column := getattr(self, key)) == 0:
                object.__setattr__(self, key, np.broadcast_to(column, len(self.job)))

    @classmethod
    def of(cls, tries: Iterable[Try] = ()) -> "History":
        """The history that has these rows."""
        rows = list(tries)
        given: dict[str, Any] = {key: [it[at] for it in rows] for at, key in enumerate(Try._fields)}
        columns: dict[str, Any] = {}
        for key in ("job", "host", "run"):
            columns[f"{key}_names"], columns[key] = factorized(given[key])
        for key in ("start", "end", "runtime", "workload", "cpus"):
            columns[key] = np.array(given[key], np.float64)
        for key in ("number", "instance", "retries_left"):
            columns[key] = np.array(given[key], np.int32)
        lasted = columns["end"] - columns["start"]
        columns["runtime"] = np.where(np.isnan(columns["runtime"]), lasted, columns["runtime"])
        status, date = np.array(given["status"], np.int8), np.array(given["date"], "datetime64[D]")
        return cls(status=status, date=date, **columns)

    @classmethod
    def joined(cls, parts: Sequence["History"]) -> "History":
        """The rows of all parts, in order."""
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else cls.of()
        columns: dict[str, Any] = {
            key: np.concatenate([getattr(part, key) for part in parts]) for key in _COLUMNS
        }
        for key in ("job", "host", "run"):
            names = [getattr(part, f"{key}_names") for part in parts]
            columns[f"{key}_names"], recoded = factorized([name for own in names for name in own])
            offsets = np.cumsum([0, *map(len, names[:-1])])
            columns[key] = recoded[columns[key] + np.repeat(offsets, list(map(len, parts)))]
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.job)

    def select(self, rows: Flags | NDArray[np.integer[Any]]) -> "History":
        """The rows at some indices, or where some flags are set."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return replace(self, **{key: _taken(getattr(self, key), rows) for key in _COLUMNS})

    def reordered(self, order: NDArray[np.intp]) -> "History":
        """`select` for an order of all rows.

        Rows in order of time are sorted by job three times faster if each is put in its new place
        than if each is fetched from its old one.
        """
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        return replace(self, **{key: _put(getattr(self, key), place) for key in _COLUMNS})

    def rows_of(self, job: int) -> slice:
        """The rows of one job, in a history that is sorted by job."""
        return slice(*self.job.searchsorted(np.array([job, job + 1], self.job.dtype)))

    def head(self, count: int) -> "History":
        """A copy of the first rows."""
        return self.select(np.arange(min(count, len(self))))

    def before(self, date: dt.date) -> "History":
        return self.select(self.date < np.datetime64(date))

    def on(self, date: dt.date) -> "History":
        return self.select(self.date == np.datetime64(date))


_COLUMNS = [column.name for column in fields(History) if not column.name.endswith("_names")]


def _taken(column: NDArray[Any], rows: NDArray[Any]) -> Any:
    return np.broadcast_to(column[0], len(rows)) if _is_constant(column) else column.take(rows)


def _put(column: NDArray[Any], places: NDArray[np.intp]) -> Any:
    if _is_constant(column):
        return column
    moved = np.empty_like(column)
    moved[places] = column
    return moved


def _is_constant(column: NDArray[Any]) -> bool:
    return len(column) > 0 and column.strides == (0,)
