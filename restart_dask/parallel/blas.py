"""Keeping BLAS to one thread while tasks run.

Tasks already use every core. BLAS's own threads would spin beside them between its many small
calls, which doubles the CPU time of a fit.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_limits = ExitStack()
_holders: set[object] = set()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it lasts until the last thread leaves this block."""
    holder = object()
    with _lock:
        if not _holders:
            _limits.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _holders.add(holder)
    try:
        yield
    finally:
        with _lock:
            _holders.remove(holder)
            if not _holders:
                _limits.close()


@cache
def _libraries() -> Any:
    import numpy  # noqa: F401  Only a library that is loaded can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
