"""The Dask graph of a run, which grows as the night goes on.

A node's task is submitted when its turn comes, with an edge from each predecessor, so a job that
waits holds no thread. Dask chooses the worker. A task is restricted only to keep it from workers
that do not serve its job, or that have stopped answering but are still in the cluster.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key
from distributed import Client, Future, KilledWorker

from restart_dask.runner.client.dispatcher import MOST_UNCLAIMED, Dispatcher
from restart_dask.runner.client.worker_pool import Inbox, WorkerPool
from restart_dask.runner.plan import RunPlan
from restart_dask.runner.worker.spool import Spool
from restart_dask.runner.worker.task import Claim, JobCall, JobFailedError, listeners, run_job

MOST_ERRORS = 3
"""Before a job is claimed. A worker that cannot run it may take it until a poll has found out."""
_RESUBMIT_AFTER = 1.0
"""Seconds after a task has ended unclaimed, so that a worker that refuses it is not flooded."""
EDGES_FOR = 5.0
"""Seconds after which a task is submitted again without its edges, which only draw the graph. A
predecessor's task may never end, if its worker was lost while the scheduler was cut off."""
_AHEAD_OF_ANALYSIS = 100
"""Dask's priority for jobs, so that on a shared cluster no forecast holds them up."""
_MOST_LABELS = 500
"""The scheduler looks at every group whenever a task is submitted."""
_LOOKALIKES = str.maketrans("-,", "\N{HYPHEN}\N{SINGLE LOW-9 QUOTATION MARK}")
"""For the characters at which Dask cuts a label short, which would merge different jobs."""


def task_key(plan: RunPlan, node: int, token: str, number: int = 0) -> tuple[str, int, int]:
    """Its first part names a group of tasks, which the dashboard labels up to the hyphen."""
    name = plan.steps[node].instance_of or "gate"
    label = name.translate(_LOOKALIKES) if len(plan.steps) <= _MOST_LABELS else "job"
    return f"{label}-0{token}", node, number


def job_task(
    key: Key, function: Callable[..., object], *arguments: object, spreads: bool = True
) -> Task:
    """If it `spreads`, Dask queues it for the worker with the fewest tasks, as it does a root task.

    Otherwise all the successors of a job would go to the worker that has its result.
    """
    inputs = (it if isinstance(it, TaskRef) else DataNode(None, it) for it in arguments)
    return Task(key, function, *inputs, _data_producer=spreads)


@dataclass
class Submission:
    """A node's latest task."""

    ticket: int
    future: "Future[None] | None"
    conditions: object
    """What was known of the workers. When that changes, the task may be stuck."""
    resubmit_at: float = math.inf
    address: str | None = None
    """Of the worker whose claim was granted."""


class JobTasks:
    """Submits a task for each job that is due, and again until a worker has claimed the job."""

    def __init__(
        self,
        client: Client,
        dispatcher: Dispatcher,
        pool: WorkerPool,
        inbox: Inbox,
        spool: Spool,
        stop: Callable[[str], None],
    ) -> None:
        self._client, self._dispatcher, self._pool, self._inbox = client, dispatcher, pool, inbox
        self._plan, self._spool, self._stop = dispatcher.plan, spool, stop
        self._session = os.urandom(8).hex()
        self._dask_variables = [it for it in os.environ.items() if it[0].startswith("DASK_")]
        self._ticket = 0
        self._errors: Counter[int] = Counter()
        self._unclaimed: dict[int, Submission] = {}
        self._started: dict[int, Submission] = {}
        self._losses = 0
        self._is_subscribed = False

    @contextmanager
    def listening(self, answer: Callable[[Claim], None]) -> Iterator[None]:
        """Have the run's thread `answer` each claim."""
        listeners[self._session] = lambda claim: self._inbox.put(partial(answer, claim))
        try:
            yield
        finally:
            del listeners[self._session]
            self._unclaimed.clear()
            self._started.clear()

    def is_current(self, claim: Claim) -> bool:
        """Whether it comes from its job's latest task. An earlier one has a stale order."""
        submission = self._unclaimed.get(claim.node)
        return submission is not None and submission.ticket == claim.ticket

    def note_granted(self, claim: Claim) -> None:
        self._started[claim.node] = self._unclaimed.pop(claim.node)
        self._started[claim.node].address = claim.address

    def submit(self, gates: list[int], *, starts: bool) -> None:
        """Keep a task in Dask for each of the first jobs that are due, and withdraw the others."""
        self._release_results()
        for node in gates:
            if self._edges(node):
                self._started |= self._send({node: (_gate,)}, None)
        before, self._unclaimed = self._unclaimed, {}
        offered = self._dispatcher.offered(max(len(self._pool.in_reach()), 1)) if starts else {}
        for placement, nodes in offered.items():
            if (allowed := self._pool.restrictions(placement)) != []:
                self._keep_submitted(nodes, allowed, before)

    def _keep_submitted(
        self, nodes: list[int], allowed: list[str] | None, before: dict[int, Submission]
    ) -> None:
        kept = {
            node: last
            for node in nodes
            if (last := before.get(node)) and self._inbox.now < last.resubmit_at
            if last.conditions == (allowed, self._pool.losses)
        }
        self._unclaimed |= kept
        # The scheduler takes many tasks at little more than the cost of one.
        if len(kept) < len(nodes) and len(kept) <= MOST_UNCLAIMED // 2:
            new = [node for node in nodes if node not in kept]
            # A scheduler that was restarted has forgotten us.
            self._is_subscribed &= before.keys().isdisjoint(new)
            calls = {node: self._call(node) for node in new}
            self._unclaimed |= self._send(calls, allowed, without_edges=before.keys())

    def _call(self, node: int) -> tuple[Any, ...]:
        order = self._dispatcher.order(node)
        if self._spool.root:
            # Our own cluster's jobs get our environment, and these are no worker's settings.
            order = order._replace(
                client=os.getpid(), environment=(*self._dask_variables, *order.environment)
            )
        claim = Claim(self._session, node, self._ticket)
        return run_job, JobCall(order, self._spool, claim, self._client.id)

    def _send(
        self,
        calls: dict[int, tuple[Any, ...]],
        allowed: list[str] | None,
        without_edges: Container[int] = (),
    ) -> dict[int, Submission]:
        """Submit a task for each node: a function, with its arguments."""
        ticket, self._ticket = self._ticket, self._ticket + 1
        keys = {node: task_key(self._plan, node, self._session, ticket) for node in calls}
        spreads = len(self._pool.contacts) != 1
        edges = {node: [] if node in without_edges else self._edges(node) for node in calls}
        graph = {
            key: job_task(key, *calls[node], *edges[node], spreads=spreads)
            for node, key in keys.items()
        }
        conditions, again = (allowed, self._pool.losses), self._inbox.now + _RESUBMIT_AFTER
        try:
            if not self._is_subscribed:
                self._client.subscribe_topic(self._client.id, _on_event)
                self._is_subscribed = True
            futures = self._client.get(
                graph, [*graph], workers=allowed, sync=False, priority=_AHEAD_OF_ANALYSIS
            )
        except Exception:  # The client has lost its scheduler.
            return {node: Submission(ticket, None, conditions, again) for node in calls}
        for node, future in zip(calls, futures, strict=True):
            future.add_done_callback(partial(self._on_done, node, ticket))
        impatient = self._inbox.now + EDGES_FOR
        return {
            node: Submission(ticket, future, conditions, impatient if edges[node] else math.inf)
            for node, future in zip(calls, futures, strict=True)
        }

    def _on_done(self, node: int, ticket: int, future: "Future[None]") -> None:
        """Called in one of Dask's threads."""
        error = future.exception() if future.status == "error" else None
        own = None if isinstance(error, KilledWorker | JobFailedError) else error
        self._inbox.put(partial(self._ended, node, ticket, own))

    def _ended(self, node: int, ticket: int, error: BaseException | None) -> None:
        submission = self._unclaimed.get(node) or self._started.get(node)
        if not submission or submission.ticket != ticket:
            return
        self._errors[node] += error is not None
        submission.resubmit_at = self._inbox.now + _RESUBMIT_AFTER
        if contact := self._pool.contacts.get(submission.address or ""):
            contact.has_news = True
        if error and (submission.address or self._errors[node] >= MOST_ERRORS):
            self._stop(f"a worker cannot start or record jobs: {error}")

    def _edges(self, node: int) -> "list[Future[None]]":
        """From the predecessors whose tasks have ended well, or are about to."""
        running, steps = self._dispatcher.record.launches, self._plan.steps
        return [
            before.future
            for each in self._plan.graph.predecessors.of(node).tolist()
            if (before := self._started.get(each)) and (job := steps[each].job) not in running
            if not job or self._dispatcher.verdict(job) != "failed"
            if before.future and before.future.status in ("finished", "pending")
        ]

    def _release_results(self) -> None:
        """Dask would compute again those of a lost worker, and keep an idle one for their sake."""
        running = self._dispatcher.record.launches
        is_idle = not running and not any(self._dispatcher.due.values())
        if is_idle or self._losses != self._pool.losses:
            self._is_subscribed &= self._losses == self._pool.losses
            self._losses = self._pool.losses
            self._started = {
                node: submission
                for node, submission in self._started.items()
                if self._plan.steps[node].job in running
                and submission.address in self._pool.contacts
            }


def _gate(*_predecessors: object) -> None:
    """The task of a gate or a milestone."""


def _on_event(event: tuple[float, Any]) -> None:
    """Claims come under the client's own topic, which the scheduler clears when the client goes."""
    _, message = event
    if isinstance(message, dict) and "claim" in message:
        claim = Claim(*message["claim"])
        listeners.get(claim.session, lambda _: None)(claim)
