"""The slots that a task holds: of its pool, its DAG, its own limit and the whole site."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from restart_dask.formats.airflow.database import Database
from restart_dask.formats.airflow.launches import Launch
from restart_dask.formats.airflow.nights import PlacedRun
from restart_dask.formats.airflow.runs import Attempt
from restart_dask.formats.airflow.serialized import Task
from restart_dask.formats.airflow.tasks import RECENT_RUNS
from restart_dask.formats.estate.entry import Entry, Estate
from restart_dask.model.graph import Floats
from restart_dask.model.history import Status

SITE = "airflow"
"""The host whose slots are `parallelism`, or those of all workers if they have fewer."""
DEFAULT_PARALLELISM = 32

_UNLIMITED = 10**9
_NEVER_DEFER = ("Bash", "Python", "Empty", "Docker", "SSH", "SQLExecuteQuery")
_RECENT_DAYS = 7
_NEARLY_FULL = 0.8
"""A queued task holds its slot before it starts, so a full pool may look emptier than it is."""
_LAGS_IN_A_WAIT = 3
"""A wait of so many times the scheduler's usual lag was a wait for a slot."""


class _Span(NamedTuple):
    """A past try, and the time from which nothing but a slot held it back."""

    entry: Entry
    queue: str
    ready: float
    start: float
    end: float


def read_pools(database: Database, estate: Estate) -> set[str]:
    """Give the estate its pools, and return those that count deferred tasks."""
    rows = list(database.rows("slot_pool", "pool", "slots", "include_deferred"))
    estate.pool_sizes |= {row.pool: row.slots if row.slots >= 0 else _UNLIMITED for row in rows}
    return {row.pool for row in rows if row.include_deferred}


@dataclass
class Limits:
    """Gives each task its needs. Sensors must have been settled."""

    runs: Mapping[Launch, Sequence[PlacedRun]]
    counting_deferred: set[str]
    estate: Estate

    def add(self) -> None:
        for launch in self.runs:
            for task in launch.dag.tasks:
                self._add_needs(self.estate.entries[launch.job(task.task_id)], task, launch)
        self._release_overruns()
        self._add_site_limits()

    def _tries(self, launch: Launch, task: Task) -> list[Attempt]:
        recent = self.runs[launch][-RECENT_RUNS:]
        return [attempt for each in recent for attempt in each.run.attempts.get(task.task_id, ())]

    def _add_needs(self, entry: Entry, task: Task, launch: Launch) -> None:
        dag, sizes = launch.dag, self.estate.pool_sizes
        if (
            task.reschedule
            or task.mode == "reschedule"
            or (entry.kind == "milestone" and not entry.fixed)
        ):
            return
        # Airflow 2 limits the tasks of all runs of a DAG together, and Airflow 3 those of each.
        limit, runs = f"dag:{dag.dag_id}", 1
        if dag.version > 1:
            limit, runs = f"dag:{launch.entry.name}", self._runs_at_once(launch)
        sizes[limit] = dag.max_active_tasks * runs
        if task.pool != "default_pool" and "default_pool" in sizes:
            # A task of a pool that does not exist is never scheduled.
            sizes.setdefault(task.pool, 0)
        sizes.setdefault(task.pool, _UNLIMITED)
        entry.pools = {task.pool: task.pool_slots, limit: 1} if task.pool_slots else {limit: 1}
        in_a_run = task.max_active_tis_per_dagrun
        own = [task.max_active_tis_per_dag, in_a_run and in_a_run * self._runs_at_once(launch)]
        own.append(entry.copies if task.depends_on_past else None)
        if any(own):
            name = f"task:{dag.dag_id}.{task.task_id}"
            sizes[name], entry.pools[name] = min(filter(None, own)), 1
        seen = [each.deferred for each in self._tries(launch, task) if each.deferred is not None]
        if 2 * sum(seen) > len(seen) or task.deferrable is True or task.operator.endswith("Async"):
            self._defer(entry)
        elif entry.kind == "milestone":
            if task.pool != "default_pool" or _width(launch, self.estate) > dag.max_active_tasks:
                how = "the slot that a task holds while it pokes for another DAG is left out"
                self.estate.account.approximated(how, entry.place, entry.name)
            entry.pools = {}

    def _defer(self, entry: Entry) -> None:
        self.estate.account.modelled("deferred tasks")
        entry.pools = {
            pool: amount
            for pool, amount in entry.pools.items()
            if pool in self.counting_deferred or pool.startswith("task:")
        }

    def _runs_at_once(self, launch: Launch) -> int:
        """For how many runs a limit on each must make room."""
        most = launch.entry.max_runs
        if most == 1:
            return 1
        if not launch.dag.max_active_tasks < _width(launch, self.estate) and not any(
            task.max_active_tis_per_dagrun for task in launch.dag.tasks
        ):
            return most
        runs = [each.run for each in self.runs[launch][-RECENT_RUNS:] if each.is_on_time]
        starts = np.array([run.began for run in runs])
        ends = np.array([max(map(run.end_of, run.attempts)) for run in runs])
        how = "a limit on each run is shared by as many runs as lately overlapped"
        self.estate.account.approximated(how, launch.entry.place, launch.entry.name)
        return int(
            _load(starts, np.maximum(starts, ends), np.ones(len(runs)), starts).max(initial=1)
        )

    def _spans(self, days: int) -> Iterator[_Span]:
        """The tries of the latest days with clock times."""
        timed = [each for own in self.runs.values() for each in own if each.is_on_time]
        dates = sorted({each.date for each in timed})[-days:]
        for each in (each for each in timed if each.date in dates):
            run, dag = each.run, each.launch.dag
            for task_id, attempts in run.attempts.items():
                entry = self.estate.entries[each.launch.job(task_id)]
                ready = max([run.began, *map(run.end_of, dag.upstream[task_id])])
                for attempt in attempts:
                    if attempt.end and attempt.status != Status.SKIPPED:
                        since = ready if attempt.number == 1 else attempt.start
                        yield _Span(
                            entry, dag.by_id[task_id].queue, since, attempt.start, attempt.end
                        )

    def _release_overruns(self) -> None:
        """Where no row shows who deferred, more tasks at once than a limit allows show it."""
        spans = list(self._spans(1))
        overrun = {
            pool
            for pool, own in _by_pool(spans).items()
            if _load_of(own, pool, [span.start for span in own]).max()
            > self.estate.pool_sizes[pool]
        }
        for launch in self.runs if overrun else ():
            for task in launch.dag.tasks:
                entry = self.estate.entries[launch.job(task.task_id)]
                can_defer = not any(word in task.operator for word in _NEVER_DEFER)
                is_unseen = all(each.deferred is None for each in self._tries(launch, task))
                if overrun.intersection(entry.pools) and can_defer and is_unseen and task.operator:
                    self._defer(entry)
                    remark = "tasks that ran beyond their limits are taken to defer"
                    self.estate.account.assumed(remark, entry.place, entry.name)

    def _add_site_limits(self) -> None:
        """The database holds neither `parallelism` nor the workers' slots."""
        queues = {
            launch.job(task.task_id): task.queue
            for launch in self.runs
            for task in launch.dag.tasks
        }
        spans = [span for span in self._spans(_RECENT_DAYS) if _is_on_a_worker(span.entry)]
        held = _held_back(spans, self.estate.pool_sizes)
        groups = {SITE: set(queues.values())}
        if len(groups[SITE]) > 1:
            groups |= {f"queue:{queue}": {queue} for queue in sorted(groups[SITE])}
        for pool, members in groups.items():
            own = [span for span in spans if span.queue in members]
            peak = int(_load_of(own, None, [span.start for span in own]).max(initial=0))
            waits = [_middle(span) for span in held if span.queue in members]
            at_peak = _load_of(own, None, waits) >= _NEARLY_FULL * peak
            if at_peak.any() and 2 * at_peak.sum() > len(waits):
                size, why = peak, "history shows tasks waiting whenever so many ran"
            elif pool == SITE and self._most_at_once() > max(peak, DEFAULT_PARALLELISM):
                size = max(peak, DEFAULT_PARALLELISM)
                why = "the most that history shows" if size == peak else "Airflow's default"
            else:
                continue
            self.estate.pool_sizes[pool] = size
            entries = [self.estate.entries[job] for job in queues if queues[job] in members]
            for entry in filter(_is_on_a_worker, entries):
                entry.pools[pool] = 1
            remark = f"the site's limits are not stored; the host '{pool}' has {size} slots: {why}"
            self.estate.account.assumed(remark, entries[0].place)

    def _most_at_once(self) -> int:
        return sum(min(_width(each, self.estate), each.dag.max_active_tasks) for each in self.runs)


def _is_on_a_worker(entry: Entry) -> bool:
    return any(pool.startswith("dag:") for pool in entry.pools)


def _width(launch: Launch, estate: Estate) -> int:
    """At most so many tasks of one run are active: one of each chain that covers the DAG."""
    chains: dict[str, int] = {}
    for task_id, before in launch.dag.upstream.items():
        tail = next((name for name in before if name in chains), "")
        chains[task_id] = max(chains.pop(tail, 0), estate.entries[launch.job(task_id)].copies)
    return sum(chains.values())


def _by_pool(spans: Sequence[_Span]) -> dict[str, list[_Span]]:
    by_pool: dict[str, list[_Span]] = {}
    for span in spans:
        for pool in span.entry.pools:
            by_pool.setdefault(pool, []).append(span)
    return by_pool


def _middle(span: _Span) -> float:
    return (span.ready + span.start) / 2


def _held_back(spans: Sequence[_Span], sizes: Mapping[str, int]) -> list[_Span]:
    """The tries that waited for long while the pools that they are known to need had room."""
    waits = [span.start - span.ready for span in spans]
    lag = max(float(np.quantile(waits, 0.25)), 5.0) if waits else 0.0
    waiting = [span for span in spans if span.start - span.ready > _LAGS_IN_A_WAIT * lag]
    users, explained = _by_pool(spans), Counter[_Span]()
    for pool, own in _by_pool(waiting).items():
        loads = _load_of(users[pool], pool, list(map(_middle, own)))
        for span, load in zip(own, loads, strict=True):
            explained[span] += load + span.entry.pools[pool] - 1 >= _NEARLY_FULL * sizes[pool]
    return [span for span in waiting if not explained[span]]


def _load_of(spans: Sequence[_Span], pool: str | None, times: Sequence[float]) -> Floats:
    starts, ends = np.array([[span.start, span.end] for span in spans]).reshape(-1, 2).T
    amounts = np.array([span.entry.pools[pool] if pool else 1 for span in spans], float)
    return _load(starts, ends, amounts, np.array(times))


def _load(starts: Floats, ends: Floats, amounts: Floats, times: Floats) -> Floats:
    """The sum of the amounts that are held at each time."""

    def total_by(moments: Floats) -> Floats:
        order = np.argsort(moments)
        return np.append(0.0, amounts[order].cumsum())[
            np.searchsorted(moments[order], times, "right")
        ]

    return total_by(starts) - total_by(ends)
