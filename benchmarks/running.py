"""`run`: what restarts gain over plain Dask, how well that is forecast, and what running costs.

By default it runs the parts `latency` and `release`. The others take minutes, and must be named:
``python -m benchmarks.running searches wide deep``.
"""

import datetime as dt
import json
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import dask
import numpy as np

from benchmarks.measure import baseline, command, table, target, timed
from restart_dask.api.forecast import forecast
from restart_dask.api.inputs import load
from restart_dask.api.run import run
from restart_dask.parallel.clusters import local_cluster

SEARCHES = Path(__file__).parents[1] / "pipelines" / "searches"
LEARNING_NIGHTS, JUDGED_NIGHTS, PLAIN_NIGHTS = 60, 120, 30
ROUNDS, CHAIN = 3, 200

# Each prints its wall time and the CPU time of its process. Only what 0.1.0 documents is used.
_PROGRAMS = {
    f"`run`, a chain of {CHAIN} short jobs": f"""
import sys, time, restart_dask
from tempfile import TemporaryDirectory
jobs = {{f"j{{n}}": {{"command": "true", "after": [f"j{{n - 1}}"][:n]}} for n in range({CHAIN})}}
for batch in ({{"j0": jobs["j0"]}}, jobs):  # The first pays for the imports.
    with TemporaryDirectory() as state:
        wall, cpu = time.perf_counter(), time.process_time()
        assert restart_dask.run({{"jobs": batch}}, state=state).succeeded
print(time.perf_counter() - wall, time.process_time() - cpu)
""",
    "A local cluster of two workers, to its first result": """
import time
wall = time.perf_counter()
from restart_dask.parallel import local_cluster
with local_cluster(2) as client:
    client.submit(abs, -1).result()
    print(time.perf_counter() - wall, time.process_time())
""",
}


def release() -> None:
    """Side by side with release 0.1.0, turn about. Each figure is the median of the rounds."""
    rows = []
    for name, program in _PROGRAMS.items():
        rounds = [
            [seconds_of(program, python) for python in (baseline(), sys.executable)]
            for _ in range(ROUNDS)
        ]
        for kind, (old, new) in zip(("wall", "CPU"), np.median(rounds, axis=0).T, strict=True):
            rows.append([name, kind, old, new, new / old])
    table("Beside release 0.1.0, in seconds", ["", "Time", "0.1.0", "Now", "Ratio"], rows)
    for name, kind, *_, ratio in rows:
        target(f"{name}: at most 1.05 of 0.1.0's {kind} time ({ratio:.2f})", ratio <= 1.05)


def seconds_of(program: str, python: str) -> list[float]:
    printed = subprocess.check_output([python, "-P", "-c", program], text=True)
    return [*map(float, printed.split())]


def searches() -> None:
    batch = load(SEARCHES / "batch.yaml")
    dates = [dt.date(2026, 1, 1) + dt.timedelta(n) for n in range(LEARNING_NIGHTS + JUDGED_NIGHTS)]
    with (
        TemporaryDirectory() as state,
        local_cluster(1, resources={"cores": 1}, dashboard=False, processes=False) as client,
    ):

        def night(date: dt.date) -> tuple[float, float]:
            began = time.perf_counter()
            result = run(batch, date=date, state=state, directory=SEARCHES, client=client)
            assert result.succeeded
            return result.end - result.start, time.perf_counter() - began

        for date in dates[:LEARNING_NIGHTS]:
            night(date)
        predicted = forecast(batch, history=state).simulated.outcome.end
        spans, calls = np.array([night(date) for date in dates[LEARNING_NIGHTS:]]).T
    plain = np.array([plain_dask(batch) for _ in range(PLAIN_NIGHTS)])
    rows = {
        "Plain Dask, two threads": plain,
        "run, the whole call with its learning": calls,
        "run, first start to last end": spans,
        f"forecast, from {LEARNING_NIGHTS} earlier nights": predicted,
    }
    table(
        "A night of randomised searches, in seconds",
        ["", "Nights", "Mean", "Its standard error", "Median", "P95"],
        [
            [name, len(x), x.mean(), x.std() / len(x) ** 0.5, *np.quantile(x, [0.5, 0.95])]
            for name, x in rows.items()
        ],
    )
    gain, error = plain.mean() / calls.mean(), spans.mean() / predicted.mean() - 1
    target(f"the mean is at least 2x lower than with plain Dask ({gain:.1f}x)", gain >= 2)
    target(f"the mean is within 15% of the forecast ({error:+.1%})", abs(error) <= 0.15)


def plain_dask(batch) -> float:
    """The same commands on Dask's cheapest scheduler, with a thread for each slot."""

    def shell(line: str, *_: object) -> None:
        subprocess.run(line, shell=True, check=True, cwd=SEARCHES, stdout=subprocess.DEVNULL)

    tasks = {}
    for name, job in batch.jobs.items():
        tasks[name] = dask.delayed(shell)(job.command, *(tasks[before] for before in job.after))
    return timed(lambda: tasks["report"].compute(num_workers=2), repeats=1, warm_up=False).seconds


def latency() -> None:
    """Both are read off the commands' own clocks, so they include starting a shell and `date`."""
    limit, tries, stamp = 0.2, 30, "date +%s.%N >> stamps"
    hang = f"{stamp}; [ $RESTART_DASK_TRY = {tries} ] || sleep 60"
    restarted = {"x": {"command": hang, "restartable": True, "restart_after": [limit] * tries}}
    rows = {}
    for name, jobs, due in [
        ("From a limit to the next try", restarted, limit),
        ("From one job of a chain to the next", chain(200, stamp), 0),
    ]:
        with TemporaryDirectory() as folder:
            assert run({"jobs": jobs}, state=Path(folder, "state"), directory=folder).succeeded
            stamps = map(float, Path(folder, "stamps").read_text().split())
        rows[name] = 1000 * (np.diff(list(stamps)) - due)
    table(
        "Delays, in milliseconds",
        ["", "Times", "Mean", "P95", "Longest"],
        [[name, len(x), mean(x), np.quantile(x, 0.95), max(x)] for name, x in rows.items()],
    )
    restart, dependency = rows.values()
    target("every restart fires within 100 ms of its time", max(restart) < 100)
    target("a dependency adds under 50 ms", mean(dependency) < 50)


def chain(length: int, line: str = "true") -> dict[str, dict]:
    names = [f"job_{number}" for number in range(length)]
    later = {name: {"command": line, "after": [before]} for before, name in pairwise(names)}
    return {names[0]: {"command": line}} | later


def independent(count: int) -> dict[str, dict]:
    return {f"job_{number}": {"command": "true"} for number in range(count)}


def wide() -> None:
    scale("independent short jobs", independent, 10_000)


def deep() -> None:
    scale("a chain of short jobs", chain, 5_000)


def scale(title: str, shape: Callable[[int], dict[str, dict]], most: int) -> None:
    done = {count: whole_command(shape(count)) for count in (most // 10, most)}
    table(
        f"The whole command on {title}",
        ["Jobs", "s", "ms a job", "Peak MB"],
        [[n, it.seconds, 1000 * it.seconds / n, it.megabytes] for n, it in done.items()],
    )
    small, large = done.values()
    growth = large.seconds / small.seconds, large.megabytes / small.megabytes
    claim = f"{growth[0]:.1f}x the time, {growth[1]:.1f}x the memory"
    target(f"ten times the jobs cost at most twelve times as much ({claim})", max(growth) <= 12)


def whole_command(jobs: dict[str, dict]):
    with TemporaryDirectory() as folder:
        (file := Path(folder, "batch.json")).write_text(json.dumps({"jobs": jobs}))
        done = command("run", file, "--state", Path(folder, "state"), "--json", "--quiet")
    assert done.status == 0
    return done


def main(*parts: str) -> None:
    for part in (latency, release, searches, wide, deep):
        if part.__name__ in (parts or ("latency", "release")):
            part()


if __name__ == "__main__":
    main(*sys.argv[1:])
