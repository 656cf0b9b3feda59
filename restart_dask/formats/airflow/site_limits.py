"""`parallelism` and the slots of the workers, which the database does not store.

Such a limit shows where tasks waited although their own pools had room, and whenever they did, the
same large number of others ran.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.nights import PlacedRun
from restart_dask.formats.airflow.occupancy import (
    Span,
    by_pool,
    load,
    peak_load,
    recent_spans,
    width,
)
from restart_dask.formats.estate.entry import Entry, Estate

SITE = "airflow"
"""The host whose slots are `parallelism`, or those of all workers if they have fewer."""
DEFAULT_PARALLELISM = 32

_RECENT_DAYS = 7
_NEARLY_FULL = 0.8
"""A queued task holds its slot before it starts, so a full pool may look emptier than it is."""
_LAGS_IN_A_WAIT = 3
"""A wait of so many times the scheduler's usual lag was a wait for a slot."""
_USUAL_LAG = (5.0, 60.0)
"""Its bounds in seconds, since on a full site most waits are no lags."""


def add_site_limits(runs: Mapping[DagLaunch, Sequence[PlacedRun]], estate: Estate) -> None:
    """Add a pool for the site, and one for each queue, where they can run short."""
    groups: dict[str, set[Entry]] = {SITE: set()}
    for launch in runs:
        for task in launch.dag.tasks:
            entry = estate.entries[launch.job(task.task_id)]
            if any(pool.startswith("dag:") for pool in entry.pools):
                groups[SITE].add(entry)
                groups.setdefault(f"queue:{task.queue}", set()).add(entry)
    spans = list(recent_spans(runs, estate, days=_RECENT_DAYS))
    held = _held_back(spans, estate.pool_sizes)
    most = sum(min(width(each, estate), each.dag.max_active_tasks) for each in runs)
    for pool, entries in groups.items():
        own = [span for span in spans if span.entry in entries]
        size = peak_load(own)
        waits = [_midst(span) for span in held if span.entry in entries]
        if pool != SITE and entries == groups[SITE]:
            continue
        if 2 * (load(own, waits) >= _NEARLY_FULL * size).sum() > len(waits):
            why = "history shows tasks waiting whenever so many ran"
        elif pool == SITE and most > max(size, DEFAULT_PARALLELISM):
            why = "the most that history shows" if size > DEFAULT_PARALLELISM else "the default"
            size = max(size, DEFAULT_PARALLELISM)
        else:
            continue
        estate.pool_sizes[pool] = size
        for entry in entries:
            entry.pools[pool] = 1
        remark = f"the site's limits are not stored; the host '{pool}' has {size} slots: {why}"
        estate.log.assumed(remark, next(iter(runs)).entry.place)


def _midst(span: Span) -> float:
    return (span.ready + span.start) / 2


def _held_back(spans: Sequence[Span], sizes: Mapping[str, int]) -> list[Span]:
    """The tries that waited for long while the pools that they are known to need had room."""
    waits = [span.start - span.ready for span in spans]
    lag = np.clip(np.quantile(waits or [0], 0.25), *_USUAL_LAG)
    waiting = [span for span in spans if span.start - span.ready > _LAGS_IN_A_WAIT * lag]
    users, explained = by_pool(spans), set()
    for pool, own in by_pool(waiting).items():
        for span, used in zip(own, load(users[pool], list(map(_midst, own)), pool), strict=True):
            if used + span.entry.pools[pool] - 1 >= _NEARLY_FULL * sizes[pool]:
                explained.add(span)
    return [span for span in waiting if span not in explained]
