"""A forecast as the rows of a Gantt chart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restart_dask.analysis.forecast import Forecast
from restart_dask.model.clock import Day
from restart_dask.model.job import Job
from restart_dask.model.units import format_duration
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.views.charts.gantt import (
    BUSY,
    Bar,
    BarStyle,
    Gantt,
    Line,
    Row,
    RowSelection,
    Span,
)
from restart_dask.views.charts.slas import Key, SlaRow, at_risk, by_owner, forecast_slas, with_slas
from restart_dask.views.colours import ORANGE, RED, SKY
from restart_dask.views.words import when

CRITICAL = BarStyle("Critical path", RED)
AT_RISK = BarStyle("Would break an SLA", ORANGE)
OTHER = BarStyle("Other job", SKY)

OFTEN = 0.2
"""The share of nights on which a job must be critical in order to lead a chart."""


@dataclass(frozen=True)
class ForecastChart:
    forecast: Forecast
    as_chances: bool = False
    """Whether it is compared with a forecast in which run times vary."""

    @property
    def day(self) -> Day:
        return self.forecast.problem.day

    @property
    def jobs(self) -> Mapping[str, Job]:
        return self.forecast.batch.jobs

    @property
    def has_chances(self) -> bool:
        return self.as_chances or self.forecast.simulated is not None

    @cached_property
    def slas(self) -> list[SlaRow]:
        return forecast_slas(self.forecast, as_chances=self.has_chances)

    @cached_property
    def spans(self) -> dict[str, Span]:
        """Of the jobs that finish, over all their instances."""
        times = (self.forecast.by_job[key].tolist() for key in ("start", "end"))
        jobs = zip(self.forecast.batch.jobs, *times, strict=True)
        return {name: (start, end) for name, start, end in jobs if end < UNFINISHED}

    @cached_property
    def leading(self) -> list[str]:
        """The jobs that matter most, in an order that leaves a chart room for each kind."""
        forecast, names = self.forecast, self.forecast.problem.graph.names
        risky = at_risk(self.slas, "job")
        path = [*forecast.critical_path[-1:], *self._longest_first(forecast.critical_path)]
        share = forecast.simulated.criticality if forecast.simulated else np.zeros(0)
        often = [names[it] for it in np.argsort(-share)[: np.count_nonzero(share >= OFTEN)]]
        to_sla = forecast.slack.to_sla
        late = [names[it] for it in np.argsort(to_sla)[: np.count_nonzero(to_sla < 0)]]
        return list(
            filter(None, dict.fromkeys([*risky[:8], *late[:4], *path, *risky, *late, *often]))
        )

    def gantt(self) -> Gantt:
        selection = RowSelection(self.jobs, {BUSY: self.spans}, self.job_row, self.process_row)
        rows = selection.rows("Critical or at risk", self.leading, at_risk(self.slas, "process"))
        return Gantt(self.day, rows, self.lines)

    @property
    def lines(self) -> list[Line]:
        now = self.forecast.problem.now
        return [] if now == -np.inf else [Line(now, f"As of {when(self.day, now)}")]

    def describe(self, name: str) -> tuple[BarStyle, str]:
        row = self.job_row(name)
        return self._style(name), row.facts

    def job_row(self, name: str) -> Row:
        if name not in self.spans:
            return self._with_chances(Row(name, note="never ends"), "job")
        node, simulated, (start, end) = self._node(name), self.forecast.simulated, self.spans[name]
        facts = [
            f"{when(self.day, start)} to {when(self.day, end)} ({format_duration(end - start)})",
            f"Slack: {format_duration(self.forecast.slack.to_end[node])}",
            *([f"Critical on {simulated.criticality[node]:.0%} of nights"] if simulated else []),
        ]
        row = Row(name, [Bar(start, end, self._style(name))], when(self.day, end), "\n".join(facts))
        return self._with_chances(row, "job")

    def process_row(self, row: Row) -> Row:
        note = when(self.day, row.bars[-1].end) if row.bars else ""
        return self._with_chances(row._replace(note=note), "process")

    def with_range(self, row: Row, owner: str) -> Row:
        """The row of a job or a process, with the times between which it is likely to end."""
        simulated, node = self.forecast.simulated, self.forecast.problem.graph.node.get(row.name)
        if simulated is None:
            return row
        of_job = None if node is None else simulated.end_quantiles[node]
        ends = of_job if owner == "job" else simulated.process_quantiles.get(row.name)
        if ends is None or not ends[0] < ends[-1] < UNFINISHED:
            return row
        low, _, high = ends.tolist()
        fact = f"Forecast end, P5 to P95: {when(self.day, low)} to {when(self.day, high)}"
        return row._replace(likely_end=(low, high)).with_facts(fact)

    def _with_chances(self, row: Row, owner: str) -> Row:
        return with_slas(self.with_range(row, owner), self._owned.get((owner, row.name), []))

    def _style(self, name: str) -> BarStyle:
        if name in self._critical:
            return CRITICAL
        return AT_RISK if self.forecast.slack.to_sla[self._node(name)] < 0 else OTHER

    def _longest_first(self, names: Iterable[str]) -> list[str]:
        length = self.forecast.times.end - self.forecast.times.start
        return sorted(names, key=lambda name: -length[self._node(name)])

    def _node(self, name: str) -> int:
        return self.forecast.problem.graph.node[name]

    @cached_property
    def _critical(self) -> frozenset[str]:
        return frozenset(self.forecast.critical_path)

    @cached_property
    def _owned(self) -> Mapping[Key, Sequence[SlaRow]]:
        return by_owner(self.slas)
