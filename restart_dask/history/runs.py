"""Telling apart the runs of the batch in one day, and the repeats and copies of a job in one run.

Tries come sorted by job, date and start.
"""

from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import Integers, opens_group
from restart_dask.model.batch import Batch
from restart_dask.model.graph import Flags
from restart_dask.model.history import History, Status

_LONGEST_RUN = 12 * 3600.0
"""Seconds. A name that is used for longer is one that every day has, such as "morning"."""


def has_instances(names: tuple[str, ...], batch: Batch) -> Flags:
    """Which jobs repeat, or have copies."""
    jobs = map(batch.jobs.get, names)
    return np.array([bool(job and (job.repeat or job.copies > 1)) for job in jobs], np.bool_)


def with_runs(tries: History, batch: Batch) -> History:
    """With `run` counted from 0 in each day. A run that passes midnight keeps its first date."""
    done = tries.status == Status.SUCCESS
    plain = ~has_instances(tries.job_names, batch)[tries.job] & (tries.instance <= 1)
    opens = opens_group(tries.job, tries.date)
    single = replace(tries, run=np.array(0, np.int32), run_names=("",))
    if not (done[:-1] & plain[1:] & ~opens[1:]).any():
        return single
    if len(np.unique(tries.run)) > 1:
        date, run = _by_name(tries, done & plain, plain)
    else:
        is_root = [name not in batch.jobs or not batch.jobs[name].after for name in tries.job_names]
        date, run = _by_graph(tries, done & plain, opens, np.array(is_root)[tries.job])
    names = tuple(str(number + 1) for number in range(run.max() + 1))
    return (
        replace(tries, date=date, run=run.astype(np.int32), run_names=names)
        if run.any()
        else single
    )


def _by_name(tries: History, done: Flags, plain: Flags) -> tuple[NDArray[Any], Integers]:
    """A name begins a new run if it has a job that the present run has completed.

    So the invocations that make up one run, and one that only retries failures, stay together.
    """
    first, last = np.full((2, len(tries.run_names)), np.nan)
    np.fmin.at(first, tries.run, tries.start)
    np.fmax.at(last, tries.run, tries.start)
    first_date = np.full(len(first), tries.date.max())
    np.minimum.at(first_date, tries.run, tries.date)
    date = np.where((last - first < _LONGEST_RUN)[tries.run], first_date[tries.run], tries.date)
    order = np.lexsort((tries.start, tries.run, date))
    parts = np.split(order, np.flatnonzero(opens_group(date[order], tries.run[order]))[1:])
    parts.sort(key=lambda rows: (date[rows[0]], np.nan_to_num(tries.start[rows[0]])))
    run = np.zeros(len(tries), np.intp)
    for _, own in groupby(parts, key=lambda rows: date[rows[0]]):
        number, completed = 0, np.zeros(len(tries.job_names), np.bool_)
        for rows in own:
            if (completed[tries.job[rows]] & plain[rows]).any():
                number, completed[:] = number + 1, False
            completed[tries.job[rows[done[rows]]]] = True
            run[rows] = number
    return date, run


def _by_graph(
    tries: History, done: Flags, opens: Flags, is_root: Flags
) -> tuple[NDArray[Any], Integers]:
    """Where most jobs succeed more than once in a day, each new start of the roots begins a run.

    So it does on every day, if most days are like that: the last run may have failed or just begun.
    """
    cell, day = np.cumsum(opens) - 1, (tries.date - tries.date.min()).astype(np.intp)
    earlier = _counted(done, opens) - done
    successes = np.bincount(cell, done)[cell]
    most_do = (
        np.bincount(day, opens & (successes > 1)) > np.bincount(day, opens & (successes > 0)) / 2
    )
    most_do |= most_do.sum() > len(np.unique(day)) / 2
    begun, runs = successes + ~done[np.roll(opens, -1)][cell], np.zeros(len(most_do))
    np.maximum.at(runs, day[is_root], begun[is_root])
    split = (most_do & (runs > 1))[day]
    run = np.where(split, np.minimum(earlier, runs[day] - 1), 0).astype(np.intp)
    timed, in_every_run = split & ~np.isnan(tries.start), begun == runs[day]
    leads = np.flatnonzero(timed & is_root & in_every_run)
    if not len(leads):
        return tries.date, run
    leads = leads[np.lexsort((tries.start[leads], run[leads], day[leads]))]
    leads = leads[opens_group(day[leads], run[leads])]
    lead = leads[np.maximum(tries.start[leads].searchsorted(tries.start, "right") - 1, 0)]
    timed &= np.abs(tries.start - tries.start[lead]) < _LONGEST_RUN
    # A run may still be going when the next begins.
    overtaken = in_every_run & (day == day[lead]) & (run < run[lead])
    moved = timed & ~overtaken
    return np.where(moved, tries.date[lead], tries.date), np.where(moved, run[lead], run)


def with_instances(tries: History, batch: Batch) -> History:
    """With an `instance` for each try of a job that has several. Tries are sorted by run too.

    Where the source does not say, a try is a retry only of one that ended without success before
    it began, and only if the job has retries or the try's number says so.
    """
    rows = np.flatnonzero(has_instances(tries.job_names, batch)[tries.job])
    own = tries.select(rows)
    if not (own.instance == 0).any():
        return tries
    instance, opens = tries.instance.copy(), opens_group(own.job, own.date, own.run)
    jobs = [batch.jobs[name] for name in own.job_names]
    may_retry = np.array([bool(job.retries or job.restart_after) for job in jobs])
    unsaid = np.flatnonzero(own.instance == 0)
    numbers = np.maximum.reduceat(own.instance, np.flatnonzero(opens))
    cells = (np.cumsum(opens) - 1)[unsaid].tolist()
    is_retry = (own.number > 1) | (may_retry[own.job] & (own.number == 0))
    for cell, group in groupby(zip(cells, unsaid.tolist(), strict=True), key=lambda it: it[0]):
        waiting: list[int] = []
        for _, row in group:
            ended = [it for it in waiting if not own.end[it] > own.start[row]] * bool(is_retry[row])
            if ended:
                waiting.remove(ended[0])
                instance[rows[row]] = instance[rows[ended[0]]]
            else:
                numbers[cell] += 1
                instance[rows[row]] = numbers[cell]
            if own.status[row] in (Status.FAILED, Status.KILLED):
                waiting.append(row)
    return replace(tries, instance=instance)


def _counted(flags: Flags, opens: Flags) -> Integers:
    """A running count that starts afresh in each group."""
    total = np.cumsum(flags)
    return np.asarray(total - np.maximum.accumulate((total - flags) * opens))
