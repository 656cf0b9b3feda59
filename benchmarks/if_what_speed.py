"""The whole command for a 95% plan of 2,700 jobs with a year of history, beside release 0.1.0.

Release 0.1.0 takes every restart for a fresh draw, so `--fresh-tries` asks the same question.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Finished, baseline, command, table, target


def plan(folder: Path, *options: object, python: str = sys.executable) -> Finished:
    files = folder / "bank.yaml", folder / "prices.yaml", "--history", folder / "history.csv"
    return command("if-what", *files, "--meet-slas", "--json", *options, python=python)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        command("example", small, python=baseline())
        command("example", large, "--regions", 10, python=baseline())
        for python in (sys.executable, baseline()):
            plan(small, python=python)  # The first run ever compiles the kernels.
        runs = {
            "0.1.0": plan(large, python=baseline()),
            "Now": plan(large),
            "Now, --fresh-tries": plan(large, "--fresh-tries"),
            "Now, --workers 1": plan(large, "--workers", 1),
            "Now, --workers 2": plan(large, "--workers", 2),
        }
    rows = [(name, *run[:2], json.loads(run.stdout)["cost"]) for name, run in runs.items()]
    table("A 95% plan for 2,700 jobs", ["Run", "Seconds", "MB", "Cost"], rows)
    old, new, _, one, two = runs.values()
    lead, gain = old.seconds / new.seconds, one.seconds / two.seconds
    target(f"10x faster than 0.1.0: {lead:.1f}x", lead >= 10)
    target(f"under 1 GB: {new.megabytes:.0f} MB", new.megabytes < 1000)
    target(f"1.7x faster on two workers than on one: {gain:.2f}x", gain >= 1.7)


if __name__ == "__main__":
    main()
