"""Which job of the batch each name in a history means."""

import unicodedata
from collections import Counter
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np

from restart_dask.history.groups import medians
from restart_dask.model.batch import Batch
from restart_dask.model.errors import did_you_mean, some_of
from restart_dask.model.history import History
from restart_dask.model.notes import Note

_ALIKE = 0.7
"""The likeness of an old and a new name, by `difflib`, that settles which is which."""
_ALIKE_UNSEEN = 0.85
"""The same where the new name has not run yet, so that run times cannot bear it out."""
_RUN_TIMES_ALIKE = 1.5
_HANDOVER_DAYS = 8.0
"""From the last run under the old name to the first under the new: a weekly job's, and a day."""
_MOST_PAIRS = 50_000
"""Of names to compare. Beyond that the history is not of this batch."""


def of_batch(history: History, batch: Batch) -> tuple[History, list[Note]]:
    """Under the batch's names, less the jobs that it does not have. Without jobs it takes all."""
    rows = np.bincount(history.job, minlength=len(history.job_names))
    present = [name for name, count in zip(history.job_names, rows, strict=True) if count]
    meant = {name: name for name in present if name in batch.jobs or not batch.jobs}
    notes = []
    for find, verb in ((_respelt, "is"), (_renamed, "is taken to have been renamed")):
        strangers = [name for name in present if name not in meant]
        if strangers and (found := find(strangers, history, batch)):
            meant |= found
            pairs = some_of(f"'{written}' {verb} '{name}'" for written, name in found.items())
            notes.append(Note("assumed", f"in history, {pairs}", jobs=tuple(found.values())))
    wanted = set(meant.values())
    names = tuple(name for name in batch.jobs or present if name in wanted)
    index = {name: at for at, name in enumerate(names)}
    recoded = [index[meant[name]] if name in meant else -1 for name in history.job_names]
    job = np.array(recoded, np.int32)[history.job]
    history = replace(history, job_names=names, job=job)
    if unknown := [name for name in present if name not in meant]:
        count = int((job < 0).sum())
        text = (
            f"history has {count:,} {'try' if count == 1 else 'tries'} of jobs that the batch does "
            f"not have: {some_of(unknown)}{did_you_mean(unknown[0], batch.jobs.keys() - wanted)}"
        )
        notes.append(Note("skipped", text, jobs=tuple(unknown)))
        history = history.select(job >= 0)
    return history, notes


def _respelt(strangers: list[str], history: History, batch: Batch) -> dict[str, str]:
    """Names that differ only in case, spacing or Unicode form."""
    folded = Counter(map(_folded, batch.jobs))
    by_fold = {fold: name for name in batch.jobs if folded[fold := _folded(name)] == 1}
    return {name: by_fold[_folded(name)] for name in strangers if _folded(name) in by_fold}


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _renamed(strangers: list[str], history: History, batch: Batch) -> dict[str, str]:
    """A stranger that stopped as a job began, with a like run time, is that job.

    Among several, each must be the other's one best match by name.
    A job that has a `runtime` and no run is left alone.
    """
    jobs, code = len(history.job_names), {name: at for at, name in enumerate(history.job_names)}
    day = np.where(np.isnan(history.start), history.date.astype(np.float64), history.start / 86400)
    first, last = np.full((2, jobs), np.nan)
    np.fmin.at(first, history.job, day)
    np.fmax.at(last, history.job, day)
    began = {
        name: first[code[name]] if name in code else day.max() + 1
        for name, job in batch.jobs.items()
        if name in code or (job.runtime is None and job.set_runtime is None)
    }
    names, begins = list(began), np.array(list(began.values()))
    pairs = [
        (old, names[at])
        for old in strangers
        for at in np.flatnonzero(
            (begins > last[code[old]]) & (begins < last[code[old]] + _HANDOVER_DAYS)
        )
    ]
    if not 0 < len(pairs) <= _MOST_PAIRS:
        return {}
    timed = history.runtime >= 0
    usual = medians(np.log1p(history.runtime[timed]), history.job[timed], jobs)
    pairs = [
        (old, new)
        for old, new in pairs
        if new not in code or abs(usual[code[old]] - usual[code[new]]) < np.log(_RUN_TIMES_ALIKE)
    ]
    rivals = Counter(name for pair in pairs for name in pair)
    likeness = {
        (old, new): ratio
        for old, new in pairs
        if (ratio := SequenceMatcher(None, old, new).ratio())
        >= (_ALIKE_UNSEEN if new not in code else _ALIKE * (rivals[old] + rivals[new] > 2))
    }
    best: dict[str, list[float]] = {}
    for pair, ratio in likeness.items():
        for name in pair:
            best.setdefault(name, []).append(ratio)
    return {
        old: new
        for (old, new), ratio in likeness.items()
        if all(sum(other >= ratio for other in best[name]) == 1 for name in (old, new))
    }
