"""Fitting `Profiles` to the history before a date."""

import datetime as dt
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import (
    MAD_TO_SD,
    Integers,
    evenly_spread,
    medians,
    middle_rows,
    opens_group,
    row_starts,
    sums,
)
from restart_dask.model.batch import Batch
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import History, Status
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.profiles import Profiles
from restart_dask.runtimes.responses import Loaded, Response, workload_response
from restart_dask.runtimes.seasonality import MonthTurns
from restart_dask.runtimes.series import Effects, Pieces, Runs, fit_series

_BLOCK = 2**15
"""Tries that are fitted together: few enough for their columns to stay in the processor's cache."""
_OUTLYING = 3.5
"""Robust standard deviations."""
_OFTEN_KILLED = 0.1
"""Kills for each completed run."""


class _Calendar(NamedTuple):
    earliest: int
    turns: Flags


def fit(
    history: History,
    batch: Batch,
    before: dt.date | None = None,
    *,
    executor: Executor | None = None,
) -> Profiles:
    """`history` is as `tidy` leaves it. Nothing on or after `before` has any bearing."""
    if before is not None and len(history) and history.date.max() >= np.datetime64(before):
        history = history.before(before)
    days = history.date.astype(np.int64) if len(history) else np.zeros(1, np.int64)
    month_turns = MonthTurns(batch.runs_on)
    calendar = _Calendar(int(days.min()), month_turns.table(int(days.min()), int(days.max())))
    blocks = (executor or Executor()).map(
        _fit_block, calendar, _blocks(history), name="profile", seconds_each=0.01
    )
    columns = {key: _joined([block[key] for block in blocks]) for key in blocks[0]}
    return Profiles(tries=history, month_turns=month_turns, **columns)


def _blocks(history: History) -> list[History]:
    jobs = len(history.job_names)
    first = row_starts(history.job, jobs)
    cuts = [0, *np.unique(history.job[_BLOCK::_BLOCK]).tolist(), jobs]
    parts = ((a, b, history.select(np.arange(first[a], first[b]))) for a, b in pairwise(cuts))
    return [
        replace(part, job=part.job - a, job_names=history.job_names[a:b], host_names=())
        for a, b, part in parts
    ]


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], Effects | Response):
        return type(parts[0])(*(_joined(list(each)) for each in zip(*parts, strict=True)))
    return np.concatenate(parts)


def _fit_block(calendar: _Calendar, tries: History) -> dict[str, Any]:
    """The columns of `Profiles` for some of the jobs."""
    jobs, job, day = len(tries.job_names), tries.job.astype(np.intp), tries.date.astype(np.int64)
    done = (tries.status == Status.SUCCESS) & ~np.isnan(tries.runtime)
    offset = _offsets(tries.runtime[done], job[done], jobs)
    seconds = np.maximum(tries.runtime + offset[job], 1e-12)
    recorded = np.where(done & (tries.cpus > 0), tries.cpus, np.nan)
    usual_cpus = _latest(recorded, job, ~np.isnan(recorded), jobs)
    cpus = np.log(np.where(tries.cpus > 0, tries.cpus, np.nan) / usual_cpus[job])
    turns = calendar.turns[day - calendar.earliest]
    stand_in = _stand_ins(tries, seconds, done)
    used, whole = done | ~np.isnan(stand_in), np.fmax(seconds, stand_in)
    runs = Runs(jobs, job[used], day[used], np.log(whole[used]), cpus[used], turns[used])
    pieces, effects = fit_series(runs)
    effect = effects.on(job, day, turns, cpus)
    piece = _piece_of_each(used, job, pieces.opens)
    level, slope = _levels(tries, whole / np.exp(effect), used, piece, pieces)
    expected = level * np.exp(effect)
    residual = np.log(seconds / expected)
    residual[np.abs(residual) < 1e-12] = 0.0
    spread = MAD_TO_SD * medians(np.abs(residual[done]), job[done], jobs)
    amount = np.log(np.where(tries.workload > 0, tries.workload, np.nan))
    kind = np.where(piece >= 0, 16 * piece + effects.kind_of_day(job, day, turns), -1)
    loaded = Loaded(jobs, job, amount, np.where(slope != 0, day, 0), piece, kind)
    without_cpus = np.log(seconds) - effects.cpus.exponent[job] * np.nan_to_num(cpus)
    workload, explained = workload_response(loaded, done, residual, without_cpus, spread)
    unexplained = residual - explained
    last = _latest(piece, job, used, jobs)
    jump = np.zeros(len(tries))
    jump[used] = _jumps(runs, pieces, np.log(level[used]), spread)
    return {
        "offset": offset,
        "median": _exact_medians(tries.runtime[done], job[done], jobs),
        "latest_level": _latest(level, job, used, jobs),
        "slope": np.nan_to_num(_latest(slope, job, used, jobs)),
        "since": _whole(_latest(runs.day, runs.job, pieces.opens, jobs)),
        "until": _whole(_latest(day, job, used, jobs)),
        "support": np.bincount(job[done & (piece == last[job])], minlength=jobs),
        "spread": spread,
        "effects": effects,
        "workload_response": workload,
        "usual_cpus": usual_cpus,
        "fewest_cpus": _extreme(np.fmin, recorded, job, jobs),
        "most_cpus": _extreme(np.fmax, recorded, job, jobs),
        "expected": np.maximum(expected - offset[job], 0.0),
        "residual": residual,
        "unexplained": unexplained,
        "outlier": _outliers(tries, unexplained, done),
        "jump": jump,
    }


def _offsets(runtime: Floats, job: Integers, jobs: int) -> Floats:
    """Zero has no logarithm. A job that has zeros is shifted by its clock's finest step."""
    has_zero = sums(runtime <= 0, job, jobs) > 0
    finest = _extreme(np.fmin, np.where(has_zero[job] & (runtime > 0), runtime, np.nan), job, jobs)
    return np.where(has_zero, np.fmin(finest, 1.0), 0.0)


def _stand_ins(tries: History, seconds: Floats, done: Flags) -> Floats:
    """For each kill of a job that is often killed, a completed run that outlasted it; else NaN.

    A restart policy lets only quick tries complete, so its first night would look like a drop in
    level, and each tighter limit like a trend.
    """
    jobs, killed = len(tries.job_names), (tries.status == Status.KILLED) & ~np.isnan(seconds)
    runs, kills = sums(done, tries.job, jobs), sums(killed, tries.job, jobs)
    found, first = np.full(len(tries), np.nan), row_starts(tries.job, jobs)
    for job in np.flatnonzero((runs > 0) & (kills > _OFTEN_KILLED * runs)):
        own = np.arange(first[job], first[job + 1])
        cut, completed = own[killed[own]], np.sort(seconds[own[done[own]]])
        shorter = completed.searchsorted(seconds[cut])
        chosen = shorter + (evenly_spread(len(cut)) * (len(completed) - shorter)).astype(np.intp)
        found[cut] = np.maximum(seconds[cut], np.append(completed, 0.0)[chosen])
    return found


def _extreme(choose: np.ufunc, values: Floats, job: Integers, jobs: int) -> Floats:
    found = np.full(jobs, np.nan)
    starts = np.flatnonzero(opens_group(job))
    found[job[starts]] = choose.reduceat(values, starts)
    return found


def _latest(values: Floats | Integers, job: Integers, among: Flags, jobs: int) -> Floats:
    """Each job's last value among some rows, or NaN."""
    rows = np.flatnonzero(among)
    rows = rows[np.roll(opens_group(job[rows]), -1)]
    found = np.full(jobs, np.nan)
    found[job[rows]] = values[rows]
    return found


def _whole(values: Floats) -> NDArray[np.int64]:
    return np.nan_to_num(values).astype(np.int64)


def _exact_medians(seconds: Floats, group: Integers, groups: int) -> Floats:
    lower, upper, present = middle_rows(np.log(seconds + 1e-12), group, groups)
    found = np.full(groups, np.nan)
    found[present] = (seconds[lower] + seconds[upper]) / 2
    return found


def _piece_of_each(done: Flags, job: Integers, opens: Flags) -> Integers:
    """A try is in the piece of its job's next completed run, else of its last; or in -1."""
    job_of_run = np.append(job[done], -1)
    following: Integers = np.cumsum(done) - done
    run = np.where(job_of_run[following] == job, following, following - 1)
    piece: Integers = np.where(job_of_run[run] == job, np.append(np.cumsum(opens), 0)[run] - 1, -1)
    return piece


def _levels(
    tries: History, plain: Floats, done: Flags, piece: Integers, pieces: Pieces
) -> tuple[Floats, Floats]:
    """For each try, the median of its piece on its day, and the piece's slope.

    A killed try that outlasted the completed runs' median is known to lie above it, and counts.
    """
    day = tries.date.astype(np.int64)
    since = np.append(day[done][pieces.opens], 0)[piece]
    slope = np.append(pieces.slope[pieces.opens], 0.0)[piece]
    growth = np.exp(slope * (day - since))
    rough = np.exp(np.append(pieces.level[pieces.opens], np.nan))[piece]
    counted = done | ((tries.status == Status.KILLED) & (plain >= rough * growth))
    base = _exact_medians((plain / growth)[counted], piece[counted], int(pieces.opens.sum()) + 1)
    return base[piece] * growth, slope


def _jumps(runs: Runs, pieces: Pieces, level: Floats, spread: Floats) -> Floats:
    """Pieces also meet where a trend only bends. That is no change point."""
    slope = np.roll(pieces.slope, 1)
    jump = level - np.roll(level, 1) - slope * np.diff(runs.day, prepend=0)
    piece = np.cumsum(pieces.opens) - 1
    days = runs.day[np.roll(pieces.opens, -1)] - runs.day[pieces.opens]
    drift = np.abs(pieces.slope[pieces.opens]) * days
    bend = np.maximum(drift[piece], drift[piece - 1])
    least = np.where(bend > 0, np.maximum(spread[runs.job], 0.1 * bend), 1e-4)
    return np.where(pieces.opens & ~opens_group(runs.job) & (np.abs(jump) > least), jump, 0.0)


def _outliers(tries: History, left: Floats, done: Flags) -> Flags:
    """Runs far out by the job's own noise, which is allowed more where few runs have shown it."""
    jobs, job = len(tries.job_names), tries.job[done].astype(np.intp)
    miss, runtime = np.abs(left[done]), tries.runtime[done]
    count = np.bincount(job, minlength=jobs)
    reach = _OUTLYING * MAD_TO_SD * medians(miss, job, jobs) * (1 + 10 / np.maximum(count, 1))
    in_whole_seconds = sums(runtime % 1, job, jobs) == 0
    tick = np.where(in_whole_seconds[job], 2.5 / (runtime + 1), 0)
    flags = np.zeros(len(tries), np.bool_)
    flags[done] = (miss > np.maximum(reach[job] + tick, 0.1)) & (count[job] >= 5)
    return flags
