"""The SLAs that past nights broke, worked out from their tries."""

import datetime as dt
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np

from restart_dask.history.batch_days import is_scheduled
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import Status
from restart_dask.model.instances import Instances
from restart_dask.model.job import SlaKind
from restart_dask.runtimes.record import ABSENT, Record
from restart_dask.schedule.slas import ON_TIME_WITHIN, Owner, SlaConstraint, sla_owners, slas_of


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


class SlaLateness(NamedTuple):
    """One SLA on one night."""

    sla: SlaConstraint
    late_by: float | None
    """Negative where there was time to spare; None where a job never finished."""


def sla_records(day: BatchDay, record: Record) -> tuple[SlaRecord, ...]:
    dates: list[dt.date] = record.dates.tolist()
    return tuple(
        SlaRecord(
            *sla,
            int(np.sum(~np.isnan(by))),
            tuple(Breach(dates[at], _finite(by[at])) for at in np.flatnonzero(by > ON_TIME_WITHIN)),
        )
        for sla, by in _late_by(day, record).items()
    )


def sla_lateness(day: BatchDay) -> tuple[SlaLateness, ...]:
    """Every SLA of the night's own date, met or not, of which its history can tell."""
    late_by = _late_by(day, Record.of(day, np.array([day.date], "datetime64[D]")))
    each = ((it, late_by[it.owner, it.name, it.kind][0]) for it in slas_of(day, Instances.of(day)))
    return tuple(SlaLateness(sla, _finite(by)) for sla, by in each if not np.isnan(by))


def _finite(seconds: float) -> float | None:
    return None if np.isinf(seconds) else float(seconds)


def _late_by(day: BatchDay, record: Record) -> dict[tuple[Owner, str, SlaKind], Floats]:
    """By how much each SLA broke each night: NaN if history cannot tell, and inf if for ever."""
    days = [day.batch.clock.day(date) for date in record.dates.tolist()]
    deadline = cache(lambda time: np.array([it.seconds(time) for it in days]))
    row = {name: at for at, name in enumerate(day.history.job_names)}
    lost, milestones = _never_ended(day, record, row), _milestones(day.batch, record, row)
    found = {}
    for owner, name, sla, _, jobs in sla_owners(day.batch):
        rows = [row[job] for job in jobs if job in row]
        start = np.fmin.reduce(record.actual_start[rows], initial=np.nan)
        end = np.fmax.reduce(record.actual_end[rows], initial=np.nan)
        length = record.length[rows[0]] if owner == "job" and rows else end - start
        length = np.where((record.outcome[rows] == Status.SKIPPED).all(axis=0), np.nan, length)
        if owner == "job" and name in milestones:
            start = end = milestones[name]
        failed = np.zeros(len(days), np.bool_)
        failed[[at for job in jobs for at in lost.get(job, ())]] = True
        whole = (record.succeeded[rows] | ~_ran(record, rows)).all(axis=0) & ~failed
        measured = {"start_by": start, "end_by": np.where(failed, np.inf, end)}
        for kind in get_args(SlaKind):
            if (limit := getattr(sla, kind)) is not None:
                seconds = deadline(limit) if isinstance(limit, str) else limit
                by = (measured.get(kind, length) - seconds) * (-1 if kind == "min_run" else 1)
                # Work that is not over can be too late already, but not on time or too short.
                is_settled = whole | (kind == "start_by") | ((by > 0) & (kind != "min_run"))
                found[owner, name, kind] = np.where(is_settled, by, np.nan)
    return found


def _milestones(batch: Batch, record: Record, row: dict[str, int]) -> dict[str, Floats]:
    """When the jobs that take no time, and so leave no record, were reached."""
    names = {
        n for n, job in batch.jobs.items() if n not in row and 0 in (job.runtime, job.set_runtime)
    }
    if not any(batch.jobs[name].sla for name in names):
        return {}
    graph = batch.graph
    reached = np.full((len(graph), len(record.dates)), np.nan)
    for node, name in enumerate(graph.names):
        if name in row:
            end, is_running = (
                record.actual_end[row[name]],
                ~np.isnan(record.actual_start[row[name]]),
            )
            reached[node] = np.where(np.isnan(end) & is_running, np.inf, end)
        elif not name or name in names:
            choose = np.fmin if graph.waits_for_first[node] else np.fmax
            reached[node] = choose.reduce(reached[graph.predecessors.of(node)], initial=np.nan)
    reached[np.isinf(reached)] = np.nan
    return {name: reached[graph.node[name]] for name in names}


def _ran(record: Record, rows: list[int]) -> Flags:
    return np.asarray(record.outcome[rows] != ABSENT)


def _never_ended(day: BatchDay, record: Record, row: dict[str, int]) -> dict[str, list[int]]:
    """The nights on which a job's last try failed, or it never ran because of one that did."""
    graph, is_lost = day.batch.graph, record.unended & (record.outcome != Status.RUNNING)
    if not is_lost.any() or not len(graph):
        return {}
    blocked = np.zeros((len(graph), len(record.dates)), np.bool_)
    blocked[[graph.node[name] for name in row]] = is_lost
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
                if blocked[node, at] or is_scheduled(day.batch, name, record.dates[at].item())
            ]
        blocked[node] = own
    return found
