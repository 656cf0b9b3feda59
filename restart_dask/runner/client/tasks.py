"""The Dask graph of a run, which grows as the night goes on.

A node's task is submitted when its turn comes, with an edge from each predecessor that succeeded,
so a job that waits holds no thread. It is pinned to the worker that the journal names, which keeps
Dask from starting it anywhere else when that worker dies.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from distributed import Client, Future

from restart_dask.model.graph import Graph
from restart_dask.runner.client.worker_pool import WorkerPool
from restart_dask.runner.plan import Plan
from restart_dask.runner.worker import spool
from restart_dask.runner.worker.orders import Order

_AHEAD_OF_ANALYSIS = 100
_MOST_LABELS = 500
"""The scheduler looks at every group whenever a task is submitted."""


def task_key(graph: Graph, node: int, token: str, number: int = 0) -> tuple[str, int, int]:
    """Its first part names a group of tasks, which the dashboard labels up to the hyphen."""
    name = graph.names[node] or "gate"
    label = re.sub(r"\W+", "_", name)[:60] if len(graph) <= _MOST_LABELS else "job"
    return f"{label}-0{token}", node, number


def passed(*_predecessors: object) -> None:
    """The task of a gate or a milestone."""


class _Task(NamedTuple):
    future: Future[None]
    losses: int


class Tasks:
    def __init__(self, client: Client, crew: WorkerPool, plan: Plan, token: str) -> None:
        self._client = client
        self._crew = crew
        self._graph = plan.graph
        self._token = token
        self._submitted = 0
        self._latest: dict[int, _Task] = {}
        self._succeeded: dict[int, _Task] = {}

    def submit_job(
        self,
        node: int,
        address: str,
        order: Order,
        worker: str,
        done: Callable[[Future[None]], None],
    ) -> None:
        if future := self._submit(node, address, spool.perform, order, worker):
            future.add_done_callback(done)

    def submit_gate(self, node: int) -> None:
        if workers := self._crew.serving(None):
            self._submit(node, workers[0][0].address, passed)
            self.note_success(node)

    def note_success(self, node: int) -> None:
        if node in self._latest:
            self._succeeded[node] = self._latest[node]

    def _submit(
        self, node: int, address: str, function: Callable[..., None], *arguments: object
    ) -> Future[None] | None:
        self._submitted += 1
        edges = [] if node in self._latest else self._edges(node)
        # Whatever keeps a task from its worker, its lease runs out and it is launched again.
        with suppress(Exception):
            future: Future[None] = self._client.submit(
                function,
                *arguments,
                *edges,
                key=task_key(self._graph, node, self._token, self._submitted),
                workers=[address],
                priority=_AHEAD_OF_ANALYSIS,
            )
            self._latest[node] = _Task(future, self._crew.losses)
            return future
        return None

    def _edges(self, node: int) -> list[Future[None]]:
        """None from before the loss of a worker: Dask would wait for ever to compute it again."""
        tasks = map(self._succeeded.get, self._graph.predecessors.of(node).tolist())
        return [task.future for task in tasks if task and task.losses == self._crew.losses]
