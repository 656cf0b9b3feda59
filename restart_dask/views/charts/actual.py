"""A night as it went or is going, as the rows of a Gantt chart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from restart_dask.model.clock import Day
from restart_dask.model.graph import Graph
from restart_dask.model.job import Job
from restart_dask.model.units import format_duration
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.gantt import (
    BUSY,
    CRITICAL,
    FAILED,
    KILLED,
    RUNNING,
    SUCCEEDED,
    TO_COME,
    Bar,
    Gantt,
    Line,
    Row,
    RowSelection,
    Span,
)
from restart_dask.views.charts.slas import Key, SlaRow, at_risk, by_owner, with_slas
from restart_dask.views.words import clock_time

MOST_TRIES = 20
"""In a row. The last are shown."""


@dataclass(frozen=True, kw_only=True)
class ActualChart:
    day: Day
    jobs: Mapping[str, Job]
    graph: Graph
    tries: Mapping[str, Sequence[Bar]]
    """Of each job that has any."""
    path: Sequence[str] = ()
    slas: Sequence[SlaRow] = ()
    notes: Mapping[str, str] = field(default_factory=dict)
    """What to say of a job in place of its end."""
    expected: ForecastChart | None = None
    to_come: Mapping[str, Span] = field(default_factory=dict)
    """When the jobs that have not begun are expected to run."""
    lines: Sequence[Line] = ()

    @cached_property
    def spans(self) -> dict[str, Span]:
        return {name: (own[0].start, own[-1].end) for name, own in self.tries.items()}

    @cached_property
    def leading(self) -> list[str]:
        """The jobs that matter most, in an order that leaves a chart room for each kind."""
        last = {name: own[-1].style for name, own in self.tries.items()}
        failed = [name for name, style in last.items() if style in (FAILED, KILLED)]
        running = [name for name, style in last.items() if style == RUNNING]
        repeated = [name for name, own in self.tries.items() if len(own) > 1]
        path = sorted(self.path, key=lambda name: self.spans[name][0] - self.spans[name][1])
        urgent = failed + at_risk(self.slas, "job")
        return list(
            dict.fromkeys([*urgent[:8], *running, *self.path[-1:], *path, *urgent, *repeated])
        )

    @cached_property
    def rows(self) -> RowSelection:
        layers = {TO_COME: self.to_come, BUSY: self.spans}
        return RowSelection(self.jobs, layers, self._job_row, self._process_row)

    def gantt(self, heading: str, also: Sequence[str] = ()) -> Gantt:
        rows = self.rows.select(heading, [*self.leading, *also], at_risk(self.slas, "process"))
        return Gantt(self.day, rows, self.lines)

    def _job_row(self, name: str) -> Row:
        tries = self.tries.get(name, [])
        facts = [
            f"Try {number}, from {clock_time(self.day, start)}: "
            f"{format_duration(end - start)}, {style.meaning.lower()}"
            for number, (start, end, style) in enumerate(tries, 1)
        ]
        bars = [
            bar._replace(style=CRITICAL)
            if bar.style == SUCCEEDED and name in self._critical
            else bar
            for bar in tries[-MOST_TRIES:]
        ]
        bars += [Bar(*self.to_come[name], TO_COME)] if name in self.to_come else []
        note = self.notes.get(name) or (clock_time(self.day, tries[-1].end) if tries else "not run")
        row = Row(name, bars, note + f" (try {len(tries)})" * (len(tries) > 1))
        return self._with_slas(row.with_facts(*facts[-MOST_TRIES:]), "job")

    def _process_row(self, row: Row) -> Row:
        return self._with_slas(row, "process")

    def _with_slas(self, row: Row, owner: str) -> Row:
        row = self.expected.with_range(row, owner) if self.expected else row
        return with_slas(row, self._owned.get((owner, row.name), []))

    @cached_property
    def _critical(self) -> frozenset[str]:
        return frozenset(self.path)

    @cached_property
    def _owned(self) -> Mapping[Key, Sequence[SlaRow]]:
        return by_owner(self.slas)
