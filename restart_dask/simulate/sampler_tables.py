"""The run-time model and tonight's progress, laid out as the arrays that the sampler reads."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.restarting.distributions import Distribution, LogNormal
from restart_dask.restarting.policy import Policy
from restart_dask.runtimes.conditioning import RANK_NOISE, ranks_under_way, with_surprises
from restart_dask.runtimes.copula import ANALOGUES, Centres
from restart_dask.runtimes.failures import Failures
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.quantiles import MEDIAN, SCORES
from restart_dask.runtimes.ranks import score_of
from restart_dask.schedule.build import factors_by_node, job_nodes, since_first_run
from restart_dask.schedule.pending import ends_of
from restart_dask.schedule.problem import Problem
from restart_dask.simulate.draws import Nodes
from restart_dask.simulate.sampler import (
    NODE,
    RESTART,
    RETRY,
    RUNTIME,
    SOURCE,
    WAIT,
    Records,
    SamplerTables,
    pool,
)


def sampler_tables(
    day: BatchDay, medians: Medians, problem: Problem, seed: int, may_restart: Flags
) -> SamplerTables:
    """For a problem `with_every_side`. No job has a restart policy yet: see `with_limits`.

    Only the nodes that `may_restart` can be given one.
    """
    layout = _Layout(day, medians, problem)
    if not day.replay:
        layout.add_history(may_restart)
        layout.add_distributions()
        layout.add_further_instances()
        layout.add_progress()
    return SamplerTables(
        layout.nodes(seed),
        layout.sources,
        np.zeros((0, 1)),
        pool(),
        np.concatenate(layout.tables, dtype=np.float32),
        np.concatenate(layout.centres),
        layout.noise,
        layout.lost,
        keys_of(problem.branches.choices, seed),
    )


def keys_of(names: Iterable[str], seed: int) -> NDArray[np.uint64]:
    salt = f"{seed}:".encode()
    digests = (
        hashlib.blake2b(salt + name.encode(errors="replace"), digest_size=8).digest()
        for name in names
    )
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def with_limits(
    tables: SamplerTables, policies: Mapping[int, Policy], kills: Indices
) -> SamplerTables:
    """With these policies in place of any before, less the limits that `kills` have used up."""
    nodes, rows = tables.nodes.copy(), list[list[float]]()
    nodes["first_limit"] = nodes["last_limit"] = nodes["overhead"] = 0
    first, last, overhead, fresh = nodes.first_limit, nodes.last_limit, nodes.overhead, nodes.fresh
    for node, policy in policies.items():
        first[node] = len(rows)
        for number in range(kills[node] + 1, len(policy.limits) + 1):
            spared = (time for it in policy.spared if it.number == number for time in it[1:])
            rows.append([policy.limits[number - 1], *spared])
        last[node], overhead[node], fresh[node] = len(rows), policy.overhead, score_of(policy.fresh)
    nodes["several"] |= first < last
    limits = np.full((len(rows), max(map(len, rows), default=1)), np.nan)
    for limit, row in zip(limits, rows, strict=True):
        limit[: len(row)] = row
    return tables._replace(nodes=nodes, limits=limits)


class _Layout:
    """It starts as the typical night, in which nothing varies."""

    def __init__(self, day: BatchDay, medians: Medians, problem: Problem) -> None:
        self.day, self.medians, self.problem = day, medians, problem
        self.source = job_nodes(day, problem.instances)
        self.is_arrival = ~np.isnan(problem.waits_from)
        self.own_factor = factors_by_node(medians, problem.instances)
        self.sources = np.zeros((4, len(self.source)), SOURCE).view(np.recarray)
        table, size, _, _ = self.columns = [self.sources[key] for key in SOURCE.names or ()]
        table[:], size[:], size[RUNTIME] = -1, problem.median, problem.runtime
        size[WAIT] = np.where(self.is_arrival, problem.release, problem.lag)
        self.tables: list[NDArray[np.floating]] = [np.zeros((0, len(SCORES)))]
        self.centres = [np.zeros((1, ANALOGUES), np.int8)]
        self.noise = np.ones(1, np.float32)
        self.lost, self.lost_row = np.zeros((1, ANALOGUES), np.bool_), np.zeros_like(self.source)
        self.count = 0

    def add_history(self, may_restart: Flags) -> None:
        medians, (table, size, centre, factor) = self.medians, self.columns
        variation, row = medians.variation, self._by_node(medians.row, -1)
        centres = self._doubted(variation.centres)
        jobs = len(medians.model.names)
        self._add(variation.tables)
        self._add_centres(centres, variation.noise)

        stretch = self._by_node(medians.stretch, 0) * self.own_factor
        nodes = np.flatnonzero(self._by_node(medians.runtime_varies, False))
        for source in (RUNTIME, RETRY):
            table[source, nodes], size[source, nodes] = row[nodes], stretch[nodes]
            centre[source, nodes] = 1 + row[nodes]

        may_be_killed = may_restart | np.isfinite(self.problem.timeout)
        nodes = nodes[(may_be_killed | self.problem.instances.is_one_of_several)[nodes]]
        if len(nodes):
            rows, place = np.unique(row[nodes], return_inverse=True)
            restarts = medians.model.restarts(rows)
            table[RESTART, nodes] = self._add(restarts.tables) + place
            size[RESTART, nodes] = stretch[nodes]
            factor[RESTART, nodes] = self._add_centres(restarts.on(centres[rows]), 0)[place]

        nodes = np.flatnonzero(self._by_node(medians.lag_varies, False) & ~self.problem.begun)
        table[WAIT, nodes], size[WAIT, nodes] = jobs + row[nodes], 1
        centre[WAIT, nodes] = 1 + jobs + row[nodes]

        nodes = np.flatnonzero(self._by_node(np.asarray(medians.lost.any(axis=1)), False))
        self.lost = np.concatenate((self.lost, medians.lost[self.source[nodes]]))
        self.lost_row[nodes] = 1 + np.arange(len(nodes))

    def add_distributions(self) -> None:
        """Those that differ only in scale share a table."""
        written = self.medians.distributions
        shapes: dict[Hashable, tuple[int, Distribution]] = {}
        numbers = [
            shapes.setdefault(_shape_of(it), (len(shapes), it))[0] for it in written.values()
        ]
        tables = np.empty((len(shapes), len(SCORES)), np.float32)
        for number, distribution in shapes.values():
            times = distribution.at_scores(SCORES)
            tables[number] = np.minimum(times / times[MEDIAN], 1e30)
        table = np.full(len(self.medians.runtime), -1, np.int32)
        table[list(written)] = self._add(tables) + np.array(numbers, np.int32)
        table = self._by_node(table, -1)
        for source in (RUNTIME, RETRY, RESTART):
            np.copyto(self.sources.table[source], table, where=table >= 0)

    def add_further_instances(self) -> None:
        """Like a restarted try, a further run or copy shares only the night's slowness."""
        instances = self.problem.instances
        np.copyto(self.sources[RUNTIME], self.sources[RESTART], where=instances.number > 1)
        later = since_first_run(instances)
        nodes = np.flatnonzero((later > 0) & self.is_arrival)
        arrivals = self.medians.tables(self.source[nodes], self.is_arrival[nodes]).values
        self._replace(WAIT, nodes, arrivals + later[nodes, None])

    def add_progress(self) -> None:
        problem, progress, medians = self.problem, self.problem.progress, self.medians
        (table, size, centre, _), ended = self.columns, progress.ended
        table[RUNTIME, ended], size[RUNTIME, ended] = -1, problem.runtime[ended]
        if progress.pending is None:
            return
        nodes, (found, rows) = progress.pending.nodes, ends_of(progress.pending, problem, medians)
        begun, is_arrival = progress.begun[nodes], self.is_arrival[nodes]
        sources = np.where(begun, RUNTIME, WAIT)
        origin = np.where(begun, progress.try_start[nodes], np.where(is_arrival, 0, progress.now))
        self._replace(sources, nodes, found.tables - origin[:, None])

        # A written distribution stays independent of everything.
        is_written = begun & np.isin(self.source[nodes], list(medians.distributions))
        own = (table[sources, nodes] >= 0) & ~is_written
        ranks = ranks_under_way(medians.variation, rows[own], nodes[own], found.passed[own])
        centre[sources[own], nodes[own]] = self._add_centres(self._doubted(ranks), RANK_NOISE)

    def nodes(self, seed: int) -> Records:
        problem, progress = self.problem, self.problem.progress
        of_jobs = partial(problem.instances.by_node, self.day.scheduled)
        failures = Failures(*(self._by_node(it, 0) for it in self.medians.failures))
        fails = np.where(progress.failures > 0, failures.again, failures.first)
        # A job that was given up is simulated as rerun by hand, with all its retries.
        retries = of_jobs("retries") - progress.failures * ~progress.given_up
        retries, delay = np.maximum(retries, 0), of_jobs("retry_delay")
        retry_timeouts = of_jobs("retry_timeouts") > 0
        timeout = self._timeouts(retries * retry_timeouts, delay)
        may_go_wrong = (fails > 0) | np.isfinite(timeout) | (self.lost_row > 0)
        nodes = np.zeros(len(self.source), NODE).view(np.recarray)
        # The first instance has the job's own key, however many there are.
        number = problem.instances.number.astype(np.uint64) - np.uint64(1)
        nodes.key = keys_of(problem.graph.names, seed) + number
        nodes.release = np.where(self.is_arrival, problem.waits_from, problem.release)
        nodes.is_arrival, nodes.lost_row = self.is_arrival, self.lost_row
        nodes.several = ~progress.ended & (may_go_wrong | progress.running) & (not self.day.replay)
        nodes.spent = np.nan_to_num(progress.try_start - progress.start)
        nodes.elapsed = np.maximum(np.nan_to_num(progress.now - progress.try_start), 0)
        nodes.fails, nodes.fails_again = score_of(fails), score_of(failures.again)
        nodes.failing_share, nodes.pause = failures.share, np.maximum(failures.pause, delay)
        nodes.retries, nodes.abandoned = retries, score_of(failures.abandoned)
        nodes.timeout, nodes.retry_timeouts = timeout, retry_timeouts
        nodes.fresh = score_of(np.ones(1))
        return nodes

    def _timeouts(self, retries: Floats, delay: Floats) -> Floats:
        """The retries of an external job go on waiting for the same input."""
        problem = self.problem
        is_input = ~np.isnan(self._by_node(self.medians.arrival, np.nan))
        began = np.where(problem.begun, 0, problem.times().start) if is_input.any() else 0
        gives_up = began + (retries + 1) * problem.timeout + retries * delay
        return np.where(is_input, gives_up, problem.timeout)

    def _by_node(self, values: NDArray[Any], at_gates: float) -> NDArray[Any]:
        """From the arrays of `Medians`."""
        return np.append(values, values.dtype.type(at_gates))[self.source]

    def _doubted(self, centres: Centres) -> Centres:
        return with_surprises(centres) if self.problem.begun.any() else centres

    def _replace(self, sources: int | Nodes, nodes: Nodes, tables: Floats) -> None:
        varies = tables[:, 0] != tables[:, -1]
        places = self._add(tables[varies]) + np.cumsum(varies) - 1
        self.sources.table[sources, nodes] = np.where(varies, places, -1)
        self.sources["size"][sources, nodes] = np.where(varies, 1, tables[:, 0])
        self.sources.factor[sources, nodes] = 0

    def _add_centres(self, centres: Centres, noise: ArrayLike) -> NDArray[np.intp]:
        """Returns their rows."""
        self.centres.append(centres)
        self.noise = np.append(self.noise, np.full(len(centres), noise, np.float32))
        return np.arange(len(self.noise) - len(centres), len(self.noise))

    def _add(self, tables: NDArray[np.floating]) -> int:
        self.tables.append(tables)
        self.count += len(tables)
        return self.count - len(tables)


def _shape_of(distribution: Distribution) -> Hashable:
    if isinstance(distribution, LogNormal):
        return distribution.s, distribution.loc / distribution.scale
    return str(distribution)
