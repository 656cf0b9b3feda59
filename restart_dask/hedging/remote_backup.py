"""A backup that another worker has sent here.

It runs beside this worker's tasks, not in their queue, where it would wait for the whole stage.
"""

import asyncio
import pickle
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from restart_dask.hedging.bound_call import is_async
from restart_dask.hedging.pool import pool
from restart_dask.hedging.task_state import as_task

if TYPE_CHECKING:
    from distributed import Worker

_coroutines: dict[str, asyncio.Task[Any]] = {}
"""By ticket."""


async def run(ticket: str, payload: bytes, key: object, dask_worker: "Worker") -> Any:
    """Make one try of a pickled `BoundCall`, as if it were this worker's task."""
    from distributed.worker import _worker_cvar

    context = copy_context()
    context.run(_worker_cvar.set, dask_worker)
    state = {"key": key, "execution_state": dask_worker.execution_state, "start_time": time.time()}
    bound = await _on_a_thread(partial(pickle.loads, payload), context, state)
    if not is_async(bound.wrapper):
        return await _on_a_thread(bound, context, state)
    _coroutines[ticket] = asyncio.create_task(bound(), context=context)
    try:
        with suppress(asyncio.CancelledError):
            return await _coroutines[ticket]
        return None  # Nobody reads it.
    finally:
        del _coroutines[ticket]


def cancel(ticket: str) -> None:
    if task := _coroutines.get(ticket):
        task.cancel()


async def _on_a_thread(work: Callable[[], Any], context: Context, state: dict[str, Any]) -> Any:
    future: Future[Any] = Future()

    def job() -> None:
        try:
            with as_task(state, on_secede=_refuse):
                future.set_result(context.copy().run(work))
        except BaseException as error:
            future.set_exception(RuntimeError(f"a backup failed: {error!r}"))
        finally:
            pool.extra.release()

    if not pool.extra.acquire(blocking=False):
        raise RuntimeError("this worker already runs too many backups")
    future.set_running_or_notify_cancel()
    pool.start(job)
    return await asyncio.wrap_future(future)


def _refuse() -> None:
    raise RuntimeError("a backup on another worker cannot launch tasks")
