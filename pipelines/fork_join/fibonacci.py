"""Fibonacci numbers the slow way: a lopsided tree of forks that carry no data.

Run it as `python pipelines/fork_join/fibonacci.py`.
"""

from restart_dask.parallel import fork, fork_join


def fibonacci(n: int, threshold: int = 29) -> int:
    if n <= threshold:
        return serial_fibonacci(n)
    smaller = fork(fibonacci, n - 2, threshold)
    return fibonacci(n - 1, threshold) + smaller.join()


def serial_fibonacci(n: int) -> int:
    return n if n <= 1 else serial_fibonacci(n - 1) + serial_fibonacci(n - 2)


if __name__ == "__main__":
    with fork_join() as cluster:
        print(f"Dashboard: {cluster.dashboard}")
        print(f"The 35th Fibonacci number is {fork(fibonacci, 35).join():,}.")
