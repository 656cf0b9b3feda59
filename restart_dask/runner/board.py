"""The dispatcher of `to_delayed`'s graph, which has no client process to run in.

On a cluster it lives on the scheduler. Edges say most of what a job waits for. For the rest (slots,
start times, the first of several) a task is restricted to a worker that does not exist until its
turn comes, so waiting holds no thread.
"""

import itertools
import math
import threading
import time
from collections.abc import Mapping, Sequence

from dask.typing import Key
from distributed import Scheduler

from restart_dask.formats.attempts import Attempt
from restart_dask.runner.client.dispatcher import Dispatcher
from restart_dask.runner.client.run_record import RunRecord
from restart_dask.runner.journal import in_memory
from restart_dask.runner.plan import RunPlan
from restart_dask.runner.rules import JobStatus
from restart_dask.runner.worker.identity import WorkerIdentity
from restart_dask.runner.worker.orders import Order

_NO_WORKER = "not its turn"


class Board:
    def __init__(self, plan: RunPlan) -> None:
        journal = in_memory()
        self._record = RunRecord(journal, journal.begin(plan.day), plan)
        # Without a lease, nothing proves that a lost try is gone.
        self._dispatcher = Dispatcher(self._record, most_losses=1)
        self._launch_ids = itertools.count()
        self._lock = threading.Lock()
        for job in self._record.held:
            self._dispatcher.queue.give_up(plan.node[job])

    def claim(self, node: int, tries: Sequence[Attempt] | None) -> Order | JobStatus | None:
        """What a task is to do next, its job's outcome, or None before its turn.

        `tries` are those of the order that it was last given. A task that brings none for an open
        launch is being computed again, because its worker was lost.
        """
        record, dispatcher = self._record, self._dispatcher
        job = record.plan.steps[node].job
        with self._lock:
            if launch := record.launches.get(job):
                for attempt in tries or [Attempt(launch.first_try, "lost", time.time())]:
                    record.add_try(job, attempt)
                record.close(launch)
            self._advance()
            if dispatcher.is_due(node):
                order = dispatcher.order(node)
                dispatcher.claim(node, next(self._launch_ids), "", "")
                return order
            if node in dispatcher.queue.waiting:
                return None
            return (
                dispatcher.outcome(node)[0] if job and dispatcher.takes_place(node) else "skipped"
            )

    def _advance(self) -> None:
        self._dispatcher.update(time.time())


class SchedulerBoard(Board):
    def __init__(self, plan: RunPlan, keys: Sequence[Key], scheduler: Scheduler) -> None:
        super().__init__(plan)
        self._keys, self._scheduler = keys, scheduler
        self._workers: Mapping[str, WorkerIdentity] = {}
        self._alarm = math.inf

    def open(self, workers: Mapping[str, WorkerIdentity]) -> None:
        self._workers = workers
        self._dispatcher.queue.changed.update(range(len(self._keys)))
        self._advance()

    def _advance(self) -> None:
        super()._advance()
        queue = self._dispatcher.queue
        changed, queue.changed = queue.changed, set()
        for node in changed:
            self._restrict(node, [_NO_WORKER] if node in queue.waiting else self._places(node))
        if (alarm := queue.next_time(time.time())) < self._alarm:
            self._alarm = alarm
            self._scheduler.loop.call_later(alarm - time.time(), self._wake)

    def _wake(self) -> None:
        self._alarm = math.inf
        self._advance()

    def _places(self, node: int) -> list[str]:
        """None are named where any worker will do."""
        placement = self._record.plan.steps[node].placement
        if not (any(placement) and self._dispatcher.is_due(node)):
            return []
        return [address for address, worker in self._workers.items() if worker.serves(placement)]

    def _restrict(self, node: int, addresses: Sequence[str]) -> None:
        if task := self._scheduler.tasks.get(key := self._keys[node]):
            self._scheduler.set_restrictions({key: addresses})
            if task.state == "no-worker":
                self._scheduler.transitions({key: "processing"}, f"turn-{time.time()}")


def open_board(
    token: str,
    plan: RunPlan,
    keys: Sequence[Key],
    workers: Mapping[str, WorkerIdentity],
    dask_scheduler: Scheduler,
) -> None:
    """It stays as long as the scheduler does, since Dask may compute a task again at any time."""
    if token not in dask_scheduler.extensions:
        dask_scheduler.extensions[token] = SchedulerBoard(plan, keys, dask_scheduler)
    dask_scheduler.extensions[token].open(workers)


def claim(
    token: str, node: int, tries: Sequence[Attempt] | None, dask_scheduler: Scheduler
) -> Order | JobStatus | None:
    board: Board = dask_scheduler.extensions[token]
    return board.claim(node, tries)
