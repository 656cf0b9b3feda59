"""A forecast as the rows of a Gantt chart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restart_dask.analysis.forecast import Forecast
from restart_dask.model.clock import Day
from restart_dask.model.job import Job
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.views.charts.gantt import (
    BUSY,
    CRITICAL,
    FAILED,
    RUNNING,
    TO_COME,
    Bar,
    BarStyle,
    Gantt,
    Line,
    Row,
    RowSelection,
    Span,
)
from restart_dask.views.charts.slas import Key, SlaRow, at_risk, by_owner, forecast_slas, with_slas
from restart_dask.views.colours import GREY, ORANGE, SKY
from restart_dask.views.words import clock_time, roughly, when

DONE = BarStyle("Done", GREY)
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
        active = [name for name, state in self.states.items() if state not in ("done", "blocked")]
        ranked = dict.fromkeys([*active[:8], *risky[:8], *late[:4], *path, *risky, *late, *often])
        return sorted(filter(None, ranked), key=lambda name: self.states.get(name) == "done")

    @cached_property
    def states(self) -> dict[str, str]:
        """Of each job that is not simply waiting for its turn. Those in trouble come first."""
        problem, progress = self.forecast.problem, self.forecast.problem.progress
        names, (first, nodes) = problem.instances.jobs, problem.instances.by_job
        has_ended = np.logical_and.reduceat(progress.ended[nodes], first[:-1])
        flags = {
            "failed": progress.given_up,
            "held": progress.held,
            "running": progress.running,
            "blocked": problem.graph.behind(progress.given_up | progress.held) & ~progress.ended,
        }
        states: dict[str, str] = {}
        for state, own in flags.items():
            for job in np.flatnonzero(np.logical_or.reduceat(own[nodes], first[:-1])).tolist():
                states.setdefault(names[job], state)
        return states | {names[job]: "done" for job in np.flatnonzero(has_ended).tolist()}

    @cached_property
    def rows(self) -> RowSelection:
        layers, now = {BUSY: self.spans}, self.forecast.problem.now
        if now > -np.inf:
            spans = self.spans.items()
            past = {name: (start, min(end, now)) for name, (start, end) in spans if start < now}
            rest = {name: (max(start, now), end) for name, (start, end) in spans if end > now}
            layers = {DONE: past, TO_COME: rest}
        return RowSelection(self.jobs, layers, self.job_row, self.process_row)

    def gantt(self) -> Gantt:
        heading = "Running or critical" if self.lines else "Critical or at risk"
        rows = self.rows.select(heading, self.leading, at_risk(self.slas, "process"))
        return Gantt(self.day, rows, self.lines)

    @property
    def lines(self) -> list[Line]:
        now = self.forecast.problem.now
        return [] if now == -np.inf else [Line(now, f"As of {clock_time(self.day, now)}")]

    def slack(self, name: str, *, to_sla: bool) -> str:
        """The least over a job's instances; empty where it is endless, or the job is done."""
        seconds = self.forecast.by_job["sla_slack" if to_sla else "slack"][self._place[name]]
        if np.isinf(seconds) or self.states.get(name) == "done":
            return ""
        return ">=" * ((int(to_sla), name) in self._unproven) + roughly(seconds)

    def criticality(self, name: str) -> float:
        return float(self.forecast.by_job["criticality"][self._place[name]])

    def likely_end(self, name: str, owner: str = "job") -> Span | None:
        """P5 and P95, unless they are the same or never come."""
        simulated, job = self.forecast.simulated, self._place.get(name)
        if simulated is None:
            return None
        last_end = self.forecast.problem.instances.last_end
        of_job = None if job is None else simulated.end_quantiles[last_end[job]]
        ends = of_job if owner == "job" else simulated.process_quantiles.get(name)
        is_range = ends is not None and ends[0] < ends[-1] < UNFINISHED
        return (float(ends[0]), float(ends[-1])) if ends is not None and is_range else None

    def job_row(self, name: str) -> Row:
        if name not in self.spans:
            return self._with_chances(Row(name, note="never ends"), "job")
        (start, end), state = self.spans[name], self.states.get(name, "")
        bars, now = [Bar(start, end, self._style(name))], self.forecast.problem.now
        if state in ("running", "failed") and start < now < end:
            so_far = Bar(start, now, RUNNING if state == "running" else FAILED)
            bars = [so_far, bars[0]._replace(start=now)]
        facts = [f"{when(self.day, start)} to {when(self.day, end)} ({roughly(end - start)})"]
        if state != "done":
            facts.append(f"Slack: {self.slack(name, to_sla=False)}")
            if self.forecast.simulated:
                facts.append(f"Critical on {self.criticality(name):.0%} of nights")
        row = Row(name, bars, state or when(self.day, end), "\n".join(facts))
        return self._with_chances(row, "job")

    def process_row(self, row: Row) -> Row:
        note = when(self.day, row.bars[-1].end) if row.bars else ""
        return self._with_chances(row._replace(note=note), "process")

    def with_range(self, row: Row, owner: str) -> Row:
        """The row of a job or a process, with the times between which it is likely to end."""
        if not (ends := self.likely_end(row.name, owner)):
            return row
        low, high = ends
        fact = f"Forecast end, P5 to P95: {when(self.day, low)} to {when(self.day, high)}"
        return row._replace(likely_end=ends).with_facts(fact)

    def _with_chances(self, row: Row, owner: str) -> Row:
        return with_slas(self.with_range(row, owner), self._owned.get((owner, row.name), []))

    def _style(self, name: str) -> BarStyle:
        if self.states.get(name) == "done":
            return DONE
        if name in self._critical:
            return CRITICAL
        return AT_RISK if self.forecast.by_job["sla_slack"][self._place[name]] < 0 else OTHER

    def _longest_first(self, names: Iterable[str]) -> list[str]:
        length = self.forecast.by_job["end"] - self.forecast.by_job["start"]
        return sorted(names, key=lambda name: -length[self._place[name]])

    @cached_property
    def _place(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.jobs)}

    @cached_property
    def _unproven(self) -> set[tuple[int, str]]:
        names, flags = self.forecast.problem.graph.names, self.forecast.slack.unproven
        return {(kind, names[node]) for kind, node in np.argwhere(flags).tolist()}

    @cached_property
    def _critical(self) -> frozenset[str]:
        return frozenset(self.forecast.critical_path)

    @cached_property
    def _owned(self) -> Mapping[Key, Sequence[SlaRow]]:
        return by_owner(self.slas)
