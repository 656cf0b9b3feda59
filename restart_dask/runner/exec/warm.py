"""Warm processes, as their caller sees them.

Each module with a decorated function has a launcher that has imported what the function needs. A
warm process is a fork of it under a supervisor, which stops its whole tree when it ends or when
the caller dies. So a new one costs two forks, and an idle one nothing but memory.
"""

import dis
import functools
import io
import os
import pickle
import signal
import socket
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from restart_dask.hedging.bound_call import BoundCall
from restart_dask.runner.exec.server import CallServer
from restart_dask.runner.rules import Rules
from restart_dask.runner.worker.launcher import (
    ForkServer,
    SupervisorLostError,
    Surroundings,
    supervised,
)
from restart_dask.runner.worker.orders import Order
from restart_dask.runner.worker.processes import require_linux


class PickledCall(NamedTuple):
    """A pickled call."""

    name: str
    module: str
    """That of the function."""
    pickled: bytes
    imports: tuple[str, ...]

    @classmethod
    def of(cls, name: str, bound: BoundCall) -> "PickledCall":
        pickler = _ImportNotingPickler(file := io.BytesIO())
        try:
            pickler.dump(bound)
        except Exception as error:
            raise TypeError(
                f"restart_after runs {name} in another process, but cannot send "
                f"{_culprit(bound)} there: {error}. Make it inside the function, "
                "or use hedged, which stays in this process"
            ) from error
        function = bound.wrapper.__wrapped__
        inside = _imports_in(function.__code__) if isinstance(function, FunctionType) else ()
        return cls(name, bound.wrapper.__module__, file.getvalue(), (*pickler.modules, *inside))


class WarmProcess:
    """A supervised process that makes one call at a time."""

    def __init__(self, name: str, launcher: ForkServer, grace: float) -> None:
        require_linux()
        self.is_reusable = False
        self._name, self._grace = name, grace
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)  # Whatever default timeout the program has set.
        self._channel = Connection(os.dup(self._socket.fileno()))
        self._stack = ExitStack()
        order = Order(name, CallServer(), Rules(restartable=True, grace=grace))
        with theirs, Path(os.devnull).open() as nothing:
            streams = (nothing.fileno(), 1, 2, theirs.fileno())
            self._supervisor = self._stack.enter_context(
                supervised(order, streams, launcher=launcher)
            )
        self._exit_code: int | None = None

    def start(self, call: PickledCall, number: int) -> bool:
        """Hand over a try, and wait until it is loaded. False if the process is gone."""
        self._name, self.is_reusable = call.name, False
        variables = {"RESTART_DASK_JOB": call.name, "RESTART_DASK_TRY": str(number)}
        surroundings = Surroundings(sys.path, Path.cwd(), os.environ | variables)
        try:
            socket.send_fds(self._socket, [b"\0"], [1, 2], socket.MSG_NOSIGNAL)
            self._channel.send((surroundings, call.imports))
            self._channel.send_bytes(call.pickled)
            self._channel.recv_bytes()
        except (EOFError, ConnectionError):
            return False
        return True

    def has_ended(self, timeout: float | None) -> bool:
        """Wait at most so many seconds for the try to end."""
        return self._channel.poll(timeout)

    def result(self) -> tuple[Any, BaseException | None]:
        """The value and the error of a try that has ended."""
        try:
            outcome = self._channel.recv_bytes()
            self.is_reusable = self._channel.recv()
        except (EOFError, OSError):
            code = self.stop()
            text = f"{self._name} ended its process, with exit code {code}"
            return None, ChildProcessError(text)
        value, error = pickle.loads(outcome)
        return value, error

    def stop(self) -> int | None:
        """End the process and all that it started, and return its exit code."""
        if not self._channel.closed:
            try:
                self._supervisor.pass_on(signal.SIGTERM)
                with suppress(EOFError, OSError):
                    while self.has_ended(self._grace):  # Until the channel closes.
                        self._channel.recv_bytes()
                self._supervisor.pass_on(signal.SIGKILL)
                with suppress(SupervisorLostError, IndexError):  # Or it never began.
                    self._exit_code = self._supervisor.wait()[-1].exit_code
            finally:
                self.close()
        return self._exit_code

    def close(self) -> None:
        """Let go of it. Once nobody holds it, its supervisor stops it."""
        for held in (self._channel, self._socket, self._stack):
            held.close()


@dataclass
class WarmPool:
    """The processes for one module's functions."""

    spec: object
    """Of the module. Reloading it makes a new one."""
    launcher: ForkServer
    idle: dict[float, list[WarmProcess]] = field(default_factory=lambda: defaultdict(list))
    """By their grace."""


_pools: dict[str, WarmPool] = {}


@contextmanager
def warm_process(call: PickledCall, number: int, grace: float) -> Iterator[WarmProcess]:
    """A process in which this try has just begun. If it has not ended by the exit, it is killed."""
    pool = _pool_for(call)
    idle, is_new = pool.idle[grace], False
    while not is_new:
        try:
            process = idle.pop()
        except IndexError:
            process, is_new = WarmProcess(call.name, pool.launcher, grace), True
        try:
            # One that was idle may have left. If a new one has, its result says why.
            if process.start(call, number) or is_new:
                yield process
                return
        finally:
            if process.is_reusable:
                idle.append(process)
            else:
                process.stop()


def _pool_for(call: PickledCall) -> WarmPool:
    spec = getattr(sys.modules.get(call.module), "__spec__", None)
    launcher = ForkServer(imports=(CallServer.__module__, *call.imports))
    pool = _pools.setdefault(call.module, WarmPool(spec, launcher))
    if pool.spec is not spec:
        pool = _pools[call.module] = WarmPool(spec, launcher)
    return pool


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.clear)


class _ImportNotingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the modules that unpickling will import."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: dict[str, None] = {}

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, ModuleType):
            self.modules[value.__name__] = None
        elif isinstance(value, type | FunctionType) and reduced is NotImplemented:
            self.modules[value.__module__] = None
        return reduced


@functools.lru_cache
def _imports_in(code: CodeType) -> tuple[str, ...]:
    """The modules that a function's own body imports by their full names."""
    steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
    return tuple(
        step.argval
        for level, step in zip(steps, steps[2:], strict=False)
        if step.opname == "IMPORT_NAME" and level.argval == 0
    )


def _culprit(bound: BoundCall) -> str:
    numbered = dict(enumerate(bound.args, start=1))
    for name, value in (*numbered.items(), *bound.kwargs.items()):
        try:
            cloudpickle.dumps(value)
        except Exception:
            return f"its argument {name}"
    return "a variable that it uses"
