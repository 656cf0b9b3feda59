"""Tasks on Dask's threaded scheduler, in this process."""

import sys
from collections.abc import Callable
from functools import partial
from multiprocessing.pool import ThreadPool
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Generic, TypeVar

import dask.threaded
from dask.callbacks import Callback
from dask.task_spec import Task

from restart_dask.parallel.chunks import Chunk, Outcome

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


class ThreadTasks(Generic[_Item, _Value]):
    """Dask's `get` blocks, so it runs aside and each task posts its own outcome."""

    def __init__(
        self, function: Callable[[_Shared, _Item], _Value], shared: _Shared, name: str, threads: int
    ) -> None:
        self._apply = partial(Chunk.apply, function=function, shared=shared)
        self._name = name
        # Python waits for Dask's own pool as it exits, which would hold up Ctrl-C.
        self._pool = ThreadPool(threads)
        self._outcomes: SimpleQueue[Outcome[_Value]] = SimpleQueue()
        self._schedulers: list[Thread] = []
        self._closed = False

    def start(self, chunks: list[Chunk[_Item]]) -> None:
        # Dask begins with the key that is last as text, and the first items should finish first.
        keys = [(self._name, sys.maxsize - chunk.number) for chunk in chunks]
        graph = {key: Task(key, self._run, chunk) for key, chunk in zip(keys, chunks, strict=True)}
        get = partial(dask.threaded.get, pool=self._pool, callbacks=set(Callback.active))
        scheduler = Thread(target=get, args=(graph, keys), daemon=True)
        scheduler.start()
        self._schedulers = [*filter(Thread.is_alive, self._schedulers), scheduler]

    def finished(self, timeout: float | None) -> list[Outcome[_Value]]:
        try:
            first = self._outcomes.get(timeout=timeout)
        except Empty:
            raise TimeoutError from None
        return [first, *(self._outcomes.get() for _ in range(self._outcomes.qsize()))]

    def close(self) -> None:
        self._closed = True
        Thread(target=self._wind_down, daemon=True).start()

    def _run(self, chunk: Chunk[_Item]) -> None:
        if not self._closed:
            try:
                self._outcomes.put((chunk.number, self._apply(chunk)))
            except BaseException as error:
                self._outcomes.put((chunk.number, error))

    def _wind_down(self) -> None:
        for scheduler in self._schedulers:
            scheduler.join()
        self._pool.close()
