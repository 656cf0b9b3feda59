"""The Dask task of a job.

Dask may place it on any worker, steal it, or run it again. That is safe because the task starts
nothing by itself: its supervisor first claims the launch, and the client grants one claim alone.
"""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import dask.config
from distributed import get_worker, secede
from distributed.metrics import context_meter

from restart_dask.formats.attempts import Attempt
from restart_dask.runner.worker.files import SupervisorFiles
from restart_dask.runner.worker.launcher import SupervisorLostError, supervised
from restart_dask.runner.worker.orders import UNCLAIMED, Order
from restart_dask.runner.worker.spool import Spool

_NANNY_HASH_SEED = 6640


class Claim(NamedTuple):
    """A supervisor's request to be the one that runs a job."""

    session: str
    node: int
    ticket: int
    """Tells apart the tasks that were submitted for the node."""
    launch: int = 0
    spool_identity: str = ""
    address: str = ""


def run_job(order: Order, spool: Spool, claim: Claim, topic: str, *_predecessors: object) -> None:
    """Start a supervisor, and pass on its claims. The client's polls learn how the job went."""
    worker = get_worker()
    claim = claim._replace(
        launch=secrets.randbits(63), spool_identity=spool.identity(), address=worker.address
    )
    order = order._replace(files=SupervisorFiles(spool.folder, claim.launch), lease=UNCLAIMED)
    with suppress(SupervisorLostError):
        supervise(order, (), lambda: worker.log_event(topic, {"claim": [*claim]}))


def supervise(
    order: Order,
    streams: tuple[int, ...],
    claim: Callable[[], None] = lambda: None,
) -> list[Attempt]:
    """Wait for a supervisor without holding one of the worker's threads."""
    with supervised(order, streams, _job_environment()) as supervisor:
        # Or the next task would inherit our metrics' callbacks, and so on down the queue.
        with context_meter.clear_callbacks():
            secede()
        return supervisor.wait(claim)


def _job_environment() -> dict[str, str]:
    """The worker's, without its Dask settings and without what its nanny imposes on it."""
    imposed = {}
    if get_worker().nanny:
        imposed = {"PYTHONHASHSEED": _NANNY_HASH_SEED}
        imposed |= dask.config.get("distributed.nanny.pre-spawn-environ")
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("DASK_") and value != str(imposed.get(name, "\0"))
    }
