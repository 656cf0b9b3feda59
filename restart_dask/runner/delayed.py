"""A batch as one Dask graph, for users to draw, to compute, or to join to their own.

As in `run`, a job's task claims its launch from a `Dispatcher` and then starts a supervisor. But
no client stays with the graph, so on a cluster the dispatcher lives on the scheduler. Edges say
most of what a job waits for. A task that must also wait for a slot, a start time, a worker or the
first of several jobs goes back to the scheduler, where it is parked and holds no thread.
"""

import asyncio
import os
import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dask.delayed import Delayed
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key
from distributed import Reschedule, Scheduler, get_client

from restart_dask.formats.attempts import Attempt
from restart_dask.model.errors import InputError
from restart_dask.model.job import Job
from restart_dask.parallel.clusters import local_cluster
from restart_dask.runner.client.dispatcher import Dispatcher
from restart_dask.runner.client.run_record import RunRecord
from restart_dask.runner.client.tasks import job_task, task_key
from restart_dask.runner.plan import RunPlan
from restart_dask.runner.refusals import check_jobs
from restart_dask.runner.rules import LiveStatus
from restart_dask.runner.worker.identity import EVERY_HOST, WorkerIdentity
from restart_dask.runner.worker.launcher import SupervisorLostError
from restart_dask.runner.worker.orders import Order
from restart_dask.runner.worker.task import current_worker, free_thread, supervise

_ASK_EVERY = 0.05
"""Seconds, while a task on Dask's threads waits for its start time."""
_LOOK_FOR_WORKERS_EVERY = 0.5
_NOWHERE = ["no worker yet"]

Answer = Order | LiveStatus | None
"""What a task is to do next, or its job's outcome, or None if it must wait."""


class GraphRun:
    """One computation of a graph, with a journal in memory."""

    def __init__(self, plan: RunPlan) -> None:
        self._record = RunRecord.in_memory(plan)
        # Without a lease, nothing proves that a lost try is gone.
        self._dispatcher = Dispatcher(self._record, most_losses=1)
        self._lock = threading.Lock()
        for job in self._record.held:
            self._dispatcher.queue.give_up(plan.node[job])

    def claim(self, node: int, worker: WorkerIdentity, tries: Sequence[Attempt]) -> Answer:
        """`tries` are those of the task's last order. If it brings none, that launch was lost."""
        record, dispatcher = self._record, self._dispatcher
        job = record.plan.steps[node].job
        with self._lock:
            if launch := record.launches.get(job):
                for attempt in tries or [Attempt(launch.first_try, "lost", time.time())]:
                    record.add_try(job, attempt)
                record.close(launch)
            dispatcher.update(time.time())
            if dispatcher.claim(node, worker, secrets.randbits(63)):
                return dispatcher.order(node)
            if dispatcher.is_due(node) or node in dispatcher.queue.waiting:
                return None
            return dispatcher.outcome(node).status if job else "skipped"


class SchedulerRun(GraphRun):
    """Parks each task that must wait, by restricting it to the workers that may run it now."""

    def __init__(self, plan: RunPlan, scheduler: Scheduler) -> None:
        super().__init__(plan)
        self._scheduler = scheduler
        self._workers: dict[str, WorkerIdentity] = {}
        self._parked: dict[int, Key] = {}
        self._timer: asyncio.TimerHandle | None = None

    def claim_or_park(
        self, key: Key, node: int, worker: WorkerIdentity, tries: Sequence[Attempt]
    ) -> Answer:
        self._workers[worker.address] = worker
        self._parked.pop(node, None)
        if (answer := self.claim(node, worker, tries)) is None:
            self._parked[node] = key
            self._restrict(node, _NOWHERE)
        self._release()
        return answer

    def _release(self) -> None:
        dispatcher, queue, now = self._dispatcher, self._dispatcher.queue, time.time()
        dispatcher.update(now)
        changed, queue.changed = queue.changed, set()
        for node in changed & self._parked.keys():
            if not (dispatcher.is_due(node) or node in queue.waiting):
                self._restrict(node, [])
        for placement, nodes in dispatcher.offered(len(self._scheduler.workers)).items():
            # A worker that has not been heard from says what it serves when it claims.
            allowed = [
                address
                for address in self._scheduler.workers
                if address not in self._workers
                or dispatcher.may_run(placement, self._workers[address])
            ]
            is_any = len(allowed) == len(self._scheduler.workers)
            for node in self._parked.keys() & nodes:
                self._restrict(node, [] if is_any else allowed or _NOWHERE)
        if self._timer:
            self._timer.cancel()
        if any(key in self._scheduler.tasks for key in self._parked.values()):
            pause = min(queue.next_time(now) - now, _LOOK_FOR_WORKERS_EVERY)
            self._timer = asyncio.get_running_loop().call_later(pause, self._release)

    def _restrict(self, node: int, addresses: Sequence[str]) -> None:
        """With no addresses, it may run anywhere."""
        if task := self._scheduler.tasks.get(key := self._parked[node]):
            self._scheduler.set_restrictions({key: addresses})
            if task.state == "no-worker" and addresses != _NOWHERE:
                self._scheduler.transitions({key: "processing"}, f"turn-{time.time()}")


_on_threads: dict[str, GraphRun] = {}
"""The graphs that Dask's local schedulers are computing, by token."""


def _compute_on_own_cluster(graph: object, keys: object, **_: object) -> object:
    with local_cluster(1, resources={EVERY_HOST: 1}, dashboard=False, processes=False) as client:
        return client.get(graph, keys)


class _DelayedBatch(Delayed):
    """Where there is no client it starts a cluster, as Dask's threads would limit the jobs."""

    __slots__ = ()
    __dask_scheduler__: Any = staticmethod(_compute_on_own_cluster)


def delayed_batch(plan: RunPlan, jobs: Mapping[str, Job]) -> Delayed:
    token, graph = os.urandom(8).hex(), plan.graph
    keys = [task_key(plan, node, token) for node in range(len(graph))]
    first, last = f"open-0{token}", f"batch-0{token}"
    tasks = [job_task(first, _open, token, plan, jobs)]
    for node, key in enumerate(keys):
        edges = [] if graph.waits_for_first[node] else graph.predecessors.of(node).tolist()
        inputs = map(TaskRef, [keys[before] for before in edges] or [first])
        tasks.append(job_task(key, _run_job, token, node, *inputs))
    statuses = List(*(TaskRef(keys[node]) for node in plan.node.values()))
    tasks.append(Task(last, _close, token, DataNode(None, list(plan.node)), statuses))
    kind: type[Delayed] = _DelayedBatch
    return kind(last, {task.key: task for task in tasks})


def _open(token: str, plan: RunPlan, jobs: Mapping[str, Job]) -> None:
    if current_worker():
        check_jobs(jobs, [*get_client().run(WorkerIdentity.here).values()])
        get_client().run_on_scheduler(_open_on_scheduler, token, plan)
    elif plan.graph.waits_for_first.any() or any(step.needs for step in plan.steps):
        raise InputError("slots and `any` dependencies need a Dask cluster: name no `scheduler`")
    else:
        check_jobs(jobs, [WorkerIdentity.here()])
        _on_threads[token] = GraphRun(plan)


def _open_on_scheduler(token: str, plan: RunPlan, dask_scheduler: Scheduler) -> None:
    """It stays as long as the scheduler does, since Dask may compute a task again at any time."""
    dask_scheduler.extensions.setdefault(token, SchedulerRun(plan, dask_scheduler))


def _run_job(token: str, node: int, *_predecessors: object) -> LiveStatus:
    tries: list[Attempt] = []
    while isinstance(answer := _claim(token, node, tries), Order):
        try:
            with Path(os.devnull).open("rb") as nothing:
                tries = supervise(answer, (nothing.fileno(), 1, 2))
        except SupervisorLostError:
            tries = []
    return answer


def _claim(token: str, node: int, tries: Sequence[Attempt]) -> Order | LiveStatus:
    worker = current_worker()
    claim = node, WorkerIdentity.here(worker), tries
    if worker is None:
        while not (answer := _on_threads[token].claim(*claim)):
            time.sleep(_ASK_EVERY)
        return answer
    key = worker.get_current_task()
    reply: Answer = get_client().run_on_scheduler(_claim_on_scheduler, token, key, *claim)
    if reply is None:
        free_thread()  # Dask offers no queued task the thread of one that is rescheduled.
        raise Reschedule
    return reply


def _claim_on_scheduler(token: str, *claim: Any, dask_scheduler: Scheduler) -> Answer:
    run: SchedulerRun = dask_scheduler.extensions[token]
    return run.claim_or_park(*claim)


def _close(
    token: str, jobs: Sequence[str], statuses: Sequence[LiveStatus]
) -> dict[str, LiveStatus]:
    _on_threads.pop(token, None)
    return dict(zip(jobs, statuses, strict=True))
