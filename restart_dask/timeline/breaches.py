"""The SLAs that past nights broke, worked out from their tries."""

import datetime as dt
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np

from restart_dask.model.graph import Flags
from restart_dask.model.history import Status
from restart_dask.model.job import Sla, SlaKind
from restart_dask.model.night import Night
from restart_dask.profiles.groups import opens_group
from restart_dask.profiles.outlook_record import Record
from restart_dask.timeline.promises import ON_TIME_WITHIN, Owner


class Breach(NamedTuple):
    date: dt.date
    by: float | None
    """Seconds, or None where a job failed and never finished."""


class SlaRecord(NamedTuple):
    """How one SLA or alarm has fared, by its limit as the batch now has it."""

    owner: Owner
    name: str
    kind: SlaKind
    nights: int
    """On which history can tell."""
    breaches: tuple[Breach, ...]

    @property
    def worst(self) -> Breach | None:
        return max(self.breaches, key=lambda it: np.inf if it.by is None else it.by, default=None)

    def to_json(self) -> dict[str, Any]:
        breaches = [{"date": date.isoformat(), "by": by} for date, by in self.breaches]
        return {
            self.owner: self.name,
            "sla": self.kind,
            "nights": self.nights,
            "breaches": breaches,
        }


def sla_records(night: Night, record: Record) -> tuple[SlaRecord, ...]:
    dates: list[dt.date] = record.dates.tolist()
    days = [night.batch.clock.day(date) for date in dates]
    deadline = cache(lambda time: np.array([day.seconds(time) for day in days]))
    given_up = _given_up(night, record)
    found = []
    for owner, name, sla, rows in _owners(night):
        start, end = np.fmin.reduce(record.start[rows]), np.fmax.reduce(record.end[rows])
        length = record.length[rows[0]] if owner == "job" else end - start
        failed = given_up[rows].any(axis=0)
        ran = ~(np.isnan(record.start[rows]) & np.isnan(record.length[rows]))
        whole = (record.succeeded[rows] | ~ran).all(axis=0)
        for kind in get_args(SlaKind):
            if (limit := getattr(sla, kind)) is None:
                continue
            if kind in ("start_by", "end_by"):
                by = (start if kind == "start_by" else end) - deadline(limit)
            else:
                by = (
                    length - limit if kind == "max_run" else np.where(whole, limit - length, np.nan)
                )
            never = failed & (kind == "end_by")
            broken = never | (by > ON_TIME_WITHIN)
            told = broken | (~np.isnan(by) & (whole | (kind == "start_by")))
            breaches = tuple(
                Breach(dates[at], None if never[at] else float(by[at]))
                for at in np.flatnonzero(broken)
            )
            found.append(SlaRecord(owner, name, kind, int(told.sum()), breaches))
    return tuple(found)


def _given_up(night: Night, record: Record) -> Flags:
    """``[job, night]``: whether the last try failed or was killed."""
    tries = night.history
    lost = (tries.status == Status.FAILED) | (tries.status == Status.KILLED)
    rows = np.flatnonzero(lost & np.roll(opens_group(tries.job, tries.date), -1))
    rows = rows[np.isin(tries.date[rows], record.dates)]
    table = np.zeros(record.end.shape, np.bool_)
    table[tries.job[rows], np.searchsorted(record.dates, tries.date[rows])] = True
    return table


def _owners(night: Night) -> Iterator[tuple[Owner, str, Sla, list[int]]]:
    """Whatever has an SLA and a history, with the rows of its jobs in the record."""
    row = {name: at for at, name in enumerate(night.history.job_names)}
    members: dict[str | None, list[int]] = {}
    for name, job in night.batch.jobs.items():
        if name in row:
            members.setdefault(job.process, []).append(row[name])
            if job.sla:
                yield "job", name, job.sla, [row[name]]
    for name, process in night.batch.processes.items():
        if process.sla and name in members:
            yield "process", name, process.sla, members[name]
