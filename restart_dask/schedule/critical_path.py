"""The critical path: back from an end, through what each job waited for."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restart_dask.model.graph import Flags, Floats, Graph, Indices
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import ON_TIME_WITHIN


@dataclass(frozen=True, eq=False)
class PathWalker:
    """Walks a night that was forecast, simulated or recorded. Ties go to the first name."""

    graph: Graph
    end: Floats
    """NaN at a node that is seen through, such as a gate; inf if it did not end."""
    ready_by: Floats
    """Whatever let a node start had ended by then."""
    release: Floats
    """A node waited for no job that ended before this."""
    blocker: Indices | None = None
    """The job whose slot each node waited for, or -1."""
    failed: Flags | None = None
    """These meet an `any` group only where no other member does."""

    @classmethod
    def of(cls, problem: Problem, times: Times, release: Floats, blocker: Indices) -> "PathWalker":
        """For one lane of `Problem.lanes_and_blockers`."""
        graph, progress = problem.instances.graph, problem.progress
        is_skipped = (problem.branches.chance < 1) & (times.start == times.end)
        end = np.where(graph.is_job & ~is_skipped, times.end, np.nan)
        # The past of a job that has begun is only in the whole graph.
        release = np.where(problem.begun, -np.inf, release)
        out = progress.given_up | progress.held | progress.skipped
        return cls(
            graph,
            end,
            times.start + ON_TIME_WITHIN,
            release,
            blocker if len(blocker) else None,
            out,
        )

    def last(self, nodes: Indices | list[int]) -> int | None:
        """The one that ended last. Of jobs that end together, one that waited for the others."""
        ends = np.where(np.isfinite(self.end[nodes]), self.end[nodes], np.nan)
        last = np.fmax.reduce(ends, initial=np.nan)
        tied = np.compress(ends >= last - ON_TIME_WITHIN, nodes).tolist()
        waited_for = {cause for node in tied for cause in self.causes(node)}
        return self._first_name(set(tied) - waited_for or tied)

    def path_to(self, node: int | None) -> list[int]:
        """From the job that began it."""
        path: dict[int, None] = {}
        while node is not None and node not in path:
            path[node] = None
            node = self.cause(node)
        return list(path)[::-1]

    def cause(self, node: int) -> int | None:
        return self._first_name(self.causes(node))

    def causes(self, node: int) -> list[int]:
        """The jobs whose end let a node start: several if they ended together."""
        if self.blocker is not None and self.blocker[node] >= 0:
            return [int(self.blocker[node])]
        jobs = self.awaited(node)
        is_cause = jobs and self.end[jobs[0]] >= self.release[node] - ON_TIME_WITHIN
        return jobs if is_cause else []

    def awaited(self, node: int) -> list[int]:
        """The jobs whose end met the last of the node's dependencies that was met in time."""
        befores, ready_by = self.graph.predecessors.of, self.ready_by[node]
        met, hidden, pending = self._met[ready_by], {node}, [node]
        while pending:
            for it in befores(pending.pop()).tolist():
                if math.isnan(self.end[it]) and it not in met and it not in hidden:
                    hidden.add(it)
                    pending.append(it)
        for each in sorted(hidden):
            ways = [
                met[it] if math.isnan(self.end[it]) else [it] if self.end[it] <= ready_by else None
                for it in befores(each).tolist()
            ]
            if self.graph.waits_for_first[each]:
                met[each] = self._earliest([way for way in ways if way is not None])
            elif None in ways and not self.graph.names[each]:
                met[each] = None
            else:
                met[each] = self._latest({job for way in ways for job in way or ()})
        return met[node] or []

    @cached_property
    def _met(self) -> dict[float, dict[int, list[int] | None]]:
        """By a time, for each node that is seen through: the jobs that met it, or None."""
        return defaultdict(dict)

    def _earliest(self, ways: list[list[int]]) -> list[int] | None:
        known = [way for way in ways if way]
        if self.failed is not None:
            known = [way for way in known if not self.failed[way].any()] or known
        first = min((self.end[way[0]] for way in known), default=math.inf)
        jobs = {job for way in known for job in way if self.end[job] <= first + ON_TIME_WITHIN}
        return list(jobs) if ways else None

    def _latest(self, jobs: set[int]) -> list[int]:
        last = max((self.end[job] for job in jobs), default=0.0)
        return [job for job in jobs if self.end[job] >= last - ON_TIME_WITHIN]

    def _first_name(self, nodes: Iterable[int]) -> int | None:
        return min(nodes, key=lambda node: (self.graph.names[node], node), default=None)


def typical_walker(problem: Problem) -> PathWalker:
    times, blocker = problem.typical
    return PathWalker.of(problem, times, problem.release, blocker)


def critical_path(problem: Problem, nodes: Indices | None = None) -> list[int]:
    """The nodes that decide the last end on the typical night: that of some `nodes`, or of all."""
    walker, nodes = typical_walker(problem), problem.graph.job_nodes if nodes is None else nodes
    return walker.path_to(walker.last(nodes))
