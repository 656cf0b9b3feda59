"""Two forecasts of a night, before and after a change."""

from collections.abc import Sequence

from restart_dask.analysis.forecast import Forecast
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.night import NightChart
from restart_dask.views.charts.rows import Bar, BarStyle, Line, Row
from restart_dask.views.charts.slas import SlaRow
from restart_dask.views.colours import BLUE, GREY, ORANGE
from restart_dask.views.words import roughly, signed, when

BEFORE = BarStyle("Before", GREY, -0.38, -0.1)
AFTER = BarStyle("After", BLUE, -0.06, 0.34)
CHANGED = AFTER._replace(meaning="After, changed job", colour=ORANGE)


class ComparisonChart(NightChart):
    heading = "Changed or critical"

    def __init__(self, before: Forecast, after: Forecast, deadlines: Sequence[Line] = ()) -> None:
        varies = bool(before.simulated or after.simulated)
        old, new = (ForecastChart(it, as_chances=varies) for it in (before, after))
        self.before, self.after, self.deadlines = old, new, deadlines
        self.day, self.graph, self.path, self.spans = new.day, new.graph, new.path, new.spans
        self.jobs, self.lines = {**old.jobs, **new.jobs}, [*new.lines, *deadlines]
        self.layers = {BEFORE: old.spans, AFTER: new.spans}
        self.slas, _ = compared_slas(old.slas, new.slas)
        self.changed = {name for name in self.jobs if old.jobs.get(name) != new.jobs.get(name)}
        """The jobs that were added, removed or altered."""
        changed = sorted(sorted(self.changed), key=self._change, reverse=True)
        critical = sorted([*new.leading, *old.leading], key=lambda name: not self.shift(name))
        self.leading = [*dict.fromkeys([*changed[:12], *critical[:12], *changed, *critical])]

    def shift(self, name: str) -> str:
        """How much later a job ends."""
        old, new = self.before.spans.get(name), self.after.spans.get(name)
        if old and new:
            return signed(new[1] - old[1], roughly)
        return "added" if new else "does not end" if name in self.after.jobs else "removed"

    def _change(self, name: str) -> float:
        """By how much a job's run time differs."""
        (a, b), (c, d) = (it.spans.get(name, (0, 0)) for it in (self.before, self.after))
        return abs((d - c) - (b - a))

    def _job_row(self, name: str) -> Row:
        row = Row(name, note=self.shift(name))
        after = CHANGED if name in self.changed else AFTER
        for style, side in ((BEFORE, self.before), (after, self.after)):
            if span := side.spans.get(name):
                fact = "{}: {} to {}".format(style.meaning, *(when(side.day, it) for it in span))
                row = row._replace(bars=[*row.bars, Bar(*span, style)]).with_facts(fact)
        return row

    def _process_note(self, row: Row) -> str:
        ends = {bar.style: bar.end for bar in row.bars}
        return signed(ends[AFTER] - ends[BEFORE], roughly) if len(ends) == 2 else ""


def compared_slas(
    before: Sequence[SlaRow], after: Sequence[SlaRow]
) -> tuple[list[SlaRow], list[SlaRow]]:
    """The SLAs `after` a change, each knowing how it stood `before`; and those that are gone."""
    earlier = {sla.constraint[:3]: sla for sla in before}
    slas = [sla._replace(before=earlier.pop(sla.constraint[:3], None)) for sla in after]
    return sorted(slas, key=_moved_and_least_sure), [*earlier.values()]


def _moved_and_least_sure(sla: SlaRow) -> tuple[bool, float]:
    has_moved = sla.before is None or sla.before.value != sla.value
    return not has_moved, min(sla.value, (sla.before or sla).value)
