"""Single calls with `hedged`: tail latency beside hedge-python, and what a call costs.

Requests go to an HTTP server on this machine, through the same small client for both. hedge-python
runs its own `HedgeScheduler`, which is what its transports call, and is told the true request rate.
It gets the same budget, and is tried at P90, its default, and at P95; the better P99.9 counts.

`--full` makes five times as many requests, and five times as many calls to watch the memory.
"""

import asyncio
import multiprocessing
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.measure import table, target, timed
from restart_dask import hedged, restart_after

IS_FULL = "--full" in sys.argv
REQUESTS = 20_000 if IS_FULL else 4000
CALLS = 1_000_000 if IS_FULL else 200_000
RATE = 1000
"""Requests in a second, whatever the answers do."""
MEDIAN, LONGEST = 0.02, 100
"""Seconds, and the medians at which every tail is cut off."""
BUDGET = 0.1
HEAVY: dict[str, Callable[[random.Random], float]] = {
    "5% hang": lambda rng: LONGEST if rng.random() < 0.05 else rng.lognormvariate(0, 0.3),
    "lognormal, σ = 1.5": lambda rng: rng.lognormvariate(0, 1.5),
    "Pareto, α = 1.1": lambda rng: rng.paretovariate(1.1) / 2 ** (1 / 1.1),
}
LIGHT: dict[str, Callable[[random.Random], float]] = {
    "lognormal, σ = 0.3": lambda rng: rng.lognormvariate(0, 0.3),
    "exponential": lambda rng: rng.expovariate(np.log(2)),
}
HEAVY_LIBRARIES = ("numba", "pandas", "pydantic", "scipy")

Fetch = Callable[[int], Awaitable[None]]


def serve(port: Connection) -> None:
    """Answer ``GET /SECONDS`` after so long."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            while True:
                await asyncio.sleep(float((await reader.readuntil(b"\r\n\r\n")).split()[1][1:]))
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async def run() -> None:
        server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
        port.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(run())


class Fetcher:
    """The nth try of a request asks for the same time under every contender."""

    def __init__(self, port: int, draw: Callable[[random.Random], float]) -> None:
        self.tries = np.zeros(REQUESTS, int)
        self.idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self._port, self._draw = port, draw

    async def __call__(self, key: int) -> None:
        self.tries[key] += 1
        medians = min(self._draw(random.Random(f"{key} {self.tries[key]}")), LONGEST)
        opened = self.idle.pop() if self.idle else None
        reader, writer = opened or await asyncio.open_connection("127.0.0.1", self._port)
        try:
            writer.write(f"GET /{MEDIAN * medians} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            await reader.readuntil(b"\r\n\r\n")
        except asyncio.CancelledError:
            writer.close()
            raise
        self.idle.append((reader, writer))


def with_hedge_python(fetch: Fetch, percentile: float) -> Fetch:
    from hedge import HedgeConfig
    from hedge.transport._base import HedgeScheduler

    config = HedgeConfig(percentile=percentile, budget_percent=100 * BUDGET, estimated_rps=RATE)
    scheduler = HedgeScheduler(config)
    sketch = scheduler.sketch_for("server")

    def call(key: int) -> Awaitable[None]:
        request = partial(fetch, key)
        return scheduler.execute_with_hedge("server", request, request, lambda _, s: sketch.add(s))

    return call


class Tail(NamedTuple):
    p999: float
    """Milliseconds."""
    extra: float


async def tail(fetcher: Fetcher, wrap: Callable[[Fetch], Fetch]) -> Tail:
    call, began = wrap(fetcher), time.monotonic()

    async def latency(key: int) -> float:
        start = time.monotonic()
        await call(key)
        return time.monotonic() - start

    tasks = []
    for key in range(REQUESTS):
        await asyncio.sleep(began + key / RATE - time.monotonic())
        tasks.append(asyncio.create_task(latency(key)))
    latencies = await asyncio.gather(*tasks)
    for _, writer in fetcher.idle:
        writer.close()
    return Tail(1000 * float(np.quantile(latencies, 0.999)), float(fetcher.tries.mean() - 1))


def tails(port: int, ratios: dict[str, float]) -> Iterator[list[object]]:
    peers = [partial(with_hedge_python, percentile=it) for it in (0.9, 0.95)]
    for name, draw in (HEAVY | LIGHT).items():
        wraps = (partial(hedged, budget=BUDGET), *peers)
        ours, *theirs = (asyncio.run(tail(Fetcher(port, draw), wrap)) for wrap in wraps)
        ratios[name] = min(theirs).p999 / ours.p999
        figures = [cell for it in (*theirs, ours) for cell in (it.p999, f"{it.extra:.1%}")]
        yield [name, *figures, ratios[name]]


def nothing() -> None:
    pass


async def nothing_async() -> None:
    pass


def milliseconds_a_call() -> dict[str, float]:
    calls, coroutine = 1000, hedged(nothing_async)

    async def await_each() -> None:
        for _ in range(calls):
            await coroutine()

    def call_each(function: Callable[[], None]) -> Callable[[], object]:
        return lambda: [function() for _ in range(calls)]

    loops = {
        "hedged": call_each(hedged(nothing)),
        "hedged, async": lambda: asyncio.run(await_each()),
        'restart_after("1m")': call_each(restart_after("1m")(nothing)),
        'restart_after("auto")': call_each(restart_after("auto")(nothing)),
    }
    return {name: 1000 * timed(loop).seconds / calls for name, loop in loops.items()}


def start_up() -> tuple[float, list[str]]:
    """What both decorators add to a process that has imported what a worker does."""
    code = """
import distributed.worker, sys, time
before, began = set(sys.modules), time.perf_counter()
from restart_dask import hedged, restart_after
hedged(abs)(1), restart_after("auto")(abs)
print(time.perf_counter() - began, *set(sys.modules) - before)
"""
    seconds, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    return float(seconds), [it for it in HEAVY_LIBRARIES if it in modules]


def megabytes_gained() -> float:
    """Over `CALLS` calls, after 10,000. Half of them are async."""
    plain, coroutine, sizes = hedged(nothing), hedged(nothing_async), []

    async def call(calls: int) -> None:
        for number in range(calls):
            if number % 2:
                plain()
            else:
                await coroutine()

    for calls in (10_000, CALLS):
        asyncio.run(call(calls))
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    return sizes[1] - sizes[0]


def compare_tails() -> None:
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=[theirs], daemon=True)
    server.start()
    ratios: dict[str, float] = {}
    try:
        contenders = ("hedge-python at P90", "hedge-python at P95", "hedged")
        table(
            f"P99.9 in ms of {REQUESTS:,} requests with a median of {1000 * MEDIAN:g} ms",
            [
                "Server",
                *(cell for it in contenders for cell in (it, "Extra")),
                "Best peer / hedged",
            ],
            tails(ours.recv(), ratios),
        )
    finally:
        server.kill()
    for name, ratio in ratios.items():
        least = 2 if name in HEAVY else 0.95  # Level, but for noise.
        target(f"{name}: hedge-python's P99.9 at least {least}x ours: {ratio:.2f}x", ratio >= least)
    mean = statistics.geometric_mean(ratios[name] for name in HEAVY)
    target(f"heavy tails, as a geometric mean: at least 2x: {mean:.2f}x", mean >= 2)


def main() -> None:
    compare_tails()
    for name, cost in milliseconds_a_call().items():
        most = 0.2 if name.startswith("hedged") else 3
        target(f"{name} costs under {most} ms a call: {cost:.3f} ms", cost < most)
    seconds, libraries = start_up()
    target(f"under 0.3 s more to start a worker: {seconds:.2f} s", seconds < 0.3)
    target(f"none of {', '.join(HEAVY_LIBRARIES)} is imported: {libraries}", not libraries)
    gained = megabytes_gained()
    target(f"memory is flat (within 2 MB) over {CALLS:,} calls: {gained:+.1f} MB", gained < 2)


if __name__ == "__main__":
    main()
