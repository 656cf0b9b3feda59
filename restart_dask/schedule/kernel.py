"""The passes that turn run times into start and end times where slots are unlimited.

A lane is a night or a candidate plan. Lanes are the inner, contiguous axis, so each step below
is one vectorised loop and the graph is walked once for all of them.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.model.compiled import lean, step
from restart_dask.model.graph import Edges, Flags, Floats


class Draws(NamedTuple):
    """``[node, lane]``. See `Problem` for their meaning."""

    release: Floats
    lag: Floats
    runtime: Floats


class Times(NamedTuple):
    """When each node starts and ends."""

    start: Floats
    end: Floats

    @property
    def last_end(self) -> float:
        return float(self.end.max()) if self.end.size else 0.0


@lean
def forward_pass(
    predecessors: Edges, waits_for_first: Flags, waits_from: Floats, draws: Draws, times: Times
) -> None:
    """Fill in the `times`."""
    for node in range(len(waits_from)):
        await_predecessors(predecessors, waits_for_first[node], node, times.end, times.start[node])
        run_at_once(waits_from[node], node, draws, times)


@step
def run_at_once(waits_from: float, node: int, draws: Draws, times: Times) -> None:
    """Turn the times at which a node is ready, in `times.start`, into its start and its end."""
    start, end, release = times.start[node], times.end[node], draws.release[node]
    for lane in range(len(start)):
        not_before = waits_from if waits_from < release[lane] else release[lane]
        start[lane] = max(start[lane], not_before) + draws.lag[node, lane]
        end[lane] = max(start[lane] + draws.runtime[node, lane], release[lane])


@step
def await_predecessors(
    predecessors: Edges, waits_for_first: bool, node: int, end: Floats, ready: Floats
) -> None:
    """Set `ready` to the last of the predecessors' ends in each lane, or to the first."""
    for lane in range(len(ready)):
        ready[lane] = np.inf if waits_for_first else -np.inf
    for edge in range(predecessors.first[node], predecessors.first[node + 1]):
        ends = end[predecessors.nodes[edge]]
        for lane in range(len(ready)):
            ready[lane] = (
                ends[lane] if (ends[lane] < ready[lane]) == waits_for_first else ready[lane]
            )


@lean
def backward_pass(predecessors: Edges, binding: Flags, length: Floats, latest: Floats) -> None:
    """Lower `latest` from the deadlines to the latest ends, back along the `binding` edges."""
    for node in range(len(latest) - 1, -1, -1):
        for edge in range(predecessors.first[node], predecessors.first[node + 1]):
            if binding[edge]:
                before = predecessors.nodes[edge]
                latest[before] = min(latest[before], latest[node] - length[node])
