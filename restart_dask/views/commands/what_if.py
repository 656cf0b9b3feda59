"""A night before and after a change."""

from collections.abc import Iterator, Sequence

from restart_dask.analysis.what_if import WhatIf
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.views import figures
from restart_dask.views.charts.comparison import AFTER, BEFORE, ComparisonChart, compared_slas
from restart_dask.views.charts.night import MOST_JOBS
from restart_dask.views.charts.slas import MOST_SLAS, forecast_slas
from restart_dask.views.commands import forecast
from restart_dask.views.commands.shared import gantt_chart, job_table, sla_chart, time_column
from restart_dask.views.document import Chart, Document, InReport, ReportPart, Table
from restart_dask.views.words import counted, roughly, when

_MOST_CHANGES = 5


def document(what_if: WhatIf) -> Document:
    after, delay = what_if.after, what_if.delay
    moves = f"{roughly(abs(delay))} {'later' if delay > 0 else 'earlier'}"
    moves = moves if abs(delay) > ON_TIME_WITHIN else "as it does now"
    scenario = _scenario(what_if.changes) or "nothing changes"
    return Document(
        answer=forecast.ending(after, f", {moves}", "would end"),
        caveats=forecast.warnings(after),
        remarks=[f"The scenario: {scenario}.", *forecast.verdict(after)],
        parts=[
            forecast.blocked_jobs(after),
            _ends(what_if),
            InReport(lambda: before_and_after(ComparisonChart(what_if.before, after))),
            _slas(what_if),
            _path(what_if),
        ],
        notes=what_if.notes,
        question=f"What-if for {after.problem.day.date}",
    )


def _scenario(changes: Sequence[str]) -> str:
    more = len(changes) - _MOST_CHANGES
    return "; ".join(changes[:_MOST_CHANGES]) + f"; and {counted(more, 'more change')}" * (more > 0)


def _ends(what_if: WhatIf) -> Table:
    sides = what_if.before, what_if.after
    rows = [["Typical night", *(when(it.problem.day, it.end) for it in sides)]]
    for share in what_if.after.end_quantiles if any(it.simulated for it in sides) else ():
        ends = (when(it.problem.day, it.end_quantiles[share]) for it in sides)
        rows.append([f"{share:.0%} of nights by", *ends])
    return Table("End", ["", "Before", "After"], rows)


def _slas(what_if: WhatIf) -> Table:
    sides = what_if.before, what_if.after
    varies = any(it.simulated for it in sides)
    slas, gone = compared_slas(*(forecast_slas(it, as_chances=varies) for it in sides))
    rows = [(it.text, it.note, "none") for it in gone]
    rows += [(it.text, it.before.note if it.before else "none", it.note) for it in slas]
    title = "Chance of each SLA" if varies else "SLAs"
    is_charted = len(rows) <= MOST_SLAS and not gone
    return Table(title, ["SLA", "Before", "After"], rows, is_charted=is_charted)


def _path(what_if: WhatIf) -> Table:
    after, before = what_if.after, set(what_if.before.critical_path)
    nodes = [it for it in after.critical_nodes if after.problem.graph.names[it] not in before]
    rows = forecast.node_rows(after, nodes, headers := ("Job", "Start", "End"))
    return Table("Newly on the critical path", headers, rows, most=8)


def before_and_after(both: ComparisonChart) -> Iterator[ReportPart]:
    if not both.jobs:
        return
    before, after = both.before.forecast, both.after.forecast
    sides = {
        style: side.simulated.outcome.end
        for style, side in ((BEFORE, before), (AFTER, after))
        if side.simulated and side.simulated.outcome.unfinished_chance < 1
    }
    if sides:
        caption = "The end of the last job, on the same simulated nights before and after."
        figure = figures.ends.end_distribution(both.day, sides, both.deadlines)
        yield Chart("When it ends", caption, figure)
    yield from sla_chart(both.slas, after.confidence if both.after.has_chances else None)
    caption = "The typical night. On the right is how far each end moves."
    yield gantt_chart(both, "Before and after", caption)
    if (count := len(both.spans)) > MOST_JOBS:
        caption = "Each dot is a job at its typical end, at the same height in both bands."
        most = figures.ends.MOST_DOTS
        caption += f" About {most:,} of {count:,} are shown." * (count > most)
        yield Chart("How the ends move", caption, figures.ends.job_ends(both))
    ends = {"end before": time_column(both.before, 1), "end after": time_column(both.after, 1)}
    yield job_table(both, ends | {"moves by": both.shift})
