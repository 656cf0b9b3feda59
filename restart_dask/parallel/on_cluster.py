"""Tasks on a Dask cluster."""

import hashlib
import pickle
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar
from uuid import uuid4

import cloudpickle
from distributed import Client, Future

from restart_dask import __version__
from restart_dask.parallel.chunks import Chunk, Outcome
from restart_dask.parallel.errors import cluster_errors
from restart_dask.parallel.versions import require_version

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

MOST_KEPT = 4
"""Pieces of shared data that an executor keeps on its cluster."""

Sent = dict[bytes, "Future[Any]"]
"""Shared data on the cluster by its digest, the least recently used first."""


def send_once(client: Client, sent: Sent, shared: object) -> "Future[Any]":
    """Put `shared` on the cluster, as a task, so that it survives the loss of any worker."""
    pickled = cloudpickle.dumps(shared)
    digest = hashlib.sha256(pickled).digest()
    if (future := sent.pop(digest, None)) is None:
        future = client.submit(_unpack, pickled, key=f"shared-data-{uuid4().hex}")
    sent[digest] = future
    if len(sent) > MOST_KEPT:
        del sent[next(iter(sent))]
    return future


def thread_slots(client: Client) -> list[str]:
    """Each worker's address once for each of its threads, with the workers taking turns."""
    with cluster_errors():
        threads: dict[str, int] = client.nthreads()
    slots = sorted((slot, worker) for worker, count in threads.items() for slot in range(count))
    return [worker for _, worker in slots]


class ClusterTasks(Generic[_Item, _Value]):
    def __init__(
        self,
        function: Callable[[_Shared, _Item], _Value],
        shared: "Future[Any]",
        name: str,
        client: Client,
    ) -> None:
        self._work = partial(_work, __version__, function)
        self._shared = shared
        self._group = f"{name}-{uuid4().hex}"
        self._client = client
        self._running: dict[Future[Any], int] = {}
        self._done: SimpleQueue[Future[Any]] = SimpleQueue()
        # Dask queues a group for all workers only beyond two tasks a thread. It would put a smaller
        # one on the worker that holds the shared data, so the first tasks are dealt out.
        self._dealt = thread_slots(client) * 2

    def start(self, chunks: list[Chunk[_Item]]) -> None:
        dealt = [chunk for chunk in chunks if chunk.number < len(self._dealt)]
        for chunk in dealt:
            self._submit([chunk], self._dealt[chunk.number])
        if queued := chunks[len(dealt) :]:
            self._submit(queued)

    def finished(self, timeout: float | None) -> list[Outcome[_Value]]:
        try:
            first = self._done.get(timeout=timeout)
        except Empty:
            raise TimeoutError from None
        done = [first, *(self._done.get() for _ in range(self._done.qsize()))]
        failed = [future for future in done if future.status == "error"]
        with cluster_errors():
            chunks = self._client.gather([future for future in done if future not in failed])
        outcomes: list[Outcome[_Value]] = [(chunk.number, chunk) for chunk in chunks]
        outcomes += [(self._running[future], _error_of(future)) for future in failed]
        for future in done:
            del self._running[future]
            future.release()
        return outcomes

    def close(self) -> None:
        for future in self._running:
            future.release()

    def _submit(self, chunks: list[Chunk[_Item]], worker: str | None = None) -> None:
        keys = [(self._group, chunk.number) for chunk in chunks]
        with cluster_errors():
            futures = self._client.map(
                self._work,
                chunks,
                shared=self._shared,
                key=keys,
                workers=worker,
                allow_other_workers=worker is not None,
            )
        for future, chunk in zip(futures, chunks, strict=True):
            self._running[future] = chunk.number
            future.add_done_callback(self._done.put)


def _unpack(pickled: bytes) -> Chunk[object]:
    return Chunk(0, [pickle.loads(pickled)])


def _work(
    version: str,
    function: Callable[[_Shared, _Item], _Value],
    chunk: Chunk[_Item],
    shared: Chunk[_Shared],
) -> Chunk[_Value]:
    require_version(version)
    return chunk.apply(function, shared.items[0])


def _error_of(future: "Future[Any]") -> BaseException:
    try:
        with cluster_errors():
            future.result()
    except BaseException as error:
        return error
    raise AssertionError("a failed task has no result")
