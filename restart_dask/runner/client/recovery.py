"""Which run a call of `run` means, so that no batch day is run twice."""

import datetime as dt
import time
from pathlib import Path

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, some_of
from restart_dask.runner.journal import Journal, RunEntry
from restart_dask.runner.limits import written_slas

EARLY_START = 3600.0
"""Seconds before the opening, within which a run is early for that day, not late for the last."""


def default_date(day: BatchDay) -> dt.date:
    """The date of a new run for which none is given. `day` is the one that is open now."""
    if day.batch.opens is None:
        return day.date
    today, coming = day.clock, day.batch.clock.day(day.date + dt.timedelta(1))
    elapsed = time.time() - today.opening
    roots = [job for job in day.scheduled.jobs.values() if not job.after]
    is_yet_to_start = roots and all(today.seconds(it.start or "+0") > elapsed for it in roots)
    jobs = day.batch.on(coming.date).jobs.values()
    first = min((0, *(coming.seconds(job.start) for job in jobs if job.start)))
    is_early = time.time() >= coming.opening + first - EARLY_START
    return coming.date if is_early and not is_yet_to_start else day.date


def check_first_run(day: BatchDay) -> None:
    """With no journal to go by, a day whose deadlines are long past was likely run elsewhere."""
    batch, today = day.scheduled, day.clock
    deadlines = [today.seconds(sla.end_by) for sla in written_slas(batch) if sla.end_by]
    coming = batch.clock.day(day.date + dt.timedelta(1))
    halfway = (coming.opening - today.opening) / 2
    if batch.opens and deadlines and time.time() - today.opening > max(halfway, *deadlines):
        raise InputError(
            f"the batch day that is open, {day.date}, is past all its deadlines: pass "
            f"--date {coming.date} to wait for the next, or --date {day.date} to run it late"
        )


def run_to_resume(journal: Journal, date: dt.date | None) -> RunEntry:
    """The one that is unfinished, or else the latest of the date, or else the latest of all."""
    runs = journal.batch_runs()
    if not runs:
        raise nothing_to_resume(journal.folder)
    unfinished = [run for run in runs if not run.finished and not journal.is_blank(run)]
    if wanted := [run for run in unfinished or runs if date in (None, run.date)]:
        return wanted[-1]
    if unfinished:
        cause = f"the unfinished run is of {unfinished[-1].date}, not of {date}"
    else:
        cause = f"the latest run is of {runs[-1].date}, and none is of {date}"
    raise InputError(f"--resume: {cause}", file=journal.folder)


def nothing_to_resume(folder: Path) -> InputError:
    return InputError("no run was ever begun here: check --state, or drop --resume", file=folder)


def check_new_run(journal: Journal, date: dt.date, *, again: bool) -> None:
    for run in journal.batch_runs():
        if (run.finished and run.date != date) or journal.is_blank(run):
            continue
        if not run.finished:
            cause = (
                f"the run of {run.date} is unfinished: continue it with --resume (and settle any "
                "`unknown` job with --mark), or close it with --resume --abandon"
            )
        elif not again:
            cause = (
                f"the batch of {date} has already run: pass --again to run every job once more, "
                f"--resume --date {date} --mark JOB=rerun for one that failed, or another --date"
            )
        elif launches := journal.open_launches(run):
            cause = (
                f"{some_of(it.job for it in launches)} failed and left processes running: once "
                f"they have ended, --resume --date {date} records that, and --again can follow"
            )
        else:
            continue
        raise InputError(cause, file=journal.folder)
