"""Keeping BLAS to one thread while tasks run.

Tasks already use every core. BLAS's own threads would spin beside them between its many small
calls, which doubles the CPU time of a fit.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any


def one_blas_thread() -> AbstractContextManager[object]:
    """The limit is the whole process's, and the thread that sets it must be the one to lift it."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


@cache
def _libraries() -> Any:
    import numpy  # noqa: F401  Only a library that is loaded can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
