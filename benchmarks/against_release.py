"""Whole commands on a real-sized estate, side by side with release 0.1.0, and on two workers.

Name the parts to run, by default all: commands, slots, functions, workers, compiling. Inputs come
from a fresh seed each time, which is printed; pass it to repeat a run.
"""

import json
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import restart_dask as rd
from benchmarks.measure import baseline, command, table, target, timed
from restart_dask.parallel import local_cluster

SLOTS = 8
"""For the 270 jobs of a region, of which 14 would run at the peak."""
MOST_MEGABYTES = 1024
TWO_WORKERS = 1.7

_TIME_A_CALL = """
import json, sys, time, restart_dask
verb, (files, options), warm_up = getattr(restart_dask, sys.argv[1]), *map(json.loads, sys.argv[2:])
verb(warm_up[0], **warm_up[1])
began = time.perf_counter()
verb(files, **options)
print(time.perf_counter() - began)
"""


class Case(NamedTuple):
    label: str
    verb: str
    regions: int
    options: dict[str, Any]
    speedup: float
    slots: bool = False

    def call(self, regions: int | None = None) -> tuple[list[str], dict[str, Any]]:
        folder = f"bank{regions or self.regions}"
        names = ["bank", *["prices"] * (self.verb == "if_what"), *["slots"] * self.slots]
        files = [f"{folder}/{name}.yaml" for name in names]
        return files, self.options | {"history": f"{folder}/history.csv"}

    def line(self, regions: int | None = None) -> list[str]:
        files, options = self.call(regions)
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in options.items()
        ]
        return [self.verb.replace("_", "-"), *files, *flags, "--json"]


PLAIN = (
    Case("95% plan, 2,700 jobs", "if_what", 10, {"meet_slas": True}, 10),
    Case("`forecast`, 10,800 jobs", "forecast", 40, {}, 3),
    Case("`backtest --last 20`, 2,700 jobs", "backtest", 10, {"last": 20}, 5),
    Case("`forecast`, 2,700 jobs", "forecast", 10, {}, 3),
)
WITH_SLOTS = tuple(it._replace(label=f"{it.label}, slots", slots=True) for it in PLAIN)
LONGER = (
    Case("`backtest` of its usual 60 nights, 2,700 jobs", "backtest", 10, {}, 0),
    Case("`forecast --nights 500000`, 10,800 jobs", "forecast", 40, {"nights": 500_000}, 0),
)
"""Calls in which reading the history, which stays in the client, is a smaller part."""
TIMEOUT = 150
"""Seconds. With slots, 0.1.0 goes on trimming its plan for minutes past its limit of one."""


def write_inputs(seed: int) -> None:
    for regions in (1, 10, 40):
        rd.example(folder := Path(f"bank{regions}"), regions=regions, seed=seed)
        hosts = {
            name: name.partition("_")[0] if regions > 1 else "all"
            for name in rd.load(folder / "bank.yaml").jobs
        }
        overlay = {
            "hosts": {host: {"slots": SLOTS} for host in hosts.values()},
            "jobs": {name: {"host": host} for name, host in hosts.items()},
        }
        (folder / "slots.yaml").write_text(json.dumps(overlay))


def commands(cases: tuple[Case, ...] = PLAIN) -> None:
    missed = []

    def rows() -> Iterator[list[object]]:
        for case in cases:
            for python in (baseline(), sys.executable):
                command(*case.line(regions=1), python=python, timeout=TIMEOUT // 5)
            old = command(*case.line(), python=baseline(), timeout=TIMEOUT)
            # A hiccup of a second is nothing to the old run, and much to the new.
            new = sorted(command(*case.line()) for _ in range(3))[1]
            ratio = old.seconds / new.seconds
            if new.status > 1 or ratio < case.speedup or new.megabytes > MOST_MEGABYTES:
                missed.append(case.label)
            costs = [json.loads(it.stdout or "{}").get("cost", "") for it in (old, new)]
            seconds, lead = (f"over {it:.1f}" if old.status < 0 else it for it in (old[0], ratio))
            yield [case.label, seconds, old.megabytes, *new[:2], lead, case.speedup, *costs]

    headers = ["0.1.0, s", "MB", "Now, s", "MB", "Times faster", "Target", "Cost, 0.1.0", "Now"]
    table("Through the command line", ["", *headers], rows())
    target(f"each speed-up, in under 1 GB{_except(missed)}", not missed)


def slots() -> None:
    commands(WITH_SLOTS)


def functions() -> None:
    def seconds(python: str, case: Case) -> float:
        calls = map(json.dumps, (case.call(), case.call(regions=1)))
        return float(subprocess.check_output([python, "-P", "-c", _TIME_A_CALL, case.verb, *calls]))

    def rows() -> Iterator[list[object]]:
        for case in PLAIN:
            old, new = seconds(baseline(), case), seconds(sys.executable, case)
            yield [case.label, old, new, old / new, case.speedup]

    headers = ["", "0.1.0, s", "Now, s", "Times faster", "Target"]
    table("Through the functions, in a warm process", headers, rows())


def workers() -> None:
    """Amdahl's law gives the serial share from the two times, and from it the estimates."""
    cases, seconds = (*PLAIN[:3], *LONGER), {}
    for count in (1, 2):
        with local_cluster(count, dashboard=False) as client:
            for case in cases:

                def ask(regions: int | None = None, case: Case = case) -> object:
                    files, options = case.call(regions)
                    return getattr(rd, case.verb)(files, client=client, **options)

                if case not in LONGER:
                    ask(regions=1)
                seconds[case.label, count] = timed(ask, repeats=1, warm_up=False).seconds
    rows, missed = [], []
    for case in cases:
        one, two = seconds[case.label, 1], seconds[case.label, 2]
        serial = min(max(2 * two / one - 1, 0), 1)
        estimates = [1 / (serial + (1 - serial) / count) for count in (8, 32)]
        rows.append([case.label, one, two, one / two, f"{serial:.0%}", *estimates])
        missed += [case.label] * (one / two < TWO_WORKERS)
    headers = ["One, s", "Two, s", "Times faster", "Serial", "Estimate for 8", "Estimate for 32"]
    table("Whole calls on a running cluster, by its number of workers", ["", *headers], rows)
    target(f"two workers {TWO_WORKERS} times faster than one{_except(missed)}", not missed)


def compiling() -> None:
    def seconds(python: str, case: Case) -> float:
        with tempfile.TemporaryDirectory() as cache:
            first, second = (
                command(*case.line(regions=1), env={"NUMBA_CACHE_DIR": cache}, python=python)
                for _ in range(2)
            )
        return first.seconds - second.seconds

    rows = [
        [f"`{case.line()[0]}`", seconds(baseline(), case), seconds(sys.executable, case)]
        for case in PLAIN[:2]
    ]
    table("Seconds of compiling in the first ever run, 270 jobs", ["", "0.1.0", "Now"], rows)
    target("half the time of compiling", all(2 * new <= old for _, old, new in rows))


def _except(labels: list[str]) -> str:
    return f" (not {'; '.join(labels)})" if labels else ""


def main() -> None:
    parts = {part.__name__: part for part in (commands, slots, functions, workers, compiling)}
    seed = next((int(it) for it in sys.argv[1:] if it.isdigit()), secrets.randbelow(10**6))
    print(f"Seed {seed}")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs(seed)
        for name in [it for it in sys.argv[1:] if it in parts] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
