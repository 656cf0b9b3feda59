"""How late the worst path through each node is, from one pass backwards over all nights.

This tells at once, for every lever, whether it could help and what its loss would do. It is exact
for a plain trial. With `any` dependencies, queues or alarms it only guides the search.
"""

import numpy as np

from restart_dask.ifwhat.offers import HOST, Offer, Plan, factors_of
from restart_dask.ifwhat.question import is_deadline
from restart_dask.ifwhat.trial import Run
from restart_dask.model.compiled import compiled
from restart_dask.model.graph import Edges, Flags, Floats


@compiled
def _carry_back(predecessors: Edges, began: Floats, end: Floats, overrun: Floats) -> None:
    """A predecessor inherits a node's overrun, less the time that the node waited for others."""
    for node in range(len(end) - 1, -1, -1):
        for edge in range(predecessors.first[node], predecessors.first[node + 1]):
            before = predecessors.nodes[edge]
            for lane in range(end.shape[1]):
                inherited = overrun[node, lane] + (end[before, lane] - began[node, lane])
                if inherited > overrun[before, lane]:
                    overrun[before, lane] = inherited


class Overruns:
    """Counting only those pairs of target and night that are `counted`."""

    def __init__(self, run: Run, counted: Flags | bool = True) -> None:
        self.run = run
        start, end = run.times
        self.began = _began(run)
        overrun = np.full(end.shape, -np.inf)
        by_start, alarms = [], []
        for target, late, counts in zip(
            run.trial.targets, run.late, np.broadcast_to(counted, run.late.shape), strict=True
        ):
            if not is_deadline(target):
                alarms.append((target.nodes, np.where(counts, late, -np.inf)))
                continue
            time = start if target.kind == "start_by" else end
            own = np.where(counts, time[target.nodes] - target.limit, -np.inf)
            overrun[target.nodes] = np.maximum(overrun[target.nodes], own)
            if target.kind == "start_by":
                by_start.append(target)
        with np.errstate(invalid="ignore"):
            _carry_back(run.timeline.graph.predecessors, self.began, end, overrun)
        for nodes, late in alarms:
            overrun[nodes] = np.maximum(overrun[nodes], late)
        if run.timeline.queues:
            _blame_neighbours(run, start - run.trial.lag - self.began, overrun)
        self.through: Floats = overrun
        self._has_start_by = {node for target in by_start for node in target.nodes.tolist()}

    def without(self, plan: Plan) -> dict[Offer, Floats]:
        """The overrun on each night without each offer, for those where that follows exactly."""
        run, trial = self.run, self.run.trial
        if not trial.plain:
            return {}
        by_hosts = factors_of(frozenset(offer for offer in plan if offer.node == HOST))
        overruns = {}
        for offer in plan:
            node = offer.node
            if node == HOST or offer.root_after or not np.isfinite(self.began[node]).all():
                continue
            if offer.shift:
                delay = run.release[node] + offer.shift - self.began[node]
            elif offer.dropped >= 0:
                delay = run.times.end[offer.dropped] - self.began[node]
            elif node not in self._has_start_by:
                delay = trial.runtime[node] * by_hosts.get(node, 1.0) - run.runtime[node]
            else:
                continue
            overruns[offer] = self.through[node] + delay
        return overruns


def _began(run: Run) -> Floats:
    """When each node was ready and released, which is before any wait for a slot."""
    if not run.timeline.queues:
        return run.times.end - run.runtime - run.trial.lag
    graph = run.timeline.graph
    edges, began = graph.predecessors, run.release.copy()
    waiting = np.flatnonzero(np.diff(edges.first))
    if len(waiting):
        last = np.maximum.reduceat(run.times.end[edges.nodes], edges.first[waiting])
        began[waiting] = np.maximum(began[waiting], last)
    began[graph.waits_for_first] = run.times.start[graph.waits_for_first]
    return began


def _blame_neighbours(run: Run, queued: Floats, overrun: Floats) -> None:
    """Any job on a host may be what keeps a late one waiting for a slot."""
    slots = run.timeline.slots
    for host in np.unique(slots.host[slots.host >= 0]):
        nodes = np.flatnonzero(slots.host == host)
        lost = np.minimum(queued[nodes], overrun[nodes]).max(axis=0) / slots.capacity[host]
        overrun[nodes] = np.maximum(overrun[nodes], np.where(lost > 0, lost, -np.inf))
