"""The passes that turn run times into start and end times where slots are unlimited.

A lane is a night or a candidate plan. Lanes are the inner, contiguous axis, so each step below
is one vectorised loop and the graph is walked once for all of them.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.model.compiled import compiled
from restart_dask.model.graph import Edges, Flags, Floats
from restart_dask.timeline.compiling import step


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
    for lane in range(len(ready)):
        ready[lane] = np.inf if waits_for_first else -np.inf
    for edge in range(predecessors.first[node], predecessors.first[node + 1]):
        ends = end[predecessors.nodes[edge]]
        if waits_for_first:
            for lane in range(len(ready)):
                ready[lane] = min(ready[lane], ends[lane])
        else:
            for lane in range(len(ready)):
                ready[lane] = max(ready[lane], ends[lane])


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
