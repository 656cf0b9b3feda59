from collections.abc import Iterator, Sequence

from restart_dask.analysis.what_if import WhatIf
from restart_dask.views.charts.compared import AFTER, BEFORE, Compared
from restart_dask.views.charts.schedule import MOST_JOBS, Line
from restart_dask.views.figures.ends import MOST_DOTS, end_distribution, job_ends
from restart_dask.views.report.parts import Chart, Part, Table, Tile, Tiles
from restart_dask.views.report.shared import job_table, night_chart, sla_chart, time_column
from restart_dask.views.terminal.forecast import when
from restart_dask.views.words import signed


def parts(what_if: WhatIf, tables: Sequence[Table]) -> Iterator[Part]:
    both = Compared.of(what_if.before, what_if.after)
    yield Tiles([*_tiles(what_if), *sla_tile(both), Tile("Jobs changed", f"{len(both.changed):,}")])
    yield from charts(both) if both.jobs else ()
    yield from tables
    yield jobs(both)


def _tiles(what_if: WhatIf) -> Iterator[Tile]:
    day, before, after = what_if.after.timeline.day, what_if.before, what_if.after
    ends = {"Typical end": (before.end, after.end)}
    if before.odds or after.odds:
        ends["95% of nights end by"] = before.end_quantiles[0.95], after.end_quantiles[0.95]
    for title, (old, new) in ends.items():
        yield Tile(
            title, when(day, new), f"was {when(day, old)}" if signed(new - old) else "as before"
        )


def sla_tile(both: Compared) -> Iterator[Tile]:
    if both.slas:
        old, new = (len(it.forecast.at_risk) for it in (both.before, both.after))
        yield Tile(
            "SLAs at risk" if both.after.has_chances else "SLAs broken",
            f"{new:,} of {len(both.slas):,}",
            f"was {old:,}",
            is_warning=new > 0,
        )


def charts(both: Compared, lines: Sequence[Line] = ()) -> Iterator[Chart]:
    """Before and after."""
    before, after = both.before.forecast, both.after.forecast
    sides = {
        look: side.odds.outcome.end
        for look, side in ((BEFORE, before), (AFTER, after))
        if side.odds and side.odds.outcome.unfinished_chance < 1
    }
    if sides:
        caption = "The end of the last job, on the same simulated nights before and after."
        yield Chart("When it ends", caption, end_distribution(both.after.day, sides, lines))
    yield from sla_chart(both.slas, after.confidence if both.after.has_chances else None)
    caption = "The typical night. On the right is how far each end moves."
    yield night_chart(both.schedule(lines), "Before and after", caption)
    if (count := len(both.after.spans)) > MOST_JOBS:
        caption = "Each dot is a job at its typical end, at the same height in both bands."
        caption += f" About {MOST_DOTS:,} of {count:,} are shown." * (count > MOST_DOTS)
        yield Chart("How the ends move", caption, job_ends(both, lines))


def jobs(both: Compared) -> Table:
    columns = {
        "end before": time_column(both.before.day, both.before.spans, 1),
        "end after": time_column(both.after.day, both.after.spans, 1),
        "moves by": both.shift,
    }
    return job_table(both.jobs, both.after.spans, both.leading, columns)
