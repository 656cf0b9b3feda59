"""A night as it went or is going, as the rows of a Gantt chart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from restart_dask.model.clock import Day
from restart_dask.model.graph import Graph
from restart_dask.model.job import Job
from restart_dask.model.units import format_duration
from restart_dask.views.charts import rows
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.night import NightChart
from restart_dask.views.charts.rows import Bar, Line, Row, Span
from restart_dask.views.charts.slas import SlaRow
from restart_dask.views.words import clock_time

MOST_TRIES = 20
"""In a row. The last are shown."""
TRY_STYLES = {
    **dict.fromkeys(("running", "stuck"), rows.RUNNING),
    **dict.fromkeys(("killed", "timeout", "restarted", "stopped", "aborted"), rows.KILLED),
    **dict.fromkeys(("failed", "lost"), rows.FAILED),
    **dict.fromkeys(("success", "skipped"), rows.SUCCEEDED),
}
"""By the status of a try, in a history or in a run."""


@dataclass(kw_only=True)
class ActualChart(NightChart):
    day: Day
    jobs: Mapping[str, Job]
    graph: Graph
    tries: Mapping[str, Sequence[Bar]]
    """Of each job that has any."""
    slas: Sequence[SlaRow]
    notes: Mapping[str, str]
    """What to say of a job in place of its end."""
    expected: ForecastChart | None
    path: Sequence[str] = ()
    to_come: Mapping[str, Span] = field(default_factory=dict)
    """When the jobs that have not begun are expected to run."""
    leading: Sequence[str] = ()
    """Jobs to show after those that are in trouble, running or critical."""
    heading: str = "Critical or in trouble"
    lines: Sequence[Line] = ()

    def __post_init__(self) -> None:
        ran = {name: (own[0].start, own[-1].end) for name, own in self.tries.items()}
        self.spans = {**self.to_come, **ran}
        self.layers = {rows.TO_COME: self.to_come, rows.BUSY: ran}
        last = {name: own[-1].style for name, own in self.tries.items()}
        failed = [name for name, style in last.items() if style in (rows.FAILED, rows.KILLED)]
        running = [name for name, style in last.items() if style == rows.RUNNING]
        repeated = [name for name, own in self.tries.items() if len(own) > 1]
        tried = filter(ran.__contains__, self.path)  # A milestone has no try.
        path = [*self.path[-1:], *sorted(tried, key=lambda it: ran[it][0] - ran[it][1])]
        urgent = failed + self.at_risk("job")
        ranked = [*urgent[:8], *running, *path, *urgent, *repeated, *self.leading]
        self.leading = [*dict.fromkeys(ranked)]

    def likely_end(self, name: str, owner: str = "job") -> Span | None:
        return self.expected.likely_end(name, owner) if self.expected else None

    def _job_row(self, name: str) -> Row:
        tries = self.tries.get(name, [])
        facts = [
            f"Try {number}, from {clock_time(self.day, start)}: "
            f"{format_duration(end - start)}, {style.meaning.lower()}"
            for number, (start, end, style) in enumerate(tries, 1)
        ]
        styles = {rows.SUCCEEDED: rows.CRITICAL} if name in self.path else {}
        bars = [it._replace(style=styles.get(it.style, it.style)) for it in tries[-MOST_TRIES:]]
        bars += [Bar(*self.to_come[name], rows.TO_COME)] if name in self.to_come else []
        untried = "milestone" if self.jobs[name].runtime == 0 else "not run"
        note = self.notes.get(name) or (clock_time(self.day, tries[-1].end) if tries else untried)
        row = Row(name, bars, note + f" (try {len(tries)})" * (len(tries) > 1))
        return row.with_facts(*facts[-MOST_TRIES:])
