"""Making another thread look to Dask like that of the running task.

A worker keeps a task's key, and in older releases the worker itself, in thread-local state.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any


def task_state() -> dict[str, Any]:
    """That of this thread: empty unless it runs a worker's task."""
    return dict(vars(_local("distributed.utils")))


@contextmanager
def as_task(state: dict[str, Any], on_secede: Callable[[], None]) -> Iterator[None]:
    """Give this thread a task's state. `distributed.secede` then calls `on_secede`."""
    if not state:
        yield
        return
    task, pool = vars(_local("distributed.utils")), vars(_local("distributed.threadpoolexecutor"))
    task |= state
    # What seceding and rejoining use of a worker's pool, to which this thread does not belong.
    pool["executor"] = SimpleNamespace(
        _threads=SimpleNamespace(remove=lambda _: on_secede()),
        _adjust_thread_count=lambda: None,
        _rejoin_lock=nullcontext(),
        _rejoin_list=SimpleNamespace(append=lambda waiter: waiter[1].set()),
        submit=lambda _: None,
    )
    try:
        yield
    finally:
        task.clear()
        pool.clear()


def _local(module: str) -> Any:
    return getattr(sys.modules.get(module), "thread_state", None) or SimpleNamespace()
