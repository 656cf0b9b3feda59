"""Whose turn it is: dependencies, start times and slots, handled as the forecast handles them.

Dask cannot decide this. Its tasks wait for all their inputs and never for the first, it knows no
clock, and a worker fills a free thread before it hears of the job that has just become ready.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush

import numpy as np

from restart_dask.runner.plan import Plan


class ReadyQueue:
    def __init__(self, plan: Plan, taken: Iterable[int] = ()) -> None:
        """The `taken` nodes had their turn in an earlier session: they only remain to be ended."""
        self._plan = plan
        self._open = set(range(len(plan.steps)))
        predecessors = np.diff(plan.graph.predecessors.first)
        self._wanted = np.where(plan.graph.waits_for_first, 1, predecessors).tolist()
        self._to_spare = (predecessors - self._wanted).tolist()
        self._busy: Counter[str | None] = Counter()
        self._ready: list[tuple[float, int]] = []
        self._queues: dict[str, list[tuple[float, int]]] = defaultdict(list)
        self._stirred: set[str] = set()
        for node in taken:
            self._take(node)
        for node in np.flatnonzero(predecessors == 0).tolist():
            self._make_ready(node)

    @property
    def next_start_time(self) -> float:
        """Of a job that waits for nothing else."""
        return self._ready[0][0] if self._ready else math.inf

    @property
    def all_taken(self) -> bool:
        return not self._open

    def due(self, now: float) -> Iterator[int]:
        """Each node whose turn has come. End a gate at once, and what follows it competes too."""
        while self._ready and self._ready[0][0] <= now:
            node = heappop(self._ready)[1]
            if (host := self._plan.steps[node].queue) is None:
                yield self._take(node)
            else:
                heappush(self._queues[host], (self._plan.steps[node].rank, node))
                self._stirred.add(host)
        while self._stirred:
            host = self._stirred.pop()
            while self._queues[host] and self._busy[host] < self._plan.slots[host]:
                yield self._take(heappop(self._queues[host])[1])

    def end(self, node: int, *, succeeded: bool) -> list[int]:
        """Free its slot. Returns the nodes that can now never start."""
        host = self._plan.steps[node].queue
        self._busy[host] -= 1
        if host is not None:
            self._stirred.add(host)
        if not succeeded:
            return self._skip_after(node)
        for successor in self._plan.graph.successors.of(node).tolist():
            self._wanted[successor] -= 1
            if self._wanted[successor] == 0:
                self._make_ready(successor)
        return []

    def _skip_after(self, failure: int) -> list[int]:
        fallen = [failure]
        for node in fallen:
            for successor in self._plan.graph.successors.of(node).tolist():
                self._to_spare[successor] -= 1
                if self._to_spare[successor] < 0 and successor in self._open:
                    self._open.remove(successor)
                    fallen.append(successor)
        return fallen[1:]

    def _make_ready(self, node: int) -> None:
        if node in self._open:
            heappush(self._ready, (self._plan.steps[node].not_before, node))

    def _take(self, node: int) -> int:
        self._open.remove(node)
        self._busy[self._plan.steps[node].queue] += 1
        return node
