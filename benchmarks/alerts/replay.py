"""Past nights replayed minute by minute, each with a deadline that about one in five would miss.

The deadline is the 80th percentile of the 30 ends before. An alert is raised at the first minute
at which the chance of meeting it is below a threshold or, for the rival, at which the present state
with mean run times and a margin passes it. Its warning is the time left until the deadline.
"""

import datetime as dt
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.measure import SHARED, table, target
from restart_dask.analysis.backtest import _end_on_means
from restart_dask.api.inputs import InputOptions, reading
from restart_dask.parallel import connect
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.simulate.simulation import Simulation
from tests.analysis.histories import Habits, synthetic

REAL = ("flowbench/eht_imaging", "flowbench/somospie", "histories/sm2")
SYNTHETIC = (
    Habits(common=0.15, spell=0.8),
    Habits(by_process=0.2, stragglers=0.01),
    Habits(common=0.1, spell=0.6, patterns=0.35, shifts=0.5, growth=0.4, stragglers=0.005),
)
NIGHTS_OF_REAL, NIGHTS_OF_SYNTHETIC, EARLIER = 120, 60, 30
THRESHOLDS = np.array(
    [0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.001]
)
MARGINS = np.linspace(-0.1, 0.5, 31)
"""Shares of the time from the first start to the deadline."""


class Replayed(NamedTuple):
    missed: bool
    ours: np.ndarray
    """Minutes of warning at each threshold, or NaN without an alert."""
    on_means: np.ndarray
    """The same at each margin."""


def sources():
    for folder in (SHARED / "data" / name for name in REAL if SHARED.is_dir()):
        with reading(InputOptions(history=folder / "history.csv")) as inputs:
            yield "real", inputs.night(folder / "batch.yaml"), NIGHTS_OF_REAL
    for seed, habits in enumerate(SYNTHETIC, 17):
        yield "synthetic", synthetic(habits, seed=seed), NIGHTS_OF_SYNTHETIC


def nights_of(day, count):
    """Each date, with its first start, its deadline and its end."""
    spans = []
    for date in np.unique(day.history.date).tolist():
        tries, opening = day.history.on(date), day.batch.clock.day(date).opening
        if not tries.status.any():
            spans.append((date, tries.start.min() - opening, tries.end.max() - opening))
    ends = [end for *_, end in spans]
    return [
        (date, start, float(np.quantile(ends[at - EARLIER : at], 0.8)), end)
        for at, (date, start, end) in enumerate(spans)
        if at >= EARLIER
    ][-count:]


def replayed(day, night: tuple[dt.date, float, float, float]) -> Replayed:
    date, start, deadline, end = night
    past = day.history.before(date)
    model = RuntimeModel.of(replace(day, date=date, history=past))
    sums, runs = (np.bincount(past.job, it, len(model.names)) for it in (past.runtime, None))
    means = np.divide(sums, runs, out=np.full(len(runs), np.nan), where=runs > 0)
    tonight = replace(day, date=date, history=day.history.on(date))
    ours, on_means = np.full(len(THRESHOLDS), np.nan), np.full(len(MARGINS), np.nan)
    for now in np.arange(start, min(end, deadline), 60.0).tolist():
        simulation = Simulation.of(replace(tonight, as_of=now), 0, model)
        chance = (simulation.outcome(range(1024)).end <= deadline).mean()
        expected = _end_on_means(simulation.problem, model, means) + MARGINS * (deadline - start)
        ours[np.isnan(ours) & (chance < THRESHOLDS)] = (deadline - now) / 60
        on_means[np.isnan(on_means) & (expected > deadline)] = (deadline - now) / 60
    return Replayed(end > deadline, ours, on_means)


def scores(missed, warnings):
    """For each setting: misses caught before the deadline, false alarms, and median warning."""
    alerted = ~np.isnan(warnings)
    median = np.median(np.nan_to_num(warnings[missed]), axis=0)
    return alerted[missed].sum(axis=0), alerted[~missed].sum(axis=0), median


def judge(title, nights):
    missed, ours, on_means = map(np.array, zip(*nights, strict=True))
    ours, rival, misses = scores(missed, ours), scores(missed, on_means), int(missed.sum())
    # The margin with the best F1 score on these very nights, which favours the rival.
    best = int((rival[0] / (misses + rival[0] + rival[1])).argmax())
    level = min(int((ours[1] > rival[1][best]).sum()), len(THRESHOLDS) - 1)

    def row(label, figures, at):
        return [label, int(figures[0][at]), int(figures[1][at]), float(figures[2][at])]

    table(
        f"{title}: {len(nights)} nights, of which {misses} missed",
        ["Alert", "Misses caught in time", "False alarms", "Median warning, minutes"],
        [
            ["At the deadline", 0, 0, 0],
            row(f"Mean run times, best margin ({MARGINS[best]:.0%})", rival, best),
            *(
                row(f"Chance below {THRESHOLDS[at]:.1%}", ours, at)
                for at in sorted({0, 2, 5, level})
            ),
        ],
    )
    ratio = ours[2][level] / rival[2][best]
    claim = f"twice the warning at no more false alarms ({ratio:.2f}x, at {THRESHOLDS[level]:.1%})"
    target(claim, ratio >= 2 and ours[1][level] <= rival[1][best])


def main():
    found = {}
    with connect(workers=2) as executor:
        for kind, day, count in sources():
            nights = executor.map(
                replayed, day, nights_of(day, count), name="replay", seconds_each=1
            )
            found.setdefault(kind, []).extend(nights)
    for kind, nights in found.items():
        judge(kind.capitalize(), nights)
    judge("All", [night for nights in found.values() for night in nights])
