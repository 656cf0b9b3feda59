"""A night as the rows of a Gantt chart, of which there are a pageful however large the batch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from restart_dask.model.clock import Day
from restart_dask.model.graph import Graph
from restart_dask.model.job import Job
from restart_dask.views.charts.rows import Bar, BarStyle, Line, Row, Span, busy_periods
from restart_dask.views.charts.slas import SlaRow, with_slas
from restart_dask.views.words import counted, when

MOST_JOBS = 36
"""In a batch that is shown whole."""
MOST_LEADING = 24
MOST_PROCESSES = 20


class NightChart(ABC):
    """A small batch whole; of a large one, the jobs that matter most and then its processes."""

    day: Day
    jobs: Mapping[str, Job]
    graph: Graph
    path: Sequence[str]
    """The critical path."""
    spans: Mapping[str, Span]
    """The start and end of each job that has any."""
    layers: Mapping[BarStyle, Mapping[str, Span]]
    """The spans that make up the row of a process, by kind of bar."""
    slas: Sequence[SlaRow]
    leading: Sequence[str]
    """The jobs that matter most, in an order that leaves a chart room for each kind."""
    heading: str
    """What the `leading` jobs are."""
    lines: Sequence[Line]

    @abstractmethod
    def _job_row(self, name: str) -> Row: ...

    def _process_note(self, row: Row) -> str:
        return row.note

    def likely_end(self, name: str, owner: str = "job") -> Span | None:
        """P5 and P95 of the end of a job or a process, where they are known and differ."""
        return None

    def at_risk(self, owner: str) -> list[str]:
        """The jobs, or the processes, that have an SLA at risk."""
        risky = (sla.constraint for sla in self.slas if sla.at_risk)
        return [sla.name for sla in risky if sla.owner == owner]

    def rows(self) -> list[Row]:
        if len(self.jobs) <= MOST_JOBS:
            return self._job_rows(self.jobs) + (self._process_rows() if any(self.members) else [])
        count = len(self.leading)
        heading = self.heading + f": {MOST_LEADING} of {count:,}" * (count > MOST_LEADING)
        first = [Row(heading, is_heading=True), *self._job_rows(self.leading[:MOST_LEADING])]
        loose = [self.process("")] if "" in self.members else []
        return (first if count else []) + self._process_rows() + loose

    def job(self, name: str) -> Row:
        return self._annotated(self._job_row(name), "job")

    def process(self, name: str) -> Row:
        if not name:
            title = "Jobs in no process" if len(self.members) > 1 else "All jobs"
            return self._group(title, self.members[name])
        row = self._group(name, self.members[name])
        return self._annotated(row._replace(note=self._process_note(row)), "process")

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """The jobs of each process, and under ``""`` those of none."""
        members: dict[str, list[str]] = {}
        for name, job in self.jobs.items():
            members.setdefault(job.process or "", []).append(name)
        return members

    def _annotated(self, row: Row, owner: str) -> Row:
        """The row of a job or a process, with the range of its end and its SLAs."""
        if ends := self.likely_end(row.name, owner):
            low, high = (when(self.day, it) for it in ends)
            row = row._replace(likely_end=ends).with_facts(f"End, P5 to P95: {low} to {high}")
        named = (sla for sla in self.slas if sla.constraint.name == row.name)
        own = [sla for sla in named if sla.constraint.owner == owner]
        return with_slas(row._replace(subject=f"{owner} {row.name}"), own)

    def _job_rows(self, names: Iterable[str]) -> list[Row]:
        in_turn = sorted(names, key=lambda name: self.spans.get(name, (np.inf, np.inf)))
        return [*map(self.job, in_turn)]

    def _process_rows(self) -> list[Row]:
        """Those at risk and those that end last, and one row for all the others."""
        ends = {
            process: max((self.spans[it][1] for it in jobs if it in self.spans), default=np.inf)
            for process, jobs in self.members.items()
            if process
        }
        latest = sorted(ends, key=ends.__getitem__, reverse=True)
        ranked = [it for it in dict.fromkeys([*self.at_risk("process"), *latest]) if it in ends]
        rows = [*map(self.process, sorted(ranked[:MOST_PROCESSES], key=ends.__getitem__))]
        if others := ranked[MOST_PROCESSES:]:
            title = counted(len(others), "other process", "other processes")
            rows.append(self._group(title, [job for it in others for job in self.members[it]]))
        return [Row("By process", is_heading=True), *rows]

    def _group(self, title: str, names: Sequence[str]) -> Row:
        bars = [
            Bar(*period, style)
            for style, spans in self.layers.items()
            for period in busy_periods([spans[name] for name in names if name in spans])
        ]
        size = counted(len(names), "job")
        return Row(title, bars, note=size, facts=size)
