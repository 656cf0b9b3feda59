"""What happened on past nights: one row for each try."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats, Indices


class Status(IntEnum):
    """How a try ended. The time of a killed or running one is only a lower bound."""

    SUCCESS = 0
    FAILED = 1
    KILLED = 2
    RUNNING = 3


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


@dataclass(frozen=True, eq=False)
class History:
    """The columns of `Try`. What is not known is NaN or NaT, never zero."""

    job_names: tuple[str, ...]
    host_names: tuple[str, ...]
    job: Indices
    """An index into `job_names`, as `host` and `run` are into theirs."""
    start: Floats
    end: Floats
    status: NDArray[np.int8]
    date: NDArray[np.datetime64]
    runtime: Floats
    number: Indices
    workload: Floats
    cpus: Floats
    host: Indices
    run_names: tuple[str, ...]
    run: Indices
    instance: Indices

    @classmethod
    def of(cls, tries: Iterable[Try] = ()) -> "History":
        rows = list(tries)
        column = {key: [row[index] for row in rows] for index, key in enumerate(Try._fields)}
        job_names, job = _coded(column["job"])
        host_names, host = _coded(column["host"])
        start, end, runtime, workload, cpus = (
            np.array(column[key], np.float64)
            for key in ("start", "end", "runtime", "workload", "cpus")
        )
        return cls(
            job_names,
            host_names,
            job,
            start,
            end,
            np.array(column["status"], np.int8),
            np.array(column["date"], "datetime64[D]"),
            np.where(np.isnan(runtime), end - start, runtime),
            np.array(column["number"], np.int32),
            workload,
            cpus,
            host,
            *_coded(column["run"]),
            np.array(column["instance"], np.int32),
        )

    @classmethod
    def joined(cls, parts: Sequence["History"]) -> "History":
        """The rows of all parts, in order."""
        if len(parts) < 2:
            return parts[0] if parts else cls.of()
        columns: dict[str, Any] = {
            key: np.concatenate([getattr(part, key) for part in parts]) for key in _COLUMNS
        }
        for key in ("job", "host", "run"):
            names = [getattr(part, f"{key}_names") for part in parts]
            columns[f"{key}_names"], recoded = _coded([name for own in names for name in own])
            offsets = np.cumsum([0, *map(len, names[:-1])])
            columns[key] = recoded[columns[key] + np.repeat(offsets, list(map(len, parts)))]
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.job)

    def select(self, rows: Flags | NDArray[np.integer[Any]]) -> "History":
        return replace(self, **{key: getattr(self, key)[rows] for key in _COLUMNS})

    def before(self, date: dt.date) -> "History":
        return self.select(self.date < np.datetime64(date))

    def on(self, date: dt.date) -> "History":
        return self.select(self.date == np.datetime64(date))


_COLUMNS = [column.name for column in fields(History) if not column.name.endswith("_names")]


def _coded(values: Sequence[Any]) -> tuple[tuple[str, ...], Indices]:
    codes: dict[str, int] = {}
    coded = np.array([codes.setdefault(value, len(codes)) for value in values], np.int32)
    return tuple(codes), coded
