"""A batch as one Dask graph, for users to draw, to compute, or to join to their own."""

import os
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dask.delayed import Delayed
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key
from distributed import get_client, get_worker

from restart_dask.formats.attempts import Attempt
from restart_dask.model.errors import InputError
from restart_dask.model.job import Job
from restart_dask.parallel.clusters import local_cluster
from restart_dask.runner import board
from restart_dask.runner.client.tasks import job_task, task_key
from restart_dask.runner.plan import RunPlan
from restart_dask.runner.refusals import check_jobs
from restart_dask.runner.rules import JobStatus
from restart_dask.runner.worker.identity import EVERY_HOST, WorkerIdentity
from restart_dask.runner.worker.launcher import SupervisorLostError, supervised
from restart_dask.runner.worker.orders import Order
from restart_dask.runner.worker.spool import identity_of
from restart_dask.runner.worker.task import supervise

_ASK_EVERY = 0.05
"""Seconds, while a task on Dask's threads waits for its start time."""

_local_boards: dict[str, board.Board] = {}
"""Of the graphs that Dask's threads are computing."""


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
    tasks = [job_task(first, _open, token, plan, jobs, keys)]
    for node, key in enumerate(keys):
        edges = [] if graph.waits_for_first[node] else graph.predecessors.of(node).tolist()
        inputs = map(TaskRef, [keys[before] for before in edges] or [first])
        tasks.append(job_task(key, _run_job, token, node, *inputs))
    statuses = List(*(TaskRef(keys[node]) for node in plan.node.values()))
    tasks.append(Task(last, _close, token, DataNode(None, list(plan.node)), statuses))
    kind: type[Delayed] = _DelayedBatch
    return kind(last, {task.key: task for task in tasks})


def _open(token: str, plan: RunPlan, jobs: Mapping[str, Job], keys: Sequence[Key]) -> None:
    if _is_on_a_cluster():
        client = get_client()
        workers = client.run(identity_of)
        check_jobs(jobs, list(workers.values()))
        client.run_on_scheduler(board.open_board, token, plan, keys, workers)
    elif plan.graph.waits_for_first.any() or any(step.needs for step in plan.steps):
        raise InputError("slots and `any` dependencies need a Dask cluster: name no `scheduler`")
    else:
        check_jobs(jobs, [WorkerIdentity.of_this_process([EVERY_HOST])])
        _local_boards[token] = board.Board(plan)


def _run_job(token: str, node: int, *_predecessors: object) -> JobStatus:
    if _is_on_a_cluster():
        claim = partial(get_client().run_on_scheduler, board.claim, token)
    else:
        claim = partial(_local_boards[token].claim)
    tries = None
    while True:
        answer: Order | JobStatus | None = claim(node, tries)
        if isinstance(answer, Order):
            tries = _tries(answer)
        elif answer:
            return answer
        else:
            time.sleep(_ASK_EVERY)


def _tries(order: Order) -> list[Attempt] | None:
    try:
        with Path(os.devnull).open("rb") as nothing:
            streams = (nothing.fileno(), 1, 2)
            if _is_on_a_cluster():
                return supervise(order, streams)
            with supervised(order, streams) as supervisor:
                return supervisor.wait()
    except SupervisorLostError:
        return None


def _close(token: str, jobs: Sequence[str], statuses: Sequence[JobStatus]) -> dict[str, JobStatus]:
    _local_boards.pop(token, None)
    return dict(zip(jobs, statuses, strict=True))


def _is_on_a_cluster() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True
