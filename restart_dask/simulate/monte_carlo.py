"""Playing a range of nights: block by block within a task, and task by task on Dask."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import WEIGHTS
from restart_dask.simulate import histograms
from restart_dask.simulate.histograms import Block, Counts, HistogramSpec
from restart_dask.simulate.sampler import BLOCK, SamplerTables, draw_nights

_SECONDS_A_DRAW = 6e-9
_SECONDS_A_QUEUED_DRAW = 1e-7
_MOST_QUEUED_DRAWS = 2**19
"""In a block with limited slots, which keeps several arrays of that size."""

_TASKS_A_THREAD = 2
"""Few, since each sends back a histogram for every job."""


class Score(NamedTuple):
    first_start: Floats
    end: Floats
    all_met: Flags
    counts: Counts


@dataclass(frozen=True, eq=False)
class MonteCarlo:
    """Only arrays and names, since it travels to the workers."""

    dice: SamplerTables
    sheet: HistogramSpec
    processes: tuple[str, ...]
    """Of the rows after the nodes. The last row, which has no name, is for all other jobs."""
    queues: Problem | None
    leaves: Flags
    """Nodes that no job needs outright. Every critical path ends at one."""
    seen: tuple[Floats, Floats] | None = None
    """The earliest and latest end of each row on the first nights."""
    traced: range = range(0)
    """The nights whose critical path is counted, which costs half as much again."""

    @classmethod
    def of(cls, timeline: Problem, dice: SamplerTables) -> "MonteCarlo":
        graph, jobs = timeline.graph, timeline.night.scheduled.jobs
        processes = tuple(dict.fromkeys(job.process for job in jobs.values() if job.process))
        row_of = {name: len(graph) + index for index, name in enumerate((*processes, None))}
        group = np.full(len(graph), -1, np.int32)
        group[graph.job_nodes] = [row_of[job.process] for job in jobs.values()]
        rows, promises = len(graph) + len(row_of), timeline.promises
        owners = np.array(
            [it.nodes[0] if it.owner == "job" else row_of[it.name] for it in promises], np.int32
        )
        order = np.argsort(owners, kind="stable").astype(np.int32)
        first = np.searchsorted(owners[order], np.arange(rows + 1)).astype(np.int32)
        weights = np.array([WEIGHTS[it.kind] for it in promises], np.float64).reshape(-1, 3)
        weights[:, 2] *= [promise.limit for promise in promises]
        sheet = HistogramSpec(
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
        return cls(dice, sheet, processes, timeline if timeline.queues else None, leaves)

    def sighted(self) -> "MonteCarlo":
        """With each row's bins set around where its ends fall on the first block of nights."""
        ends = np.empty((len(self.sheet.middle), BLOCK), np.float32)
        for nights, block in self._blocks(range(BLOCK), self._no_counts(), all_ends=True):
            if not nights.start:
                origin = np.where(np.abs(block.end[:, 0]) < UNFINISHED, block.end[:, 0], 0)[:, None]
            np.subtract(
                block.end, origin, out=ends[:, nights.start : nights.stop], casting="unsafe"
            )
        ends.sort(axis=1)
        last = np.maximum((ends < UNFINISHED).sum(axis=1, keepdims=True) - 1, 0)
        places = np.rint(last * np.array([0, 0.05, 0.5, 0.95, 1])).astype(np.intp)
        marks = np.clip(np.take_along_axis(ends, places, axis=1), -1e30, None) + origin
        lowest, low, middle, high, highest = marks.T.copy()
        width = np.maximum(np.where(high > low, high - low, highest - lowest) / 2, 1e-9)
        sheet = self.sheet._replace(middle=middle, width=width)
        return replace(self, sheet=sheet, seen=(lowest, highest))

    def score(self, nights: range, executor: Executor) -> Score:
        seconds = len(self.sheet.group) * (
            _SECONDS_A_QUEUED_DRAW if self.queues else _SECONDS_A_DRAW
        )
        size = BLOCK * -(-len(nights) // (BLOCK * _TASKS_A_THREAD * executor.threads))
        shares = list(_split(nights, BLOCK if executor.grain else size))
        counts, parts = self._no_counts(), []
        for _, part in executor.stream(
            _score, self, shares, name="nights", seconds_each=seconds * len(shares[0]), ordered=True
        ):
            parts.append(part[:3])
            for total, more in zip(counts, part.counts, strict=True):
                total += more
        first_start, end, all_met = map(np.concatenate, zip(*parts, strict=True))
        return Score(first_start, end, all_met, counts)

    def quantiles(self, score: Score, chances: tuple[float, ...]) -> Floats:
        """``[row, chance]``. Keeping within what was seen makes an end that is fixed exact."""
        found = histograms.quantiles(self.sheet, score.counts.ends, chances)
        return np.clip(found.T, *self.seen).T if self.seen else found

    def _no_counts(self) -> Counts:
        sheet = self.sheet
        shapes = (len(sheet.middle), histograms.BINS + 1), len(sheet.group), len(sheet.weights)
        return Counts(*(np.zeros(shape, np.int32) for shape in shapes))

    def _blocks(
        self, nights: range, counts: Counts, *, all_ends: bool = False
    ) -> Iterator[tuple[range, Block]]:
        """Play and count the nights. Each block's arrays are used again for the next."""
        sheet, nodes, rows = self.sheet, len(self.sheet.group), len(self.sheet.middle)
        most = BLOCK
        while self.queues and most > 8 and most * nodes > _MOST_QUEUED_DRAWS:
            most //= 2
        brief = sheet if all_ends or self.queues else sheet.recycling()
        room = np.empty(rows * min(most, len(nights)))
        for some in _split(nights, most):
            lanes = len(some)
            block = Block(
                room[: rows * lanes].reshape(rows, lanes),
                np.full((rows - nodes, lanes), np.inf),
                np.ones(lanes, np.bool_),
                np.zeros(nodes, np.bool_),
                np.empty(lanes, np.uint32),
                np.empty((3, lanes)),
                np.empty(4 * lanes, np.float32),
            )
            block.end[nodes:] = -np.inf
            if self.queues:
                blocker = self._play_with_queues(self.queues, some, block, counts)
            else:
                blocker = np.zeros((0, lanes), np.int32)
                played = sheet if some.start in self.traced else brief
                histograms.play(self.dice, played, some.start, block, counts)
            named = len(self.processes)
            histograms.count_rows(sheet, nodes, block.group_start[:named], block, counts)
            if some.start in self.traced:
                block.may_be_last[:] &= self.leaves
                last_end = block.end[nodes:].max(axis=0)
                histograms.count_critical(
                    sheet, self.dice, block, last_end, blocker, counts.critical
                )
            yield some, block

    def _play_with_queues(
        self, queues: Problem, nights: range, block: Block, counts: Counts
    ) -> Indices:
        nodes, end = np.arange(len(self.sheet.group)), block.end
        release, lag, runtime = drawn(self.dice, nodes, nights)
        (start, end[: len(nodes)]), blocker = queues.lanes_and_blockers(release, lag, runtime)
        histograms.count_rows(self.sheet, 0, start, block, counts)
        return blocker


def _score(game: MonteCarlo, nights: range) -> Score:
    counts, nodes = game._no_counts(), len(game.sheet.group)
    parts = [
        (block.group_start.min(axis=0), block.end[nodes:].max(axis=0), block.all_met)
        for _, block in game._blocks(nights, counts)
    ]
    first_start, end, all_met = map(np.concatenate, zip(*parts, strict=True))
    return Score(first_start, end, all_met, counts)


def drawn(dice: SamplerTables, nodes: NDArray[np.int64], nights: range) -> Floats:
    """``[release, lag or run time, node, night]``."""
    out = np.empty((3, len(nodes), len(nights)))
    for some in _split(nights, BLOCK):
        draw_nights(dice, nodes, some.start, len(some), out, some.start - nights.start)
    return out


def _split(nights: range, size: int) -> Iterator[range]:
    """Cut at the multiples of `size`."""
    cuts = range(nights.start // size * size + size, nights.stop, size)
    return itertools.starmap(range, itertools.pairwise((nights.start, *cuts, nights.stop)))
