"""Kernels that play a block of nights and count what happens, without keeping the nights.

Rows are the nodes and then the groups: each process, and one for all other jobs. Every count is a
whole number, so sums do not depend on how nights are split over tasks.

A row's ends are counted in bins that are even in x / (1 + |x|), where x is the distance from the
row's middle in units of its width. So bins are fine where ends are common, and leave none out.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.model.compiled import lean, step, wide
from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.schedule.kernel import await_predecessors
from restart_dask.schedule.queues import NEVER, UNFINISHED
from restart_dask.simulate.sampler import (
    RUNTIME,
    WAIT,
    Records,
    SamplerTables,
    Scratch,
    add_further_tries,
    draw,
)

BINS = 64
"""One more holds the nights on which the row did not finish."""

ROW = np.dtype(
    [
        ("middle", "f8"),
        ("width", "f4"),
        ("place", "u4"),  # Where in the block its ends are kept.
        ("group", "i4"),  # The row of a job's group, else -1.
        ("first_sla", "u4"),
        ("last_sla", "u4"),
        ("waits_for_first", "?"),
    ],
    align=True,
)

SLA = np.dtype(
    [("of_start", "f8"), ("of_end", "f8"), ("limit", "f8"), ("number", "u4")], align=True
)
"""It is met where the sum of its row's start and end, so weighted, is within the limit."""


class HistogramSpec(NamedTuple):
    """What is to be counted."""

    rows: Records
    predecessors: Edges
    """The places of each node's."""
    slas: Records


class PlayedBlock(NamedTuple):
    """The nights in play, and what has been counted. The first three have a lane for each night."""

    end: Floats
    start: Floats
    """If it has fewer rows than there are, its first is shared by all before the last."""
    all_met: Flags
    histograms: Indices
    """``[row, bin]``. If it has fewer rows than there are, only the last are counted."""
    met: Indices


@lean
def play(
    tables: SamplerTables,
    spec: HistogramSpec,
    night: int,
    block: PlayedBlock,
    scratch: Scratch,
    room: Floats,
) -> None:
    """Draw, schedule and count in one walk of the graph. Slots are unlimited."""
    wait, runtime = room[0], room[1]
    for row in range(len(spec.rows)):
        start = block.start[max(row + len(block.start) - len(spec.rows), 0)]
        if row < len(tables.nodes):
            own, end = tables.nodes[row], block.end[spec.rows[row].place]
            release, is_arrival = own.release, own.is_arrival
            await_predecessors(
                spec.predecessors, spec.rows[row].waits_for_first, row, block.end, start
            )
            draw(tables, row, wide(WAIT), night, wide(WAIT), scratch, wait)
            draw(tables, row, wide(RUNTIME), night, wide(RUNTIME), scratch, runtime)
            lags = 0.0 if is_arrival else 1.0
            for lane in range(len(start)):
                start[lane] = max(start[lane], release) + lags * wait[lane]
            if own.several:
                add_further_tries(tables, row, night, scratch, start, wait, runtime)
            for lane in range(len(start)):
                end[lane] = max(start[lane] + runtime[lane], wait[lane] if is_arrival else -np.inf)
        _count(spec, row, start, block, scratch)


@lean
def count(spec: HistogramSpec, block: PlayedBlock, scratch: Scratch) -> None:
    """For a block that has all of the nodes' starts and ends already."""
    for row in range(len(spec.rows)):
        _count(spec, row, block.start[row], block, scratch)


@step
def _count(
    spec: HistogramSpec, row: int, start: Floats, block: PlayedBlock, scratch: Scratch
) -> None:
    own, lanes = spec.rows[row], range(len(start))
    end, from_the_last = block.end[own.place], row - len(spec.rows)
    if own.group >= 0:
        first, last = block.start[own.group - len(spec.rows)], block.end[own.group]
        for lane in lanes:
            first[lane], last[lane] = min(first[lane], start[lane]), max(last[lane], end[lane])

    if -from_the_last <= len(block.histograms):
        middle, width, half, bins = own.middle, own.width, np.float32(BINS / 2), scratch.places
        for lane in lanes:
            x = np.float32(max(min(end[lane] - middle, NEVER), -NEVER))
            place = min(half + half * x / (width + abs(x)), np.float32(BINS - 1))
            bins[lane] = np.int32(place + np.float32(x > np.float32(UNFINISHED)))
        histogram = block.histograms[from_the_last]
        for lane in lanes:
            histogram[bins[lane]] += 1

    for at in range(own.first_sla, own.last_sla):
        sla, kept = spec.slas[at], 0
        of_start, of_end, limit = sla.of_start, sla.of_end, sla.limit
        for lane in lanes:
            is_within = of_start * start[lane] + of_end * end[lane] <= limit
            is_met = is_within & (start[lane] < UNFINISHED)
            kept += is_met
            block.all_met[lane] &= is_met
        block.met[sla.number] += kept


def quantiles(spec: HistogramSpec, ends: Indices, chances: tuple[float, ...]) -> Floats:
    """``[row, chance]``, over the nights on which each row finished."""
    below, rows = np.cumsum(ends[:, :BINS], axis=1), np.arange(len(ends))
    found = np.empty((len(ends), len(chances)))
    for column, chance in enumerate(chances):
        wanted = chance * below[:, -1]
        index = (below < wanted[:, None]).sum(axis=1)
        place = index + 1 - (below[rows, index] - wanted) / np.maximum(ends[rows, index], 1)
        y = np.clip(2 * place / BINS - 1, -1 + 1e-9, 1 - 1e-9)
        found[:, column] = spec.rows.middle + spec.rows.width * y / (1 - np.abs(y))
    return found
