"""Each job's run time and lag on one night, from the model, the batch file and the scenario."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.model.job import DistributionSpec, Job
from restart_dask.model.notes import Note
from restart_dask.model.units import format_duration
from restart_dask.restarting.distributions import Distribution, distribution_of
from restart_dask.runtimes.conditioning import Tables, given
from restart_dask.runtimes.copula import ANALOGUES, Variation
from restart_dask.runtimes.effects import Effects
from restart_dask.runtimes.failures import Failures
from restart_dask.runtimes.instance_factors import levelled
from restart_dask.runtimes.lags import LONG_LAG, Waits
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.quantiles import SCORES
from restart_dask.runtimes.record import Record

_WRITTEN_TAIL = 5.0
"""The score up to which a running job is believed to follow a written distribution."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Medians:
    """Arrays over the nodes of the scheduled jobs' graph. A gate has no run time and no lag."""

    model: RuntimeModel
    row: Indices
    """Where `model` has each node's job, or -1."""
    runtime: Floats
    lag: Floats
    arrival: Floats
    """When an external job's input comes, where history tells; else NaN."""
    start: Floats
    """The start time that history shows for a job which has none in the file; else NaN."""
    distributions: dict[int, Distribution]
    """The written distribution of each node that history says nothing of."""
    factor: Floats
    """By `workload`, `cpus` and `scale`; NaN where `set_runtime` replaces the time."""
    retries: Indices
    took: Floats
    """By row: how long each job had run by ``--as-of``, or NaN."""
    is_running: Flags
    replay: bool
    unrecorded: tuple[str, ...]
    """In a replay, the jobs for which usual times stand in."""
    notes: tuple[Note, ...]

    @classmethod
    def of(
        cls, day: BatchDay, model: RuntimeModel | None = None, *, strict: bool = True
    ) -> "Medians":
        """Without a `model`, one is fitted. Unless `strict`, an unknown run time is NaN."""
        return _Draft(day, model or RuntimeModel.of(day), strict).finished()

    @cached_property
    def variation(self) -> Variation:
        """The model's, given how slow tonight's runs have been."""
        model, rows = self.model, np.flatnonzero(~np.isnan(self.took))
        nights = 1 / (model.weights**2).sum()
        return given(model.variation, rows, self.took[rows], self.is_running[rows], nights)

    @cached_property
    def stretch(self) -> Floats:
        """What to multiply each node's learned table of run times by; 0 where none applies."""
        level = self._by_node(self.model.runtime, np.nan)
        level[slice(None) if self.replay else list(self.distributions)] = np.nan
        # A job that mostly takes no time, but not always, has a table and no median to scale.
        unscaled = (level == 0) & (self.runtime == 0) & np.isnan(self.arrival)
        return np.where(level > 0, self.runtime / np.where(level > 0, level, 1), unscaled)

    @cached_property
    def runtime_varies(self) -> Flags:
        """The nodes whose run time is drawn from their row of `variation`."""
        strays = self._by_node(self._strays[: len(self.model.names)], False)
        return np.asarray((self.stretch > 0) & strays)

    @cached_property
    def lag_varies(self) -> Flags:
        """The nodes whose lag or arrival is drawn from their second row of `variation`."""
        as_recorded = self.lag == self._by_node(self.model.lag, np.nan)
        strays = self._by_node(self._strays[len(self.model.names) :], False)
        return np.asarray(strays & (as_recorded | ~np.isnan(self.arrival)) & (not self.replay))

    @cached_property
    def failures(self) -> Failures:
        """An arrival has its failed polls in it already."""
        counted = np.isnan(self.arrival) & (not self.replay)
        own = Failures(*(self._by_node(column, 0) * counted for column in self.model.failures))
        if not self._retries_more.any():
            return own
        fatal = (self._by_node(self.model.lost, 0) == Status.FAILED).mean(
            axis=1
        ) * self._retries_more
        return own._replace(first=own.first + fatal, again=np.maximum(own.again, fatal))

    @cached_property
    def lost(self) -> Flags:
        """``[node, analogue]``: the nights on which the job never ends."""
        if self.replay or not self.model.lost.any():
            return np.zeros((len(self.row), ANALOGUES), np.bool_)
        left = self._by_node(self.model.lost, 0)
        return np.asarray((left != 0) & ~((left == Status.FAILED) & self._retries_more[:, None]))

    @property
    def calendar(self) -> Floats:
        """The factor by which the date makes each run time differ from an ordinary day's."""
        return np.where(self.stretch > 0, self._by_node(self.model.calendar, 1), 1)

    @property
    def tolerated(self) -> Flags:
        """The nodes whose failure does not hold up their successors."""
        return self._by_node(self.model.tolerated, False)

    @cached_property
    def varies(self) -> bool:
        """Whether anything may differ from one simulated night to the next."""
        learned = self.runtime_varies, self.lag_varies, self.failures.first, self.lost
        return not self.replay and (bool(self.distributions) or any(it.any() for it in learned))

    def tables(self, nodes: Indices, is_wait: Flags) -> Tables:
        """Those of some nodes' run times or, where `is_wait`, of their lags or arrivals."""
        variation, wait = self.model.variation, np.where(self.lag > 0, self.lag, self.arrival)
        fixed = np.where(is_wait, np.nan_to_num(wait[nodes]), self.runtime[nodes])
        values = np.repeat(fixed[:, None], len(SCORES), axis=1)
        learned = np.where(is_wait, self.lag_varies[nodes], self.runtime_varies[nodes])
        rows = np.where(learned, self.row[nodes] + is_wait * len(self.model.names), -1)
        stretch = np.where(is_wait, 1, self.stretch[nodes])
        values[learned] = variation.tables[rows[learned]] * stretch[learned, None]
        for at in np.flatnonzero(~is_wait & (not self.replay)).tolist():
            if written := self.distributions.get(nodes[at]):
                values[at] *= written.at_scores(SCORES) / written.median
        return Tables(values, np.append(variation.longest, _WRITTEN_TAIL)[rows], rows)

    @cached_property
    def _strays(self) -> Flags:
        return np.asarray(self.model.variation.tables[:, 0] != self.model.variation.tables[:, -1])

    @cached_property
    def _retries_more(self) -> Flags:
        """Where a scenario adds retries, failures that were fatal get another chance."""
        return (self.retries > self._by_node(self.model.retries, np.inf)) & np.isnan(self.arrival)

    def _by_node(self, by_row: NDArray[Any], otherwise: float) -> NDArray[Any]:
        blank = np.full((1, *by_row.shape[1:]), otherwise, np.result_type(by_row, otherwise))
        return np.concatenate((by_row, blank))[self.row]


@dataclass
class _Draft:
    """`Medians` in the making. Its arrays are over the jobs, in the order of the file."""

    day: BatchDay
    model: RuntimeModel
    strict: bool
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.names, self.jobs = list(self.day.scheduled.jobs), self.day.scheduled.jobs
        self.row = np.array([self.model.row.get(name, -1) for name in self.names], np.int32)
        self.distributions: dict[int, Distribution] = {}
        self._is_set = np.array([it.set_runtime is not None for it in self.jobs.values()], np.bool_)
        self.unrecorded: tuple[str, ...] = ()

    def finished(self) -> Medians:
        runtime, lag, arrival, start = self._from_history()
        if self.model.too_far_ahead and not self.day.replay:
            text = f"the history is too short or too old to show growth as far as {self.day.date}"
            self.notes.append(Note("assumed", text))
        never_completed = np.isnan(runtime)
        self._fill_in_from_the_file(runtime)
        self._outlast_the_kills(runtime, never_completed)
        factors, assumptions = Effects(self.day, self.model).tonight()
        is_arrival = ~np.isnan(arrival) & np.array(list(map(_is_arrival, self.jobs.values())), bool)
        is_arrival &= ~np.isin(self.day.scheduled.graph.job_nodes, list(self.distributions))
        lag = np.where(is_arrival, 0, self._filled_in(lag, runtime))
        took, is_running = self._runs_so_far()
        return Medians(
            model=self.model,
            row=self._by_node(self.row, -1).astype(np.int32),
            runtime=self._by_node(np.where(is_arrival, 0, runtime * factors), 0),
            lag=self._by_node(lag, 0),
            arrival=self._by_node(np.where(is_arrival, arrival, np.nan), np.nan),
            start=self._by_node(start, np.nan),
            distributions=self.distributions,
            factor=self._by_node(np.where(self._is_set, np.nan, factors), 1),
            retries=self._by_node([job.retries for job in self.jobs.values()], 0).astype(np.int32),
            took=took,
            is_running=is_running,
            replay=self.day.replay,
            unrecorded=self.unrecorded,
            notes=(*self.notes, *assumptions, *self._long_lags(lag + np.nan_to_num(start))),
        )

    def _from_history(self) -> Floats:
        """Rows of run times, lags, arrivals and start times."""
        model = self.model
        known = self._by_job(model.runtime, model.lag, model.arrival, model.start)
        self._keep_binding(known[3], self._by_job(model.start_always_binds)[0])
        if not self.day.replay:
            return known
        record = Record.of(self.day, np.array([self.day.date], "datetime64[D]"))
        waits = Waits.of(self.day, record)
        columns = record.length[:, -1], waits.lag[:, -1], record.end[:, -1], waits.start
        row_of = {name: row for row, name in enumerate(self.day.history.job_names)}
        rows = [row_of.get(name, -1) for name in self.names]
        recorded = np.array([np.append(it, np.nan)[rows] for it in (*columns, waits.always_binds)])
        recorded, binds = recorded[:-1], recorded[-1]
        self._keep_binding(recorded[3], binds)
        absent = np.isnan(recorded[0])
        if absent.all():
            raise InputError(f"--replay: the history has no run on {self.day.date}")
        awaited = np.array([job.runtime != 0 and not job.branch for job in self.jobs.values()])
        if missing := self._named(absent & awaited):
            text = f"no run of {some_of(missing, 3)} is recorded that night: usual times are used"
            self.unrecorded = tuple(missing)
            self.notes.append(Note("assumed", text, jobs=self.unrecorded))
        return np.where(absent, known, recorded)

    def _keep_binding(self, starts: Floats, always_binds: Floats) -> None:
        """Forget the start times from history that do not hold tonight."""
        for index in np.flatnonzero(~np.isnan(starts)):
            job = self.jobs[self.names[index]]
            if job.start or (job.after and not always_binds[index]):
                starts[index] = np.nan

    def _runs_so_far(self) -> tuple[Floats, Flags]:
        """Of the jobs that no scenario has changed, and of first instances only.

        The copies that have ended are the quick ones, and would make the night seem quick.
        """
        day, rows = self.day, len(self.model.names)
        took, is_running = np.full(rows, np.nan), np.zeros(rows, np.bool_)
        if day.as_of is None:
            return took, is_running
        tries, now = day.tonight, day.clock.opening + day.as_of
        running = (tries.start <= now) & ((tries.end > now) | (tries.status == Status.RUNNING))
        done = (tries.status == Status.SUCCESS) & (tries.end <= now)
        so_far = replace(tries, runtime=np.where(running, now - tries.start, tries.runtime))
        runtimes = levelled(so_far, self.model.instance_factors).runtime
        for at in np.flatnonzero((running | done) & (tries.instance <= 1)).tolist():
            name = tries.job_names[tries.job[at]]
            if name in self.model.row and name in self.jobs and _is_plain(self.jobs[name]):
                row = self.model.row[name]
                took[row], is_running[row] = runtimes[at], running[at]
        return took, is_running

    def _fill_in_from_the_file(self, runtime: Floats) -> None:
        nodes, defaulted = self.day.scheduled.graph.job_nodes.tolist(), []
        for index, (name, job) in enumerate(self.jobs.items()):
            if math.isnan(runtime[index]) or self._scenario_gives_a_distribution(name, job):
                if isinstance(job.runtime, DistributionSpec):
                    written = self.distributions[nodes[index]] = _written(name, job.runtime)
                    runtime[index] = written.median
                elif job.runtime is not None:
                    runtime[index] = job.runtime
                elif job.set_runtime is None:
                    defaulted.append(index)
            if job.set_runtime is not None:
                runtime[index] = job.set_runtime
        names, default = [self.names[index] for index in defaulted], self.day.default_runtime
        if not names or (default is None and not self.strict):
            return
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
        if not never_completed.any():
            return
        (least,) = self._by_job(self.model.longest_cut_short)
        too_short = never_completed & ~self._is_set & (least > runtime)
        runtime[too_short] = least[too_short]
        if names := self._named(too_short):
            text = f"{some_of(names, 3)} never completed: the longest try is used, and is too short"
            self.notes.append(Note("assumed", text, jobs=tuple(names)))

    def _scenario_gives_a_distribution(self, name: str, job: Job) -> bool:
        """Like a plain `runtime` in a scenario, it outranks history."""
        was = self.day.usual.jobs.get(name, job) if self.day.usual else job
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
            if self.jobs[name].after or self.jobs[name].start or self.day.batch.opens
        ]
        if not names or self.day.replay:
            return []
        text = (
            f"in the history, waits of over {format_duration(LONG_LAG)} before "
            f"{some_of(names, 3)} have no cause in the batch file: they are taken to recur"
        )
        return [Note("assumed", text, jobs=tuple(names))]

    def _named(self, chosen: Flags) -> list[str]:
        return [self.names[index] for index in np.flatnonzero(chosen)]

    def _by_job(self, *by_row: Floats | Flags) -> Floats:
        return np.array([np.append(values, np.nan)[self.row] for values in by_row])

    def _by_node(self, by_job: Floats | Indices | list[int], at_gates: float) -> Floats:
        graph = self.day.scheduled.graph
        values = np.full(len(graph), at_gates, np.float64)
        values[graph.job_nodes] = by_job
        return values


def _is_arrival(job: Job) -> bool:
    """A scenario that sets how long an external job waits outranks when its input used to come."""
    return job.external and job.set_runtime is None and job.scale == 1


def _is_plain(job: Job) -> bool:
    return (job.workload, job.scale, job.set_runtime, job.external) == (1, 1, None, False)


def _written(name: str, written: DistributionSpec) -> Distribution:
    try:
        return distribution_of(written)
    except InputError as error:
        raise InputError(error.cause, keys=("jobs", name, "runtime")) from None
