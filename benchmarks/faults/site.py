"""A scheduler, two workers and a client, each on a machine of its own, under mutual TLS.

The programs are the real commands with the settings of cluster/dask.yaml. They are forked from a
process that has imported them, since imports would otherwise be most of the benchmark's work.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from multiprocessing.process import BaseProcess
from pathlib import Path

import dask.config
import yaml

from benchmarks.faults.network import Network, enter, network
from restart_dask.api.certificates import certificates

ROOT = Path(__file__).parents[2]
WORKERS = ("worker1", "worker2")
MACHINES = ("scheduler", "client", *WORKERS)
DASHBOARD = "127.0.0.1:8787"
"""In the scheduler's own namespace."""
PAGES = ("batch", "status", "workers", "system", "tasks", "graph", "profile")
"""Some of these it should refuse."""

_forking = multiprocessing.get_context("forkserver")
_forking.set_forkserver_preload(
    [
        __name__,
        "distributed.cli.dask_scheduler",
        "distributed.cli.dask_worker",
        "restart_dask.api.run",
        "restart_dask.cli.app",
        "restart_dask.runner.client.loop",
        "restart_dask.views.terminal.commentary",
    ]
)
_starting = threading.Lock()


class Site:
    def __init__(self, folder: Path, net: Network, *, dashboard: bool) -> None:
        self.folder, self.net, self.has_dashboard = folder, net, dashboard
        self.scheduler = f"tls://{net.address('scheduler')}:8786"
        self.processes: dict[str, BaseProcess] = {}
        """The scheduler, each worker, and the client's latest command."""
        self.down_until = dict.fromkeys(MACHINES, 0.0)
        """Until when a machine's program is not started again."""
        self.closing = threading.Event()
        certificates(folder / "tls")

    def serve(self) -> None:
        """Start the scheduler and the workers again whenever they exit, as systemd would."""
        while not self.closing.wait(0.3):
            for machine in ("scheduler", *WORKERS):
                if not self.is_up(machine) and time.time() >= self.down_until[machine]:
                    self.processes[machine] = self._start(machine, machine, *self._service(machine))

    def is_up(self, machine: str) -> bool:
        with _starting:
            return machine in self.processes and self.processes[machine].is_alive()

    def send(self, machine: str, number: int) -> None:
        if self.is_up(machine):
            with suppress(ProcessLookupError):
                os.kill(self.processes[machine].pid, number)

    def command(self, *arguments: object, seconds: float = 120) -> tuple[int | None, str, str]:
        """Run `restart-dask` on the client, for its status (None if it hangs) and output."""
        where = ["--scheduler", self.scheduler, "--tls", self.folder / "tls"]
        log = f"client-{time.time_ns()}"
        time.sleep(max(0, self.down_until["client"] - time.time()))
        process = self._start("client", log, _restart_dask, *map(str, [*arguments, *where]))
        self.processes["client"] = process
        deadline = time.time() + seconds
        while self.is_up("client") and time.time() < deadline:
            time.sleep(0.1)
        with _starting:
            status = process.exitcode
        self.send("client", signal.SIGKILL)
        stdout, stderr = (self.folder / f"{log}.{stream}" for stream in ("out", "err"))
        return status, stdout.read_text(), stderr.read_text()

    def retire(self, machine: str) -> None:
        self._start("scheduler", "retire", _retire, self.scheduler, self.net.address(machine))

    def browse(self, seconds: float) -> int:
        """Fetch the dashboard's pages without pause, from many threads. Returns how many came."""
        process = self._start("scheduler", "browse", _browse, seconds)
        while True:
            with _starting:
                if not process.is_alive():
                    return len((self.folder / "browse.out").read_text().split())
            time.sleep(0.1)

    def _service(self, machine: str) -> tuple[object, ...]:
        host = ["--host", self.net.address(machine)]
        shared = [*host, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        if machine == "scheduler" and self.has_dashboard:
            return _scheduler, *host, "--dashboard-address", DASHBOARD
        if machine == "scheduler":
            return _scheduler, *shared
        # One worker comes back at its old address, the other at a new one.
        port = "9000" if machine == WORKERS[0] else "0"
        return _worker, self.scheduler, *shared, "--no-nanny", "--nthreads=1", "--worker-port", port

    def _start(self, machine: str, log: str, program: object, *arguments: object) -> BaseProcess:
        for stream in ("out", "err"):
            (self.folder / f"{log}.{stream}").touch()
        place = (self.net.namespace(machine), machine, self.folder, log)
        process = _forking.Process(target=_run_on, args=(*place, program, arguments))
        with _starting:
            process.start()
        return process


@contextmanager
def site(folder: Path, *, dashboard: bool = False) -> Iterator[Site]:
    with network(MACHINES) as net:
        made = Site(folder, net, dashboard=dashboard)
        keeper = threading.Thread(target=made.serve)
        keeper.start()
        try:
            yield made
        finally:
            made.closing.set()
            keeper.join()


def _run_on(
    namespace: str,
    machine: str,
    folder: Path,
    log: str,
    program: Callable[..., None],
    arguments: tuple[str, ...],
) -> None:
    enter(namespace)
    os.setsid()
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, stream in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{log}.{stream}", os.O_WRONLY | os.O_APPEND), number)
    os.environ["RESTART_DASK_HOSTS"] = machine
    os.environ["RESTART_DASK_SPOOL"] = str(folder / f"spool-{machine}")
    dask.config.set({"temporary-directory": str(folder)})
    if machine != "client":
        settings = (
            (ROOT / "cluster/dask.yaml").read_text().replace("/etc/restart-dask", str(folder))
        )
        dask.config.update(dask.config.config, yaml.safe_load(settings))
    # Dask's own health checks would keep the cores busy, with this many processes.
    dask.config.set({"distributed.admin.tick.interval": "1s"})
    dask.config.set({"distributed.admin.system-monitor.interval": "10s"})
    dask.config.set({"distributed.worker.memory.monitor-interval": "10s"})
    program(*arguments)


def _scheduler(*arguments: str) -> None:
    from distributed.cli.dask_scheduler import main

    main(arguments)


def _worker(*arguments: str) -> None:
    from distributed.cli.dask_worker import main

    main(arguments)


def _restart_dask(*arguments: str) -> None:
    from restart_dask.cli.app import main

    sys.argv[1:] = arguments
    main()


def _browse(seconds: float) -> None:
    deadline = time.time() + seconds

    def fetch(page: str) -> None:
        while time.time() < deadline:
            with (
                suppress(OSError, HTTPException),
                closing(HTTPConnection(DASHBOARD, timeout=5)) as server,
            ):
                server.request("GET", f"/{page}")
                response = server.getresponse()
                if response.read() and response.status == HTTPStatus.OK:
                    print(page, flush=True)

    with ThreadPoolExecutor(2 * len(PAGES)) as browsers:
        list(browsers.map(fetch, 2 * PAGES))


def _retire(scheduler: str, host: str) -> None:
    from distributed import Client

    with Client(scheduler) as client:
        leaving = [address for address in client.nthreads() if f"//{host}:" in address]
        client.retire_workers(leaving, close_workers=True)
