"""A night before and after a change."""

from collections.abc import Iterator, Sequence

from restart_dask.analysis.what_if import SlaChange, SlaFigures, WhatIf
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.views import figures
from restart_dask.views.charts.comparison import AFTER, BEFORE, ComparisonChart
from restart_dask.views.charts.gantt import MOST_JOBS, Line
from restart_dask.views.charts.slas import MOST_SLAS, margin, sla_label
from restart_dask.views.commands.forecast import blocked_jobs, ending, verdict, warnings
from restart_dask.views.commands.shared import (
    job_table,
    night_chart,
    sla_chart,
    time_column,
)
from restart_dask.views.document import (
    Chart,
    Document,
    InReport,
    Table,
)
from restart_dask.views.words import chance, counted, roughly, when

_MOST_CHANGES = 5


def document(what_if: WhatIf) -> Document:
    day, delay = what_if.after.problem.day, what_if.delay
    both = ComparisonChart.of(what_if.before, what_if.after)
    moves = f"{roughly(abs(delay))} {'later' if delay > 0 else 'earlier'}"
    scenario = _scenario(what_if.changes) or "nothing changes"
    return Document(
        answer=ending(
            what_if.after,
            f", {moves if abs(delay) > ON_TIME_WITHIN else 'as it does now'}",
            "would end",
        ),
        caveats=warnings(what_if.after),
        remarks=[f"The scenario: {scenario}.", *verdict(what_if.after)],
        parts=[
            blocked_jobs(what_if.after),
            _ends(what_if),
            InReport(lambda: charts(both) if both.jobs else ()),
            _slas(what_if),
            _path(what_if),
            InReport(lambda: [jobs(both)]),
        ],
        notes=what_if.notes,
        question=f"What-if for {day.date}",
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
    varies = bool(what_if.before.simulated or what_if.after.simulated)

    def cell(side: SlaFigures | None) -> str:
        if side is None:
            return "none"
        if side.blocked:
            return "blocked"
        return chance(side.chance) if varies else margin(side.late_by)

    rows = [
        [sla_label(what_if.after.problem.day, it.sla), cell(it.before), cell(it.after)]
        for it in sorted(what_if.slas, key=_how_much_it_moves, reverse=True)
    ]
    title = "Chance of each SLA" if varies else "SLAs"
    is_charted = len(rows) <= MOST_SLAS and all(it.after for it in what_if.slas)
    return Table(title, ["SLA", "Before", "After"], rows, is_charted=is_charted)


def _how_much_it_moves(change: SlaChange) -> tuple[float, float]:
    if change.before is None or change.after is None:
        return 1, 0
    before, after = change.before, change.after
    return abs(after.chance - before.chance), abs(after.late_by - before.late_by)


def _path(what_if: WhatIf) -> Table:
    problem, before = what_if.after.problem, set(what_if.before.critical_path)
    rows = [
        [
            problem.instances.labels[node],
            *(when(problem.day, it[node]) for it in what_if.after.times),
        ]
        for node in what_if.after.critical_nodes
        if problem.graph.names[node] not in before
    ]
    return Table("Newly on the critical path", ["Job", "Start", "End"], rows, most=8)


def charts(both: ComparisonChart, lines: Sequence[Line] = ()) -> Iterator[Chart]:
    """Before and after."""
    before, after = both.before.forecast, both.after.forecast
    sides = {
        style: side.simulated.outcome.end
        for style, side in ((BEFORE, before), (AFTER, after))
        if side.simulated and side.simulated.outcome.unfinished_chance < 1
    }
    if sides:
        caption = "The end of the last job, on the same simulated nights before and after."
        yield Chart(
            "When it ends", caption, figures.ends.end_distribution(both.after.day, sides, lines)
        )
    yield from sla_chart(both.slas, after.confidence if both.after.has_chances else None)
    caption = "The typical night. On the right is how far each end moves."
    yield night_chart(both.gantt(lines), "Before and after", caption)
    if (count := len(both.after.spans)) > MOST_JOBS:
        caption = "Each dot is a job at its typical end, at the same height in both bands."
        most = figures.ends.MOST_DOTS
        caption += f" About {most:,} of {count:,} are shown." * (count > most)
        yield Chart("How the ends move", caption, figures.ends.job_ends(both, lines))


def jobs(both: ComparisonChart) -> Table:
    columns = {
        "end before": time_column(both.before.day, both.before.spans, 1),
        "end after": time_column(both.after.day, both.after.spans, 1),
        "moves by": both.shift,
    }
    return job_table(
        both.jobs, both.after.forecast.batch.graph, both.after.spans, both.leading, columns
    )
