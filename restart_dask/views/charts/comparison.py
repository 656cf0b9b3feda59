"""Two forecasts of a night, before and after a change."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from restart_dask.analysis.forecast import Forecast
from restart_dask.model.job import Job
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.gantt import Bar, BarStyle, Gantt, Line, Row, RowSelection
from restart_dask.views.charts.slas import SlaRow, at_risk
from restart_dask.views.colours import BLUE, GREY, ORANGE
from restart_dask.views.words import roughly, signed, when

BEFORE = BarStyle("Before", GREY, -0.38, -0.1)
AFTER = BarStyle("After", BLUE, -0.06, 0.34)
CHANGED = AFTER._replace(meaning="After, changed job", colour=ORANGE)


@dataclass(frozen=True)
class ComparisonChart:
    before: ForecastChart
    after: ForecastChart

    @classmethod
    def of(cls, before: Forecast, after: Forecast) -> "ComparisonChart":
        varies = bool(before.simulated or after.simulated)
        return cls(ForecastChart(before, varies), ForecastChart(after, varies))

    @cached_property
    def jobs(self) -> dict[str, Job]:
        return {**self.before.jobs, **self.after.jobs}

    @cached_property
    def changed(self) -> dict[str, None]:
        """The jobs that were added, removed or altered; the largest change of run time first."""
        old, new = self.before.jobs, self.after.jobs
        names = [it for it in self.jobs if old.get(it) is not new.get(it)]
        names = [it for it in names if old.get(it) != new.get(it)]

        def change(name: str) -> float:
            (a, b), (c, d) = (it.spans.get(name, (0, 0)) for it in (self.before, self.after))
            return abs((d - c) - (b - a))

        return dict.fromkeys(sorted(names, key=change, reverse=True))

    @cached_property
    def leading(self) -> list[str]:
        """Changed jobs, and critical ones: first those that move."""
        changed = [*self.changed]
        critical = sorted(
            self.after.leading + self.before.leading, key=lambda it: not self.shift(it)
        )
        return list(dict.fromkeys([*changed[:12], *critical[:12], *changed, *critical]))

    @cached_property
    def slas(self) -> list[SlaRow]:
        """Those that move come first, and among them the least sure before or after."""
        earlier = {sla.constraint[:3]: sla for sla in self.before.slas}
        both = [
            sla._replace(before=old.value, note=" → ".join(dict.fromkeys((old.note, sla.note))))
            if (old := earlier.get(sla.constraint[:3]))
            else sla
            for sla in self.after.slas
        ]

        def rank(sla: SlaRow) -> tuple[bool, float]:
            return sla.value == sla.before, min(
                sla.value, sla.value if sla.before is None else sla.before
            )

        return sorted(both, key=rank)

    def gantt(self, lines: Sequence[Line] = ()) -> Gantt:
        layers = {BEFORE: self.before.spans, AFTER: self.after.spans}
        selection = RowSelection(self.jobs, layers, self._job_row, self._process_row)
        rows = selection.select("Changed or critical", self.leading, at_risk(self.slas, "process"))
        return Gantt(self.after.day, rows, [*self.after.lines, *lines])

    def shift(self, name: str) -> str:
        """How much later a job ends."""
        old, new = self.before.spans.get(name), self.after.spans.get(name)
        if old and new:
            return signed(new[1] - old[1], roughly)
        return "added" if new else "does not end" if name in self.after.jobs else "removed"

    def _job_row(self, name: str) -> Row:
        row = self.after.job_row(name) if name in self.after.jobs else Row(name)
        style = CHANGED if name in self.changed else AFTER
        bars = [Bar(*self.after.spans[name], style)] if name in self.after.spans else []
        if old := self.before.spans.get(name):
            bars.insert(0, Bar(*old, BEFORE))
            row = row.with_facts(
                "Before: {} to {}".format(*(when(self.before.day, it) for it in old))
            )
        return row._replace(bars=bars, note=self.shift(name), likely_end=None)

    def _process_row(self, row: Row) -> Row:
        ends = {bar.style: bar.end for bar in row.bars}
        note = signed(ends[AFTER] - ends[BEFORE], roughly) if len(ends) == 2 else ""
        return self.after.process_row(row)._replace(note=note, likely_end=None)
