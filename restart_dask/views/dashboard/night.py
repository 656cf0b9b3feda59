"""The detail of a running batch: its SLAs, its jobs, and a forecast of the rest of the night."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from restart_dask.analysis.forecast import forecast
from restart_dask.model.errors import InputError
from restart_dask.model.units import format_duration
from restart_dask.runner.outcomes import JobRun, judge_slas
from restart_dask.runner.tonight import so_far
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import SlaConstraint
from restart_dask.views.charts.actual import ActualChart
from restart_dask.views.charts.attempts import bars_of, graph_of, on_the_clock
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.rows import Line
from restart_dask.views.charts.slas import SlaRow, sla_label, sla_row
from restart_dask.views.commands.shared import gantt_chart, spans_of
from restart_dask.views.dashboard.publisher import pause_after
from restart_dask.views.dashboard.state import RunState
from restart_dask.views.document import InReport, Part, Table
from restart_dask.views.words import BY_URGENCY, clock_time, roughly, when

NIGHTS = 2_000
MOST_JOBS = 20_000
"""For a forecast, which shares this process with the run."""


class LiveForecast:
    """A forecast that is renewed in the background, whenever it is asked for and due."""

    def __init__(self, state: RunState) -> None:
        self._state, self._day = state, on_the_clock(state.began.plan.day)
        # Not a daemon thread: an exit while it is inside a kernel would abort the process.
        self._thread = ThreadPoolExecutor(1, "live forecast")
        self._pending: Future[tuple[str, ForecastChart | None]] | None = None
        self._latest: tuple[str, ForecastChart | None] = "The night is being forecast.", None
        self._due = 0.0

    def latest(self) -> tuple[str, ForecastChart | None]:
        """A sentence on the end of the night, and the forecast if there is one."""
        if (done := self._pending) and done.done():
            self._pending = None
            self._latest = done.result()
        if not self._pending and time.monotonic() >= self._due:
            self._pending = self._thread.submit(self._renew, self._state.jobs())
        return self._latest

    def _renew(self, jobs: Mapping[str, JobRun]) -> tuple[str, ForecastChart | None]:
        day, now, began = self._day, time.time(), time.thread_time()
        try:
            if len(jobs) > MOST_JOBS:
                raise InputError(f"the batch has more than {MOST_JOBS:,} jobs")
            rest = forecast(so_far(self._state.began, jobs, now), NIGHTS, check=False)
        except InputError as error:
            return f"There is no forecast: {error.cause}.", None
        finally:
            self._due = time.monotonic() + pause_after(time.thread_time() - began)
        bad = f", and by {when(day, rest.end_quantiles[0.95])} at 95%" * bool(rest.simulated)
        end = f"Expected end, as of {clock_time(day, now - day.opening)}: {when(day, rest.end)}"
        return f"{end}{bad}.", ForecastChart(rest, as_chances=True)


def parts(state: RunState, expected: ForecastChart | None, *, is_last: bool) -> list[Part]:
    day, now, blocked = on_the_clock(state.began.plan.day), time.time(), state.blockers
    tries = {job: bars_of(own, day.opening, now) for job, own in state.tries.items()}
    elapsed = now - day.opening
    slas = sorted(_slas(state, expected), key=lambda it: (not it.at_risk, it.value))
    night = ActualChart(
        day=day,
        jobs={job: step.definition for job, step in state.began.plan.jobs.items()},
        graph=graph_of(state.began.plan),
        tries=tries,
        slas=slas,
        notes={job: status for job, status in state.statuses.items() if status != "success"},
        expected=None if blocked else expected,
        to_come={
            job: (max(start, elapsed), end)
            for job, (start, end) in (expected.spans if expected else {}).items()
            if state.statuses.get(job) in ("waiting", "running") and job not in blocked
            if end > elapsed
        },
        leading=expected.leading if expected else (),
        heading="Running or critical",
        lines=[] if is_last else [Line(elapsed, "Now")],
    )
    return [
        Table("SLAs", ("SLA", "chance or outcome"), [(it.text, it.note) for it in slas]),
        InReport(lambda: [gantt_chart(night)]),
        _jobs(state, night),
    ]


def _slas(state: RunState, expected: ForecastChart | None) -> Iterator[SlaRow]:
    """What has happened counts before the forecast, which is some seconds old."""
    day = state.began.plan.day
    forecast_rows = {row.constraint[:3]: row for row in (expected.slas if expected else ())}

    def undecided(sla: SlaConstraint, note: str, *, at_risk: bool) -> SlaRow:
        return SlaRow(sla, sla_label(day, sla), -UNFINISHED, at_risk, note, note)

    for sla, late_by, blockers in judge_slas(state.began.day, state.jobs()):
        if late_by is not None:
            yield sla_row(day, sla, late_by)
        elif blockers:
            note = f"blocked by {blockers[0]} ({state.statuses[blockers[0]]})"
            yield undecided(sla, note, at_risk=True)
        elif sla.kind.endswith("_by") and time.time() - day.opening > sla.limit:
            yield undecided(sla, "overdue", at_risk=True)
        elif row := forecast_rows.get(sla[:3]):
            yield row._replace(note=f"forecast: {row.note}")
        else:
            yield undecided(sla, "open", at_risk=False)


def _jobs(state: RunState, night: ActualChart) -> Table:
    def row(job: str) -> tuple[str, ...]:
        status, blocker = state.statuses[job], state.blockers.get(job, job)
        why = state.reasons.get(job, "") if blocker == job else f"blocked by {blocker}"
        if job not in night.tries:
            return job, status, "", "", "", "", why, ""
        last, (start, end, _) = state.tries[job][-1], night.tries[job][-1]
        limit = format_duration(last.limit) if last.limit else ""
        times = clock_time(night.day, start), roughly(end - start), limit
        return job, status, str(last.number), *times, why, state.logs.get(job, "")

    jobs = sorted(state.statuses, key=lambda job: BY_URGENCY.index(state.statuses[job]))
    headers = "job", "status", "try", "began", "ran", "limit", "why", "log"
    spans = spans_of(jobs, night.spans)
    return Table("Every job", headers, [*map(row, jobs)], spans=spans, graph=night.graph)
