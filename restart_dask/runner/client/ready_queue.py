"""Which jobs may start now, given dependencies, start times and slots, as in the forecast.

Dask cannot decide this. Its tasks wait for all their inputs and never for the first, it knows no
clock, and a worker fills a free thread before it hears of the job that has just become ready.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from heapq import heappop, heappush
from itertools import islice

from restart_dask.runner.plan import RunPlan, SlotNeeds

_MOST_NAMED = 3
_ROUNDING = 1e-9
"""Of slots, which may be needed in fractions."""


class ReadyQueue:
    """List scheduling, in which a job that does not fit lets others pass."""

    def __init__(
        self,
        plan: RunPlan,
        taken: Iterable[int] = (),
        held: Collection[int] = (),
        bypassed: Collection[int] = (),
    ) -> None:
        """The `taken` nodes have already started, and only remain to be ended.

        Those that are `held` never start. The `bypassed` ignore slots and start times.
        """
        nodes = range(len(plan.steps))
        self.waiting = set(nodes)
        self.blocked: dict[int, int] = {}
        """The nodes that can never start, each with the failed node that is the cause."""
        self.dropped: set[int] = set()
        """Repeats for which it got too late. Their successors do not wait for them."""
        self.changed = set(nodes)
        """The nodes that may wait for something else than when this was last cleared."""
        self._plan, self._held, self._bypassed = plan, held, bypassed
        self._awaited = [dict.fromkeys(plan.graph.predecessors.of(it).tolist()) for it in nodes]
        self._ways_left = [
            len(own) if is_any else 1
            for own, is_any in zip(self._awaited, plan.graph.waits_for_first, strict=True)
        ]
        self._ready_at = [-math.inf for _ in nodes]
        self._busy: dict[str, float] = defaultdict(float)
        self._timers: list[tuple[float, int]] = []
        self._queues: dict[SlotNeeds, list[tuple[int, int]]] = defaultdict(list)
        self._queued: set[int] = set()
        for node in taken:
            self._take(node)
        for node in nodes:
            if not self._awaited[node]:
                self._make_ready(node)

    def next_time(self, now: float) -> float:
        """When a job that waits only for the clock may start."""
        outages = (self._outage_end(host, now) for needs in self._queues for host, _ in needs)
        return min((*filter(None, outages), self._timers[0][0] if self._timers else math.inf))

    def due(self, now: float) -> Iterator[int]:
        """Take each node that may start. If a gate is ended at once, its successors count too."""
        while self._timers and self._timers[0][0] <= now:
            time, node = heappop(self._timers)
            step = self._plan.steps[node]
            self.changed.add(node)
            if node in self.dropped or now > step.until:
                self._drop(node, min(time, now))
            elif step.needs and node not in self._bypassed:
                heappush(self._queues[step.needs], (step.rank, node))
                self._queued.add(node)
            else:
                yield self._take(node)
        while fitting := [it for it in self._queues if not self._lacking(it, now)]:
            needs = min(fitting, key=lambda it: self._queues[it][0])
            node = heappop(self._queues[needs])[1]
            if not self._queues[needs]:
                del self._queues[needs]
            yield self._take(node)

    def end(self, node: int, at: float | None = None, *, passed: bool = True) -> None:
        """Free its slots, and release or block its successors. A gate ends when it got ready."""
        for host, count in self._plan.steps[node].needs:
            self._busy[host] -= count
        if passed:
            self._release_after(node, self._ready_at[node] if at is None else at)
        else:
            self._block_after(node)

    def give_up(self, node: int) -> None:
        """Never start a node that is waiting, and block its successors."""
        if node in self.waiting:
            self.waiting.remove(node)
            self._block_after(node)

    def reason(self, node: int, now: float) -> str:
        """What a waiting node waits for."""
        if self._awaited[node]:
            return self._names_awaited(node)
        if node not in self._queued:
            time = self._release_time(node)
            return f"its start time, {self._plan.on_the_clock(time)}" if time > now else "its turn"
        hosts = [host for host, _ in self._plan.steps[node].needs]
        if down := [host for host in hosts if self._outage_end(host, now)]:
            return f"the end of an outage of {', '.join(down)}"
        return f"a slot of {' and '.join(hosts)}"

    def _names_awaited(self, node: int, depth: int = 0) -> str:
        awaited, steps = self._awaited[node], self._plan.steps
        names = [
            steps[it].job or (self._names_awaited(it, depth + 1) if depth < _MOST_NAMED else "…")
            for it in islice(awaited, _MOST_NAMED)
        ]
        names += [f"{len(awaited) - len(names):,} more"] * (len(awaited) > len(names))
        text = (" or " if self._plan.graph.waits_for_first[node] else " and ").join(names)
        return f"({text})" if depth and len(names) > 1 else text

    def _release_after(self, node: int, at: float) -> None:
        for successor in self._plan.graph.successors.of(node).tolist():
            if awaited := self._awaited[successor]:
                del awaited[node]
                if self._plan.graph.waits_for_first[successor]:
                    awaited.clear()
                self._ready_at[successor] = max(self._ready_at[successor], at)
                self._note_change(successor)
                if not awaited:
                    self._make_ready(successor)

    def _block_after(self, failure: int) -> None:
        fallen = [failure]
        for node in fallen:
            for successor in self._plan.graph.successors.of(node).tolist():
                self._ways_left[successor] -= 1
                if not self._ways_left[successor] and successor in self.waiting:
                    self.waiting.remove(successor)
                    self.blocked[successor] = failure
                    fallen.append(successor)
        self.changed.update(fallen)

    def _drop(self, node: int, at: float) -> None:
        self.waiting.remove(node)
        successors = self._plan.graph.successors.of(node).tolist()
        self.dropped.add(node)
        self.dropped.update(
            it for it in successors if self._plan.steps[it].is_uncertain and it in self.waiting
        )
        self._release_after(node, at)

    def _note_change(self, node: int) -> None:
        """A job's reason names what its gates wait for."""
        pending = [node]
        for each in pending:
            if each not in self.changed and not self._plan.steps[each].job:
                pending += self._plan.graph.successors.of(each).tolist()
            self.changed.add(each)

    def _make_ready(self, node: int) -> None:
        if node in self.waiting and node not in self._held:
            time = self._release_time(node)
            if time > self._plan.steps[node].until:
                self.dropped.add(node)
            heappush(self._timers, (self._ready_at[node] if node in self.dropped else time, node))

    def _release_time(self, node: int) -> float:
        if node in self._bypassed:
            return -math.inf
        step = self._plan.steps[node]
        return max(step.not_before, self._ready_at[node] + step.pause if step.pause else -math.inf)

    def _lacking(self, needs: SlotNeeds, now: float) -> bool:
        return any(
            self._busy[host] + count > self._plan.slots[host] + _ROUNDING
            or self._outage_end(host, now)
            for host, count in needs
        )

    def _outage_end(self, host: str, now: float) -> float | None:
        return next((up for down, up in self._plan.outages.get(host, ()) if down <= now < up), None)

    def _take(self, node: int) -> int:
        self.waiting.remove(node)
        self.changed.add(node)
        for host, count in self._plan.steps[node].needs:
            self._busy[host] += count
        return node
