"""A forecast as the rows of a Gantt chart."""

from functools import cached_property

import numpy as np

from restart_dask.analysis.forecast import Forecast
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.views.charts import rows
from restart_dask.views.charts.night import NightChart
from restart_dask.views.charts.rows import Bar, BarStyle, Line, Row, Span
from restart_dask.views.charts.slas import forecast_slas
from restart_dask.views.colours import GREY, ORANGE, SKY
from restart_dask.views.words import clock_time, roughly, when

DONE = BarStyle("Done", GREY)
AT_RISK = BarStyle("Would break an SLA", ORANGE)
OTHER = BarStyle("Other job", SKY)

OFTEN = 0.2
"""The share of nights on which a job must be critical in order to lead a chart."""


class ForecastChart(NightChart):
    """With `as_chances`, SLAs are given as chances even if no run time of this forecast varies."""

    def __init__(self, forecast: Forecast, *, as_chances: bool = False) -> None:
        self.forecast, self.day, self._now = forecast, forecast.problem.day, forecast.problem.now
        self.jobs, self.graph = forecast.batch.jobs, forecast.batch.graph
        self.path = forecast.critical_path
        self.has_chances = as_chances or forecast.simulated is not None
        self.slas = forecast_slas(forecast, as_chances=self.has_chances)
        self._place = {name: at for at, name in enumerate(self.jobs)}
        times = (forecast.by_job[key].tolist() for key in ("start", "end"))
        jobs = zip(self.jobs, *times, strict=True)
        self.spans = {name: (start, end) for name, start, end in jobs if end < UNFINISHED}
        self.heading, self.lines, self.layers = "Critical or at risk", [], {rows.BUSY: self.spans}
        if (now := self._now) > -np.inf:
            spans = self.spans.items()
            past = {name: (start, min(end, now)) for name, (start, end) in spans if start < now}
            rest = {name: (max(start, now), end) for name, (start, end) in spans if end > now}
            self.heading, self.layers = "Running or critical", {DONE: past, rows.TO_COME: rest}
            self.lines = [Line(now, f"As of {clock_time(self.day, now)}")]
        self.leading = self._most_important()

    def _most_important(self) -> list[str]:
        forecast, names = self.forecast, self.forecast.problem.graph.names
        risky, length = self.at_risk("job"), forecast.by_job["end"] - forecast.by_job["start"]
        path = [*self.path[-1:], *sorted(self.path, key=lambda it: -length[self._place[it]])]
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

    def slack(self, name: str, *, to_sla: bool) -> str:
        """The least over a job's instances; empty where it is endless, or the job is done."""
        seconds = self.forecast.by_job["sla_slack" if to_sla else "slack"][self._place[name]]
        if np.isinf(seconds) or self.states.get(name) == "done":
            return ""
        return ">=" * ((int(to_sla), name) in self._unproven) + roughly(seconds)

    def criticality(self, name: str) -> float:
        simulated = self.forecast.simulated
        return float(self.forecast.by_job["criticality"][self._place[name]]) if simulated else 0

    def likely_end(self, name: str, owner: str = "job") -> Span | None:
        simulated, job = self.forecast.simulated, self._place.get(name)
        if simulated is None:
            return None
        last_end = self.forecast.problem.instances.last_end
        of_job = None if job is None else simulated.end_quantiles[last_end[job]]
        ends = of_job if owner == "job" else simulated.process_quantiles.get(name)
        is_range = ends is not None and ends[0] < ends[-1] < UNFINISHED
        return (float(ends[0]), float(ends[-1])) if ends is not None and is_range else None

    def _job_row(self, name: str) -> Row:
        if name not in self.spans:
            return Row(name, note="never ends")
        (start, end), state = self.spans[name], self.states.get(name, "")
        bars = [Bar(start, end, self._style(name))]
        if state in ("running", "failed") and start < self._now < end:
            so_far = Bar(start, self._now, rows.RUNNING if state == "running" else rows.FAILED)
            bars = [so_far, bars[0]._replace(start=self._now)]
        facts = [f"{when(self.day, start)} to {when(self.day, end)} ({roughly(end - start)})"]
        if state != "done":
            facts.append(f"Slack: {self.slack(name, to_sla=False)}")
            if self.forecast.simulated:
                facts.append(f"Critical on {self.criticality(name):.0%} of nights")
        return Row(name, bars, state or when(self.day, end), "\n".join(facts))

    def _process_note(self, row: Row) -> str:
        return when(self.day, row.bars[-1].end) if row.bars else ""

    def _style(self, name: str) -> BarStyle:
        if self.states.get(name) == "done":
            return DONE
        if name in self.path:
            return rows.CRITICAL
        return AT_RISK if self.forecast.by_job["sla_slack"][self._place[name]] < 0 else OTHER

    @cached_property
    def _unproven(self) -> set[tuple[int, str]]:
        names, flags = self.forecast.problem.graph.names, self.forecast.slack.unproven
        return {(kind, names[node]) for kind, node in np.argwhere(flags).tolist()}
