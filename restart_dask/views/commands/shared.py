"""The parts that several documents have."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

from restart_dask.model.clock import Day
from restart_dask.model.graph import Graph
from restart_dask.model.job import Job
from restart_dask.views import figures
from restart_dask.views.charts.gantt import MOST_LEADING, BarStyle, Gantt, Span
from restart_dask.views.charts.slas import MOST_SLAS, SlaRow
from restart_dask.views.document import Chart, Fact, Table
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
    parts = (caption, zone, "Point at a row for more, and drag to zoom.")
    return Chart(title, " ".join(filter(None, parts)), figures.gantt.gantt(chart))


def graph_chart(
    graph: Graph, path: Sequence[str], describe: Callable[[str], tuple[BarStyle, str]]
) -> Iterator[Chart]:
    excerpt = figures.dependencies.Excerpt.of(graph, path)
    if excerpt.edges:
        caption = "Each job waits for those above it. The thick line is the critical path."
        if len(excerpt.nodes) < len(graph):
            caption += " Only its last jobs and their neighbours are shown."
        yield Chart(
            "Dependencies",
            caption,
            figures.dependencies.dependencies(graph, excerpt, path, describe),
        )


def job_table(
    jobs: Mapping[str, Job],
    spans: Mapping[str, Span],
    leading: Sequence[str],
    columns: Mapping[str, Callable[[str], str]],
) -> Table:
    """Every job: the `leading` ones, and then the rest by process."""
    by_process = sorted(jobs, key=lambda name: jobs[name].process or "")
    charted = sorted(leading[:MOST_LEADING], key=lambda name: spans.get(name, (math.inf, 0)))
    names = list(dict.fromkeys([*charted, *leading, *by_process]))
    cells = {"job": names}
    if any(job.process for job in jobs.values()):
        cells["process"] = [jobs[name].process or "" for name in names]
    cells |= {header: [*map(cell, names)] for header, cell in columns.items()}
    first = min((start for start, _ in spans.values()), default=0)
    length = max((end for _, end in spans.values()), default=0) - first or 1

    def placed(span: Span | None) -> tuple[int, int] | None:
        return span and (
            int(1000 * (span[0] - first) / length),
            int(1000 * (span[1] - first) / length),
        )

    rows = list(zip(*cells.values(), strict=True))
    return Table("Every job", [*cells], rows, spans=[placed(spans.get(name)) for name in names])


def time_column(
    day: Day, spans: Mapping[str, Span], side: int, text: Callable[[Day, float], str] = when
) -> Callable[[str], str]:
    """Each job's start (0) or end (1)."""
    clock = cache(partial(text, day))
    return lambda name: clock(spans[name][side]) if name in spans else ""


def broken_fact(slas: Sequence[SlaRow]) -> Iterator[Fact]:
    if slas:
        broken = sum(sla.at_risk for sla in slas)
        yield Fact("SLAs broken", f"{broken:,} of {len(slas):,}", is_warning=broken > 0)
