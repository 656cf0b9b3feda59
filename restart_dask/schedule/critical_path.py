"""The chain of jobs that decides when a night ends."""

import numpy as np

from restart_dask.model.graph import Graph
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import ON_TIME_WITHIN


def critical_path(timeline: Problem, times: Times) -> tuple[str, ...]:
    """Back from the last end through what each job waited for. Ties go to the first name.

    A job that queued waited for the one whose slot it took.
    """
    if not len(timeline.graph):
        return ()
    causes = _Causes(timeline, times)
    names = timeline.graph.names
    is_last = timeline.graph.is_job & (times.end >= times.last_end - ON_TIME_WITHIN)
    last = set(np.flatnonzero(is_last).tolist())
    # A milestone that ends with its predecessor belongs at the end of the path.
    choices = last.difference(*map(causes.of, last))
    path = []
    while choices:
        node = min(choices, key=names.__getitem__)
        path.append(names[node])
        choices = causes.of(node)
    return tuple(reversed(path))


class _Causes:
    def __init__(self, timeline: Problem, times: Times) -> None:
        # The past of a job that has begun is only in the whole graph.
        whole, rest = timeline.instances.graph, timeline.graph
        self.names, self.first_wins = rest.names, rest.waits_for_first.tolist()
        self.begun, self.end = timeline.begun.tolist(), times.end.tolist()
        self.whole, self.rest = _rows(whole), _rows(rest)
        self.release = np.where(timeline.begun, -np.inf, timeline.release).tolist()
        self.blocker, self.host = [-1] * len(rest), timeline.slots.host.tolist()
        self.freeing: dict[tuple[int, float], set[int]] = {}
        if timeline.queues:
            night = (timeline.release, timeline.lag, timeline.runtime)
            self.blocker = timeline.lanes_and_blockers(*night)[1][:, 0].tolist()
            for node, host in enumerate(self.host):
                self.freeing.setdefault((host, self.end[node]), set()).add(node)

    def of(self, node: int) -> set[int]:
        """The jobs whose end let a node start, seen through any gates."""
        if self.blocker[node] >= 0:
            return self.freeing[self.host[node], self.end[self.blocker[node]]] - {node}
        first, nodes = self.whole if self.begun[node] else self.rest
        befores = nodes[first[node] : first[node + 1]]
        ends = [self.end[before] for before in befores]
        ready = (min if self.first_wins[node] else max)(ends, default=-np.inf)
        jobs: set[int] = set()
        if ready >= self.release[node] - ON_TIME_WITHIN:
            for before, end in zip(befores, ends, strict=True):
                if abs(end - ready) <= ON_TIME_WITHIN:
                    jobs |= {before} if self.names[before] else self.of(before)
        return jobs


def _rows(graph: Graph) -> tuple[list[int], list[int]]:
    return graph.predecessors.first.tolist(), graph.predecessors.nodes.tolist()
