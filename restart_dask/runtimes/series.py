"""The model of some jobs' log run times: pieces, calendar patterns and CPUs.

Each part is fitted to what the others leave. A first cut into pieces takes out shifts and trends,
so that patterns can be seen. Jobs that have a pattern are cut again without it, which shows the
smaller shifts that it hid.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import (
    Integers,
    medians,
    opens_group,
    quantiles,
    ratio,
    row_starts,
    sums,
)
from restart_dask.model.graph import Flags, Floats
from restart_dask.runtimes import seasonality
from restart_dask.runtimes.changepoints import find_pieces
from restart_dask.runtimes.responses import Response, response


class Runs(NamedTuple):
    """Completed runs and stand-ins for killed ones, sorted by job and day. Jobs count from 0."""

    jobs: int
    job: Integers
    day: NDArray[np.int64]
    value: Floats
    """The logarithm of the run time."""
    cpus: Floats
    """The logarithm of the CPUs, relative to the job's latest. NaN where there is no record."""
    turns: Flags
    """``[run, turn]``: whether the day belongs to each of `MONTH_TURNS`."""


class Pieces(NamedTuple):
    """For each run."""

    opens: Flags
    slope: Floats
    level: Floats
    """Of the piece, on the run's day."""


class Effects(NamedTuple):
    """For each job, on the scale of logarithms."""

    weekdays: Floats
    """``[job, weekday]``, from Monday."""
    turn: NDArray[np.intp]
    """Which of `MONTH_TURNS` has an effect, or -1."""
    turn_effect: Floats
    cpus: Response

    def on(self, job: Integers, day: Integers, turns: Flags, cpus: Floats) -> Floats:
        """The sum of the effects on some tries."""
        inside = turns[np.arange(len(job)), self.turn[job]]
        effect: Floats = (
            self.weekdays[job, seasonality.weekday_of(day)] + self.turn_effect[job] * inside
        )
        return effect + self.cpus.exponent[job] * np.nan_to_num(cpus)

    def kind_of_day(self, job: Integers, day: Integers, turns: Flags) -> Integers:
        """A number below 16 that is the same for a job's days with the same effects."""
        weekday = seasonality.weekday_of(day)
        inside = turns[np.arange(len(job)), self.turn[job]] & (self.turn[job] >= 0)
        return np.where(inside, 8, np.where(self.weekdays[job, weekday] != 0, weekday, 7))


def fit_series(runs: Runs) -> tuple[Pieces, Effects]:
    job, weekday = runs.job, seasonality.weekday_of(runs.day)
    pieces = pieces_of(runs.value, job, runs.day, runs.jobs)
    cpus = _cpus_response(runs, runs.value, pieces)
    value = runs.value - cpus.exponent[job] * np.nan_to_num(runs.cpus)
    pieces = _cut_again(pieces, value, runs, cpus.known)

    differs = seasonality.patterned_weekdays(value - pieces.level, job, weekday, runs.jobs)
    weekdays = seasonality.weekday_effects(value - pieces.level, job, weekday, differs)
    pieces = _cut_again(pieces, value - weekdays[job, weekday], runs, seasonality.any_of(differs))

    left = value - pieces.level - weekdays[job, weekday]
    turn = seasonality.patterned_turns(left, job, runs.turns, runs.jobs)
    inside = runs.turns[np.arange(len(job)), turn[job]] & (turn[job] >= 0)
    left = value - pieces.level
    weekdays = seasonality.weekday_effects(left[~inside], job[~inside], weekday[~inside], differs)
    value = value - weekdays[job, weekday]
    turn_effect = seasonality.turn_effects(value - pieces.level, job, inside, runs.jobs)
    value = value - turn_effect[job] * inside
    pieces = _cut_again(pieces, value, runs, (turn >= 0) | seasonality.any_of(differs))
    return pieces, Effects(weekdays, np.where(turn_effect != 0, turn, -1), turn_effect, cpus)


def pieces_of(value: Floats, job: Integers, day: Integers, jobs: int) -> Pieces:
    # Ties say nothing of the noise: a job timed in whole seconds may have little else.
    # The quantile is high enough to take a second mode for noise, if that mode is common.
    follows = job[1:] == job[:-1]
    steps, owner = np.diff(value)[follows], job[1:][follows]
    counted = np.abs(steps) > 1e-9
    scale = quantiles(np.abs(steps[counted]), owner[counted], jobs, 0.7) / 1.466
    step = medians(steps, owner, jobs)
    step[np.abs(step) < scale] = 0  # Only a trend that outruns the noise matters.
    opens, slope = find_pieces(row_starts(job, jobs), day.astype(np.float64), value, scale, step)
    piece = np.cumsum(opens) - 1
    drift = slope * (day - day[opens][piece])
    return Pieces(opens, slope, medians(value - drift, piece, int(opens.sum()))[piece] + drift)


def _cut_again(pieces: Pieces, value: Floats, runs: Runs, jobs: Flags) -> Pieces:
    rows = jobs[runs.job]
    if rows.any():
        fresh = pieces_of(value[rows], runs.job[rows], runs.day[rows], runs.jobs)
        for column, part in zip(pieces, fresh, strict=True):
            column[rows] = part
    return pieces


def _cpus_response(runs: Runs, value: Floats, pieces: Pieces) -> Response:
    """A shift that comes with a change of CPUs is taken to be its effect, and not a cut."""
    varies = (sums(np.nan_to_num(runs.cpus) != 0, runs.job, runs.jobs) > 0)[runs.job]
    job, cpus, opens = runs.job[varies], runs.cpus[varies], pieces.opens[varies]
    piece, count = np.cumsum(opens) - 1, int(opens.sum())
    usual = ratio(sums(np.nan_to_num(cpus), piece, count), sums(~np.isnan(cpus), piece, count))
    stays = opens_group(job[opens]) | (np.abs(np.diff(usual, prepend=0)) < 0.15)
    drift = np.cumsum(pieces.slope[varies] * np.diff(runs.day[varies], prepend=0) * ~opens)
    return response(value[varies] - drift, cpus, job, np.cumsum(stays)[piece] - 1, runs.jobs)
