"""The critical paths of simulated nights: how often each job is on one, and what it adds there."""

from typing import NamedTuple

import numpy as np

from restart_dask.model.compiled import lean
from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.simulate.sampler import Records, SamplerTables

_NODE = np.dtype(
    [
        *((key, "f8") for key in ("release", "usual", "blame", "overrun")),
        *((key, "i4") for key in ("nights", "path")),
        *((key, "?") for key in ("is_arrival", "waits_for_first", "is_on_path")),
    ],
    align=True,
)
"""`overrun` and `is_on_path` are of the night in hand. The column `path` lists its nodes."""


class PathCounts(NamedTuple):
    """Sums over nights. Where predecessors end together, the path goes through them all."""

    predecessors: Edges
    nodes: Records
    """With the `nights` on which each was on the path, and its `blame`.

    Each night shares out one unit of that, by how far the jobs on its path overran.
    """

    @classmethod
    def of(cls, problem: Problem, tables: SamplerTables) -> "PathCounts":
        nodes = np.zeros(len(problem.graph), _NODE).view(np.recarray)
        nodes.release, nodes.usual = tables.nodes.release, time_added(problem)
        nodes.is_arrival = tables.nodes.is_arrival
        nodes.waits_for_first = problem.graph.waits_for_first
        return cls(problem.graph.predecessors, nodes)

    def add(
        self,
        end: Floats,
        blocker: Indices,
        last: Indices,
        chosen: Flags,
        span: Floats | None = None,
    ) -> None:
        """Walk back from the nodes `last`, each on the nights for which it is `chosen`.

        `chosen` is ``[place in last, night]``. Only a job that ends after ``span[0, night]``,
        and by ``span[1, night]``, takes blame.
        """
        span = np.zeros((2, end.shape[1])) if span is None else span
        _walk_back(*self, end, blocker, last, chosen, span)


def time_added(problem: Problem) -> Floats:
    """By each node on the typical night. That of an external job is when its input comes."""
    is_arrival = ~np.isnan(problem.waits_from)
    return np.asarray(problem.lag + problem.runtime + is_arrival * problem.release.clip(0))


@lean
def _walk_back(
    edges: Edges,
    nodes: Records,
    end: Floats,
    blocker: Indices,
    last: Indices,
    chosen: Flags,
    span: Floats,
) -> None:
    for lane in range(chosen.shape[1]):
        length, at, total = 0, 0, 0.0
        for place in range(len(last)):
            if chosen[place, lane]:
                nodes[length].path, nodes[last[place]].is_on_path = last[place], True
                length += 1
        while at < length:
            node, at = nodes[at].path, at + 1
            own, ended = nodes[node], end[node, lane]
            ready = np.inf if own.waits_for_first else -np.inf
            causes = edges.nodes[edges.first[node] : edges.first[node + 1]]
            release = ended if own.is_arrival else own.release
            if len(blocker) and blocker[node, lane] >= 0:
                causes, release = blocker[node][lane : lane + 1], -np.inf
            for before in causes:
                if (end[before, lane] < ready) == own.waits_for_first:
                    ready = end[before, lane]
            for before in causes:
                if end[before, lane] == ready >= release and not nodes[before].is_on_path:
                    nodes[length].path, nodes[before].is_on_path = before, True
                    length += 1
            began = ready if ready >= release else 0.0 if own.is_arrival else release
            overrun, counts = ended - began - own.usual, span[0, lane] < ended <= span[1, lane]
            own.overrun = overrun if counts and overrun > ON_TIME_WITHIN else 0.0
            total += own.overrun
        for at in range(length):
            own = nodes[nodes[at].path]
            own.nights, own.is_on_path = own.nights + 1, False
            own.blame += own.overrun / total if total else 0.0
