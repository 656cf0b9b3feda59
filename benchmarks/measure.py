"""What the benchmarks share: timing, running the command, and printing results."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

SHARED = Path(__file__).parents[2] / "shared"

# A process inherits its parent's peak memory, so a small one stands between.
_METER = """
import os, signal, sys, time
began = time.perf_counter()
child = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ)
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.alarm(int(sys.argv[1]))
_, status, usage = os.wait4(child, 0)
print(f"\\0{time.perf_counter() - began}", usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


class Timed(NamedTuple):
    seconds: float
    value: Any


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    status: int
    stdout: str


def timed(work: Callable[[], Any], *, repeats: int = 3, warm_up: bool = True) -> Timed:
    """The median wall time of `work`, and what it last returned."""
    if warm_up:
        work()
    samples = []
    for _ in range(repeats):
        began = time.perf_counter()
        value = work()
        samples.append(time.perf_counter() - began)
    return Timed(statistics.median(samples), value)


def baseline() -> str:
    """The Python of an environment that has release 0.1.0, to measure side by side with it."""
    return os.environ.get("RESTART_DASK_BASELINE") or sys.exit(
        "set RESTART_DASK_BASELINE to the python of release 0.1.0, which `make baseline` installs"
    )


def command(
    *arguments: object,
    env: dict[str, str] | None = None,
    python: str = sys.executable,
    timeout: int = 0,
) -> Finished:
    """Run `restart-dask` as a user would, for its wall time and peak memory.

    After a `timeout` in seconds it is killed, and its status is negative.
    """
    done = subprocess.run(
        [sys.executable, "-S", "-c", _METER, str(timeout), python, "-P", "-m", "restart_dask"]
        + [str(argument) for argument in arguments],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
        check=True,
    )
    stdout, _, figures = done.stdout.rpartition("\0")
    seconds, kilobytes, status = figures.split()
    return Finished(float(seconds), int(kilobytes) / 1024, int(status), stdout)


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(headers)} |\n|{'---|' * len(headers)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def target(claim: str, met: bool) -> None:
    print(f"\n{'Met' if met else 'MISSED'}: {claim}", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
