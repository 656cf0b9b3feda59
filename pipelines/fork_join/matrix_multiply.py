"""The exact product of two integer matrices, a quadrant at a time.

Run it as `python pipelines/fork_join/matrix_multiply.py`.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from restart_dask.parallel import fork_join, invoke_all

Matrix = NDArray[np.integer]


def multiply(left: Matrix, right: Matrix, threshold: int = 512) -> Matrix:
    """`threshold` is the longest side of a product that is worked out directly."""
    if max(left.shape[0], right.shape[1]) <= threshold:
        return np.matmul(left, np.asfortranarray(right), dtype=np.int64)
    quadrants = invoke_all(
        *(
            partial(multiply, rows, columns, threshold)
            for rows in np.array_split(left, 2, axis=0)
            for columns in np.array_split(right, 2, axis=1)
        )
    )
    return np.block([quadrants[:2], quadrants[2:]])


if __name__ == "__main__":
    left, right = np.random.default_rng(0).integers(-100, 100, (2, 1024, 1024), dtype=np.int8)
    with fork_join() as cluster:
        print(f"Dashboard: {cluster.dashboard}")
        print(f"The product's trace is {np.trace(multiply(left, right)):,}.")
