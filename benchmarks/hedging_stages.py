"""`hedged` on real clusters, beside plain Dask, Spark's rule and Cubed's backups.

Tasks sleep, as reads that wait do. The nth try of a task takes the same time for every contender.
Both peers get more than Dask would give them: they see each task's true start, and their backups
jump the queue. Spark's backups avoid the first try's worker, and its losers are killed. Cubed's
start when its own `should_launch_backup` says.

By default each kind of task has one stage of 200, at `budget=1`. `--sizes 200 1000 5000`,
`--budgets 1 0.1` and `--kinds hangs` change that. `--thorough` adds plain Dask, and lets Cubed's
own `async_map_unordered` count where it is quicker. All of it together takes over an hour.
"""

import asyncio
import contextlib
import csv
import io
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import Annotated, NamedTuple

import cyclopts
import numpy as np
from distributed import Client, Future, get_worker

from benchmarks.measure import SHARED, table, target
from restart_dask import hedged

SEED = 0
WORKERS, THREADS = 4, 4
MEDIAN = 0.06
"""Seconds, to which every kind of task is scaled."""
HANG = 100
LONGEST = 400
"""Medians, at which every tail is cut off: the longest of the first-passage times."""
REAL = {
    "first_passage": "runtime",
    "round_trips": "runtime",
    "cold_starts": "runtime",
    "http_checks": "runtime",
    "llm_requests": "runtime",
    "ci_jobs": "job_duration",
}
_STARTED, _WORKER, _ENDED, _TRIES = range(4)
_POLL = 0.05
"""Seconds between a peer's looks at its tasks. Spark's own default is twice this."""


@cache
def real_times(name: str) -> list[float]:
    with (SHARED / "data" / "runtimes" / f"{name}.csv").open() as file:
        cells = [row[REAL[name]] for row in csv.DictReader(file)]
    times = [float(cell) for cell in cells if cell not in ("", "N/A") and float(cell) > 0]
    median = statistics.median(times)
    return [it / median for it in times]


def medians(kind: str, rng: random.Random, key: int, worker: int) -> float:
    """How long one try takes."""
    if kind in REAL:
        return rng.choice(real_times(kind))
    usual = rng.lognormvariate(0, 0.25)
    return {
        "hangs": HANG if rng.random() < 0.04 else usual,
        "lognormal": rng.lognormvariate(0, 1.5),
        "pareto": rng.paretovariate(1.1) / 2 ** (1 / 1.1),
        "slow worker": usual * (20 if worker == 0 else 1),
        "light": usual * 4,
        "slow by key": usual * (20 if key % 10 == 3 else 2),
    }[kind]


@cache
def shared_array(path: str) -> np.memmap:
    return np.memmap(path, float, "r+").reshape(-1, 4)


@dataclass(frozen=True)
class Task:
    """It notes its tries in a file that the client shares."""

    kind: str
    seed: int
    path: str
    dies_as_loser: bool = False

    def __call__(self, key: int) -> int:
        row, worker = shared_array(self.path)[key], get_worker().name
        row[_TRIES] += 1
        if (number := int(row[_TRIES])) == 1:
            row[_STARTED], row[_WORKER] = time.monotonic(), worker
        rng = random.Random(f"{self.kind} {self.seed} {key} {number}")
        until = time.monotonic() + MEDIAN * min(medians(self.kind, rng, key, worker), LONGEST)
        # Every loser ends with its stage, which is when the client fills the last row.
        watched = row if self.dies_as_loser else shared_array(self.path)[-1]
        while (left := until - time.monotonic()) > 0 and not watched[_ENDED]:
            time.sleep(min(left, _POLL if self.dies_as_loser else 10 * _POLL))
        row[_ENDED] = row[_ENDED] or time.monotonic()
        return key


@dataclass(frozen=True)
class Stage:
    client: Client
    task: Task
    size: int

    @cached_property
    def rows(self) -> np.memmap:
        return shared_array(self.task.path)[:-1]

    def submit(self, function: Callable[[int], int]) -> list[Future]:
        return self.client.map(function, range(self.size), pure=False)

    def back_up(self, task: Task, is_slow: Callable[[int], bool], *, elsewhere: bool) -> None:
        """Run the stage, with one backup for each task that `is_slow`."""
        futures, backups, rows = self.submit(task), {}, self.rows
        while not rows[:, _ENDED].all():
            time.sleep(_POLL if (rows[:, _ENDED] == 0).sum() > THREADS else _POLL / 5)
            for key in np.flatnonzero((rows[:, _STARTED] > 0) & (rows[:, _ENDED] == 0)).tolist():
                if key not in backups and is_slow(key):
                    others = {*range(WORKERS)} - {int(rows[key, _WORKER])} if elsewhere else None
                    backups[key] = self.client.submit(
                        task, key, pure=False, priority=1, workers=others
                    )
        del futures


def plain(stage: Stage) -> None:
    stage.client.gather(stage.submit(stage.task))


def ours(stage: Stage, budget: float) -> None:
    stage.client.gather(stage.submit(hedged(stage.task, budget)))


def spark(stage: Stage) -> None:
    """Once 75% of the tasks have ended, back up those that have run 1.5 medians."""

    def is_slow(key: int) -> bool:
        ended = stage.rows[stage.rows[:, _ENDED] > 0]
        age = time.monotonic() - stage.rows[key, _STARTED]
        times = ended[:, _ENDED] - ended[:, _STARTED]
        return len(ended) >= 0.75 * stage.size and age > 1.5 * np.median(times)

    task = Task(stage.task.kind, stage.task.seed, stage.task.path, dies_as_loser=True)
    stage.back_up(task, is_slow, elsewhere=True)


def cubed_rule(stage: Stage) -> None:
    from cubed.runtime.backup import should_launch_backup

    @cache
    def times(_tick: int) -> tuple[dict[int, float], dict[int, float]]:
        starts, ends = stage.rows[:, _STARTED].tolist(), stage.rows[:, _ENDED].tolist()
        return dict(enumerate(starts)), {key: end for key, end in enumerate(ends) if end}

    def is_slow(key: int) -> bool:
        starts, ends = times(int(time.monotonic() * 5 / _POLL))
        return bool(starts[key]) and should_launch_backup(key, time.monotonic(), starts, ends)

    stage.back_up(stage.task, is_slow, elsewhere=False)


def cubed_as_shipped(stage: Stage) -> None:
    from cubed.runtime.asyncio import async_map_unordered

    def create(keys: list[int], **_: object) -> list[tuple[int, asyncio.Future[int]]]:
        futures = stage.client.map(stage.task, keys, pure=False)
        return [*zip(keys, map(asyncio.ensure_future, futures), strict=True)]

    async def run() -> None:
        async for _ in async_map_unordered(create, [*range(stage.size)], use_backups=True):
            pass

    stage.client.sync(run)


class Measured(NamedTuple):
    seconds: float
    extra: float


def measure(client: Client, kind: str, size: int, run: Callable[[Stage], None]) -> Measured:
    """From the first task's start until the last has a result, on the workers' own clock."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder, "tries")
        np.zeros((size + 1, 4)).tofile(path)
        stage = Stage(client, Task(kind, SEED, str(path)), size)
        run(stage)
        seconds = stage.rows[:, _ENDED].max() - stage.rows[:, _STARTED].min()
        measured = Measured(float(seconds), float(stage.rows[:, _TRIES].mean() - 1))
        shared_array(str(path))[-1, _ENDED] = 1
        while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
            time.sleep(_POLL)
    return measured


Several = cyclopts.Parameter(consume_multiple=True)
KINDS = ("hangs", "lognormal", "pareto", "slow worker", *(REAL if SHARED.is_dir() else ()))


def main(
    *,
    sizes: Annotated[Sequence[int], Several] = (200,),
    budgets: Annotated[Sequence[float], Several] = (1,),
    kinds: Annotated[Sequence[str], Several] = KINDS,
    thorough: bool = False,
) -> None:
    """The first of the `budgets` is the one that is held to the targets against the peers."""
    speed_ups: list[float] = []
    costs: list[Measured] = []

    def with_stragglers() -> Iterator[list[object]]:
        for kind, size in product(kinds, sizes):
            timed = partial(measure, client, kind, size)
            alone = timed(plain).seconds if thorough else "–"
            forms = (cubed_rule, cubed_as_shipped) if thorough else (cubed_rule,)
            peers = timed(spark).seconds, min(timed(form).seconds for form in forms)
            own = [timed(partial(ours, budget=budget)) for budget in budgets]
            speed_ups.append(min(peers) / own[0].seconds)
            figures = [cell for it in own for cell in (it.seconds, f"{it.extra:.0%}")]
            yield [kind, size, alone, *peers, *figures, speed_ups[-1]]

    def without_stragglers() -> Iterator[list[object]]:
        for kind in ("light", "slow by key"):
            alone = measure(client, kind, 200, plain).seconds
            for budget in budgets:
                seconds, extra = measure(client, kind, 200, partial(ours, budget=budget))
                costs.append(Measured(seconds / alone, extra))
                yield [kind, 200, budget, alone, seconds, f"{extra:.1%}"]

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=WORKERS, threads_per_worker=THREADS, **local) as client:
        measure(client, "light", WORKERS * THREADS, partial(ours, budget=0.1))  # Imports.
        own = [cell for budget in budgets for cell in (f"budget={budget:g}", "Extra calls")]
        table(
            f"Seconds for a stage, on {WORKERS} workers of {THREADS} threads",
            ["Tasks", "Number", "Dask", "Spark", "Cubed", *own, f"Best peer / {own[0]}"],
            with_stragglers(),
        )
        table(
            "Where backups cannot help",
            ["Tasks", "Number", "Budget", "Dask, s", "hedged, s", "Extra calls"],
            without_stragglers(),
        )
    mean, (slowest, most) = statistics.geometric_mean(speed_ups), np.max(costs, axis=0)
    target(f"at {own[0]}, 2x quicker than the better peer: {mean:.2f}x", mean >= 2)
    worst = 1 / min(speed_ups)
    target(f"no stage over 1.05 of the better peer's time: {worst:.3f}", worst <= 1.05)
    target(f"without stragglers, at most 1.05 of Dask's time: {slowest:.3f}", slowest <= 1.05)
    target(f"without stragglers, at most 10% more calls: {most:.1%}", most <= 0.1)


if __name__ == "__main__":
    # By its module's name a task pickles as a reference, and not with all its code.
    from benchmarks import hedging_stages

    cyclopts.run(hedging_stages.main)
