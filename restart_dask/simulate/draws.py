"""Whole nights of random release times, lags and run times, as arrays."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats
from restart_dask.schedule.branches import Branches, skip
from restart_dask.schedule.kernel import Draws
from restart_dask.schedule.problem import Problem
from restart_dask.simulate.sampler import BLOCK, SamplerTables, Scratch, draw_nights

Nodes = NDArray[np.integer[Any]]


def drawn(
    problem: Problem,
    tables: SamplerTables,
    nights: range,
    nodes: Nodes | None = None,
    out: Floats | None = None,
) -> Draws:
    """Those of some nodes, or of all; in `out`, if an array of that size is at hand.

    Whether a try is spared depends on its start, which a first pass without sparing gives.
    """
    nodes = np.arange(len(problem.graph)) if nodes is None else np.asarray(nodes, np.int64)
    out = np.empty((3, len(nodes), len(nights))) if out is None else out
    if tables.limits.shape[1] > 1:
        spared = np.append(0, np.cumsum(~np.isnan(tables.limits[:, 1])))
        if (spared[tables.nodes.first_limit[nodes]] < spared[tables.nodes.last_limit[nodes]]).any():
            unspared = tables._replace(limits=tables.limits[:, :1].copy())
            out[0] = problem.lanes(*drawn(problem, unspared, nights)).start[nodes]
    scratch = Scratch.new()
    for some in split(nights, BLOCK):
        draw_nights(tables, nodes, some.start, len(some), some.start - nights.start, scratch, out)
    branches = problem.branches
    if len(rows := np.flatnonzero(branches.high[nodes] - branches.low[nodes] < 1)):
        own = out[:, rows]
        is_root = np.diff(problem.graph.predecessors.first)[nodes[rows]] == 0
        skip(is_root, _skipped(branches, tables, nights, nodes[rows]), *own)
        out[:, rows] = own
    return Draws(*out)


def _skipped(branches: Branches, tables: SamplerTables, nights: range, nodes: Nodes) -> Flags:
    """``[node, night]``. The last row of numbers is for the nodes that are skipped for certain."""
    numbers = np.zeros((len(branches.choices) + 1, len(nights)))
    for choice in np.unique(branches.choice[nodes][branches.choice[nodes] >= 0]):
        # Philox is counter-based too, and makes four numbers a step.
        bits = np.random.Philox(key=tables.choice_keys[choice], counter=nights.start // 4)
        numbers[choice] = np.random.Generator(bits).random(len(nights) + nights.start % 4)[
            -len(nights) :
        ]
    own = numbers[branches.choice[nodes]]
    return np.asarray((own < branches.low[nodes, None]) | (own >= branches.high[nodes, None]))


def split(nights: range, size: int) -> Iterator[range]:
    """Cut at the multiples of `size`."""
    cuts = range(nights.start // size * size + size, nights.stop, size)
    return itertools.starmap(range, itertools.pairwise((nights.start, *cuts, nights.stop)))
