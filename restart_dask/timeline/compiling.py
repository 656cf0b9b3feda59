"""How code that allocates nothing is compiled.

Such code need count no references to its arrays, which in a call for each node would cost as
much as the work.
"""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba

_P = ParamSpec("_P")
_R = TypeVar("_R")


def lean(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Like `compiled`, for a kernel that neither allocates nor returns an array."""
    return _without_counting(function, cache=True, nogil=True)


def step(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a function that only kernels call. A wrapper for Python would double its compiling."""
    return _without_counting(function, no_cpython_wrapper=True)


def _without_counting(function: Callable[_P, _R], **options: Any) -> Callable[_P, _R]:
    options |= {"_nrt": False, "no_cfunc_wrapper": True}
    return cast("Callable[_P, _R]", numba.njit(function, error_model="numpy", **options))
