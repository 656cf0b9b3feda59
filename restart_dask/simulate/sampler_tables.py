"""Laying out an outlook as the arrays that the sampler draws from."""

import hashlib
from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Floats
from restart_dask.restarting.distributions import Distribution, LogNormal
from restart_dask.restarting.policy import Policy
from restart_dask.runtimes.copula import ANALOGUES
from restart_dask.runtimes.failures import Failures
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.quantiles import MEDIAN, SCORES, score_of
from restart_dask.schedule.problem import Problem
from restart_dask.simulate.sampler import (
    RESTART,
    RETRY,
    RUNTIME,
    WAIT,
    SamplerTables,
    Sources,
    Tries,
    pool,
)


def dice_for(
    timeline: Problem, policies: Mapping[int, Policy], seed: int, *, restarts: bool
) -> SamplerTables:
    """`policies` holds that of each node that has one. Only with `restarts` can any be followed."""
    layout = _Layout(timeline)
    if not timeline.night.replay:
        layout.add_history()
        if restarts:
            layout.add_restarts()
        layout.add_laws()
        layout.add_progress()
    salt = f"{seed}:".encode()
    digests = (
        hashlib.blake2b(salt + name.encode(errors="replace"), digest_size=8).digest()
        for name in timeline.graph.names
    )
    return SamplerTables(
        pool(),
        np.frombuffer(b"".join(digests), "<u8").astype(np.uint64),
        np.concatenate(layout.tables, dtype=np.float32),
        np.concatenate(layout.centres),
        layout.noise,
        layout.sources,
        tries_for(timeline, policies),
        layout.release,
        layout.is_arrival,
    )


class _Layout:
    """It starts as the typical night, in which nothing varies."""

    def __init__(self, timeline: Problem) -> None:
        self.timeline, self.outlook = timeline, timeline.outlook
        self.is_arrival = ~np.isnan(timeline.waits_from)
        self.release = np.where(self.is_arrival, timeline.waits_from, timeline.release)
        table, centre = (np.full((4, len(self.release)), it, np.int32) for it in (-1, 0))
        self.sources = Sources(table, np.tile(self.outlook.runtime, (4, 1)), centre)
        self.sources.size[RUNTIME] = timeline.runtime
        self.sources.size[WAIT] = np.where(self.is_arrival, timeline.release, timeline.lag)
        self.tables: list[NDArray[np.floating]] = [np.zeros((0, len(SCORES)))]
        self.centres = [np.zeros((1, ANALOGUES), np.int8)]
        self.noise = np.ones(1, np.float32)
        self.count = 0

    def add_history(self) -> None:
        if (past := self.outlook.past) is None:
            return
        variation, row, jobs = past.variation, self.outlook.row, len(past.lag)
        self._add(variation.tables)
        self.centres.append(variation.centres)
        self.noise = np.append(self.noise, variation.noise)
        strays = variation.tables[:, 0] != variation.tables[:, -1]
        table, size, centre = self.sources

        nodes = np.flatnonzero((self.outlook.stretch > 0) & strays[row])
        for source in (RUNTIME, RETRY):
            table[source, nodes], size[source, nodes] = row[nodes], self.outlook.stretch[nodes]
            centre[source, nodes] = 1 + row[nodes]

        as_recorded = (self.outlook.lag == past.lag[row]) & ~past.is_arrival[row]
        waits = (as_recorded | self.is_arrival) & ~self.timeline.begun
        nodes = np.flatnonzero(waits & (row >= 0) & strays[jobs + row])
        table[WAIT, nodes], size[WAIT, nodes] = jobs + row[nodes], 1
        centre[WAIT, nodes] = 1 + jobs + row[nodes]

    def add_restarts(self) -> None:
        if (past := self.outlook.past) is None:
            return
        table, size, centre = self.sources
        nodes = np.flatnonzero(table[RETRY] >= 0)
        rows = self.outlook.row[nodes]
        table[RESTART, nodes] = self._add(past.restarts.tables) + rows
        size[RESTART, nodes] = size[RETRY, nodes]
        centre[RESTART, nodes] = sum(map(len, self.centres)) + rows
        self.centres.append(past.restarts.of_the_night)

    def add_laws(self) -> None:
        """Laws that differ only in scale share a table."""
        shapes: dict[Hashable, tuple[int, Distribution]] = {}
        numbers = [
            shapes.setdefault(_shape_of(law), (len(shapes), law))[0]
            for law in self.outlook.laws.values()
        ]
        tables = np.empty((len(shapes), len(SCORES)), np.float32)
        for number, law in shapes.values():
            times = law.at_scores(SCORES)
            tables[number] = np.minimum(times / times[MEDIAN], 1e30)
        nodes, first = list(self.outlook.laws), self._add(tables)
        for source in (RUNTIME, RETRY, RESTART):
            self.sources.table[source, nodes] = first + np.array(numbers, np.int32)

    def add_progress(self) -> None:
        progress, outlook, (table, size, _) = self.timeline.progress, self.outlook, self.sources
        now, ended = progress.now, progress.ended
        table[RUNTIME, ended], size[RUNTIME, ended] = -1, self.timeline.runtime[ended]
        for node in np.flatnonzero(progress.running).tolist():
            if np.isnan(outlook.arrival[node]):
                this_try = outlook.runtimes_beyond(node, now - progress.try_start[node])
            else:
                this_try = outlook.arrivals_beyond(node, now) - progress.try_start[node]
            self._replace(RUNTIME, node, this_try)
        waited = outlook.lag - self.timeline.lag
        for node in np.flatnonzero((waited > 0) & (table[WAIT] >= 0)).tolist():
            self._replace(WAIT, node, np.maximum(outlook.lags(node) - waited[node], 0))
        awaited = self.is_arrival & (self.timeline.release >= now) & (now > -np.inf)
        for node in np.flatnonzero(awaited).tolist():
            self._replace(WAIT, node, outlook.arrivals_beyond(node, now))

    def _replace(self, source: int, node: int, table: Floats) -> None:
        is_fixed = table[0] == table[-1]
        self.sources.table[source, node] = -1 if is_fixed else self._add(table[None])
        self.sources.size[source, node] = table[0] if is_fixed else 1

    def _add(self, tables: NDArray[np.floating]) -> int:
        self.tables.append(tables)
        self.count += len(tables)
        return self.count - len(tables)


def _shape_of(law: Distribution) -> Hashable:
    return (law.s, law.loc / law.scale) if isinstance(law, LogNormal) else str(law)


def tries_for(timeline: Problem, policies: Mapping[int, Policy]) -> Tries:
    progress, graph = timeline.progress, timeline.graph
    to_run = ~progress.ended & (not timeline.night.replay)
    failures = _failures(timeline.outlook)
    retries = np.zeros(len(graph), np.int32)
    retries[graph.job_nodes] = [job.retries for job in timeline.night.scheduled.jobs.values()]
    limits = {
        node: policies[node].limits[progress.kills[node] :]
        for node in sorted(policies)
        if to_run[node]
    }
    counts, overhead = np.zeros(len(graph) + 1, np.int32), np.zeros(len(graph))
    for node, own in limits.items():
        counts[node + 1], overhead[node] = len(own), policies[node].overhead
    fails = np.where(progress.failures > 0, failures.again, failures.first)
    return Tries(
        several=to_run & ((counts[1:] > 0) | (fails > 0) | progress.running),
        spent=np.nan_to_num(progress.try_start - progress.start),
        elapsed=np.nan_to_num(progress.now - progress.try_start),
        fails=score_of(fails),
        fails_again=score_of(failures.again),
        failing_share=failures.share,
        pause=failures.pause,
        retries=retries - progress.failures,
        abandoned=score_of(failures.abandoned),
        first_limit=np.cumsum(counts, dtype=np.int32),
        limits=np.array([limit for own in limits.values() for limit in own], np.float64),
        overhead=overhead,
    )


def _failures(outlook: Medians) -> Failures:
    """By node. An arrival has all failed polls in it already."""
    if outlook.past is None:
        return Failures(*np.zeros((len(Failures._fields), len(outlook.row))))
    row = np.where(np.isnan(outlook.arrival), outlook.row, -1)
    return Failures(*(np.append(column, 0)[row] for column in outlook.past.failures))
