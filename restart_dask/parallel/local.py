"""A scheduler in this process, which only its owner can give work."""

import pickle
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from subprocess import Popen
from tempfile import TemporaryDirectory

import dask.config
from distributed import Client, Scheduler, Security, SpecCluster, Worker
from distributed.comm import inproc

from restart_dask.parallel.errors import ClusterError
from restart_dask.parallel.logs import silenced
from restart_dask.parallel.nannies import NannySettings

LOOPBACK = "127.0.0.1"
ORIGINS = "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin"
CONFIG = {
    # Any user of the machine can read these pages, so those with logs and error texts are gone.
    "distributed.scheduler.http.routes": ["distributed.http.health", "distributed.http.statics"],
    "distributed.worker.http.routes": ["distributed.http.health"],
    "distributed.scheduler.work-stealing-interval": "100ms",
    # Shared data stays on every worker that has used it.
    "distributed.scheduler.active-memory-manager.start": False,
    # Tasks and jobs see the user's own environment, and may start processes.
    "distributed.nanny.pre-spawn-environ": {"PYTHONHASHSEED": "random"},
    "distributed.worker.daemon": False,
    # Sampling every thread's stack 100 times a second slows the tasks down.
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def local_client(
    workers: int,
    nannies: Popen[bytes] | None,
    worker_options: Mapping[str, object],
    dashboard: bool,
) -> Iterator[Client]:
    """A client on a cluster whose workers the `nannies` start, or else live in this process."""
    with ExitStack() as stack:
        stack.enter_context(silenced())
        port = _free_port()
        origins = {ORIGINS: [f"{LOOPBACK}:{port}", f"localhost:{port}"]}
        stack.enter_context(dask.config.set(CONFIG | origins))
        private = {
            **(_on_loopback() if nannies else _in_process()),
            "dashboard_address": f"{LOOPBACK}:0",
            "local_directory": stack.enter_context(TemporaryDirectory(prefix="restart-dask-")),
        }
        scheduler = {"dashboard": dashboard, "dashboard_address": f"{LOOPBACK}:{port}"}
        scheduler["preload"] = ["restart_dask.parallel.dashboard"]
        worker = {**private, "memory_limit": 0, **worker_options}
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": private | scheduler},
            workers={
                n: {"cls": Worker, "options": worker} for n in range(0 if nannies else workers)
            },
            security=private["security"],
        )
        stack.enter_context(cluster)
        if nannies and nannies.stdin:
            stack.push(nannies)  # They end first, or the scheduler would wait for their tasks.
            settings = cluster.scheduler_address, workers, worker, dask.config.get("distributed")
            with suppress(BrokenPipeError):
                nannies.stdin.write(pickle.dumps(NannySettings(*settings)))
        client = stack.enter_context(closing(Client(cluster, set_as_default=False)))
        while len(client.nthreads()) < workers:
            if nannies and nannies.poll() is not None:
                raise ClusterError("the workers of the local cluster exit as soon as they start")
            time.sleep(0.02)
        yield client


def _on_loopback() -> dict[str, object]:
    return {"host": LOOPBACK, "port": 0, "protocol": "tls://", "security": Security.temporary()}


def _in_process() -> dict[str, object]:
    """Messages pass through queues, so nothing listens and nothing needs a key."""
    # Or Dask would look up this machine's public address, and put it in the dashboard's link.
    inproc.global_manager._ip = inproc.global_manager._ip or LOOPBACK
    return {"protocol": "inproc://", "security": Security(False, tls_ca_file=None)}


def _free_port() -> int:
    """The dashboard must know its port before it starts, to refuse the pages of other sites."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
