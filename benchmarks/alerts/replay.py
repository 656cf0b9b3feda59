"""Past nights replayed, each with a deadline that about one in five would miss.

The deadline is the 80th percentile of the 30 ends before. An alert is raised at the first look
at which the chance of meeting it is below a threshold or, for the rival, at which the present state
with mean run times and a margin passes it. Its warning is the time left until the deadline.
Looks are at whole minutes from the first start: each of the last ten, and fewer before.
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
LOOKS = np.unique(np.geomspace(1, 1000, 50).astype(int))
"""Which of the minutes before the deadline are looked at, counting back."""
THRESHOLDS = np.r_[95:10:-5, 10:0:-1, 0.1] / 100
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
    minutes = np.arange(start, deadline, 60.0)
    times = np.union1d(start, minutes[-LOOKS[len(minutes) >= LOOKS]])
    for now in times[times < end].tolist():
        simulation = Simulation.of(replace(tonight, as_of=now), 0, model)
        chance = (simulation.outcome(range(1024)).end <= deadline).mean()
        expected = _end_on_means(simulation.problem, model, means) + MARGINS * (deadline - start)
        ours[np.isnan(ours) & (chance < THRESHOLDS)] = (deadline - now) / 60
        on_means[np.isnan(on_means) & (expected > deadline)] = (deadline - now) / 60
    return Replayed(end > deadline, ours, on_means)


def scores(missed, warnings):
    """For each setting: misses caught in time, false alarms, and the median and mean warning."""
    alerted, given = ~np.isnan(warnings), np.nan_to_num(warnings[missed])
    counts = alerted[missed].sum(axis=0), alerted[~missed].sum(axis=0)
    return *counts, np.median(given, axis=0), given.mean(axis=0)


def judge(title, nights):
    missed, ours, on_means = map(np.array, zip(*nights, strict=True))
    ours, rival, misses = scores(missed, ours), scores(missed, on_means), int(missed.sum())
    # The margin with the best F1 score on these very nights, which favours the rival.
    best = int((rival[0] / (misses + rival[0] + rival[1])).argmax())

    def matched(margin):
        """The highest threshold with no more false alarms."""
        return min(int((ours[1] > rival[1][margin]).sum()), len(THRESHOLDS) - 1)

    def row(label, figures, at):
        return [label, *(int(it[at]) for it in figures[:2]), *(it[at] for it in figures[2:])]

    rows = []
    for margin in (best, best + 1, best + 2):
        rows.append(row(f"Mean run times, {MARGINS[margin]:.0%} margin", rival, margin))
        rows.append(row(f"Chance below {THRESHOLDS[matched(margin)]:.0%}", ours, matched(margin)))
    rows += [row(f"Chance below {THRESHOLDS[at]:.1%}", ours, at) for at in (0, 9, -1)]
    table(
        f"{title}: {len(nights)} nights, of which {misses} missed",
        ["Alert", "Misses caught in time", "False alarms", "Median warning, minutes", "Mean"],
        rows,
    )
    ratio = ours[2][matched(best)] / rival[2][best]
    target(
        f"twice the median warning of the best margin, at no more false alarms: {ratio:.2f}x",
        ratio >= 2,
    )
    target(f"no night is on time after a chance below 0.1%: {ours[1][-1]}", ours[1][-1] == 0)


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
