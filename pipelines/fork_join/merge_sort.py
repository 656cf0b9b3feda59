"""Merge sort in plain Python, declared as a decomposition.

Run it as `python pipelines/fork_join/merge_sort.py`.
"""

import heapq
import random

from restart_dask.parallel import Decomposition, fork_join


def merge_sort(values: list[int], threshold: int = 125_000) -> list[int]:
    in_parallel = Decomposition(
        size=len, threshold=threshold, split=halves, solve=serial_sort, combine=merged
    )
    return in_parallel(values)


def serial_sort(values: list[int]) -> list[int]:
    return values if len(values) <= 1 else merged([serial_sort(half) for half in halves(values)])


def halves(values: list[int]) -> list[list[int]]:
    middle = len(values) // 2
    return [values[:middle], values[middle:]]


def merged(runs: list[list[int]]) -> list[int]:
    return list(heapq.merge(*runs))


if __name__ == "__main__":
    values = random.Random(0).choices(range(10**9), k=500_000)
    with fork_join() as cluster:
        print(f"Dashboard: {cluster.dashboard}")
        print(f"The median is {merge_sort(values)[len(values) // 2]:,}.")
