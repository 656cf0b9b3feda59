"""How many slots were in use when, in recent runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.nights import PlacedRun
from restart_dask.formats.estate.entry import Entry, Estate
from restart_dask.model.graph import Floats


class Span(NamedTuple):
    """A past try."""

    entry: Entry
    ready: float
    """From when nothing but a slot held it back."""
    start: float
    end: float


def recent_spans(
    runs: Mapping[DagLaunch, Sequence[PlacedRun]], estate: Estate, *, days: int
) -> Iterator[Span]:
    """The tries of the latest days with clock times."""
    timed = [each for own in runs.values() for each in own if each.is_on_time]
    dates = sorted({each.date for each in timed})[-days:]
    for each in (each for each in timed if each.date in dates):
        run, launch = each.run, each.launch
        # The run of a repeating DAG may have waited for the one before it.
        opened = run.created if launch.runs_a_day == 1 else run.began
        if run.kind == "scheduled" and launch.runs_a_day == 1 and not launch.dag.is_gated:
            opened = min(opened, run.due or opened)
        for task_id, attempts in run.attempts.items():
            entry = estate.entries[launch.job(task_id)]
            ready = max([opened, *map(run.end_of, launch.dag.upstream[task_id])])
            for attempt in filter(lambda it: it.length, attempts):
                since = ready if attempt.number == 1 else attempt.start
                yield Span(entry, since, attempt.start, attempt.start + attempt.length)


def by_pool(spans: Iterable[Span]) -> dict[str, list[Span]]:
    found: dict[str, list[Span]] = {}
    for span in spans:
        for pool in span.entry.pools:
            found.setdefault(pool, []).append(span)
    return found


def load(spans: Sequence[Span], times: Sequence[float], pool: str | None = None) -> Floats:
    """The slots of a pool that are held at each time; without a pool, the tries that run."""
    amounts = np.array([span.entry.pools[pool] if pool else 1 for span in spans], float)

    def total_by(moments: list[float]) -> Floats:
        order = np.argsort(moments)
        passed = np.searchsorted(np.take(moments, order), times, "right")
        return np.append(0.0, amounts[order].cumsum())[passed]

    return total_by([span.start for span in spans]) - total_by([span.end for span in spans])


def peak_load(spans: Sequence[Span], pool: str | None = None) -> int:
    return int(load(spans, [span.start for span in spans], pool).max(initial=0))


def width(launch: DagLaunch, estate: Estate) -> int:
    """At most so many tasks of one run are active: one of each chain that covers the DAG."""
    chains: dict[str, int] = {}
    for task_id, before in launch.dag.upstream.items():
        tail = next((name for name in before if name in chains), "")
        chains[task_id] = max(chains.pop(tail, 0), estate.entries[launch.job(task_id)].copies)
    return sum(chains.values())
