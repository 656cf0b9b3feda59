"""Whether forecasts come true: six real histories and four synthetic kinds, refitted nightly.

The method was developed on all but `julia`. Give names to judge only those.
"""

import sys

import numpy as np

from benchmarks.measure import SHARED, table, target
from restart_dask import backtest as backtest_files
from restart_dask.analysis.backtest import Marks, backtest
from restart_dask.parallel.executor import Executor
from tests.analysis.histories import Habits, synthetic

NIGHTS = 1024
REAL = {
    "land": ("histories/land", "history.csv.gz", "2022-01-21"),
    "sm2": ("histories/sm2", "history.csv", "2025-02-22"),
    "julia": ("histories/julia", "history.csv", "2020-01-21"),
    "ufs_hercules": ("histories/ufs_hercules", "history.csv", "2020-01-21"),
    "eht_imaging": ("flowbench/eht_imaging", "history.csv", "2024-04-10"),
    "somospie": ("flowbench/somospie", "history.csv", "2024-04-10"),
}
"""Each is judged from about its 20th night on, and FlowBench's from run 100."""
HABITS = {
    "independent": Habits(),
    "common factor in spells": Habits(common=0.15, spell=0.8),
    "by process, with stragglers": Habits(by_process=0.2, stragglers=0.01),
    "patterns, shifts, growth and a common factor": Habits(
        common=0.1, spell=0.6, patterns=0.35, shifts=0.5, growth=0.4, stragglers=0.005
    ),
}


def real(folder, history, since):
    folder = SHARED / "data" / folder
    found = backtest_files(
        folder / "batch.yaml", history=folder / history, since=since, nights=NIGHTS
    )
    return found.trials


def invented(habits):
    """Five batches, each judged on its last 60 nights."""
    nights = [synthetic(habits, seed=seed) for seed in np.random.SeedSequence(2027).spawn(5)]
    found = (backtest(night, nights=NIGHTS, executor=Executor()) for night in nights)
    return [trial for each in found for trial in each.trials]


def ratio(nights, rival):
    return Marks.of(nights, "forecast").loss / Marks.of(nights, rival).loss


def halfway(nights):
    return [night.halfway for night in nights if night.halfway]


def show(title, results):
    def row(name, nights):
        marks, later = Marks.of(nights, "forecast"), halfway(nights)
        shares = (f"{it:.1%}" for it in (marks.coverage, marks.past_p95, marks.past_p99))
        rivals = (ratio(nights, it) for it in ("conformal", "weighted", "last_60", "critical_path"))
        return (
            name,
            len(nights),
            *shares,
            marks.loss,
            *rivals,
            ratio(later, "critical_path") if later else "-",
        )

    headers = ["History", "Nights", "Inside 90%", "Past P95", "Past P99", "Loss, s"]
    headers += ["÷ conformal", "÷ weighted", "÷ last 60", "÷ means", "Halfway ÷ means"]
    table(title, headers, (row(*each) for each in results.items()))


def real_targets(results):
    ratios = [ratio(nights, "conformal") for nights in results.values()]
    mean = np.exp(np.log(ratios).mean())
    target(
        f"loss at most 0.85 of the conformal rival's, as a geometric mean: {mean:.3f}", mean <= 0.85
    )
    target(f"and at most 1.1 on any one: {max(ratios):.3f}", max(ratios) <= 1.1)
    pooled = Marks.of([night for nights in results.values() for night in nights], "forecast")
    target(f"pooled, 4-6% of ends pass P95: {pooled.past_p95:.2%}", 0.04 <= pooled.past_p95 <= 0.06)
    target(f"and at most 1.5% pass P99: {pooled.past_p99:.2%}", pooled.past_p99 <= 0.015)
    later = [ratio(halfway(it), "critical_path") for it in results.values() if halfway(it)]
    if later:
        mean = np.exp(np.log(later).mean())
        claim = "halfway, loss at most half that of adding means, as a geometric mean"
        target(f"{claim}: {mean:.3f} (worst {max(later):.3f})", mean <= 0.5)


def main(names=()):
    chosen = [name for name in names or [*REAL, *HABITS] if name in HABITS or SHARED.is_dir()]
    if results := {name: real(*REAL[name]) for name in chosen if name in REAL}:
        show("Real histories", results)
        real_targets(results)
    if results := {name: invented(HABITS[name]) for name in chosen if name in HABITS}:
        show("Synthetic histories", results)
        covered = [Marks.of(nights, "forecast").coverage for nights in results.values()]
        claim = f"the 90% interval holds 85-95% of nights: {min(covered):.1%} to {max(covered):.1%}"
        target(claim, min(covered) >= 0.85 and max(covered) <= 0.95)


if __name__ == "__main__":
    main(sys.argv[1:])
