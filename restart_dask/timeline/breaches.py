"""The SLAs that past nights broke, worked out from their tries."""

import datetime as dt
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np

from restart_dask.model.batch import Batch
from restart_dask.model.graph import Flags
from restart_dask.model.history import Status
from restart_dask.model.job import Sla, SlaKind
from restart_dask.model.night import Night
from restart_dask.profiles.batch_days import is_scheduled
from restart_dask.profiles.groups import opens_group
from restart_dask.profiles.outlook_record import Record
from restart_dask.timeline.promises import ON_TIME_WITHIN, WEIGHTS, Owner


class Breach(NamedTuple):
    date: dt.date
    by: float | None
    """Seconds, or None where a job never finished, as it or one before it failed."""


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
    row = {name: at for at, name in enumerate(night.history.job_names)}
    lost = _never_ended(night, record, row)
    found = []
    for owner, name, sla, jobs in _owners(night.batch):
        rows = [row[job] for job in jobs if job in row]
        start, end = (
            choose.reduce(times[rows], initial=np.nan)
            for choose, times in ((np.fmin, record.start), (np.fmax, record.end))
        )
        length = record.length[rows[0]] if owner == "job" and rows else end - start
        failed = np.isin(np.arange(len(dates)), [at for job in jobs for at in lost.get(job, ())])
        whole = (record.succeeded[rows] | ~_ran(record, rows)).all(axis=0) & ~failed
        for kind in get_args(SlaKind):
            if (limit := getattr(sla, kind)) is None:
                continue
            of_start, of_end, of_limit = WEIGHTS[kind]
            measured = end if not of_start else start if not of_end else length
            by = of_limit * ((deadline(limit) if isinstance(limit, str) else limit) - measured)
            never = failed & (kind == "end_by")
            broken = never | ((by > ON_TIME_WITHIN) & (whole | (kind != "min_run")))
            told = broken | (~np.isnan(by) & (whole | (kind == "start_by")))
            breaches = tuple(
                Breach(dates[at], None if never[at] else float(by[at]))
                for at in np.flatnonzero(broken)
            )
            found.append(SlaRecord(owner, name, kind, int(told.sum()), breaches))
    return tuple(found)


def _ran(record: Record, rows: list[int]) -> Flags:
    return ~(np.isnan(record.start[rows]) & np.isnan(record.length[rows]))


def _never_ended(night: Night, record: Record, row: dict[str, int]) -> dict[str, list[int]]:
    """The nights on which a job's last try failed, or it never ran because of one that did."""
    tries, graph = night.history, night.batch.graph
    is_lost = (tries.status == Status.FAILED) | (tries.status == Status.KILLED)
    last = np.flatnonzero(is_lost & np.roll(opens_group(tries.job, tries.date), -1))
    last = last[np.isin(tries.date[last], record.dates)]
    if not len(last) or not len(graph):
        return {}
    blocked = np.zeros((len(graph), len(record.dates)), np.bool_)
    nodes = np.array([graph.node[name] for name in tries.job_names])
    blocked[nodes[tries.job[last]], np.searchsorted(record.dates, tries.date[last])] = True
    found = {}
    for node, name in enumerate(graph.names):
        befores = blocked[graph.predecessors.of(node)]
        held = befores.all(axis=0) if graph.waits_for_first[node] else befores.any(axis=0)
        if name in row and held.any():
            held = held & ~_ran(record, [row[name]])[0]
        own = blocked[node] | held
        if name and own.any():
            found[name] = [
                at
                for at in np.flatnonzero(own).tolist()
                if blocked[node, at] or is_scheduled(night.batch, name, record.dates[at].item())
            ]
        blocked[node] = own
    return found


def _owners(batch: Batch) -> Iterator[tuple[Owner, str, Sla, list[str]]]:
    """Whatever has an SLA, with its jobs."""
    members: dict[str | None, list[str]] = {}
    for name, job in batch.jobs.items():
        members.setdefault(job.process, []).append(name)
        if job.sla:
            yield "job", name, job.sla, [name]
    for name, process in batch.processes.items():
        if process.sla and name in members:
            yield "process", name, process.sla, members[name]
