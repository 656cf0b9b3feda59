"""Where tasks run: Dask's threads in this process, a local cluster, or an existing one.

A task costs Dask's threads 0.05 ms and a cluster 2 ms, while an if-what candidate costs
microseconds. So items are fused into tasks that are worth their overhead, which is Lea's
granularity threshold.
"""

import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from restart_dask.model.errors import InputError
from restart_dask.model.options import Parsed, option_group, takes
from restart_dask.parallel.blas import one_blas_thread
from restart_dask.parallel.chunks import Chunk, TaskGroup, fused
from restart_dask.parallel.context import FORKS_IN_FLIGHT, in_task
from restart_dask.parallel.where import ClusterOptions, cores

if TYPE_CHECKING:
    from distributed import Client

    from restart_dask.parallel.on_cluster import Sent


_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

THREAD_TASK_SECONDS = 0.005
CLUSTER_TASK_SECONDS = 0.05
TASKS_A_THREAD = 8
"""In flight by default: enough that no thread waits for the client."""


@dataclass(frozen=True)
class Executor:
    """Runs a function on many items, as `dask.delayed` tasks on threads or on a cluster."""

    client: "Client | None" = None
    grain: int | None = None
    """Items in one task. By default, as many as make a task worth its overhead."""
    _sent: "Sent" = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def threads(self) -> int:
        """How many tasks run at once."""
        if self.client is None:
            return 1 if in_task.get() else cores()
        return sum(self.client.nthreads().values()) or 1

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
        Within a task this is a plain loop. On a cluster, `function` may `fork`.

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
        if self.client is None and in_task.get():
            yield from enumerate(function(shared, item) for item in items)
            return
        worthwhile = THREAD_TASK_SECONDS if self.client is None else CLUSTER_TASK_SECONDS
        size = self.grain or math.ceil(worthwhile / max(seconds_each, 1e-7))
        window = max(1, in_flight or TASKS_A_THREAD * self.threads)
        timeout = timeout if timeout is None or timeout < threading.TIMEOUT_MAX else None
        with closing(self._tasks(function, shared, name, timeout)) as tasks, one_blas_thread():
            for chunk in _flow(tasks, fused(items, size), window, ordered):
                yield from enumerate(chunk.items, chunk.number * size)

    def forking(self, in_flight: int = FORKS_IN_FLIGHT) -> AbstractContextManager[None]:
        """Within this block, forks are tasks on the cluster. On threads they stay plain calls."""
        if self.client is None:
            return nullcontext()
        from restart_dask.parallel.frames import Frame

        return Frame.outermost(self.client, in_flight).entered()

    def _tasks(
        self,
        function: Callable[[_Shared, _Item], _Value],
        shared: _Shared,
        name: str,
        timeout: float | None,
    ) -> TaskGroup[_Item, _Value]:
        if self.client is None:
            from restart_dask.parallel.on_threads import ThreadTasks

            return ThreadTasks(function, shared, name, self.threads, timeout)
        from restart_dask.parallel.on_cluster import ClusterTasks, send_once

        sent = send_once(self.client, self._sent, shared)
        return ClusterTasks(function, sent, name, self.client, timeout)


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
    tasks: TaskGroup[_Item, _Value], chunks: Iterator[Chunk[_Item]], window: int, ordered: bool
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
        waiting.update([tasks.finished()])
        while yielded in waiting if ordered else waiting:
            outcome = waiting.pop(yielded) if ordered else waiting.popitem()[1]
            if isinstance(outcome, BaseException):
                raise outcome
            yielded += 1
            yield outcome
