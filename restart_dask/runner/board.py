"""What decides, on the scheduler, when each task of `to_delayed`'s graph may run.

Edges say most of what a job waits for. The rest (slots, start times, the first of several) is for
the `ReadyQueue` that `run` uses too. Each task is restricted to a worker that does not exist
until its turn comes, so waiting holds no thread. And each job is given out once: a task that Dask
computes again gets the status that the first one left.
"""

import math
import time
from collections.abc import Mapping, Sequence

from dask.typing import Key
from distributed import Scheduler

from restart_dask.runner.client.ready_queue import ReadyQueue
from restart_dask.runner.plan import Plan, serves
from restart_dask.runner.rules import JobStatus

_NO_WORKER = "not its turn"


class Board:
    def __init__(self, scheduler: Scheduler, plan: Plan, keys: Sequence[Key]) -> None:
        self._hosts: Mapping[str, frozenset[str]] = {}
        self._released: set[int] = set()
        self._scheduler = scheduler
        self._plan = plan
        self._keys = keys
        self._turns = ReadyQueue(plan)
        self._claimed: set[int] = set()
        self._statuses: dict[int, JobStatus] = {}
        self._alarm = math.inf

    def open(self, hosts: Mapping[str, frozenset[str]]) -> None:
        self._hosts = hosts
        for node in range(len(self._keys)):
            self._restrict(node, self._places(node) if node in self._released else [_NO_WORKER])
        self._advance()

    def claim(self, node: int) -> JobStatus | None:
        """None, the first time, for a job that is to run. Once more, and its worker was lost."""
        if node in self._claimed or node in self._statuses:
            return self.end(node, "unknown")
        self._claimed.add(node)
        self._restrict(node, [])
        return None

    def end(self, node: int, status: JobStatus) -> JobStatus:
        if node not in self._statuses:
            self._statuses[node] = status
            for skipped in self._turns.end(node, succeeded=status == "success"):
                self._statuses[skipped] = "skipped"
                self._release(skipped)
            self._advance()
        return self._statuses[node]

    def _advance(self) -> None:
        for node in self._turns.due(time.time()):
            if not self._plan.steps[node].command:
                self._statuses[node] = "success"
                self._turns.end(node, succeeded=True)
            self._release(node)
        if (alarm := self._turns.next_start_time) < self._alarm:
            self._alarm = alarm
            self._scheduler.loop.call_later(alarm - time.time(), self._wake)

    def _wake(self) -> None:
        self._alarm = math.inf
        self._advance()

    def _release(self, node: int) -> None:
        self._released.add(node)
        self._restrict(node, self._places(node))

    def _places(self, node: int) -> list[str]:
        """None are named where any worker will do."""
        host = self._plan.steps[node].setting.host
        if host is None or node in self._claimed or node in self._statuses:
            return []
        return [address for address, hosts in self._hosts.items() if serves(hosts, host)]

    def _restrict(self, node: int, addresses: Sequence[str]) -> None:
        if task := self._scheduler.tasks.get(key := self._keys[node]):
            self._scheduler.set_restrictions({key: addresses})
            if task.state == "no-worker":
                self._scheduler.transitions({key: "processing"}, f"turn-{time.time()}")


def open_board(
    token: str,
    plan: Plan,
    keys: Sequence[Key],
    hosts: Mapping[str, frozenset[str]],
    dask_scheduler: Scheduler,
) -> None:
    """It stays as long as the scheduler does, since Dask may compute a task again at any time."""
    dask_scheduler.extensions.setdefault(token, Board(dask_scheduler, plan, keys)).open(hosts)


def claim(token: str, node: int, dask_scheduler: Scheduler) -> JobStatus | None:
    board: Board = dask_scheduler.extensions[token]
    return board.claim(node)


def end(token: str, node: int, status: JobStatus, dask_scheduler: Scheduler) -> JobStatus:
    board: Board = dask_scheduler.extensions[token]
    return board.end(node, status)
