"""The passes that turn run times into start and end times where slots are unlimited.

A lane is a night or a candidate plan. Lanes are the inner, contiguous axis, so each step below
is one vectorised loop and the graph is walked once for all of them.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.model.compiled import compiled, step
from restart_dask.model.graph import Edges, Flags, Floats


class Times(NamedTuple):
    """When each node starts and ends."""

    start: Floats
    end: Floats

    @property
    def last_end(self) -> float:
        return float(self.end.max()) if self.end.size else 0.0


@compiled
def start_times(
    predecessors: Edges, waits_for_first: Flags, release: Floats, lag: Floats, runtime: Floats
) -> Floats:
    """When each node starts. Times are ``[node, lane]``."""
    nodes, lanes = runtime.shape
    start, end = np.empty((nodes, lanes)), np.empty((nodes, lanes))
    for node in range(nodes):
        ready = start[node]
        await_predecessors(predecessors, waits_for_first[node], node, end, ready)
        for lane in range(lanes):
            ready[lane] = max(ready[lane], release[node, lane]) + lag[node, lane]
            end[node, lane] = ready[lane] + runtime[node, lane]
    return start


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


@compiled
def latest_ends(predecessors: Edges, binding: Flags, deadline: Floats, length: Floats) -> Floats:
    """The latest that each node may end, back from the deadlines along the `binding` edges."""
    latest = deadline.copy()
    for node in range(len(latest) - 1, -1, -1):
        for edge in range(predecessors.first[node], predecessors.first[node + 1]):
            if binding[edge]:
                before = predecessors.nodes[edge]
                latest[before] = min(latest[before], latest[node] - length[node])
    return latest
