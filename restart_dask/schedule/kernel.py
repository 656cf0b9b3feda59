"""The passes that turn run times into start and end times where slots are unlimited.

A lane is a night or a candidate plan. Lanes are the inner, contiguous axis, so each step below
is one vectorised loop and the graph is walked once for all of them.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.model.compiled import lean, step
from restart_dask.model.graph import Edges, Flags, Floats


class Times(NamedTuple):
    """When each node starts and ends."""

    start: Floats
    end: Floats

    @property
    def last_end(self) -> float:
        return float(self.end.max()) if self.end.size else 0.0


@lean
def forward_pass(
    predecessors: Edges,
    waits_for_first: Flags,
    waits_from: Floats,
    release: Floats,
    lag: Floats,
    runtime: Floats,
    start: Floats,
    end: Floats,
) -> None:
    """Fill in `start` and `end`. Times are ``[node, lane]``; see `Problem` for their meaning."""
    for node in range(len(runtime)):
        await_predecessors(predecessors, waits_for_first[node], node, end, start[node])
        run_at_once(waits_from[node], node, release, lag, runtime, start, end)


@step
def run_at_once(
    waits_from: float,
    node: int,
    release: Floats,
    lag: Floats,
    runtime: Floats,
    start: Floats,
    end: Floats,
) -> None:
    """Turn the times at which a node is ready, in `start`, into its start and its end."""
    for lane in range(start.shape[1]):
        not_before = waits_from if waits_from < release[node, lane] else release[node, lane]
        start[node, lane] = max(start[node, lane], not_before) + lag[node, lane]
        end[node, lane] = max(start[node, lane] + runtime[node, lane], release[node, lane])


@step
def await_predecessors(
    predecessors: Edges, waits_for_first: bool, node: int, end: Floats, ready: Floats
) -> None:
    """Set `ready` to the last of the predecessors' ends in each lane, or to the first."""
    first, last = predecessors.first[node], predecessors.first[node + 1] - 1
    if first > last:
        for lane in range(len(ready)):
            ready[lane] = np.inf if waits_for_first else -np.inf
        return
    # Two at once, which is all that most nodes have.
    one, other = end[predecessors.nodes[first]], end[predecessors.nodes[last]]
    for lane in range(len(ready)):
        ready[lane] = _awaited(waits_for_first, one[lane], other[lane])
    for edge in range(first + 1, last):
        other = end[predecessors.nodes[edge]]
        for lane in range(len(ready)):
            ready[lane] = _awaited(waits_for_first, ready[lane], other[lane])


@step
def _awaited(waits_for_first: bool, one: float, other: float) -> float:
    return min(one, other) if waits_for_first else max(one, other)


@lean
def backward_pass(predecessors: Edges, binding: Flags, length: Floats, latest: Floats) -> None:
    """Lower `latest` from the deadlines to the latest ends, back along the `binding` edges."""
    for node in range(len(latest) - 1, -1, -1):
        for edge in range(predecessors.first[node], predecessors.first[node + 1]):
            if binding[edge]:
                before = predecessors.nodes[edge]
                latest[before] = min(latest[before], latest[node] - length[node])
