"""How many slots were in use when, in recent runs, and which tries waited for one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.estate.definitions import JobDefinition
from restart_dask.model.graph import Floats
from restart_dask.model.grouping import grouped

NEARLY_FULL = 0.8
"""A queued task holds its slot before it starts, so a full pool may look emptier than it is."""
_LAGS_IN_A_WAIT = 3
"""A wait of so many times the scheduler's usual lag was a wait for a slot."""
_USUAL_LAG = (5.0, 60.0)
"""Its bounds in seconds, since on a full site most waits are no lags."""


class Span(NamedTuple):
    """A past try."""

    job: JobDefinition
    ready: float
    """From when nothing but a slot held it back."""
    start: float
    end: float

    @property
    def mid_wait(self) -> float:
        return (self.ready + self.start) / 2


def recent_spans(launches: Sequence[DagLaunch], *, days: int) -> Iterator[Span]:
    """The tries of the latest days with clock times."""
    timed = [(launch, run) for launch in launches for run in launch.runs if run.is_on_time]
    dates = sorted({run.date for _, run in timed})[-days:]
    for launch, run in (each for each in timed if each[1].date in dates):
        # The run of a repeating DAG may have waited for the one before it.
        opened = run.created if launch.runs_a_day == 1 else run.began
        if run.kind == "scheduled" and launch.runs_a_day == 1 and not launch.dag.is_gated:
            opened = min(opened, run.due or opened)
        for task_id, attempts in run.attempts.items():
            ready = max([opened, *map(run.end_of, launch.dag.upstream[task_id])])
            for each in filter(lambda it: it.length, attempts):
                since = ready if each.number == 1 else each.start
                yield Span(launch.jobs[task_id], since, each.start, each.start + each.length)


def by_pool(spans: Iterable[Span]) -> dict[str, list[Span]]:
    return grouped((pool, span) for span in spans for pool in span.job.pools)


def load(spans: Sequence[Span], times: Sequence[float], pool: str | None = None) -> Floats:
    """The slots of a pool that are held at each time; without a pool, the tries that run."""
    amounts = np.array([span.job.pools[pool] if pool else 1 for span in spans], float)

    def total_by(moments: list[float]) -> Floats:
        order = np.argsort(moments)
        passed = np.searchsorted(np.take(moments, order), times, "right")
        return np.append(0.0, amounts[order].cumsum())[passed]

    return total_by([span.start for span in spans]) - total_by([span.end for span in spans])


def peak_load(spans: Sequence[Span], pool: str | None = None) -> int:
    return int(load(spans, [span.start for span in spans], pool).max(initial=0))


def held_back(spans: Sequence[Span], sizes: Mapping[str, int]) -> list[Span]:
    """The tries that waited for long while the pools that they are known to need had room."""
    lag = np.clip(np.quantile([it.start - it.ready for it in spans] or [0], 0.25), *_USUAL_LAG)
    waiting = [span for span in spans if span.start - span.ready > _LAGS_IN_A_WAIT * lag]
    users, explained = by_pool(spans), set[Span]()
    for pool, own in by_pool(waiting).items():
        used = load(users[pool], [span.mid_wait for span in own], pool)
        wanted = used + [span.job.pools[pool] for span in own] - 1
        explained.update(compress(own, wanted >= NEARLY_FULL * sizes[pool]))
    return [span for span in waiting if span not in explained]
