"""A past night as it really went: each job's tries, and what it was waiting for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from restart_dask.model.graph import Graph
from restart_dask.model.history import Status

CLOCK_SKEW = 2.0
"""Seconds by which a job may seem to start before its predecessor ends."""


class Attempt(NamedTuple):
    """One try, in seconds since the day opened. A running one has no end."""

    start: float
    end: float
    status: Status


class Ending(NamedTuple):
    """A job, up to one of its tries."""

    node: int
    tries: list[Attempt]

    @property
    def end(self) -> float:
        return self.tries[-1].end


@dataclass(frozen=True)
class Actual:
    graph: Graph
    tries: dict[int, list[Attempt]]
    """By node, in order."""

    def ending(self, node: int, by: float = math.inf) -> Ending | None:
        """The node's tries up to the last that had ended by a time."""
        tries = self.tries.get(node, [])
        ended = [at for at, attempt in enumerate(tries) if attempt.end <= by]
        return Ending(node, tries[: ended[-1] + 1]) if ended else None

    def last(self, nodes: Iterable[int]) -> Ending | None:
        """The one that ended last. Of jobs that end together, one that waited for the others."""
        endings = list(filter(None, map(self.ending, nodes)))
        latest = max((each.end for each in endings), default=0.0)
        tied = [each for each in endings if each.end == latest]
        causes = {cause.node for cause in map(self.cause, tied) if cause}
        return self._latest(each for each in tied if each.node not in causes)

    def cause(self, ending: Ending) -> Ending | None:
        """The job whose end let this one start, seen through gates and jobs without a record."""
        by = ending.tries[0].start + CLOCK_SKEW
        unrecorded: set[int] = set()
        pending = [ending.node]
        while pending:
            befores = set(self._befores(pending.pop())) - unrecorded
            fresh = [before for before in befores if before not in self.tries]
            unrecorded.update(fresh)
            pending += fresh
        met: dict[int, Ending | None] = {}
        for node in sorted([*unrecorded, ending.node]):
            ways = [met[it] if it in met else self.ending(it, by) for it in self._befores(node)]
            is_race = self.graph.waits_for_first[node]
            met[node] = self._first(ways) if is_race else self._latest(filter(None, ways))
        return met[ending.node]

    def _befores(self, node: int) -> list[int]:
        return [int(before) for before in self.graph.predecessors.of(node)]

    def _latest(self, endings: Iterable[Ending]) -> Ending | None:
        return min(endings, key=lambda it: (-it.end, self.graph.names[it.node]), default=None)

    def _first(self, endings: Iterable[Ending | None]) -> Ending | None:
        return min(
            filter(None, endings),
            key=lambda it: (
                it.tries[-1].status != Status.SUCCESS,
                it.end,
                self.graph.names[it.node],
            ),
            default=None,
        )
