"""A batch as one Dask graph, for users to draw, to compute, or to join to their own."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dask.delayed import Delayed
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key
from distributed import get_client, get_worker

from restart_dask.model.errors import InputError
from restart_dask.parallel.clusters import local_cluster
from restart_dask.runner import board
from restart_dask.runner.client.tasks import task_key
from restart_dask.runner.plan import EVERY_HOST, Plan, Step, check_hosts
from restart_dask.runner.rules import JobStatus
from restart_dask.runner.worker.launcher import SupervisorLostError, supervised
from restart_dask.runner.worker.orders import Command, Order
from restart_dask.runner.worker.spool import hosts_served, supervise_on_worker


def _compute_on_own_cluster(graph: object, keys: object, **_: object) -> object:
    with local_cluster(1, resources={EVERY_HOST: 1}, dashboard=False, processes=False) as client:
        return client.get(graph, keys)


class _DelayedBatch(Delayed):
    """Where there is no client it starts a cluster, as Dask's threads would limit the jobs."""

    __slots__ = ()
    __dask_scheduler__: Any = staticmethod(_compute_on_own_cluster)


def delayed_batch(plan: Plan) -> Delayed:
    token, graph = os.urandom(8).hex(), plan.graph
    keys = [task_key(graph, node, token) for node in range(len(graph))]
    first, last = f"open-0{token}", f"batch-0{token}"
    tasks = [Task(first, _open, token, DataNode(None, plan), DataNode(None, keys))]
    for node, step in enumerate(plan.steps):
        edges = [] if graph.waits_for_first[node] else graph.predecessors.of(node).tolist()
        inputs = List(*(TaskRef(keys[before]) for before in edges))
        root = None if edges else TaskRef(first)
        tasks.append(Task(keys[node], _step, token, node, DataNode(None, step), inputs, root))
    statuses = List(*(TaskRef(keys[node]) for node in graph.job_nodes.tolist()))
    tasks.append(Task(last, _by_name, DataNode(None, list(plan.jobs)), statuses))
    kind: type[Delayed] = _DelayedBatch
    return kind(last, {task.key: task for task in tasks})


def _by_name(jobs: Sequence[str], statuses: Sequence[JobStatus]) -> dict[str, JobStatus]:
    return dict(zip(jobs, statuses, strict=True))


def _open(token: str, plan: Plan, keys: Sequence[Key]) -> None:
    if _is_on_a_cluster():
        client = get_client()
        hosts = client.run(hosts_served)
        check_hosts(plan.steps, frozenset().union(*hosts.values()))
        client.run_on_scheduler(board.open_board, token, plan, keys, hosts)
    elif plan.graph.waits_for_first.any() or any(step.queue for step in plan.steps):
        raise InputError("slots and `any` dependencies need a Dask cluster: name no `scheduler`")


def _step(token: str, node: int, step: Step, inputs: Sequence[JobStatus], _: None) -> JobStatus:
    if _is_on_a_cluster():
        client = get_client()
        status: JobStatus | None = client.run_on_scheduler(board.claim, token, node)
        return status or client.run_on_scheduler(board.end, token, node, _outcome(step))
    if any(status != "success" for status in inputs):
        return "skipped"
    time.sleep(max(step.not_before - time.time(), 0))
    return _outcome(step)


def _outcome(step: Step) -> JobStatus:
    if not step.command:
        return "success"
    order = Order(step.job, Command.in_shell(step.command), step.rules)
    with suppress(SupervisorLostError), Path(os.devnull).open("rb") as nothing:
        streams = (nothing.fileno(), 1, 2)
        if _is_on_a_cluster():
            return step.rules.verdict(supervise_on_worker(order, streams)) or "failed"
        with supervised(order, streams) as tether:
            return step.rules.verdict(tether.wait()) or "failed"
    return "unknown"


def _is_on_a_cluster() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True
