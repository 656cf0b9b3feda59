"""A scheduler in this process, which only its owner can give work."""

import pickle
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from tempfile import TemporaryDirectory

import dask.config
from distributed import Client, Scheduler, Security, SpecCluster, Worker

from restart_dask.parallel.errors import ClusterError
from restart_dask.parallel.logs import silenced
from restart_dask.parallel.processes import WorkerProcess
from restart_dask.parallel.worker import Settings

LOOPBACK = "127.0.0.1"
ORIGINS = "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin"
CONFIG = {
    # Any user of the machine can read these pages, so those with logs and error texts are gone.
    "distributed.scheduler.http.routes": ["distributed.http.health", "distributed.http.statics"],
    "distributed.worker.http.routes": ["distributed.http.health"],
    "distributed.scheduler.work-stealing-interval": "100ms",
    # Sampling every thread's stack 100 times a second slows the tasks down.
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def local_client(
    processes: Sequence[WorkerProcess],
    in_process: int,
    worker_options: Mapping[str, object],
    dashboard: bool,
) -> Iterator[Client]:
    """A client on a cluster of `processes`, and of `in_process` more workers in this one."""
    with ExitStack() as stack:
        stack.enter_context(silenced())
        port = _free_port()
        origins = {ORIGINS: [f"{LOOPBACK}:{port}", f"localhost:{port}"]}
        stack.enter_context(dask.config.set(CONFIG | origins))
        private = {
            "host": LOOPBACK,
            "protocol": "tls://",
            "security": Security.temporary(),
            "dashboard_address": f"{LOOPBACK}:0",
            "local_directory": stack.enter_context(TemporaryDirectory(prefix="restart-dask-")),
        }
        scheduler = {"port": 0, "dashboard": dashboard, "dashboard_address": f"{LOOPBACK}:{port}"}
        scheduler["preload"] = ["restart_dask.parallel.dashboard"]
        worker = {**private, "memory_limit": 0, **worker_options}
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": private | scheduler},
            workers={n: {"cls": Worker, "options": worker} for n in range(in_process)},
            security=private["security"],
        )
        stack.enter_context(cluster)
        config = dask.config.get("distributed")
        settings = pickle.dumps(Settings(cluster.scheduler_address, worker, config))
        for process in processes:
            process.configure(settings)
            # Before the scheduler closes, or they would be replaced as they leave.
            stack.callback(process.close)
        client = stack.enter_context(closing(Client(cluster, set_as_default=False)))
        while len(client.nthreads()) < len(processes) + in_process:
            if any(process.deaths > 1 for process in processes):
                raise ClusterError("the workers of the local cluster exit as soon as they start")
            time.sleep(0.02)
        yield client


def _free_port() -> int:
    """The dashboard must know its port before it starts, to refuse the pages of other sites."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
