"""How the package's inner loops are compiled."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

_P = ParamSpec("_P")
_R = TypeVar("_R")


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile on first use and keep the result on disk.

    Kernels are serial and release the GIL, so Dask's threads are the only parallelism.
    """
    return cast(
        "Callable[_P, _R]", numba.njit(function, cache=True, nogil=True, error_model="numpy")
    )
