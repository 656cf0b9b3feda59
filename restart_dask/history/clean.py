"""Raw tries made into a history: each once, on its batch day, with its number."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from restart_dask.history.batch_days import batch_days
from restart_dask.history.duplicates import Merged, merged_by_night, merged_by_start
from restart_dask.history.groups import Integers, night_keys, opens_group
from restart_dask.history.names import of_batch
from restart_dask.history.runs import has_instances, with_instances, with_runs
from restart_dask.model.batch import Batch
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.graph import Flags
from restart_dask.model.history import History, Status
from restart_dask.model.notes import Note, NoteKind


def clean(history: History, batch: Batch) -> tuple[History, tuple[Note, ...]]:
    """The tries of the batch's jobs, in order of job, date, run, instance and number; and notes."""
    if not len(history):
        return history, ()
    history, notes = of_batch(history, batch)
    untimed = np.isnan(history.start)
    for job in history.job[untimed & np.isnat(history.date)][:1]:
        raise InputError(f"a run of '{history.job_names[job]}' has neither a start nor a date")
    copied = np.array([it in batch.jobs and batch.jobs[it].copies > 1 for it in history.job_names])
    merges = [merged_by_start(history.select(~untimed) if untimed.any() else history, copied)]
    dated = batch_days(merges[0].tries, batch)
    tries = replace(merges[0].tries, date=dated.date)
    if dated.turn:
        text = (
            f"nights run past midnight, so history is cut into days at {dated.turn:%H:%M}: "
            "set `opens`, or pass --opens"
        )
        notes.append(Note("assumed", text))
    what = "started outside the batch day of the night that set it off, and is counted with it"
    notes += _note("assumed", tries, tries.job[dated.moved], what)
    if untimed.any():
        several = has_instances(history.job_names, batch)
        merges.append(merged_by_night(History.joined([tries, history.select(untimed)]), several))
        tries = merges[1].tries
    tries = with_runs(_in_order(tries, by_number=bool(untimed.any())), batch)
    if runs := len(tries.run_names) - 1:
        text = f"the batch ran up to {runs + 1} times a day: each run counts as a night"
        notes.append(Note("assumed", text))
    tries = with_instances(_sorted_by(tries, tries.run), batch)
    tries, missing = _numbered(_sorted_by(tries, tries.run, tries.instance))
    return tries, (*notes, *_merge_notes(tries, merges), *_outcome_notes(tries, missing))


def _in_order(tries: History, *, by_number: bool) -> History:
    """By job and date. Those that all have a start are in its order already."""
    if not by_number:
        return _sorted_by(tries)
    return tries.select(np.lexsort((tries.start, tries.number, night_keys(tries.job, tries.date))))


def _sorted_by(tries: History, *columns: Integers) -> History:
    """By job, date and then these columns, and otherwise as they were."""
    keys = [night_keys(tries.job, tries.date), *(column for column in columns if column.any())]
    if len(keys) == 1 and (keys[0][1:] >= keys[0][:-1]).all():
        return tries
    return tries.select(np.lexsort(keys[::-1]))


def _numbered(tries: History) -> tuple[History, Integers]:
    """The tries numbered, and the job of each try that the numbers show to be lost."""
    is_first = opens_group(tries.job, tries.date, tries.run, tries.instance)
    number = np.ones(len(tries), np.int32)
    rows = np.flatnonzero(~(is_first & np.roll(is_first, -1)) | (tries.number > 1))
    job, stated, is_first = tries.job[rows], tries.number[rows], is_first[rows]
    group = np.cumsum(is_first) - 1
    position = np.arange(len(rows)) - np.flatnonzero(is_first)[group] + 1
    # A running maximum that starts afresh in each night.
    lift = group << 32
    skipped = np.maximum.accumulate(np.maximum(stated - position, 0) + lift) - lift
    is_last = np.roll(is_first, -1)
    missing = np.repeat(job[is_last], np.minimum(skipped[is_last], 1000))
    number[rows] = position + skipped
    return replace(tries, number=number), missing


def _merge_notes(tries: History, merges: list[Merged]) -> Iterator[Note]:
    repeated = np.concatenate([merge.repeated for merge in merges])
    yield from _note("skipped", tries, repeated, "is a duplicate, and is counted once")
    conflicting = np.concatenate([merge.conflicting for merge in merges])
    what = "is recorded twice with different outcomes, of which the later row is used"
    yield from _note("assumed", tries, conflicting, what)


def _outcome_notes(tries: History, missing: Integers) -> Iterator[Note]:
    def having(status: Status) -> Integers:
        rows: Flags = tries.status == status
        return tries.job[rows]

    yield from _note("skipped", tries, missing, "is missing: the try numbers on record skip it")
    what = "was still running, so its run time is not known"
    yield from _note("assumed", tries, having(Status.RUNNING), what)
    what = "was killed: its time is a lower bound, or if it was not rerun its night was lost"
    yield from _note("modelled", tries, having(Status.KILLED), what)


def _note(kind: NoteKind, tries: History, jobs: Integers, what: str) -> list[Note]:
    """A note that each of some tries `what`. `jobs` has the job of each."""
    if not len(jobs):
        return []
    names = tuple(tries.job_names[job] for job in np.unique(jobs))
    subject = "1 try" if len(jobs) == 1 else f"each of {len(jobs):,} tries"
    return [Note(kind, f"in history, {subject} {what} ({some_of(names, 3)})", jobs=names)]
