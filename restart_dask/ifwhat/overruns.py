"""How late the worst path through each node is, from one pass backwards over all nights.

This tells at once, for every lever, whether it could help and what its loss would do. It is exact
for a plain trial, but for paths through an `any` group. Elsewhere it only guides the search.
"""

import numpy as np

from restart_dask.ifwhat.actions import HOST, Action, Plan, factors_of
from restart_dask.ifwhat.question import is_deadline
from restart_dask.ifwhat.scenarios import Run, only
from restart_dask.model.compiled import compiled
from restart_dask.model.graph import Edges, Flags, Floats, Indices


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
        self.run, self.began = run, _began(run)
        self._counted = np.broadcast_to(counted, run.late.shape)
        self.through = self._carried(run.timeline.graph.predecessors)
        for target, late, counts in zip(run.trial.targets, run.late, self._counted, strict=True):
            if not is_deadline(target):
                _raise_to(self.through, target.nodes, late, counts)
        if run.timeline.queues:
            _blame_neighbours(run, run.times.start - run.trial.lag - self.began, self.through)

    def _carried(self, edges: Edges) -> Floats:
        start, end = self.run.times
        overrun = np.full(end.shape, -np.inf)
        for target, counts in zip(self.run.trial.targets, self._counted, strict=True):
            if is_deadline(target):
                time = start if target.kind == "start_by" else end
                _raise_to(overrun, target.nodes, time[target.nodes] - target.limit, counts)
        _carry_back(edges, self.began, end, overrun)
        return overrun

    def without(self, plan: Plan) -> dict[Action, Floats]:
        """The overrun on each night without each offer, for those where that follows exactly."""
        run, trial, graph = self.run, self.run.trial, self.run.timeline.graph
        if not trial.plain:
            return {}
        exact = np.asarray(np.isfinite(self.began).all(axis=1))
        if graph.waits_for_first.any():
            edges = graph.predecessors
            certain = self._carried(only(edges, ~graph.waits_for_first[edges.owners()]))
            exact &= (certain == self.through).all(axis=1)
        for target in trial.targets:
            exact[target.nodes] &= target.kind == "end_by"
        by_hosts = factors_of(frozenset(offer for offer in plan if offer.node == HOST))
        overruns = {}
        for offer in plan:
            if (node := offer.node) == HOST or offer.root_after or not exact[node]:
                continue
            if offer.shift:
                delay = run.release[node] + offer.shift - self.began[node]
            elif offer.dropped >= 0:
                delay = run.times.end[offer.dropped] - self.began[node]
            else:
                delay = trial.runtime[node] * by_hosts.get(node, 1.0) - run.runtime[node]
            overruns[offer] = self.through[node] + delay
        return overruns


def _raise_to(overrun: Floats, nodes: Indices, late: Floats, counts: Flags) -> None:
    overrun[nodes] = np.maximum(overrun[nodes], np.where(counts, late, -np.inf))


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
