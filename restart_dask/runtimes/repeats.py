"""Nights on which the first runs of a repeating job are not on record.

A history may begin in the middle of a day, or a schedule may have been switched on then. The hours
until the first run on record are no wait.
"""

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.dependencies import names_in
from restart_dask.model.graph import Floats, Indices
from restart_dask.model.instances import Instances


def as_first_runs(
    day: BatchDay, night_of_try: Indices, start: Floats, end: Floats
) -> tuple[Floats, Floats]:
    """Move ``[job, night]`` times back by as long as their run was due after the day's first.

    Returns the times as they were. Where a job's history begins with a later run, those are NaN.
    """
    history, batch = day.history, day.usual or day.batch
    if not any(job.repeat for job in batch.jobs.values()):
        return start, end
    actual = np.array([start, end])
    every_day = {name: {"days": None} for name, job in batch.jobs.items() if job.days}
    instances = Instances.of(BatchDay(batch.overlaid({"days": None, "jobs": every_day}), day.date))
    rows = {name: row for row, name in enumerate(history.job_names)}
    shifts: dict[str, Floats] = {}
    for name in filter(rows.__contains__, batch.graph.names):
        job, row = batch.jobs[name], rows[name]
        if job.repeat is None:
            continue
        tries = history.rows_of(row)
        before = [shifts[it] for it in names_in(job.after) if it in shifts]
        if job.repeat.with_predecessors and before:
            shifts[name] = np.fmax.reduce(before)
        else:
            runs = (history.instance[tries] - 1) // job.copies
            due = instances.due[instances.nodes_of(name)[:: job.copies]]
            shifts[name] = _shifts(due, runs, night_of_try[tries], start[row])
        # A run that waited for a late predecessor is late, even if later runs were then dropped.
        ready = np.fmax.reduce(
            end[[rows[it] for it in names_in(job.after) if it in rows]], initial=-np.inf
        )
        shifts[name] = np.minimum(shifts[name], np.fmax(start[row] - ready, 0))
        start[row] -= shifts[name]
        end[row] -= shifts[name]
        for night in night_of_try[tries][:1]:
            if night >= 0 and shifts[name][night] != 0:
                actual[:, row, night] = np.nan
    return actual[0], actual[1]


def _shifts(due: Floats, runs: Indices, nights: Indices, start: Floats) -> Floats:
    """A night's first run on record is the latest that was due, if it lacks as many as that.

    The shift is NaN where runs are due by their pauses and not by the clock.
    """
    first, last = np.full((2, len(start) + 1), [[len(due) - 1], [0]])
    np.minimum.at(first, nights, runs)
    np.maximum.at(last, nights, runs)
    latest = due.searchsorted(start, "right") - 1
    lacking = np.where(first > 0, len(due), len(due) - 1 - last)[:-1]
    own = due[np.maximum(np.minimum(latest, lacking), first[:-1].clip(0))]
    shifts = np.maximum(own, 0) - max(due[0], 0)
    return np.where(np.isnan(start), 0, np.where(own < np.inf, shifts, np.nan))
