"""Monte Carlo simulation: nights are played in blocks, and shares of blocks are Dask tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN, WEIGHTS, SlaConstraint
from restart_dask.simulate import histograms
from restart_dask.simulate.draws import drawn, split
from restart_dask.simulate.histograms import Block, Counts, HistogramSpec
from restart_dask.simulate.sampler import BLOCK, SamplerTables

_SECONDS_A_DRAW = 4e-9
_SECONDS_A_QUEUED_DRAW = 4e-8

_MOST_DRAWS = 2**20
"""In a block that is drawn before it is played, which keeps several arrays of that size."""

_TASKS_A_THREAD = 2
"""Few, since each sends back a histogram for every job."""


class Tally(NamedTuple):
    """The first three are for each night."""

    first_start: Floats
    end: Floats
    all_met: Flags
    counts: Counts


@dataclass(frozen=True, eq=False)
class MonteCarlo:
    """The rows of `spec` are the nodes, then the processes, and then one for all other jobs."""

    problem: Problem
    tables: SamplerTables
    spec: HistogramSpec
    irregular: tuple[int, ...]
    """The SLAs that bear on no whole row, and so are judged outside the kernel."""
    leaves: Flags
    """Nodes that no job needs outright. Every critical path ends at one."""
    seen: tuple[Floats, Floats] | None = None
    """The earliest and latest end of each row on the first nights."""
    traced: range = range(0)
    """The nights on which the critical path is counted."""
    detailed: range = range(0)
    """The nights on which each job's end is counted."""

    @classmethod
    def of(cls, problem: Problem, tables: SamplerTables) -> "MonteCarlo":
        graph, slas, processes = problem.graph, problem.slas, problem.instances.by_process
        row_of = {name: row for row, name in enumerate(processes, len(graph))}
        rows = len(graph) + len(processes) + 1
        group = np.where(graph.is_job, rows - 1, -1).astype(np.int32)
        for name, nodes in processes.items():
            group[nodes] = row_of[name]

        def row(sla: SlaConstraint) -> int:
            is_whole = sla.owner == "process" and len(sla.nodes) == len(processes[sla.name])
            if sla.optional is not None or not (is_whole or len(sla.nodes) == 1):
                return -1
            return row_of[sla.name] if is_whole else int(sla.nodes[0])

        owners = np.array(list(map(row, slas)), np.int32)
        order = np.argsort(owners, kind="stable").astype(np.int32)
        first = np.searchsorted(owners[order], np.arange(rows + 1)).astype(np.int32)
        weights = np.array([WEIGHTS[it.kind] for it in slas], np.float64).reshape(-1, 3)
        weights[:, 2] *= [sla.limit for sla in slas]
        spec = HistogramSpec(
            np.arange(rows, dtype=np.int32),
            graph.predecessors,
            graph.waits_for_first,
            group,
            np.zeros(rows),
            np.ones(rows),
            Edges(first, order),
            weights,
        )
        leaves = np.ones(len(graph), np.bool_)
        leaves[graph.predecessors.nodes[graph.is_job[graph.predecessors.owners()]]] = False
        return cls(problem, tables, spec, tuple(np.flatnonzero(owners < 0).tolist()), leaves)

    def with_bins(self) -> "MonteCarlo":
        """With each row's bins set around where its ends fall on the first block of nights."""
        ends = np.empty((len(self.spec.middle), BLOCK), np.float32)
        for nights, block in self._blocks(range(BLOCK), self._no_counts(), all_ends=True):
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
        lowest, low, middle, high, highest = marks.T.copy()
        width = np.maximum(np.where(high > low, high - low, highest - lowest) / 2, 1e-9)
        spec = self.spec._replace(middle=middle, width=width)
        return replace(self, spec=spec, seen=(lowest, highest))

    def tally(self, nights: range, executor: Executor) -> Tally:
        each = _SECONDS_A_QUEUED_DRAW if self.problem.queues else _SECONDS_A_DRAW
        size = BLOCK * -(-len(nights) // (BLOCK * _TASKS_A_THREAD * executor.threads))
        shares = list(split(nights, BLOCK if executor.grain else size))
        seconds = each * len(self.spec.group) * len(shares[0])
        counts, parts = self._no_counts(), []
        for _, part in executor.stream(
            _tally, self, shares, name="nights", seconds_each=seconds, ordered=True
        ):
            parts.append(part[:3])
            for total, more in zip(counts, part.counts, strict=True):
                total += more
        first_start, end, all_met = map(np.concatenate, zip(*parts, strict=True))
        return Tally(first_start, end, all_met, counts)

    def quantiles(self, tally: Tally, chances: tuple[float, ...]) -> Floats:
        """``[row, chance]``. Keeping within what was seen makes an end that is fixed exact."""
        found = histograms.quantiles(self.spec, tally.counts.ends, chances)
        return np.clip(found.T, *self.seen).T if self.seen else found

    def _no_counts(self) -> Counts:
        spec = self.spec
        rows = len(spec.middle) if self.seen else 0
        shapes = (rows, histograms.BINS + 1), len(spec.group), len(spec.weights)
        return Counts(*(np.zeros(shape, np.int32) for shape in shapes))

    def _blocks(
        self, nights: range, counts: Counts, *, all_ends: bool = False
    ) -> Iterator[tuple[range, Block]]:
        """Play and count the nights. Each block's arrays are used again for the next."""
        spec, nodes, rows = self.spec, len(self.spec.group), len(self.spec.middle)
        in_one_walk = not (
            self.problem.queues or self.irregular or (self.problem.branches.chance < 1).any()
        )
        most = BLOCK
        while not in_one_walk and most > 8 and most * nodes > _MOST_DRAWS:
            most //= 2
        brief = spec.recycling() if in_one_walk and not all_ends else spec
        room = np.empty(rows * min(most, len(nights)))
        more_room = np.empty(0 if in_one_walk else 4 * len(room))
        for some in split(nights, most):
            lanes = len(some)
            block = Block.of(room[: rows * lanes].reshape(rows, lanes), nodes)
            own = (
                counts if some.start in self.detailed else counts._replace(ends=counts.ends[nodes:])
            )
            if in_one_walk:
                blocker = np.zeros((0, lanes), np.int32)
                played = spec if some.start in self.traced else brief
                histograms.play(self.tables, played, some.start, block, own)
            else:
                space = more_room[: 4 * nodes * lanes].reshape(4, nodes, lanes)
                blocker = self._draw_and_play(some, block, own, space)
            histograms.count_rows(spec, nodes, block.group_start[:-1], block, own)
            if some.start in self.traced:
                block.may_be_last[:] &= self.leaves
                last_end, marks = block.end[nodes:].max(axis=0), np.zeros((nodes, lanes), np.uint8)
                histograms.count_critical(
                    spec, self.tables, block, last_end, blocker, marks, counts.critical
                )
            yield some, block

    def _draw_and_play(self, nights: range, block: Block, counts: Counts, space: Floats) -> Indices:
        problem, times = self.problem, Times(space[3], block.end[: len(self.spec.group)])
        draws = drawn(problem, self.tables, nights, out=space[:3])
        blocker = problem.lanes_and_blockers(*draws, out=times)[1]
        histograms.count_rows(self.spec, 0, times.start, block, counts)
        for at in self.irregular:
            sla = problem.slas[at]
            is_met = sla.late_by(times) <= ON_TIME_WITHIN
            counts.met[at] += is_met.sum()
            block.all_met[:] &= is_met
        return blocker


def _tally(monte_carlo: MonteCarlo, nights: range) -> Tally:
    counts, nodes = monte_carlo._no_counts(), len(monte_carlo.spec.group)
    parts = [
        (block.group_start.min(axis=0), block.end[nodes:].max(axis=0), block.all_met)
        for _, block in monte_carlo._blocks(nights, counts)
    ]
    first_start, end, all_met = map(np.concatenate, zip(*parts, strict=True))
    return Tally(first_start, end, all_met, counts)
