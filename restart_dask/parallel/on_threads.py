"""Tasks on Dask's threaded scheduler, in this process."""

import time
from collections.abc import Callable
from functools import partial
from multiprocessing.pool import ThreadPool
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, Generic, TypeVar

import dask.threaded
from dask.base import compute
from dask.callbacks import Callback

from restart_dask.parallel.chunks import Chunk, Finished

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


class ThreadTasks(Generic[_Item, _Value]):
    """`dask.compute` blocks, so it runs aside and each task posts its own outcome."""

    def __init__(
        self,
        function: Callable[[Any, _Item], _Value],
        shared: object,
        name: str,
        threads: int,
        timeout: float | None,
    ) -> None:
        self._apply = partial(Chunk.apply, function=function, shared=shared)
        self._name = name
        self._deadline = None if timeout is None else time.monotonic() + timeout
        # Python waits for Dask's own pool as it exits, which would hold up Ctrl-C.
        self._pool = ThreadPool(threads)
        self._outcomes: SimpleQueue[Finished[_Value]] = SimpleQueue()
        self._schedulers: list[Thread] = []
        self._closed = False

    def start(self, chunks: list[Chunk[_Item]]) -> None:
        tasks = [chunk.delayed(self._name, self._run) for chunk in chunks]
        get = partial(dask.threaded.get, pool=self._pool, callbacks=set(Callback.active))
        options = {"scheduler": get, "optimize_graph": False}
        scheduler = Thread(target=compute, args=tasks, kwargs=options, daemon=True)
        scheduler.start()
        self._schedulers = [*filter(Thread.is_alive, self._schedulers), scheduler]

    def finished(self) -> Finished[_Value]:
        left = None if self._deadline is None else self._deadline - time.monotonic()
        if left is not None and left <= 0:
            raise TimeoutError
        try:
            return self._outcomes.get(timeout=left)
        except Empty:
            raise TimeoutError from None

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
