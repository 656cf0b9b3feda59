"""Monte Carlo simulation: nights are played in blocks, and shares of blocks are Dask tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN, WEIGHTS, SlaConstraint
from restart_dask.simulate import histograms
from restart_dask.simulate.draws import drawn, split
from restart_dask.simulate.histograms import BINS, ROW, SLA, HistogramSpec, PlayedBlock
from restart_dask.simulate.paths import PathCounts
from restart_dask.simulate.sampler import BLOCK, SamplerTables, Scratch

_SECONDS_A_DRAW = 3e-9
_SECONDS_A_QUEUED_DRAW = 3e-8

_MOST_DRAWS = 2**21
"""In a block that is drawn before it is played, which keeps several arrays of that size."""

_RING = 32
"""Places, which stay in the cache, for the ends that are soon done with."""

_TASKS_A_THREAD = 2
"""Few, since each sends back a histogram for every job."""


class Tally(NamedTuple):
    """The first three are for each night. The others are counts of nights."""

    first_start: Floats
    end: Floats
    all_met: Flags
    histograms: Indices
    met: Indices
    critical: Indices


@dataclass(frozen=True, eq=False)
class MonteCarlo:
    """The rows of `spec` are the nodes, then the processes, and then one for all other jobs."""

    problem: Problem
    tables: SamplerTables
    spec: HistogramSpec
    irregular: tuple[int, ...]
    """The SLAs that bear on no whole row, and so are judged outside the kernel."""
    seen: tuple[Floats, Floats] | None = None
    """The earliest and latest end of each row on the first nights."""
    traced: range = range(0)
    """The nights on which the critical path is counted."""
    detailed: range = range(0)
    """The nights on which each job's end is counted."""

    @classmethod
    def of(cls, problem: Problem, tables: SamplerTables) -> "MonteCarlo":
        graph, processes = problem.graph, problem.instances.by_process
        row_of = {name: row for row, name in enumerate(processes, len(graph))}
        rows = np.zeros(len(graph) + len(processes) + 1, ROW).view(np.recarray)
        rows["place"], rows["width"], rows["group"] = np.arange(len(rows)), 1, -1
        rows["waits_for_first"][: len(graph)], group = graph.waits_for_first, rows["group"]
        group[graph.job_nodes] = len(rows) - 1
        for name, nodes in processes.items():
            group[nodes] = row_of[name]

        def row(sla: SlaConstraint) -> int:
            is_whole = sla.owner == "process" and len(sla.nodes) == len(processes[sla.name])
            if sla.optional is not None or not (is_whole or len(sla.nodes) == 1):
                return -1
            return row_of[sla.name] if is_whole else int(sla.nodes[0])

        def linear(at: int) -> tuple[float, float, float, int]:
            of_start, of_end, of_limit = WEIGHTS[problem.slas[at].kind]
            return of_start, of_end, ON_TIME_WITHIN - of_limit * problem.slas[at].limit, at

        owners = np.array(list(map(row, problem.slas)), np.int32)
        order = np.argsort(owners, kind="stable")
        first = np.searchsorted(owners[order], np.arange(len(rows) + 1))
        rows.first_sla, rows.last_sla = first[:-1], first[1:]
        slas = np.array(list(map(linear, order.tolist())), SLA).view(np.recarray)
        spec = HistogramSpec(rows, graph.predecessors, slas)
        return cls(problem, tables, spec, tuple(np.flatnonzero(owners < 0).tolist()))

    def with_bins(self) -> "MonteCarlo":
        """With each row's bins set around where its ends fall on the first block of nights."""
        rows = self.spec.rows.copy()
        ends = np.empty((len(rows), BLOCK), np.float32)
        for nights, block, _ in replace(self, traced=range(BLOCK)).played(range(BLOCK)):
            if not nights.start:
                origin = np.where(np.abs(block.end[:, 0]) < UNFINISHED, block.end[:, 0], 0)[:, None]
            with np.errstate(over="ignore"):
                np.subtract(
                    block.end, origin, out=ends[:, nights.start : nights.stop], casting="unsafe"
                )
        ends.sort(axis=1)
        last = np.maximum((ends < UNFINISHED).sum(axis=1, keepdims=True) - 1, 0)
        places = np.rint(last * np.array([0, 0.05, 0.5, 0.95, 1])).astype(np.intp)
        marks = np.clip(np.take_along_axis(ends, places, axis=1), -1e30, 1e30) + origin
        lowest, low, rows.middle, high, highest = marks.T.copy()
        rows.width = np.maximum(np.where(high > low, high - low, highest - lowest) / 2, 1e-9)
        return replace(self, spec=self.spec._replace(rows=rows), seen=(lowest, highest))

    def tally(self, nights: range, executor: Executor) -> Tally:
        each = _SECONDS_A_QUEUED_DRAW if self.problem.queues else _SECONDS_A_DRAW
        size = BLOCK * -(-len(nights) // (BLOCK * _TASKS_A_THREAD * executor.threads))
        shares = list(split(nights, BLOCK if executor.grain else size))
        seconds = each * len(self.problem.graph) * len(shares[0])
        parts, counts = [], list[Any]([0, 0, 0])
        for _, part in executor.stream(
            _tally, self, shares, name="nights", seconds_each=seconds, ordered=True
        ):
            parts.append(part[:3])
            counts = [total + more for total, more in zip(counts, part[3:], strict=True)]
        return Tally._make((*map(np.concatenate, zip(*parts, strict=True)), *counts))

    def quantiles(self, tally: Tally, chances: tuple[float, ...]) -> Floats:
        """``[row, chance]``. Keeping within what was seen makes an end that is fixed exact."""
        found = histograms.quantiles(self.spec, tally.histograms, chances)
        return np.clip(found.T, *self.seen).T if self.seen else found

    def played(
        self, nights: range, *, all_times: bool = False
    ) -> Iterator[tuple[range, PlayedBlock, Indices]]:
        """Play and count the nights, and give each block's nights, arrays and blockers.

        The arrays are used again for the next block, and the counts run on.
        Each node's end is kept on the `traced` nights, and its start and end with `all_times`.
        """
        problem, spec, scratch = self.problem, self.spec, Scratch.new()
        nodes, rows = len(problem.graph), len(spec.rows)
        in_one_walk = not (problem.queues or (problem.branches.chance < 1).any())
        all_times = all_times or bool(self.irregular) or not in_one_walk
        most, brief = BLOCK, spec if all_times else _in_a_ring(spec)
        while all_times and most > 8 and most * nodes > _MOST_DRAWS:
            most //= 2
        shapes = rows, rows if all_times else rows - nodes + 1, 2 if in_one_walk else 3 * nodes
        rooms = [np.empty(it * min(most, len(nights))) for it in shapes]
        counted = np.zeros((rows if self.seen else 0, BINS + 1), np.int32)
        met = np.zeros(len(spec.slas), np.int32)
        for some in split(nights, most):
            lanes = len(some)
            end, start, room = (
                it[: size * lanes].reshape(size, lanes)
                for it, size in zip(rooms, shapes, strict=True)
            )
            start[nodes - rows :], end[nodes:] = np.inf, -np.inf
            detailed = counted if some.start in self.detailed else counted[nodes:]
            block = PlayedBlock(end, start, np.ones(lanes, np.bool_), detailed, met)
            times, blocker = Times(start[:nodes], end[:nodes]), np.zeros((0, lanes), np.int32)
            if in_one_walk:
                places = spec if some.start in self.traced else brief
                histograms.play(self.tables, places, some.start, block, scratch, room)
            else:
                draws = drawn(problem, self.tables, some, out=room.reshape(3, nodes, lanes))
                blocker = problem.lanes_and_blockers(*draws, out=times)[1]
                histograms.count(spec, block, scratch)
            for at in self.irregular:
                is_met = problem.slas[at].late_by(times) <= ON_TIME_WITHIN
                met[at] += is_met.sum()
                block.all_met[:] &= is_met
            yield some, block._replace(histograms=counted), blocker


def _in_a_ring(spec: HistogramSpec) -> HistogramSpec:
    edges, rows = spec.predecessors, spec.rows.copy()
    last_use = np.arange(len(edges.first) - 1)
    np.maximum.at(last_use, edges.nodes, edges.owners())
    brief = np.flatnonzero(last_use - np.arange(len(last_use)) < _RING)
    rows.place[brief] = brief[np.arange(len(brief)) % _RING]
    return spec._replace(
        rows=rows, predecessors=edges._replace(nodes=rows.place[edges.nodes].astype(np.int32))
    )


def _tally(monte_carlo: MonteCarlo, nights: range) -> Tally:
    graph, parts = monte_carlo.problem.graph, []
    groups = slice(len(graph) - len(monte_carlo.spec.rows), None)
    paths = PathCounts.of(monte_carlo.problem, monte_carlo.tables)
    # Every critical path ends at a node that no job needs outright.
    is_leaf = np.ones(len(graph), np.bool_)
    is_leaf[graph.predecessors.nodes[graph.is_job[graph.predecessors.owners()]]] = False
    leaves = np.flatnonzero(is_leaf).astype(np.int32)
    for some, block, blocker in monte_carlo.played(nights):
        last_end = block.end[groups].max(axis=0)
        parts.append((block.start[groups].min(axis=0), last_end, block.all_met))
        if some.start in monte_carlo.traced:
            paths.add(block.end, blocker, leaves, block.end[leaves] == last_end)
    first_start, end, all_met = map(np.concatenate, zip(*parts, strict=True))
    return Tally(first_start, end, all_met, block.histograms, block.met, paths.nodes.nights.copy())
