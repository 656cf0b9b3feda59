"""Each job's median run time and lag on one night, from history, the file and the scenario."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.job import DistributionSpec, Job
from restart_dask.model.notes import Note
from restart_dask.model.units import format_duration
from restart_dask.restarting.distributions import Distribution, law_of
from restart_dask.runtimes.effects import Effects
from restart_dask.runtimes.lags import LONG_LAG, Waits
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.quantiles import SCORES, beyond
from restart_dask.runtimes.record import Record


@dataclass(frozen=True, eq=False)
class Medians:
    """Arrays over the nodes of the night's graph. A gate has no run time and no lag."""

    night: BatchDay
    past: RuntimeModel | None
    row: Indices
    """Where `past` has each node's job, or -1."""
    runtime: Floats
    lag: Floats
    arrival: Floats
    """When an external job's input comes, where history tells; else NaN."""
    start: Floats
    """The start time that history shows for a job which has none in the file; else NaN."""
    laws: dict[int, Distribution]
    """The written distribution of each node that history says nothing of."""
    effects: Effects
    unrecorded: tuple[str, ...]
    """In a replay, the jobs for which usual times stand in."""
    notes: tuple[Note, ...]

    @classmethod
    def of(cls, night: BatchDay, past: RuntimeModel | None = None) -> "Medians":
        """Give `past` where it is at hand from another scenario of the same night."""
        return _Draft(night, past or RuntimeModel.of(night)).finished()

    @cached_property
    def varies(self) -> bool:
        """Whether anything may differ from one simulated night to the next."""
        if self.night.replay or self.laws or self.past is None:
            return bool(self.laws) and not self.night.replay
        tables, rows = self.past.variation.tables, self.row[self.row >= 0]
        strays = (tables[:, 0] != tables[:, -1]).reshape(2, -1).any(axis=0)
        return bool((strays | (self.past.failures.first > 0))[rows].any())

    def runtimes_beyond(self, node: int, elapsed: float) -> Floats:
        """The table of a try that has run this long without ending."""
        if node in self.laws and not self.night.replay:
            law = self.laws[node]
            return beyond(law.at_scores(SCORES) / law.median * self.runtime[node], elapsed)
        if self.past and self.stretch[node] > 0:
            return self._learned_beyond(self.past, self.row[node], self.stretch[node], elapsed)
        return np.full(len(SCORES), max(self.runtime[node], elapsed))

    def lags(self, node: int) -> Floats:
        """The table of a job's lag."""
        if self.past and self.row[node] >= 0:
            row = len(self.past.lag) + self.row[node]
            return np.asarray(self.past.variation.tables[row], np.float64)
        return np.full(len(SCORES), self.lag[node])

    def arrivals_beyond(self, node: int, now: float) -> Floats:
        """The table of the arrival of an input that has not come yet."""
        if self.past and not self.night.replay:
            return self._learned_beyond(self.past, len(self.past.lag) + self.row[node], 1, now)
        return np.full(len(SCORES), max(self.arrival[node], now))

    @cached_property
    def stretch(self) -> Floats:
        """What to multiply each node's learned table of run times by; 0 where none applies."""
        if self.past is None or self.night.replay:
            return np.zeros(len(self.runtime))
        level = np.append(self.past.runtime, np.nan)[self.row]
        level[list(self.laws)] = np.nan
        # A job that mostly takes no time, but not always, has a table and no median to scale.
        unscaled = (level == 0) & (self.runtime == 0) & np.isnan(self.arrival)
        return np.where(level > 0, self.runtime / np.where(level > 0, level, 1), unscaled)

    @staticmethod
    def _learned_beyond(past: RuntimeModel, row: int, stretch: float, least: float) -> Floats:
        table = past.variation.tables[row].astype(np.float64) * stretch
        return beyond(table, least, trusted=past.variation.longest[row])


@dataclass
class _Draft:
    """An outlook in the making. Its arrays are over the jobs, in the order of the file."""

    night: BatchDay
    past: RuntimeModel | None
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.names, self.jobs = list(self.night.scheduled.jobs), self.night.scheduled.jobs
        known = {name: row for row, name in enumerate(self.night.history.job_names)}
        self.row = np.array([known.get(name, -1) for name in self.names], np.int32)
        self.laws: dict[int, Distribution] = {}
        self.unrecorded: tuple[str, ...] = ()

    def finished(self) -> Medians:
        runtime, lag, arrival, start = self._from_history()
        never_completed = np.isnan(runtime)
        self._fill_in_from_the_file(runtime)
        self._outlast_the_kills(runtime, never_completed)
        effects = Effects(self.night, self.past.profiles if self.past else None, self.row)
        factors, assumptions = effects.tonight()
        is_arrival = ~np.isnan(arrival) & np.array(list(map(_is_arrival, self.jobs.values())), bool)
        is_arrival &= ~np.isin(self.night.scheduled.graph.job_nodes, list(self.laws))
        lag = np.where(is_arrival, 0, self._filled_in(lag, runtime))
        return Medians(
            self.night,
            self.past,
            self._by_node(self.row, -1).astype(np.int32),
            self._by_node(np.where(is_arrival, 0, runtime * factors), 0),
            self._by_node(lag, 0),
            self._by_node(np.where(is_arrival, arrival, np.nan), np.nan),
            self._by_node(start, np.nan),
            self.laws,
            effects,
            self.unrecorded,
            (*self.notes, *assumptions, *self._long_lags(lag + np.nan_to_num(start))),
        )

    def _from_history(self) -> Floats:
        """Rows of run times, lags, arrivals and start times."""
        known = np.full((4, len(self.names)), np.nan)
        if past := self.past:
            known = self._by_job(past.runtime, past.lag, past.arrival, self._starts(past.waits))
        if not self.night.replay:
            return known
        record = Record.of(self.night, np.array([self.night.date], "datetime64[D]"))
        waits = Waits.of(self.night, record)
        recorded = self._by_job(
            record.length[:, 0], waits.lag[:, 0], record.end[:, 0], self._starts(waits)
        )
        absent = np.isnan(recorded[0])
        if absent.all():
            raise InputError(f"--replay: the history has no run on {self.night.date}")
        if missing := [name for name in self._named(absent) if self.jobs[name].runtime != 0]:
            text = f"no run of {some_of(missing, 3)} is recorded that night: usual times are used"
            self.unrecorded = tuple(missing)
            self.notes.append(Note("assumed", text, jobs=self.unrecorded))
        return np.where(absent, known, recorded)

    def _starts(self, waits: Waits) -> Floats:
        """By row: those of the start times in `waits` that hold tonight."""
        starts = waits.start.copy()
        for row in np.flatnonzero(~np.isnan(starts)):
            job = self.jobs.get(self.night.history.job_names[row])
            if job is None or job.start or (job.after and not waits.always_binds[row]):
                starts[row] = np.nan
        return starts

    def _fill_in_from_the_file(self, runtime: Floats) -> None:
        nodes, defaulted = self.night.scheduled.graph.job_nodes.tolist(), []
        for index, (name, job) in enumerate(self.jobs.items()):
            if math.isnan(runtime[index]) or self._scenario_gives_a_law(name, job):
                if isinstance(job.runtime, DistributionSpec):
                    law = self.laws[nodes[index]] = _law(name, job.runtime)
                    runtime[index] = law.median
                elif job.runtime is not None:
                    runtime[index] = job.runtime
                elif job.set_runtime is None:
                    defaulted.append(index)
            if job.set_runtime is not None:
                runtime[index] = job.set_runtime
        if not defaulted:
            return
        names, default = [self.names[index] for index in defaulted], self.night.default_runtime
        if default is None:
            raise InputError(
                f"no run time is known for {some_of(names)}: "
                "set `runtime`, or pass --history or --default-runtime",
                keys=("jobs", names[0]),
            )
        runtime[defaulted] = default
        text = f"no run time is known for {some_of(names, 3)}: {format_duration(default)} is used"
        self.notes.append(Note("assumed", text, jobs=tuple(names)))

    def _outlast_the_kills(self, runtime: Floats, never_completed: Flags) -> None:
        """A job that has only ever been killed needs longer than that, whatever the file says."""
        if self.past is None or not never_completed.any():
            return
        (least,) = self._by_job(self.past.longest_cut_short)
        is_set = np.array([job.set_runtime is not None for job in self.jobs.values()], np.bool_)
        too_short = never_completed & ~is_set & (least > runtime)
        runtime[too_short] = least[too_short]
        if names := self._named(too_short):
            text = f"{some_of(names, 3)} never completed: the longest try is used, and is too short"
            self.notes.append(Note("assumed", text, jobs=tuple(names)))

    def _scenario_gives_a_law(self, name: str, job: Job) -> bool:
        """Like a plain `runtime` in a scenario, it outranks history."""
        was = self.night.usual.jobs.get(name, job) if self.night.usual else job
        return (
            isinstance(job.runtime, DistributionSpec)
            and job is not was
            and job.runtime != was.runtime
        )

    def _filled_in(self, lag: Floats, runtime: Floats) -> Floats:
        """A job whose lag is unknown gets that of most jobs."""
        if np.isnan(lag).all():
            return np.zeros(len(lag))
        waits = np.array([bool(job.after or job.start) for job in self.jobs.values()])
        typical = np.median(known) if len(known := lag[waits & ~np.isnan(lag)]) else 0.0
        return np.where(np.isnan(lag), np.where(runtime > 0, typical, 0), lag)

    def _long_lags(self, lag: Floats) -> list[Note]:
        names = [
            name
            for name in self._named(lag > LONG_LAG)
            if self.jobs[name].after or self.jobs[name].start or self.night.batch.opens
        ]
        if not names or self.night.replay:
            return []
        text = (
            f"in the history, waits of over {format_duration(LONG_LAG)} before "
            f"{some_of(names, 3)} have no cause in the batch file: they are taken to recur"
        )
        return [Note("assumed", text, jobs=tuple(names))]

    def _named(self, chosen: Flags) -> list[str]:
        return [self.names[index] for index in np.flatnonzero(chosen)]

    def _by_job(self, *by_row: Floats) -> Floats:
        return np.array([np.append(values, np.nan)[self.row] for values in by_row])

    def _by_node(self, by_job: Floats | Indices, at_gates: float) -> Floats:
        graph = self.night.scheduled.graph
        values = np.full(len(graph), at_gates, np.float64)
        values[graph.job_nodes] = by_job
        return values


def _is_arrival(job: Job) -> bool:
    """A scenario that sets how long an external job waits outranks when its input used to come."""
    return job.external and job.set_runtime is None and job.scale == 1


def _law(name: str, written: DistributionSpec) -> Distribution:
    try:
        return law_of(written)
    except InputError as error:
        raise InputError(error.cause, keys=("jobs", name, "runtime")) from None
