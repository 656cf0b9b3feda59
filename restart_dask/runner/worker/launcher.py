"""Handing orders to supervisors.

A worker has threads, so it cannot safely fork, and a new interpreter for each job would cost ten
times more than the job's shell. So one small interpreter is kept that does nothing but fork a
supervisor for each set of file descriptors that it is sent. It exits with the process that made it.
"""

import importlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from restart_dask.formats.attempts import Attempt
from restart_dask.runner.worker import processes
from restart_dask.runner.worker.orders import Order
from restart_dask.runner.worker.supervisor import Supervisor

_MOST_DESCRIPTORS = 253
"""As many as Linux passes in one message."""


class SupervisorLostError(ChildProcessError):
    """The supervisor died, so nobody saw how the try ended."""


class Surroundings(NamedTuple):
    """What a forked process takes over from the one that it works for."""

    path: list[str]
    directory: Path
    environment: Mapping[str, str]

    def enter(self) -> None:
        sys.path[:] = self.path
        os.chdir(self.directory)
        for name in os.environ.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment.items() - os.environ.items())


class SupervisorHandle(NamedTuple):
    """Our connection to a supervisor. When it breaks, a restartable try is stopped."""

    connection: Connection
    order: Order
    mark: str
    """In the environment of the job's processes."""

    def pass_on(self, signal_number: int) -> None:
        with suppress(OSError):
            self.connection.send(signal_number)

    def wait(self, claim: Callable[[], None] = lambda: None) -> list[Attempt]:
        """The tries, once all are over. `claim` is called each time that it asks for a lease."""
        try:
            while (message := self.connection.recv()) is None:
                claim()
            outcome: list[Attempt] | Exception = message
        except (EOFError, ConnectionError):
            while self.order.rules.restartable and (orphans := processes.marked(self.mark)):
                processes.send(signal.SIGKILL, orphans)
                time.sleep(0.05)
            raise SupervisorLostError(f"the supervisor of {self.order.job} was killed") from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


class ForkServer:
    """It starts on first use, and its supervisors find `imports` already imported."""

    def __init__(self, imports: Sequence[str] = ()) -> None:
        self._imports = imports
        self._lock = threading.Lock()
        self._requests: socket.socket | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def fork(self, descriptors: Sequence[int]) -> None:
        with self._lock:
            if not self._requests or not self._process or self._process.poll() is not None:
                self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                code = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve()"
                with theirs:
                    self._process = subprocess.Popen(
                        [sys.executable, "-c", code, " ".join(self._imports), *sys.path],
                        stdin=theirs.fileno(),
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        start_new_session=True,
                    )
            socket.send_fds(self._requests, [b"fork"], descriptors)


_launcher = ForkServer()


@contextmanager
def supervised(
    order: Order,
    streams: Sequence[int] = (),
    environment: Mapping[str, str] = os.environ,
    launcher: ForkServer = _launcher,
) -> Iterator[SupervisorHandle]:
    """Start a supervisor. Without `streams`, tries get the null device."""
    processes.require_linux()
    mark = order.files.mark if order.files else os.urandom(8).hex()
    environment = {**environment, processes.MARK: mark}
    ours, theirs = socket.socketpair()
    with Connection(ours.detach()) as connection:
        with theirs:
            launcher.fork([theirs.fileno(), *streams])
        with suppress(ConnectionError):
            connection.send(Surroundings(sys.path, Path.cwd(), environment))
            connection.send(order)
        yield SupervisorHandle(connection, order, mark)


def import_quietly(modules: Iterable[str]) -> None:
    """Import ahead of need. A failure is left for the code that needs the module to meet."""
    for module in modules:
        with suppress(Exception):
            importlib.import_module(module)


def serve() -> None:
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    import_quietly(sys.argv[1].split())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 16, _MOST_DESCRIPTORS)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                _supervise(descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    connection, streams = Connection(descriptors[0]), descriptors[1:] or [0, 1, 2]
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    try:
        connection.recv().enter()
        order = connection.recv()
        outcome: list[Attempt] | Exception = Supervisor(order, connection, streams).run()
    except Exception as error:
        outcome = error
    connection.send(outcome)
