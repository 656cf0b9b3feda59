from rich.console import Group, RenderableType

from restart_dask.analysis.what_if import SlaChange, Standing, WhatIf
from restart_dask.model.units import format_duration
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.views.terminal.forecast import margin, promised, verdict, when
from restart_dask.views.terminal.layout import answer, line, table
from restart_dask.views.words import chance


def render(what_if: WhatIf) -> RenderableType:
    day, delay = what_if.after.timeline.day, what_if.delay
    moves = f"{format_duration(abs(delay))} {'later' if delay > 0 else 'earlier'}"
    return Group(
        answer(
            f"The batch of {day.date} would end at {when(day, what_if.after.end)}, "
            f"{moves if abs(delay) > ON_TIME_WITHIN else 'as it does now'}."
        ),
        *map(line, verdict(what_if.after)),
        _ends(what_if),
        _slas(what_if),
        _path(what_if),
    )


def _ends(what_if: WhatIf) -> RenderableType:
    sides = what_if.before, what_if.after
    rows = [["Typical night", *(when(it.timeline.day, it.end) for it in sides)]]
    for share in what_if.after.end_quantiles if any(it.odds for it in sides) else ():
        ends = (when(it.timeline.day, it.end_quantiles[share]) for it in sides)
        rows.append([f"{share:.0%} of nights by", *ends])
    return table("End", ["", "Before", "After"], rows)


def _slas(what_if: WhatIf) -> RenderableType:
    varies = bool(what_if.before.odds or what_if.after.odds)

    def cell(standing: Standing | None) -> str:
        if standing is None:
            return "none"
        return chance(standing.chance) if varies else margin(standing.late_by)

    rows = [
        [promised(what_if.after.timeline.day, it.promise), cell(it.before), cell(it.after)]
        for it in sorted(what_if.slas, key=_how_much_it_moves, reverse=True)
    ]
    return table("Chance of each SLA" if varies else "SLAs", ["SLA", "Before", "After"], rows)


def _how_much_it_moves(change: SlaChange) -> tuple[float, float]:
    if change.before is None or change.after is None:
        return 1, 0
    before, after = change.before, change.after
    return abs(after.chance - before.chance), abs(after.late_by - before.late_by)


def _path(what_if: WhatIf) -> RenderableType:
    timeline, before = what_if.after.timeline, set(what_if.before.critical_path)
    rows = [
        [name, *(when(timeline.day, it[timeline.graph.node[name]]) for it in what_if.after.times)]
        for name in what_if.after.critical_path
        if name not in before
    ]
    return table("Newly on the critical path", ["Job", "Start", "End"], rows, most=8)
