"""Raw tries made into a history: each once, on its batch day, with its number."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from restart_dask.history.batch_days import batch_days
from restart_dask.history.duplicates import Merged, merged_by_night, merged_by_start
from restart_dask.history.groups import Integers, night_keys, opens_group
from restart_dask.model.batch import Batch
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.graph import Flags
from restart_dask.model.history import History, Status
from restart_dask.model.notes import Note, NoteKind


def clean(history: History, batch: Batch) -> tuple[History, tuple[Note, ...]]:
    """The tries of the batch's jobs, sorted by job, date and number, and what was done to them."""
    if not len(history):
        return history, ()
    history, notes = _of_batch(history, batch)
    untimed = np.isnan(history.start)
    for job in history.job[untimed & np.isnat(history.date)][:1]:
        raise InputError(f"a run of '{history.job_names[job]}' has neither a start nor a date")
    merges = [merged_by_start(history.select(~untimed) if untimed.any() else history)]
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
        merges.append(merged_by_night(History.joined([tries, history.select(untimed)])))
        tries = merges[1].tries
    tries, missing = _numbered(tries)
    return tries, (*notes, *_merge_notes(tries, merges), *_outcome_notes(tries, missing))


def _of_batch(history: History, batch: Batch) -> tuple[History, list[Note]]:
    """Without the jobs that the batch does not have. A batch without jobs takes them all."""
    rows = np.bincount(history.job, minlength=len(history.job_names))
    present = [name for name, count in zip(history.job_names, rows, strict=True) if count]
    meant = {name: name for name in present if name in batch.jobs or not batch.jobs}
    notes = []
    if strangers := [name for name in present if name not in meant]:
        folded = Counter(map(_folded, batch.jobs))
        by_fold = {fold: name for name in batch.jobs if folded[fold := _folded(name)] == 1}
        respelt = {name: by_fold[_folded(name)] for name in strangers if _folded(name) in by_fold}
        meant |= respelt
        if respelt:
            pairs = some_of(f"'{written}' is '{name}'" for written, name in respelt.items())
            notes.append(Note("assumed", f"in history, {pairs}", jobs=tuple(respelt.values())))
    wanted = set(meant.values())
    names = tuple(name for name in batch.jobs or present if name in wanted)
    index = {name: at for at, name in enumerate(names)}
    recoded = [index[meant[name]] if name in meant else -1 for name in history.job_names]
    job = np.array(recoded, np.int32)[history.job]
    tidied = replace(history, job_names=names, job=job)
    if unknown := [name for name in strangers if name not in meant]:
        count = int((job < 0).sum())
        text = (
            f"history has {_tries(count)} of jobs that the batch does not have: "
            f"{some_of(unknown)}{did_you_mean(unknown[0], batch.jobs.keys() - wanted)}"
        )
        notes.append(Note("skipped", text, jobs=tuple(unknown)))
        tidied = tidied.select(job >= 0)
    return tidied, notes


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _numbered(tries: History) -> tuple[History, Integers]:
    """The tries in order and numbered, and the job of each try that the numbers show to be lost."""
    night = night_keys(tries.job, tries.date)
    if np.isnan(tries.start).any():
        order = np.lexsort((tries.start, tries.number, night))
        tries, night = tries.select(order), night[order]
    elif (np.diff(night) < 0).any():
        order = np.argsort(night, kind="stable")
        tries, night = tries.select(order), night[order]
    is_first = opens_group(night)
    group = np.cumsum(is_first) - 1
    position = np.arange(len(tries)) - np.flatnonzero(is_first)[group] + 1
    # A running maximum that starts afresh in each night.
    lift = group << 32
    skipped = np.maximum.accumulate(np.maximum(tries.number - position, 0) + lift) - lift
    is_last = np.roll(is_first, -1)
    missing = np.repeat(tries.job[is_last], np.minimum(skipped[is_last], 1000))
    return replace(tries, number=(position + skipped).astype(np.int32)), missing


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

    yield from _note("skipped", tries, missing, "is missing, by the numbers of the others")
    what = "was still running, so its run time is not known"
    yield from _note("assumed", tries, having(Status.RUNNING), what)
    what = "was killed, so its time counts as a lower bound"
    yield from _note("modelled", tries, having(Status.KILLED), what)


def _note(kind: NoteKind, tries: History, jobs: Integers, what: str) -> list[Note]:
    """A note that each of some tries `what`. `jobs` has the job of each."""
    if not len(jobs):
        return []
    names = tuple(tries.job_names[job] for job in np.unique(jobs))
    subject = "1 try" if len(jobs) == 1 else f"each of {len(jobs):,} tries"
    return [Note(kind, f"in history, {subject} {what} ({some_of(names, 3)})", jobs=names)]


def _tries(count: int) -> str:
    return "1 try" if count == 1 else f"{count:,} tries"
