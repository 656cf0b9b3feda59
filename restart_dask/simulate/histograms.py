"""Kernels that play a block of nights and count what happens, without keeping the nights.

Rows are the nodes and then the groups: each process, and one for all other jobs. Every count is a
whole number, so sums do not depend on how nights are split over tasks.

A row's ends are counted in bins that are even in x / (1 + |x|), where x is the distance from the
row's middle in units of its width. So bins are fine where ends are common, and leave none out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import lean, step
from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.schedule.kernel import await_predecessors
from restart_dask.schedule.queues import NEVER, UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.simulate.sampler import SamplerTables, Scratch, add_further_tries, draw_first_try

BINS = 64
"""One more holds the nights on which the row did not finish."""

_RING = 32
_ON_PATH, _COUNTED = 1, 2

Bytes = NDArray[np.uint8]


class HistogramSpec(NamedTuple):
    """What is to be counted."""

    place: Indices
    """Where in the block each row's ends are kept."""
    predecessors: Edges
    """The places of each node's."""
    waits_for_first: Flags
    group: Indices
    """The row of each node's group, and -1 at a gate."""
    middle: Floats
    width: Floats
    slas: Edges
    """The SLAs that bear on each row."""
    weights: Floats
    """An SLA is broken by ``weights[p] @ (start, end, 1)``."""

    def recycling(self) -> "HistogramSpec":
        """With the ends that are soon done with in a ring of places, which stays in the cache."""
        last_use = np.arange(len(self.group))
        np.maximum.at(last_use, self.predecessors.nodes, self.predecessors.owners())
        brief = np.flatnonzero(last_use - np.arange(len(self.group)) < _RING)
        place = self.place.copy()
        place[brief] = brief[np.arange(len(brief)) % _RING]
        moved = self.predecessors._replace(nodes=place[self.predecessors.nodes])
        return self._replace(place=place, predecessors=moved)


class Counts(NamedTuple):
    ends: Indices
    """``[row, bin]``. If it has fewer rows than there are, only the last are counted."""
    critical: Indices
    met: Indices


class Block(NamedTuple):
    """Room for the nights in play. Each array's last axis is the lane."""

    end: Floats
    """Of each row."""
    group_start: Floats
    all_met: Flags
    may_be_last: Flags
    """For each node, whether it was the last of its group so far on some night."""
    room: Floats
    scratch: Scratch

    @classmethod
    def of(cls, end: Floats, nodes: int) -> "Block":
        """One in which no night has been played."""
        rows, lanes = end.shape
        end[nodes:] = -np.inf
        return cls(
            end,
            np.full((rows - nodes, lanes), np.inf),
            np.ones(lanes, np.bool_),
            np.zeros(nodes, np.bool_),
            np.empty((3, lanes)),
            Scratch.of(lanes),
        )


@lean
def play(
    tables: SamplerTables, spec: HistogramSpec, night: int, block: Block, counts: Counts
) -> None:
    """Draw, schedule and count in one walk of the graph. Slots are unlimited."""
    lanes, start, wait, runtime = len(block.all_met), block.room[0], block.room[1], block.room[2]
    for node in range(len(spec.group)):
        await_predecessors(spec.predecessors, spec.waits_for_first[node], node, block.end, start)
        draw_first_try(tables, node, night, block.scratch, wait, runtime)
        release, end = tables.release[node], block.end[spec.place[node]]
        lags = 0.0 if tables.is_arrival[node] else 1.0
        for lane in range(lanes):
            start[lane] = max(start[lane], release) + lags * wait[lane]
        if tables.tries.several[node]:
            add_further_tries(tables, node, night, start, wait, runtime)
        for lane in range(lanes):
            end[lane] = start[lane] + runtime[lane]
        for lane in range(lanes if tables.is_arrival[node] else 0):
            end[lane] = max(end[lane], wait[lane])
        _count(spec, node, start, block, counts)


@lean
def count_rows(
    spec: HistogramSpec, first_row: int, start: Floats, block: Block, counts: Counts
) -> None:
    """Count rows whose ends are in the block already, and whose starts are given."""
    for index in range(len(start)):
        _count(spec, first_row + index, start[index], block, counts)


@step
def _count(spec: HistogramSpec, row: int, start: Floats, block: Block, counts: Counts) -> None:
    nodes, end = len(spec.group), block.end[spec.place[row]]
    bins, all_met = block.scratch.places, block.all_met
    if row < nodes and spec.group[row] >= 0:
        first, last = block.group_start[spec.group[row] - nodes], block.end[spec.group[row]]
        leads = 0
        for lane in range(len(end)):
            leads |= end[lane] >= last[lane]
            first[lane], last[lane] = min(first[lane], start[lane]), max(last[lane], end[lane])
        block.may_be_last[row] = leads != 0

    if row >= len(spec.middle) - len(counts.ends):
        middle, width, half = spec.middle[row], np.float32(spec.width[row]), np.float32(BINS / 2)
        distance = block.scratch.parts  # Single precision has twice the lanes to a vector.
        for lane in range(len(end)):
            distance[lane] = max(min(end[lane] - middle, NEVER), -NEVER)
        for lane in range(len(end)):
            x = distance[lane]
            place = min(half + half * x / (width + abs(x)), np.float32(BINS - 1))
            bins[lane] = np.int32(place + np.float32(x > np.float32(UNFINISHED)))
        histogram = counts.ends[row + len(counts.ends) - len(spec.middle)]
        for lane in range(len(end)):
            histogram[bins[lane]] += 1

    for index in range(spec.slas.first[row], spec.slas.first[row + 1]):
        sla, kept = spec.slas.nodes[index], 0
        of_start, of_end = spec.weights[sla, 0], spec.weights[sla, 1]
        allowed = ON_TIME_WITHIN - spec.weights[sla, 2]
        for lane in range(len(end)):
            is_met = (of_start * start[lane] + of_end * end[lane] <= allowed) & (
                start[lane] < UNFINISHED
            )
            kept += is_met
            all_met[lane] &= is_met
        counts.met[sla] += kept


@lean
def count_critical(
    spec: HistogramSpec,
    tables: SamplerTables,
    block: Block,
    last_end: Floats,
    blocker: Indices,
    marks: Bytes,
    critical: Indices,
) -> None:
    """Walk back from each night's last end, all nights at once.

    `marks` are zeros, ``[node, lane]``. `blocker` has that shape too, or no rows.
    """
    reached, ready = block.may_be_last, block.room[0]
    for node in range(len(reached)):
        if reached[node]:
            _mark_equal(marks[node], block.end[node], last_end)
    node = len(reached) - 1
    while node >= 0:
        resume = node - 1
        if reached[node]:
            fresh, resume = _follow_back(spec, tables, block, blocker, marks, ready, node)
            critical[node] += fresh
        node = resume


@step
def _follow_back(
    spec: HistogramSpec,
    tables: SamplerTables,
    block: Block,
    blocker: Indices,
    marks: Bytes,
    ready: Floats,
    node: int,
) -> tuple[int, int]:
    """Pass a node's fresh marks on. Return their number, and the node at which to resume.

    That is the one before, unless this node queued behind a job that is later in the order.
    """
    own, edges, fresh, resume = marks[node], spec.predecessors, 0, node - 1
    block.may_be_last[node] = False
    for lane in range(len(own)):
        fresh += own[lane] == _ON_PATH
    if not fresh:
        return 0, resume
    await_predecessors(edges, spec.waits_for_first[node], node, block.end, ready)
    end, release, is_arrival = block.end[node], tables.release[node], tables.is_arrival[node]
    for lane in range(len(own)):
        waited = ready[lane] >= (end[lane] if is_arrival else release)
        ready[lane] = ready[lane] if waited & (own[lane] == _ON_PATH) else np.nan
    for lane in range(len(own) if len(blocker) else 0):
        before = blocker[node, lane]
        if before >= 0 and own[lane] == _ON_PATH:
            ready[lane], resume, block.may_be_last[before] = np.nan, max(resume, before), True
            marks[before, lane] |= _ON_PATH
    for before in edges.nodes[edges.first[node] : edges.first[node + 1]]:
        block.may_be_last[before] = True
        _mark_equal(marks[before], block.end[before], ready)
    for lane in range(len(own)):
        own[lane] |= (own[lane] & _ON_PATH) * _COUNTED
    return fresh, resume


@step
def _mark_equal(marks: Bytes, end: Floats, time: Floats) -> None:
    for lane in range(len(marks)):
        marks[lane] |= end[lane] == time[lane]


def quantiles(spec: HistogramSpec, ends: Indices, chances: tuple[float, ...]) -> Floats:
    """``[row, chance]``, over the nights on which each row finished."""
    below, rows = np.cumsum(ends[:, :BINS], axis=1), np.arange(len(ends))
    found = np.empty((len(ends), len(chances)))
    for column, chance in enumerate(chances):
        wanted = chance * below[:, -1]
        index = (below < wanted[:, None]).sum(axis=1)
        place = index + 1 - (below[rows, index] - wanted) / np.maximum(ends[rows, index], 1)
        y = np.clip(2 * place / BINS - 1, -1 + 1e-9, 1 - 1e-9)
        found[:, column] = spec.middle + spec.width * y / (1 - np.abs(y))
    return found
