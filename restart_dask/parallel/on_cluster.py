"""Tasks on a Dask cluster. The scheduler places them, and idle workers steal them."""

import hashlib
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar
from uuid import uuid4

import cloudpickle
from distributed import Client, Future, as_completed

from restart_dask import __version__
from restart_dask.parallel.blas import one_blas_thread
from restart_dask.parallel.chunks import Chunk, Finished
from restart_dask.parallel.errors import cluster_errors
from restart_dask.parallel.frames import Frame, Lineage
from restart_dask.parallel.versions import require_version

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


class ClusterTasks(Generic[_Item, _Value]):
    def __init__(
        self,
        function: Callable[[Any, _Item], _Value],
        shared: "Future[Any]",
        name: str,
        client: Client,
        timeout: float | None,
    ) -> None:
        self._work = partial(_work, __version__, Lineage.new(), function)
        self._shared = shared
        self._group = f"{name}-{uuid4().hex}"
        self._client = client
        self._running: dict[Future[Any], int] = {}
        self._completed = as_completed(
            loop=client.loop, with_results=True, raise_errors=False, timeout=timeout
        )

    def start(self, chunks: list[Chunk[_Item]]) -> None:
        tasks = [chunk.delayed(self._group, self._work, self._shared) for chunk in chunks]
        with cluster_errors():
            futures = self._client.compute(tasks, optimize_graph=False)
        self._running.update(zip(futures, (chunk.number for chunk in chunks), strict=True))
        self._completed.update(futures)

    def finished(self) -> Finished[_Value]:
        future, outcome = next(self._completed)
        number = self._running.pop(future)
        try:
            with cluster_errors():
                return number, outcome if isinstance(outcome, Chunk) else future.result()
        except Exception as error:
            return number, error
        finally:
            future.release()

    def close(self) -> None:
        for future in self._running:
            future.release()


def _unpack(pickled: bytes) -> Chunk[object]:
    return Chunk(0, [pickle.loads(pickled)])


def _work(
    version: str,
    lineage: Lineage,
    function: Callable[[Any, _Item], _Value],
    chunk: Chunk[_Item],
    shared: Chunk[object],
) -> Chunk[_Value]:
    require_version(version)
    with Frame.of_this_task(lineage).entered(), one_blas_thread():
        return chunk.apply(function, shared.items[0])
