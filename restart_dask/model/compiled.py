"""How the package's inner loops are compiled.

Kernels are serial and release the GIL, so Dask's threads are the only parallelism. Code that
allocates nothing need count no references to its arrays, which in a call for each node would cost
as much as the work.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic

_P = ParamSpec("_P")
_R = TypeVar("_R")


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile on first use and keep the result on disk."""
    return _jit(function, cache=True, nogil=True)


def lean(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Like `compiled`, for a kernel that neither allocates nor returns an array."""
    return _jit(function, cache=True, nogil=True, _nrt=False)


def step(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a lean function that only kernels call. A Python wrapper would double its compiling."""
    return _jit(function, no_cpython_wrapper=True, _nrt=False)


def inlined(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a step so short that, as a call, it would spend half its time passing arrays."""
    return _jit(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)


def _count_trailing_zeros(_typing_context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


trailing_zeros = cast("Callable[[int], int]", intrinsic(_count_trailing_zeros))
"""For kernels: the place of the lowest bit that is set, in one instruction."""

wide = cast("Callable[[Any], int]", np.int64)
"""For kernels: widens an argument, since a step is compiled anew for each type of integer."""

index = cast("Callable[[Any], int]", np.uint64)
"""For kernels: an index that is not negative, which spares the test for counting from the end."""


def _jit(function: Callable[_P, _R], **options: Any) -> Callable[_P, _R]:
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        kernel = numba.njit(function, **options)
    except RuntimeError:
        # Neither the package's folder nor the user's cache can be written.
        options["cache"] = False
        kernel = numba.njit(function, **options)
    return cast("Callable[_P, _R]", kernel)


class _FirstUse(event.Listener):
    def on_start(self, event: event.Event) -> None:
        _explain_the_wait()

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _explain_the_wait() -> None:
    logging.getLogger(__name__).info("Compiling for this machine. Later runs will be quicker.")


event.register("numba:compile", _FirstUse())
