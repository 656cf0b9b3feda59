"""Where tasks run: Dask's threads in this process, a local cluster, or an existing one.

A task costs Dask's threads 0.05 ms and a cluster 2 ms, while an if-what candidate costs
microseconds. So items are fused into tasks that are worth their overhead, which is Lea's
granularity threshold, and work too small for even two such tasks is simply called.
"""

import math
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from restart_dask.model.errors import InputError
from restart_dask.model.options import Parsed, option_group, takes
from restart_dask.parallel.chunks import Chunk, Tasks, fused
from restart_dask.parallel.where import ClusterOptions, cores

if TYPE_CHECKING:
    from distributed import Client

    from restart_dask.parallel.on_cluster import Sent


_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

THREAD_TASK_SECONDS = 0.005
CLUSTER_TASK_SECONDS = 0.05
WORTH_IMPORTING_DASK = 0.4
"""Seconds of work from which a second thread wins back the time that the import takes."""
TASKS_A_THREAD = 8
"""In flight by default: enough that no thread waits for the client."""


@dataclass(frozen=True)
class Executor:
    client: "Client | None" = None
    grain: int | None = None
    """Items in one task. By default, as many as make a task worth its overhead."""
    _sent: "Sent" = field(default_factory=dict, init=False, repr=False, compare=False)
    _unshared: list[float] = field(default_factory=list, init=False, repr=False, compare=False)
    """Seconds of each call that threads could have shared, before Dask was imported."""

    @cached_property
    def threads(self) -> int:
        """How many tasks run at once."""
        return cores() if self.client is None else sum(self.client.nthreads().values()) or 1

    @property
    def dashboard(self) -> str | None:
        """The address of the cluster's dashboard."""
        return None if self.client is None else self.client.dashboard_link or None

    def map(
        self,
        function: Callable[[_Shared, _Item], _Value],
        shared: _Shared,
        items: Sequence[_Item],
        *,
        name: str,
        seconds_each: float,
    ) -> list[_Value]:
        """``function(shared, item)`` for each item, in order, as Dask tasks called `name`.

        `shared` travels to a cluster once. If items fail, the first one's error is raised.

        >>> Executor().map(pow, 2, [3, 4, 5], name="power", seconds_each=1e-7)
        [8, 16, 32]
        """
        results = self.stream(
            function,
            shared,
            items,
            name=name,
            seconds_each=seconds_each,
            ordered=True,
            in_flight=len(items),
        )
        return [value for _, value in results]

    def stream(
        self,
        function: Callable[[_Shared, _Item], _Value],
        shared: _Shared,
        items: Iterable[_Item],
        *,
        name: str,
        seconds_each: float,
        ordered: bool = False,
        in_flight: int | None = None,
        timeout: float | None = None,
    ) -> Generator[tuple[int, _Value], None, None]:
        """Each item's index and value as its task finishes, or in the items' order.

        Items are drawn lazily, and at most `in_flight` tasks are started but not yet yielded.
        `TimeoutError` is raised `timeout` seconds after the first value is asked for. That, an
        error and closing the generator all cancel the tasks that have not begun.
        """
        time_left = _countdown(timeout)
        if self._not_worth_tasks(items, seconds_each):
            for index, item in enumerate(items):
                time_left()
                yield index, function(shared, item)
            return
        size = self._items_a_task(seconds_each)
        window = max(1, in_flight or TASKS_A_THREAD * self.threads)
        with closing(self._tasks(function, shared, name)) as tasks:
            for chunk in _flow(tasks, fused(items, size), window, ordered, time_left):
                yield from enumerate(chunk.items, chunk.number * size)

    def _not_worth_tasks(self, items: Iterable[object], seconds_each: float) -> bool:
        if not isinstance(items, Sized):
            return False
        if self.client is not None or self.grain is not None:
            return not len(items)
        seconds = len(items) * seconds_each
        if seconds < 2 * THREAD_TASK_SECONDS:
            return True
        if "dask" in sys.modules:
            return False
        if len(items) == 1:
            # A thread gains nothing, except that Ctrl-C need not wait for it.
            return seconds < WORTH_IMPORTING_DASK
        self._unshared.append(seconds)
        return sum(self._unshared) < WORTH_IMPORTING_DASK

    def _items_a_task(self, seconds_each: float) -> int:
        worthwhile = THREAD_TASK_SECONDS if self.client is None else CLUSTER_TASK_SECONDS
        return self.grain or max(1, math.ceil(worthwhile / max(seconds_each, 1e-7)))

    def _tasks(
        self, function: Callable[[_Shared, _Item], _Value], shared: _Shared, name: str
    ) -> Tasks[_Item, _Value]:
        if self.client is None:
            from restart_dask.parallel.on_threads import ThreadTasks

            return ThreadTasks(function, shared, name, self.threads)
        from restart_dask.parallel.on_cluster import ClusterTasks, send_once

        return ClusterTasks(function, send_once(self.client, self._sent, shared), name, self.client)


def _grain(given: int) -> int:
    if given < 1:
        raise InputError(f"must be at least 1, not {given}")
    return given


@option_group
class ExecutorOptions(ClusterOptions):
    """Where to compute.

    Parameters
    ----------
    grain
        How many small pieces of work make one Dask task. By default, as many as pay for it.
    """

    grain: Parsed[int | None, int | None] = Parsed(_grain)

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        """The executor that the options choose. A cluster that it starts ends with the block."""
        if not self.names_a_cluster():
            yield Executor(grain=self.grain)
            return
        from restart_dask.parallel.clusters import cluster_client

        with cluster_client(self) as client:
            executor = Executor(client, self.grain)
            try:
                yield executor
            finally:
                executor._sent.clear()


@takes(ExecutorOptions)
def connect(options: ExecutorOptions) -> AbstractContextManager[Executor]:
    """Choose where tasks run: by default, on Dask's threads in this process.

    Returns
    -------
    A context manager that gives an `Executor`. A cluster that it starts ends with the block.
    """
    return options.executor()


def _flow(
    tasks: Tasks[_Item, _Value],
    chunks: Iterator[Chunk[_Item]],
    window: int,
    ordered: bool,
    time_left: Callable[[], float | None],
) -> Iterator[Chunk[_Value]]:
    """Keep up to `window` tasks in flight, and yield what they return."""
    started = yielded = 0
    waiting: dict[int, Chunk[_Value] | BaseException] = {}
    while True:
        room = window - (started - yielded)
        # Tasks are cheaper to start several at a time.
        if room >= window // 4 and (fresh := list(islice(chunks, room))):
            tasks.start(fresh)
            started += len(fresh)
        if started == yielded:
            return
        waiting.update(tasks.finished(time_left()))
        while yielded in waiting if ordered else waiting:
            outcome = waiting.pop(yielded) if ordered else waiting.popitem()[1]
            if isinstance(outcome, BaseException):
                raise outcome
            yielded += 1
            yield outcome


def _countdown(timeout: float | None) -> Callable[[], float | None]:
    """A function that gives the seconds left, and raises `TimeoutError` once there are none."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)

    def time_left() -> float | None:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left if left < threading.TIMEOUT_MAX else None

    return time_left
