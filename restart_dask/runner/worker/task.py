"""The Dask task of a job.

Dask may place it on any worker, steal it, or run it again. That is safe because the task starts
nothing by itself: its supervisor first claims the launch, and the client grants one claim alone.
"""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import dask.config
from distributed import Worker, get_worker, secede
from distributed.metrics import context_meter

from restart_dask.formats.attempts import Attempt
from restart_dask.formats.locations import NOTIFY_VARIABLE
from restart_dask.runner.worker.files import SupervisorFiles
from restart_dask.runner.worker.launcher import SupervisorLostError, supervised
from restart_dask.runner.worker.orders import UNCLAIMED, Order
from restart_dask.runner.worker.spool import Spool

_NANNY_HASH_SEED = 6640
"""What Dask's nanny sets where the user has set none."""


class Claim(NamedTuple):
    """A supervisor's request to be the one that runs a job."""

    session: str
    node: int
    ticket: int
    """Tells apart the tasks that were submitted for the node."""
    launch: int = 0
    spool_identity: str = ""
    address: str = ""


class JobFailedError(Exception):
    """Ends the task of a job that did not succeed, so that Dask's pages show it as erred."""


listeners: dict[str, Callable[[Claim], None]] = {}
"""Who answers the claims of each session that is in this process."""


@dataclass(frozen=True)
class JobCall:
    order: Order
    spool: Spool
    claim: Claim
    topic: str
    """Under which the scheduler passes claims on to the client."""

    def __dask_tokenize__(self) -> str:
        """Dask hashes each graph, which would otherwise cost as much as submitting it."""
        return repr(self.claim)


def run_job(call: JobCall, *_predecessors: object) -> None:
    """Start a supervisor, and pass on its claims. The client's polls learn how the job went."""
    worker, spool = get_worker(), call.spool
    claim = call.claim._replace(
        launch=secrets.randbits(63), spool_identity=spool.identity(), address=worker.address
    )
    order = call.order._replace(files=SupervisorFiles(spool.folder, claim.launch), lease=UNCLAIMED)
    send = listeners.get(claim.session, lambda it: worker.log_event(call.topic, {"claim": [*it]}))
    try:
        tries = supervise(order, (), lambda: send(claim))
    except SupervisorLostError as error:
        raise JobFailedError(str(error)) from None
    if tries and tries[-1].status != "success":
        raise JobFailedError(f"{order.job}: {tries[-1].status}")


def supervise(
    order: Order, streams: tuple[int, ...], claim: Callable[[], None] = lambda: None
) -> list[Attempt]:
    """Start a supervisor and wait for its tries, without holding one of the worker's threads."""
    worker = current_worker()
    with supervised(order, streams, _job_environment(worker)) as supervisor:
        if worker:
            free_thread()
        return supervisor.wait(claim)


def free_thread() -> None:
    """Let the worker start another task, unless this one has done so already."""
    # Or the next task would inherit our metrics' callbacks, and so on down the queue.
    with context_meter.clear_callbacks(), suppress(KeyError):
        secede()


def current_worker() -> Worker | None:
    """None on Dask's local schedulers."""
    try:
        return get_worker()
    except ValueError:
        return None


def _job_environment(worker: Worker | None) -> dict[str, str]:
    """This process's, without the alerts' secret URL and a worker's own settings."""
    imposed, hidden = {}, (NOTIFY_VARIABLE, "DASK_", "__DASK_") if worker else NOTIFY_VARIABLE
    if worker and worker.nanny:
        imposed = {"PYTHONHASHSEED": _NANNY_HASH_SEED}
        imposed |= dask.config.get("distributed.nanny.pre-spawn-environ")
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(hidden) and value != str(imposed.get(name, "\0"))
    }
