"""The parts that several documents have."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

from restart_dask.model.clock import Day
from restart_dask.model.graph import Graph
from restart_dask.model.job import Job
from restart_dask.views import figures
from restart_dask.views.charts.dependencies import dependencies
from restart_dask.views.charts.gantt import MOST_LEADING, Gantt, RowSelection, Span
from restart_dask.views.charts.slas import MOST_SLAS, SlaRow
from restart_dask.views.document import Chart, Table
from restart_dask.views.words import when


def sla_chart(slas: Sequence[SlaRow], confidence: float | None = None) -> Iterator[Chart]:
    """Of chances, or without a `confidence` of the time to spare."""
    if not slas:
        return
    caption = "The time to spare. An SLA to the left of 0 is broken."
    if confidence is not None:
        caption = f"The chance that each is met. Below {confidence * 100:g}% it is at risk."
    caption += f" The first {MOST_SLAS} of {len(slas):,} are shown." * (len(slas) > MOST_SLAS)
    yield Chart(
        "SLAs by risk",
        caption,
        figures.slas.sla_bars(slas, of_chances=confidence is not None),
    )


def night_chart(chart: Gantt, title: str = "The night", caption: str = "") -> Chart:
    zone = f"Times are in {chart.day.clock.zone.key}." if chart.day.clock.opens else ""
    parts = (caption, zone, "Click or tap a job to pick it.")
    return Chart(title, " ".join(filter(None, parts)), figures.gantt.gantt(chart))


def graph_chart(graph: Graph, path: Sequence[str], rows: RowSelection) -> Iterator[Chart]:
    if not len(graph.predecessors.nodes):
        return
    shown = dependencies(graph, path, rows)
    caption = f"Each {shown.of} waits for those above it that it is joined to"
    caption += ", and by a dashed line for one below" * any(a > b for a, b in shown.edges)
    caption += ". The thick line is the critical path."
    caption += " Only its end and what is next to that are shown." * (not shown.is_whole)
    yield Chart("Dependencies", caption, figures.dependencies.arcs(shown))


def job_table(
    jobs: Mapping[str, Job],
    graph: Graph,
    spans: Mapping[str, Span],
    leading: Sequence[str],
    columns: Mapping[str, Callable[[str], str]],
    caption: str = "",
) -> Table:
    """Every job: the `leading` ones, and then the rest by process."""
    by_process = sorted(jobs, key=lambda name: jobs[name].process or "")
    charted = sorted(leading[:MOST_LEADING], key=lambda name: spans.get(name, (math.inf, 0)))
    names = list(dict.fromkeys([*charted, *leading, *by_process]))
    cells = {"job": names}
    if any(job.process for job in jobs.values()):
        cells["process"] = [jobs[name].process or "" for name in names]
    cells |= {header: [*map(cell, names)] for header, cell in columns.items()}
    rows = list(zip(*cells.values(), strict=True))
    return Table(
        "Every job", [*cells], rows, caption=caption, spans=spans_of(names, spans), graph=graph
    )


def spans_of(names: Sequence[str], spans: Mapping[str, Span]) -> list[Span | None]:
    """To a hundredth of a second, which keeps a report small."""
    return [it and (round(it[0], 2), round(it[1], 2)) for it in map(spans.get, names)]


def time_column(
    day: Day, spans: Mapping[str, Span], side: int, text: Callable[[Day, float], str] = when
) -> Callable[[str], str]:
    """Each job's start (0) or end (1)."""
    clock = cache(partial(text, day))
    return lambda name: clock(spans[name][side]) if name in spans else ""
