"""The rows of a Gantt chart, of which there are a pageful however large the batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from restart_dask.model.clock import Day
from restart_dask.model.job import Job
from restart_dask.views.colours import BLUE, GREY, INK, ORANGE, PALE, RED, SKY
from restart_dask.views.words import counted

MOST_JOBS = 36
"""In a batch that is shown whole."""
MOST_LEADING = 24
MOST_PROCESSES = 20
_FINEST_GAP = 1 / 300
"""Of a process's span. Shorter pauses would not show."""

Span = tuple[float, float]


class BarStyle(NamedTuple):
    """A kind of bar, and how far it reaches above and below the middle of its row."""

    meaning: str
    colour: str
    top: float = -0.3
    bottom: float = 0.3


BUSY = BarStyle("Process at work", GREY)
CRITICAL = BarStyle("Critical path", RED)
SUCCEEDED = BarStyle("Succeeded", SKY)
RUNNING = BarStyle("Running", BLUE)
KILLED = BarStyle("Killed", ORANGE)
FAILED = BarStyle("Failed or lost", INK)
NOT_RUN = BarStyle("Not run", GREY)
TO_COME = BarStyle("Still to come", PALE, -0.2, 0.2)


class Bar(NamedTuple):
    start: float
    end: float
    style: BarStyle


class SlaMark(NamedTuple):
    """The limit of an SLA."""

    time: float
    at_risk: bool


class Row(NamedTuple):
    name: str
    bars: Sequence[Bar] = ()
    note: str = ""
    facts: str = ""
    marks: Sequence[SlaMark] = ()
    likely_end: Span | None = None
    """P5 and P95."""
    is_heading: bool = False
    subject: str = ""
    """``job NAME`` or ``process NAME``."""

    def with_facts(self, *facts: str) -> "Row":
        return self._replace(facts="\n".join(filter(None, (self.facts, *facts))))


class Line(NamedTuple):
    time: float
    meaning: str


class Gantt(NamedTuple):
    day: Day
    rows: Sequence[Row]
    lines: Sequence[Line] = ()


@dataclass(frozen=True)
class RowSelection:
    """A small batch whole; of a large one, the jobs that matter most and then its processes."""

    jobs: Mapping[str, Job]
    layers: Mapping[BarStyle, Mapping[str, Span]]
    """The start and end of each job that has any, by kind of bar. Later kinds set the order."""
    job_row: Callable[[str], Row]
    process_row: Callable[[Row], Row] = lambda row: row
    """Adds what else is known to the row of a process."""

    def select(self, heading: str, leading: Iterable[str], urgent: Iterable[str] = ()) -> list[Row]:
        """`leading` are jobs and `urgent` are processes, each with the most important first."""
        if len(self.jobs) <= MOST_JOBS:
            named = any(job.process for job in self.jobs.values())
            processes = self._process_rows(urgent, with_loose=False) if named else []
            return self._job_rows(self.jobs) + processes
        chosen = list(dict.fromkeys(leading))
        if len(chosen) > MOST_LEADING:
            heading += f": {MOST_LEADING} of {len(chosen):,}"
        first = [Row(heading, is_heading=True), *self._job_rows(chosen[:MOST_LEADING])]
        return (first if chosen else []) + self._process_rows(urgent, with_loose=True)

    def job(self, name: str) -> Row:
        return self.job_row(name)._replace(subject=f"job {name}")

    def process(self, name: str) -> Row:
        if not name:
            title = "Jobs in no process" if len(self.members) > 1 else "All jobs"
            return self._group(title, self.members[name])
        row = self.process_row(self._group(name, self.members[name]))
        return row._replace(subject=f"process {name}")

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """The jobs of each process, and under ``""`` those of none."""
        members: dict[str, list[str]] = {}
        for name, job in self.jobs.items():
            members.setdefault(job.process or "", []).append(name)
        return members

    @cached_property
    def _spans(self) -> Mapping[str, Span]:
        return {name: span for layer in self.layers.values() for name, span in layer.items()}

    def _job_rows(self, names: Iterable[str]) -> list[Row]:
        in_turn = sorted(names, key=lambda name: self._spans.get(name, (np.inf, np.inf)))
        return [*map(self.job, in_turn)]

    def _process_rows(self, urgent: Iterable[str], *, with_loose: bool) -> list[Row]:
        members = {process: jobs for process, jobs in self.members.items() if process}
        latest = sorted(members, key=lambda process: -self._last_end(members[process]))
        ranked = [process for process in dict.fromkeys([*urgent, *latest]) if process in members]
        shown = sorted(ranked[:MOST_PROCESSES], key=lambda it: self._last_end(members[it]))
        rows = [*map(self.process, shown)]
        if others := ranked[MOST_PROCESSES:]:
            names = [name for process in others for name in members[process]]
            rows.append(
                self._group(counted(len(others), "other process", "other processes"), names)
            )
        if with_loose and "" in self.members:
            rows.append(self.process(""))
        return [Row("By process", is_heading=True), *rows]

    def _last_end(self, names: Iterable[str]) -> float:
        return max((self._spans[name][1] for name in names if name in self._spans), default=np.inf)

    def _group(self, title: str, names: Sequence[str]) -> Row:
        bars = [
            Bar(*period, style)
            for style, spans in self.layers.items()
            for period in busy_periods([spans[name] for name in names if name in spans])
        ]
        size = counted(len(names), "job")
        return Row(title, bars, note=size, facts=size)


def busy_periods(spans: Sequence[Span]) -> list[Span]:
    """The times at which at least one of some jobs runs.

    >>> busy_periods([(0, 5), (8, 9), (1, 2), (4, 6)])
    [(0.0, 6.0), (8.0, 9.0)]
    """
    if not spans:
        return []
    start, end = np.array(sorted(spans), float).T
    reach = np.maximum.accumulate(end)
    pauses = np.flatnonzero(start[1:] - reach[:-1] > _FINEST_GAP * (reach[-1] - start[0]))
    starts, ends = start[np.append(0, pauses + 1)], reach[np.append(pauses, -1)]
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
