"""Loading what a fit needs while its history is being read."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

import numpy as np


@contextmanager
def warming_up() -> Iterator[None]:
    """numba's first kernel and Dask take 0.4 s of Python, and DuckDB reads without the GIL."""
    if sys.version_info < (3, 12):
        # Dask imports it. While older versions load, another thread's look-up of a package fails.
        import_module("importlib_metadata")
    with ThreadPoolExecutor(1) as aside:
        aside.submit(_load)
        yield


def _load() -> None:
    from restart_dask.parallel import on_threads  # noqa: F401
    from restart_dask.runtimes.ranks import normal_scores

    normal_scores(np.zeros((1, 1)))
