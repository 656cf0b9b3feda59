"""How forks run on a cluster.

Lea's workers run their newest task first, and steal when they have none. Here deeper forks have
priority, which keeps few joins open at a time, and Dask's scheduler places and steals them. A fork
does not prefer the worker that made it: its arguments pass through the scheduler anyway, and other
workers would idle until the next round of stealing.

A task that waits in a join leaves the worker's thread pool, so that the task it waits for can run
even on a single thread. Dask cannot stop running code, so a cancelled task notices that itself, and
cancels its own forks as it unwinds.
"""

import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar
from uuid import uuid4
from weakref import WeakValueDictionary

import cloudpickle
from dask.typing import Key
from dask.utils import funcname
from distributed import Client, Future, Worker, get_client, get_worker, rejoin, secede

from restart_dask.parallel.context import FORKS_IN_FLIGHT, current_frame, in_task
from restart_dask.parallel.errors import cluster_errors

_R = TypeVar("_R")

CANCEL_CHECK_SECONDS = 0.2

_permits: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
"""For each `fork_join` block, how many more forks this process may have in flight."""
_permits_lock = threading.Lock()


@dataclass(frozen=True)
class Lineage:
    """What a fork inherits."""

    block: str
    in_flight: int
    depth: int

    @classmethod
    def new(cls, in_flight: int = FORKS_IN_FLIGHT) -> "Lineage":
        return cls(uuid4().hex, in_flight, 0)


@dataclass(frozen=True)
class Frame:
    """A `fork_join` block or a running task, and the forks that it has made."""

    own_client: Client | None
    """None in a task, whose worker connects a client only if it forks."""
    lineage: Lineage
    permits: threading.Semaphore
    worker: Worker | None = None
    key: Key = ""
    unfinished: set["ClusterFork[Any]"] = field(default_factory=set)

    @classmethod
    def outermost(cls, client: Client, in_flight: int) -> "Frame":
        return cls(client, Lineage.new(in_flight), threading.Semaphore(in_flight))

    @classmethod
    def of_this_task(cls, lineage: Lineage) -> "Frame":
        with _permits_lock:
            permits = _permits.setdefault(lineage.block, threading.Semaphore(lineage.in_flight))
        worker = get_worker()
        return cls(None, lineage, permits, worker, worker.get_current_task())

    @property
    def client(self) -> Client:
        return self.own_client or get_client()

    @property
    def in_task(self) -> bool:
        return self.worker is not None

    @contextmanager
    def entered(self) -> Iterator[None]:
        token, task_token = current_frame.set(self), in_task.set(self.in_task)
        try:
            yield
        finally:
            current_frame.reset(token)
            in_task.reset(task_token)
            self._cancel_forks()

    def fork(self, call: Callable[[], _R]) -> "ClusterFork[_R] | None":
        """Submit the call, unless this is a task and too many are in flight."""
        self._stop_if_cancelled()
        # A task must not wait here: the forks in flight may be its own ancestors.
        if not self.permits.acquire(blocking=not self.in_task):
            return None
        try:
            future = self._submit(call)
        except BaseException:
            self.permits.release()
            raise
        return ClusterFork(future, self)

    def wait(self, event: threading.Event) -> None:
        if not event.is_set():
            with self.waiting():
                while not event.wait(CANCEL_CHECK_SECONDS):
                    self._stop_if_cancelled()

    def waiting(self) -> AbstractContextManager[None]:
        """Lend a task's thread to other tasks."""
        return _out_of_the_pool() if self.in_task else nullcontext()

    def _submit(self, call: Callable[[], _R]) -> "Future[bytes]":
        key = f"{task_name(call)}-{uuid4().hex}"
        lineage = Lineage(self.lineage.block, self.lineage.in_flight, self.lineage.depth + 1)
        with cluster_errors():
            future: Future[bytes] = self.client.submit(
                partial(_run, lineage, cloudpickle.dumps(call)),
                key=key,
                priority=lineage.depth,
            )
        return future

    def _stop_if_cancelled(self) -> None:
        if self.worker is not None:
            task = self.worker.state.tasks.get(self.key)
            if task is None or task.state == "cancelled":
                # Now, since unwinding has to wait for a thread of the pool.
                self._cancel_forks()
                raise CancelledError

    def _cancel_forks(self) -> None:
        for forked in self.unfinished.copy():
            forked.cancel()


class ClusterFork(Generic[_R]):
    def __init__(self, future: "Future[bytes]", frame: Frame) -> None:
        self._future = future
        self._frame = frame
        self._finished = threading.Event()
        self._cancelled = False
        frame.unfinished.add(self)
        future.add_done_callback(self._finish)

    def join(self) -> _R:
        if not self._cancelled:
            self._frame.wait(self._finished)
        if self._cancelled:
            raise CancelledError
        with cluster_errors():
            pickled = self._future.result()
        value: _R = pickle.loads(pickled)
        return value

    def done(self) -> bool:
        return self._cancelled or self._finished.is_set()

    def cancel(self) -> None:
        self._cancelled = True
        self._future.release()

    def _finish(self, _: "Future[bytes]") -> None:
        self._frame.unfinished.discard(self)
        self._finished.set()
        self._frame.permits.release()


def task_name(call: Callable[..., object]) -> str:
    """The label on the dashboard."""
    return str(funcname(call)).strip("_<>")


def _run(lineage: Lineage, pickled_call: bytes) -> bytes:
    with Frame.of_this_task(lineage).entered():
        value = pickle.loads(pickled_call)()
    pickled: bytes = cloudpickle.dumps(value)
    return pickled


@contextmanager
def _out_of_the_pool() -> Iterator[None]:
    secede()
    try:
        yield
    finally:
        rejoin()
