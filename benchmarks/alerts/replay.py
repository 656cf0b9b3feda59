"""Past nights replayed, each with a deadline that about one in five would miss.

The deadline is the 80th percentile of the 30 ends before. An alert is raised at the first look
at which the chance of meeting it is below a threshold or, for the rival, at which the present state
with mean run times and a margin passes it. Its warning is the time left until the deadline.
Looks are a minute apart near the deadline, and before that a tenth of the time left.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.measure import SHARED, table, target
from benchmarks.past_nights import as_known, invented, nights_of, real
from restart_dask.analysis.backtest import _end_on_means
from restart_dask.parallel import connect
from restart_dask.simulate.simulation import Simulation

REAL = ("eht_imaging", "somospie", "sm2")
NIGHTS_OF_REAL, NIGHTS_OF_SYNTHETIC = 120, 60
MINUTES_LEFT = np.append(np.arange(10) + 0.5, 10.5 * 1.1 ** np.arange(50))[::-1]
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
    for name in REAL if SHARED.is_dir() else ():
        yield "real", real(name), NIGHTS_OF_REAL
    for day in invented():
        yield "synthetic", day, NIGHTS_OF_SYNTHETIC


def replayed(day, night):
    date, start, end, earlier_ends = night
    (tonight, model), past = as_known(day, night), day.history.before(date)
    deadline = float(np.quantile(earlier_ends, 0.8))
    sums, runs = (np.bincount(past.job, it, len(model.names)) for it in (past.runtime, None))
    means = np.divide(sums, runs, out=np.full(len(runs), np.nan), where=runs > 0)
    ours, on_means = np.full(len(THRESHOLDS), np.nan), np.full(len(MARGINS), np.nan)
    times = deadline - 60 * MINUTES_LEFT
    for now in [start, *times[(times > start) & (times < end)].tolist()]:
        simulation = Simulation.of(replace(tonight, as_of=now), 0, model)
        chance = (simulation.outcome(range(1024)).end <= deadline).mean()
        expected = _end_on_means(simulation.problem, model, means) + MARGINS * (deadline - start)
        ours[np.isnan(ours) & (chance < THRESHOLDS)] = (deadline - now) / 60
        on_means[np.isnan(on_means) & (expected > deadline)] = (deadline - now) / 60
        if not np.isnan([*ours, *on_means]).any():
            break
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
                replayed, day, nights_of(day)[-count:], name="replay", seconds_each=1
            )
            found.setdefault(kind, []).extend(nights)
    for kind, nights in found.items():
        judge(kind.capitalize(), nights)
    judge("All", [night for nights in found.values() for night in nights])
