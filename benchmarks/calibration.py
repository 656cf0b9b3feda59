"""Whether forecasts come true: two real workflows and synthetic histories, refitted nightly."""

import datetime as dt

import numpy as np

from benchmarks.measure import SHARED, table, target
from restart_dask.analysis.backtest import METHODS, Backtest, backtest
from restart_dask.api.backtest import backtest as backtest_files
from tests.analysis.histories import Habits, synthetic

NIGHTS = 1024
RUN_100 = dt.date(2024, 1, 1) + dt.timedelta(100)
HABITS = {
    "independent": Habits(),
    "common factor in spells": Habits(common=0.15, spell=0.8),
    "by process, with stragglers": Habits(by_process=0.2, stragglers=0.01),
    "patterns, shifts, growth and a common factor": Habits(
        common=0.1, spell=0.6, patterns=0.35, shifts=0.5, growth=0.4, stragglers=0.005
    ),
}


def real(name: str) -> Backtest:
    folder = SHARED / "data" / "flowbench" / name
    history = folder / "history.csv"
    return backtest_files(folder / "batch.yaml", history=history, since=RUN_100, nights=NIGHTS)


def invented(habits: Habits) -> Backtest:
    """Five batches, each judged on its last 60 nights."""
    nights = [synthetic(habits, seed=seed) for seed in np.random.SeedSequence(2027).spawn(5)]
    trials = (trial for night in nights for trial in backtest(night, nights=NIGHTS).trials)
    return Backtest(night=nights[0], trials=tuple(trials))


def main() -> None:
    workflows = {name: real(name) for name in ("eht_imaging", "somospie") if SHARED.is_dir()}
    results = workflows | {f"synthetic: {name}": invented(it) for name, it in HABITS.items()}
    table(
        "Nights inside the 90% interval, and pinball loss in seconds",
        ["History", "Nights", "restart-dask", "Critical path on means", "Last 60", "Last 10"],
        (
            [name, len(it.trials), *("{:.1%}, {:.1f}".format(*it.marks(way)) for way in METHODS)]
            for name, it in results.items()
        ),
    )
    covered = all(0.85 <= it.marks().coverage <= 0.95 for it in results.values())
    target("the 90% interval holds 85-95% of nights", covered)
    for method, most, claim in (
        ("critical_path", 0.5, "at most half that of the critical path on means"),
        ("last_60", 0.8, "20% below that of the last 60 end times"),
    ):
        met = all(it.marks().loss <= most * it.marks(method).loss for it in workflows.values())
        target(f"on the real workflows, the loss is {claim}", met and bool(workflows))


if __name__ == "__main__":
    main()
