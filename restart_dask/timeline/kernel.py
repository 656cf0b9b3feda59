"""The pass that turns run times into start and end times, for many lanes at once.

A lane is a night or a candidate plan. Lanes are the inner, contiguous axis, so each step below
is one vectorised loop and the graph is walked once for all of them.
"""

import numpy as np

from restart_dask.model.compiled import compiled
from restart_dask.model.graph import Edges, Flags, Floats


@compiled
def start_times(
    predecessors: Edges, waits_for_first: Flags, release: Floats, lag: Floats, runtime: Floats
) -> Floats:
    """When each node starts where slots are unlimited. Times are ``[node, lane]``."""
    nodes, lanes = runtime.shape
    start = np.empty((nodes, lanes))
    for node in range(nodes):
        ready = start[node]
        ready[:] = np.inf if waits_for_first[node] else -np.inf
        for before in predecessors.nodes[predecessors.first[node] : predecessors.first[node + 1]]:
            if waits_for_first[node]:
                for lane in range(lanes):
                    ready[lane] = min(ready[lane], start[before, lane] + runtime[before, lane])
            else:
                for lane in range(lanes):
                    ready[lane] = max(ready[lane], start[before, lane] + runtime[before, lane])
        for lane in range(lanes):
            ready[lane] = max(ready[lane], release[node, lane]) + lag[node, lane]
    return start
