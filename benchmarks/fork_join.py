"""Fork/join on one worker and on two, and what Dask charges for a task."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.measure import table, target, timed
from pipelines.fork_join.fibonacci import fibonacci
from pipelines.fork_join.jacobi import jacobi
from pipelines.fork_join.matrix_multiply import multiply
from pipelines.fork_join.merge_sort import merge_sort
from restart_dask.parallel import Executor, fork, fork_join, local_cluster

TASKS = 2_000


def examples() -> dict[str, Callable[[], object]]:
    numbers = np.random.default_rng()
    left, right = numbers.integers(-100, 100, (2, 1280, 1280), dtype=np.int8)
    return {
        "Fibonacci, n = 38": lambda: fork(fibonacci, 38, 30).join(),
        "Matrix multiply, 1,280 square": partial(multiply, left, right, 320),
        "Merge sort, 500,000 numbers": partial(
            merge_sort, random.choices(range(10**9), k=500_000), 125_000
        ),
        "Jacobi, 1,024 square, 1,024 sweeps": partial(
            jacobi, numbers.random((1024, 1024)), steps=16, sweeps=64
        ),
    }


def speed_ups(found: dict[str, float]) -> Iterator[tuple[object, ...]]:
    with local_cluster(1, dashboard=False) as one, local_cluster(2, dashboard=False) as two:
        for name, work in examples().items():
            serial = timed(work, repeats=1, warm_up=False)
            seconds = []
            for client in (one, two):
                with fork_join(client=client):
                    fork(fibonacci, 8, 1).join()
                    run = timed(work, repeats=2, warm_up=False)
                assert np.array_equal(run.value, serial.value)
                seconds.append(run.seconds)
            found[name] = seconds[0] / seconds[1]
            yield name, serial.seconds, *seconds, found[name]


def task_costs() -> Iterator[tuple[object, ...]]:
    """The scheduler lives in this process, so our CPU time is its and the client's together."""

    def cost(name: str, work: Callable[[], object], tasks: int) -> tuple[object, ...]:
        work()
        began = time.process_time()
        seconds = timed(work, repeats=1, warm_up=False).seconds
        cpu = (time.process_time() - began) / tasks
        return name, 1000 * seconds / tasks, 1000 * cpu, int(round(0.05 / cpu, -1))

    def empty_tasks(executor: Executor) -> object:
        return executor.map(max, 0, range(TASKS), name="empty", seconds_each=0)

    yield cost("A task on Dask's threads", partial(empty_tasks, Executor(grain=1)), TASKS)
    with fork_join(workers=2, grain=1, in_flight=TASKS) as executor:
        yield cost("A task on a cluster", partial(empty_tasks, executor), TASKS)
        yield cost("A recursive fork and its join", lambda: fork(fibonacci, 13, 1).join(), 377)


def main() -> None:
    found: dict[str, float] = {}
    table(
        "Fork/join, seconds on a running cluster",
        ["Example", "Serial", "One worker", "Two workers", "Speed-up"],
        speed_ups(found),
    )
    table(
        "The cost of a task that does nothing",
        [
            "Task",
            "Wall, ms",
            "CPU of scheduler and client, ms",
            "Threads kept busy at 50 ms a task (estimate)",
        ],
        task_costs(),
    )
    for name, speed_up in found.items():
        target(f"{name}: two workers at least 1.8x faster than one", speed_up >= 1.8)


if __name__ == "__main__":
    main()
