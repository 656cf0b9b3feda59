"""The parts that several documents have."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

from restart_dask.model.clock import Day
from restart_dask.views import figures
from restart_dask.views.charts.actual import ActualChart
from restart_dask.views.charts.dependencies import dependencies
from restart_dask.views.charts.night import MOST_LEADING, NightChart
from restart_dask.views.charts.rows import Span
from restart_dask.views.charts.slas import MOST_SLAS, SlaRow
from restart_dask.views.document import Chart, ReportPart, Table
from restart_dask.views.words import clock_time, when

Columns = Mapping[str, Callable[[str], str]]
"""By header, what gives the cell of a job."""


def sla_chart(slas: Sequence[SlaRow], confidence: float | None = None) -> Iterator[Chart]:
    """Of chances, or without a `confidence` of the time to spare."""
    if not slas:
        return
    caption = "The time to spare. An SLA to the left of 0 is broken."
    if confidence is not None:
        caption = f"The chance that each is met. Below {confidence * 100:g}% it is at risk."
    caption += f" The first {MOST_SLAS} of {len(slas):,} are shown." * (len(slas) > MOST_SLAS)
    figure = figures.bars.sla_bars(slas[:MOST_SLAS], of_chances=confidence is not None)
    yield Chart("SLAs by risk", caption, figure)


def gantt_chart(night: NightChart, title: str = "The night", caption: str = "") -> Chart:
    zone = f"Times are in {night.day.clock.zone.key}." if night.day.clock.opens else ""
    parts = (caption, zone, "Click or tap a job to pick it.")
    return Chart(title, " ".join(filter(None, parts)), figures.gantt.gantt(night))


def graph_chart(night: NightChart) -> Iterator[Chart]:
    if not len(night.graph.predecessors.nodes):
        return
    shown = dependencies(night)
    caption = f"A line joins each {shown.of} to those above it that it waits for"
    caption += ", and a dashed line to those below" * any(a > b for a, b in shown.edges)
    caption += ". The thick line is the critical path."
    caption += " Only its end and what is next to that are shown." * (not shown.is_whole)
    yield Chart("Dependencies", caption, figures.dependencies.arcs(shown))


def job_table(night: NightChart, columns: Columns, caption: str = "") -> Table:
    """Every job: the leading ones, and then the rest by process."""
    jobs, spans = night.jobs, night.spans
    by_process = sorted(jobs, key=lambda name: jobs[name].process or "")
    charted = sorted(night.leading[:MOST_LEADING], key=lambda it: spans.get(it, (math.inf, 0)))
    names = list(dict.fromkeys([*charted, *night.leading, *by_process]))
    columns = {"job": str, "process": lambda name: jobs[name].process or "", **columns}
    rows = [*zip(*(map(cell, names) for cell in columns.values()), strict=True)]
    bars = spans_of(names, spans)
    return Table("Every job", [*columns], rows, caption=caption, spans=bars, graph=night.graph)


def past_night(night: ActualChart, columns: Columns) -> Iterator[ReportPart]:
    """The charts of a night that is over, and its jobs with these further `columns`."""
    yield gantt_chart(night)
    yield from sla_chart(sorted(night.slas, key=lambda sla: sla.value))
    own = {
        "tries": lambda name: str(len(night.tries.get(name, ()))),
        "start": time_column(night, 0, clock_time),
        "end": time_column(night, 1, clock_time),
    }
    yield job_table(night, {**columns, **own})
    yield from graph_chart(night)


def spans_of(names: Sequence[str], spans: Mapping[str, Span]) -> list[Span | None]:
    """To a hundredth of a second, which keeps a report small."""
    return [it and (round(it[0], 2), round(it[1], 2)) for it in map(spans.get, names)]


def time_column(
    night: NightChart, side: int, text: Callable[[Day, float], str] = when
) -> Callable[[str], str]:
    """Each job's start (0) or end (1)."""
    clock, spans = cache(partial(text, night.day)), night.spans
    return lambda name: clock(spans[name][side]) if name in spans else ""
