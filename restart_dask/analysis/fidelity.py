"""The model's check of itself: does it reproduce recent nights, given their recorded run times?

A forecast learns each job's lag, and so can be right although the batch file lacks a dependency or
a limit. A what-if or a plan would then be wrong. So this replay allows only ordinary scheduler lag:
a longer wait must have a cause in the file.
"""

import datetime as dt
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import History, Status
from restart_dask.model.instances import Instances
from restart_dask.model.job import Job
from restart_dask.model.units import format_duration
from restart_dask.schedule.build import as_recorded
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import NEVER, NO_SLOTS, UNFINISHED
from restart_dask.schedule.recorded import Recorded

MOST_NIGHTS = 7
FEWEST_NIGHTS = 3
_JOBS_TIMES_NIGHTS = 10_000
"""A larger batch is checked on fewer nights, down to `FEWEST_NIGHTS`."""

TOLERANCE = 0.05
"""The share of a night's length by which a replay may be off."""

NEGLIGIBLE = 5.0
"""Seconds: what clocks and rounding may do, however short the night."""

_ORDINARY_LAGS = 4
"""A wait of up to this many times the scheduler's usual reaction time is ordinary."""

_LONGEST_ORDINARY_LAG = 300.0
"""Seconds. No scheduler needs longer to notice that a job is ready."""

_MOST_NAMED = 20


class Fidelity(NamedTuple):
    """How far the batch's end, or a deadline's, is off in the median replay of recent nights."""

    nights: int
    error: float
    """As a share of the night's length."""
    seconds: float
    """Positive where the replay is later than the night was."""
    jobs: tuple[str, ...]
    """Those whose start, or whose running at all, the batch file does not explain; worst first."""

    @property
    def reliable(self) -> bool:
        return self.error <= TOLERANCE or abs(self.seconds) <= NEGLIGIBLE

    @property
    def caveat(self) -> str:
        """For a headline. Empty where the model is `reliable`."""
        if self.reliable:
            return ""
        off = format_duration(round(abs(self.seconds), 0))
        nights = "the last night" if self.nights == 1 else f"the last {self.nights} nights"
        jobs = f": it does not explain when {some_of(self.jobs, 3)} ran" if self.jobs else ""
        return (
            f"The model cannot reproduce {nights}, and is {off} too "
            f"{'late' if self.seconds > 0 else 'early'} on their own run times{jobs}."
        )

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"jobs": list(self.jobs), "reliable": self.reliable}


def fidelity(day: BatchDay) -> Fidelity | None:
    """Replay the latest nights before the day, or up to it if it is replayed itself.

    None where the history has no finished night with start times.
    """
    batch = day.usual or day.batch
    found = _fidelity(day, batch)
    # The history may have run under the earlier files alone, as when the last is a saved plan.
    for count in range(len(day.layers) - 1, 0, -1):
        if found and not found.reliable and (day.layers[count].jobs or day.layers[count].hosts):
            with suppress(InputError):
                clock = {"timezone": batch.timezone, "opens": batch.opens}
                earlier = _fidelity(day, Batch().overlaid(*day.layers[:count], clock))
                found = earlier if earlier and earlier.reliable else found
    return found


class _Replay(NamedTuple):
    seconds: float
    length: float
    unexplained: dict[str, float]
    """By how many seconds each job's own start, or end, is off."""


def _fidelity(day: BatchDay, batch: Batch) -> Fidelity | None:
    if any(host.down for host in batch.hosts.values()):
        batch = batch.overlaid({"hosts": {name: {"down": None} for name in batch.hosts}})
    wanted = int(np.clip(_JOBS_TIMES_NIGHTS // max(len(batch.jobs), 1), FEWEST_NIGHTS, MOST_NIGHTS))
    replays = []
    for date, tries in _recent_nights(day, 2 * wanted):
        past = BatchDay(batch, date, tries, day.default_runtime, replay=True)
        if (replay := _Night(past, day.history).replayed()) and replay.length > 0:
            replays.append(replay)
        if len(replays) == wanted:
            break
    if not replays:
        return None
    replays.sort(key=lambda it: abs(it.seconds) / it.length)
    middle = replays[len(replays) // 2]
    nights_off = Counter(job for replay in replays for job in replay.unexplained)
    jobs = [job for job, count in nights_off.items() if 2 * count >= len(replays)]
    jobs.sort(key=lambda job: -sum(it.unexplained.get(job, 0) for it in replays))
    error = abs(middle.seconds) / middle.length
    return Fidelity(len(replays), error, middle.seconds, tuple(jobs[:_MOST_NAMED]))


def _recent_nights(day: BatchDay, most: int) -> Iterator[tuple[dt.date, History]]:
    """The tries of each night's first run of the batch, the latest night first."""
    history, limit = day.history, np.datetime64(day.date) + (day.replay and day.as_of is None)
    numbers = history.date.view(np.int64)
    first = numbers.min(initial=limit.astype(np.int64))
    dates = (first + np.flatnonzero(np.bincount(numbers - first))).astype("datetime64[D]")
    for date in dates[dates < limit][::-1][:most].tolist():
        tries = history.on(date)
        tries = tries.select(tries.run == 0)
        untimed = np.isnan(tries.start) & (tries.status != Status.SKIPPED)
        if not (untimed | (tries.status == Status.RUNNING)).any():
            yield date, tries


@dataclass
class _Night:
    """A past night, whose `day` has only its own tries."""

    day: BatchDay
    history: History

    def replayed(self) -> _Replay | None:
        day, tries = self.day, self.day.history
        instances = Instances.as_recorded(day)
        recorded = Recorded.of(tries, instances, day.clock.opening)
        timed = tries.select(tries.status != Status.SKIPPED)
        if not len(timed):
            return None
        problem, counts = self._problem(instances, recorded)
        was, ready = _as_it_went(problem, recorded)
        is_known = recorded.ran & (ready < UNFINISHED)
        problem = replace(
            problem,
            release=np.where(recorded.ran & ~is_known, was.start, problem.release),
            lag=_ordinary_lags(problem, was, ready, is_known),
            runtime=np.where(problem.runtime < UNFINISHED, problem.runtime, 0),
        ).with_hosts({})
        times = problem.times()

        first, last = (
            timed.start.min() - day.clock.opening,
            np.nanmax(timed.end) - day.clock.opening,
        )
        offs = [times.end.max(where=counts, initial=first) - last]
        deadlines = (it.nodes[recorded.ran[it.nodes]] for it in problem.slas if it.kind == "end_by")
        offs += [times.end[nodes].max() - was.end[nodes].max() for nodes in deadlines if len(nodes)]
        least = max(TOLERANCE * (last - first) / 2, NEGLIGIBLE)
        own = np.where(is_known, (times.start - problem.ready(times)) - (was.start - ready), 0)
        own = np.where(counts & ~recorded.ran, problem.runtime, np.abs(own))
        own = np.fmax(own, recorded.end - recorded.released)
        unexplained = {instances.graph.names[it]: own[it] for it in np.flatnonzero(own > least)}
        for row in np.flatnonzero(timed.runtime > least).tolist():
            if (name := timed.job_names[timed.job[row]]) not in instances.graph.node:
                unexplained[name] = timed.runtime[row]
        return _Replay(float(max(offs, key=abs)), float(last - first), unexplained)

    def _problem(self, instances: Instances, recorded: Recorded) -> tuple[Problem, Flags]:
        """Without lags, and with `NEVER` for an unknown run time; and the jobs whose ends count.

        A job that is scheduled and has run before, but did not that night, takes its usual time.
        """
        graph, ran = instances.graph, recorded.ran
        runtime, counts = np.nan_to_num(recorded.length), ran.copy()
        by_node = partial(instances.by_node, self.day.scheduled)
        excused = graph.behind(recorded.failed | (~ran & (by_node("hold") > 0)))
        for node in np.flatnonzero(graph.is_job & ~ran & ~excused).tolist():
            runtime[node], counts[node] = self._usual(graph.names[node])
        is_input = ran & (by_node("external") > 0)
        # Whatever set off the batch set off the jobs that wait for nothing.
        is_timed = by_node(_has_a_start_time) > 0
        untimed = np.isfinite(instances.not_before) & ~is_timed & (instances.run == 0)
        set_off = recorded.start.min(where=untimed & ran, initial=np.inf)
        own = np.where(untimed & (set_off < np.inf), set_off, instances.not_before)
        own = np.where(ran & np.isfinite(instances.until), recorded.start, own)
        release = np.where(is_input, recorded.released, own)
        waits_from = np.where(is_input, own, np.nan)
        problem = as_recorded(
            self.day, instances, recorded, release, runtime * ~is_input, waits_from
        )
        return problem, counts & ~problem.branches.skipped

    def _usual(self, name: str) -> tuple[float, bool]:
        """The run time of a job that has no try that night, and whether that is remarkable."""
        history, job = self.history, self.day.scheduled.jobs[name]
        if job.runtime == 0 and not job.external:
            return 0.0, False
        rows = history.rows_of(self._rows.get(name, -1))
        succeeded = history.status[rows] == Status.SUCCESS
        if (earlier := succeeded & (history.date[rows] < np.datetime64(self.day.date))).any():
            return float(np.median(history.runtime[rows][earlier])), True
        if succeeded.any():
            return 0.0, False
        written = job.runtime or self.day.default_runtime
        # It may be a job that the history leaves out, unless that shows it as skipped.
        return (written, len(succeeded) > 0) if isinstance(written, float) else (NEVER, False)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.history.job_names)}


def _has_a_start_time(job: Job) -> bool:
    return job.start is not None


def _as_it_went(problem: Problem, recorded: Recorded) -> tuple[Times, Floats]:
    """The recorded times, with those of gates and unrecorded jobs, and when each node was ready."""
    ran, graph = recorded.ran, problem.graph
    pinned = replace(
        problem,
        graph=graph.only(~ran[graph.predecessors.owners()]),
        release=np.where(ran, recorded.start, problem.release),
        runtime=np.where(ran, recorded.length, problem.runtime),
        slots=NO_SLOTS,
        waits_from=np.full(len(ran), np.nan),
    )
    times = pinned.times()
    return times, problem.ready(times)


def _ordinary_lags(problem: Problem, was: Times, ready: Floats, is_known: Flags) -> Floats:
    """Each job's recorded wait where it is ordinary, and else the median of those that are."""
    if not is_known.any():
        return np.zeros(len(ready))
    wait, slots = np.maximum(was.start - ready, 0), problem.slots
    # The scheduler's reaction time shows in the first of the jobs that become ready together.
    moments, moment = np.unique(ready[is_known], return_inverse=True)
    soonest = np.full(len(moments), np.inf)
    np.minimum.at(soonest, moment, wait[is_known])
    reaction = float(np.quantile(soonest, 0.5, method="lower"))
    longest = min(_ORDINARY_LAGS * reaction + NEGLIGIBLE, _LONGEST_ORDINARY_LAG)
    for host in np.unique(slots.needs.nodes).tolist():
        nodes = slots.holders(host)
        ends = np.sort(np.append(was.end[nodes], -np.inf))
        since_free = was.start[nodes] - ends[np.searchsorted(ends, was.start[nodes], "right") - 1]
        wait[nodes] = np.minimum(wait[nodes], since_free)
    is_ordinary = is_known & (wait <= longest)
    usual = np.median(wait[is_ordinary]) if is_ordinary.any() else 0
    return np.where(is_ordinary, wait, usual * is_known)
