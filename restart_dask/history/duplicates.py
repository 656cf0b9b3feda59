"""Rows that record the same try, as overlapping exports do."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from restart_dask.history.groups import Integers, night_keys, opens_group
from restart_dask.model.graph import Flags
from restart_dask.model.history import History, Status


class Merged(NamedTuple):
    tries: History
    repeated: Integers
    """The job of each row that went."""
    conflicting: Integers
    """The job of each row that went although it ended otherwise than the one that stayed."""


def merged_by_start(tries: History, copied: Flags) -> Merged:
    """Tries that all have a start, once each and sorted by job and start.

    A job that is `copied` starts many tries at once.
    """
    order = np.argsort(tries.start, kind="stable")
    if tries.instance.any():
        order = order[np.lexsort((tries.instance[order], tries.start[order] // 1))]
    if not np.isnat(tries.date).any():  # Spares a second sort, where nights overlap.
        order = order.take(np.argsort(tries.date.view(np.int64).take(order), kind="stable"))
    narrow = np.uint16 if len(tries.job_names) < 2**16 else np.int32  # Sorted in linear time.
    order = order.take(np.argsort(tries.job.astype(narrow).take(order), kind="stable"))
    ordered = tries.reordered(order)
    close = np.flatnonzero(np.diff(ordered.start) < 1)
    close = close[ordered.job[close] == ordered.job[close + 1]]
    one, other = ordered.select(close), ordered.select(close + 1)
    rounded = (one.start % 1 == 0) | (other.start % 1 == 0)
    same = np.abs(other.start - one.start) < np.where(rounded, 1, 1e-3)
    same &= (one.number == other.number) | (one.number == 0) | (other.number == 0)
    unsaid = (one.instance == 0) | (other.instance == 0)
    same &= np.where(
        unsaid,
        ~copied[one.job] | (one.end == other.end) & ~rounded,
        one.instance == other.instance,
    )
    same &= (one.date == other.date) | np.isnat(one.date) | np.isnat(other.date)
    # A try that fails at once is followed by the next within the same second.
    same &= (one.status == other.status) | ~(_failed_at_once(one) | _failed_at_once(other))
    if not same.any():
        return Merged(ordered, tries.job[:0], tries.job[:0])
    is_new = np.ones(len(order), np.bool_)
    is_new[close[same] + 1] = False
    return _merged(tries, order, is_new)


def merged_by_night(tries: History, several: Flags) -> Merged:
    """Merge each dated try that has no start with those of its night that it repeats."""
    untimed = np.isnan(tries.start)
    # Instances that are not numbered cannot be told from duplicates, and are all kept.
    instance = np.where(
        several[tries.job] & (tries.instance == 0), np.arange(len(tries)), tries.instance
    )
    keys = instance, tries.run * untimed, night_keys(tries.job, tries.date)
    order, night = np.lexsort(keys), np.empty(len(tries), np.intp)
    night[order] = np.cumsum(opens_group(*(key[order] for key in keys))) - 1
    size = np.bincount(night)
    rows = np.flatnonzero(((size > 1) & (np.bincount(night, untimed) > 0))[night])
    rows = rows[np.lexsort((untimed[rows], night[rows]))]
    columns = (night, np.arange(len(tries)), untimed, tries.number, tries.status, tries.runtime)
    listed = zip(*(column[rows].tolist() for column in columns), strict=True)
    twin = np.arange(len(tries))
    for _, own in groupby(listed, key=itemgetter(0)):
        for row, original in _repeats([_Row(*row[1:]) for row in own]):
            twin[row] = original
    order = np.argsort(twin, kind="stable")
    return _merged(tries, order, opens_group(twin[order]))


class _Row(NamedTuple):
    at: int
    untimed: bool
    number: int
    status: int
    runtime: float

    @property
    def outcome(self) -> tuple[int, float]:
        return self.status, round(
            self.runtime, 0 if self.runtime > 10 else 6
        ) if self.runtime >= 0 else -1


def _repeats(night: list[_Row]) -> Iterator[tuple[int, int]]:
    """Each row that repeats another of one job's night, with that other."""
    successes = [row for row in night if row.status == Status.SUCCESS]
    by_number: dict[int, _Row] = {}
    by_outcome: dict[tuple[int, float], _Row] = {}
    for row in sorted(night, key=lambda row: row.status == Status.RUNNING and row.untimed):
        twin = by_number.get(row.number) if row.number else None
        alike = by_outcome.get(row.outcome)
        # Tries that a policy kills look alike. Only a repeated success gives such a copy away.
        if alike and not (row.number and alike.number) and len(successes) != 1:
            twin = twin or alike
        if row.status == Status.RUNNING and not row.number and successes:
            twin = by_outcome[successes[0].outcome]
        if twin and row.untimed:
            yield row.at, twin.at
            by_outcome.setdefault(row.outcome, twin)
        else:
            by_number.setdefault(row.number, row)
            by_outcome.setdefault(row.outcome, row)


def _failed_at_once(tries: History) -> Flags:
    flags: Flags = (tries.status == Status.FAILED) & (tries.runtime < 1)
    return flags


def _merged(tries: History, order: Integers, is_new: Flags) -> Merged:
    """Of each run of rows in `order`, the last one given that has ended, with its gaps filled."""
    group, starts = np.cumsum(is_new) - 1, np.flatnonzero(is_new)
    rank = order + len(tries) * (tries.status[order] != Status.RUNNING)

    def best(known: Flags) -> Integers:
        chosen: Integers = np.maximum.reduceat(rank + 2 * len(tries) * known[order], starts)
        return chosen % len(tries)

    winner = best(~np.isnan(tries.runtime) & (tries.status != Status.RUNNING))
    has_host = np.array([bool(name) for name in tries.host_names], np.bool_)[tries.host]
    start = tries.start[best(~np.isnan(tries.start))]
    kept = tries.select(winner)
    kept = replace(
        kept,
        start=np.where(np.isnan(kept.start), start, kept.start),
        end=np.where(np.isnan(kept.start), start + kept.runtime, kept.end),
        date=tries.date[best(~np.isnat(tries.date))],
        number=tries.number[best(tries.number > 0)],
        workload=tries.workload[best(~np.isnan(tries.workload))],
        cpus=tries.cpus[best(~np.isnan(tries.cpus))],
        host=tries.host[best(has_host)],
        instance=tries.instance[best(tries.instance > 0)],
    )
    lost = order != winner[group]
    losers, winners = tries.select(order[lost]), kept.select(group[lost])
    differ = (losers.status != winners.status) | (np.abs(losers.runtime - winners.runtime) > 2)
    differ &= losers.status != Status.RUNNING
    return Merged(kept, losers.job[~differ], losers.job[differ])
