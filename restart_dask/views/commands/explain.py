"""Why a past night ended when it did."""

import math
from collections.abc import Iterator
from functools import cache, partial

from restart_dask.analysis.causes import Step
from restart_dask.analysis.explain import Explanation
from restart_dask.model.errors import some_of
from restart_dask.model.history import Status
from restart_dask.model.units import format_duration
from restart_dask.views import figures
from restart_dask.views.charts.actual import ActualChart
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.gantt import FAILED, KILLED, RUNNING, SUCCEEDED, Bar, Line
from restart_dask.views.charts.slas import MOST_SLAS, past_slas
from restart_dask.views.commands.shared import (
    graph_chart,
    job_table,
    night_chart,
    sla_chart,
    time_column,
)
from restart_dask.views.document import (
    MOST_ROWS,
    Chart,
    Document,
    InReport,
    ReportPart,
    Table,
)
from restart_dask.views.words import SECONDS_MATTER, clock_time, roughly, signed, when

CAUSES = {
    "calendar": "Calendar",
    "late_inputs": "Late inputs",
    "waiting": "Waiting",
    "slow_jobs": "Slow jobs",
    "failed_tries": "Failed tries",
    "slack": "Slack on this path",
}
_FAULTS = {
    "calendar": "The largest cause is the calendar, which adds {time}, most of all through {job}.",
    "late_inputs": "The largest cause is {job}, whose input came {time} late.",
    "waiting": "The largest cause is {job}, which waited {time} longer than usual to start.",
    "slow_jobs": "The largest cause is {job}, which ran {time} longer than usual.",
    "failed_tries": "The largest cause is {job}, which lost {time} to failed tries.",
}
_STYLES = {
    Status.SUCCESS: SUCCEEDED,
    Status.FAILED: FAILED,
    Status.KILLED: KILLED,
    Status.RUNNING: RUNNING,
}


def document(explanation: Explanation) -> Document:
    night = cache(lambda: _actual(explanation))
    slas = [
        (each.name, each.kind, "never ended" if by is None else format_duration(by))
        for each, by in explanation.violations
    ]
    return Document(
        answer=_answer(explanation),
        caveats=list(_caveats(explanation)),
        parts=[
            Table("Why", ("cause", "adds", "most of all"), _causes(explanation)),
            InReport(lambda: _charts(explanation, night())),
            Table(
                "SLAs broken",
                ("job or process", "SLA", "by"),
                slas,
                is_charted=len(slas) <= MOST_SLAS,
            ),
            _path(explanation),
            InReport(lambda: _every_job(explanation, night())),
        ],
        notes=explanation.notes,
        question=f"The end of {explanation.job or 'the batch'} on {explanation.day.date}",
    )


def _answer(explanation: Explanation) -> str:
    day, lateness = explanation.day, explanation.lateness
    subject = f"In the batch of {day.date:%a %Y-%m-%d}, {explanation.job}"
    subject = subject if explanation.job else f"The batch of {day.date:%a %Y-%m-%d}"
    if explanation.unfinished and not explanation.job:
        behind = f", by then {roughly(lateness)} later than typical" if lateness >= 5e-4 else ""
        return f"{subject} never ended: it got to {clock_time(day, explanation.end)}{behind}."
    against = f"{roughly(abs(lateness))} {'later' if lateness > 0 else 'earlier'} than"
    against = against if abs(lateness) >= 5e-4 else "just as is"
    return f"{subject} ended at {clock_time(day, explanation.end)}, {against} typical."


def _caveats(explanation: Explanation) -> Iterator[str]:
    if culprit := explanation.culprit:
        yield _FAULTS[culprit.cause].format(job=culprit.job, time=roughly(culprit.seconds))
    if explanation.unfinished:
        yield f"Did not finish: {some_of(explanation.unfinished, 3)}."
    if explanation.fidelity and explanation.fidelity.caveat:
        yield explanation.fidelity.caveat


def _added(explanation: Explanation, seconds: float) -> str:
    """Against a typical night, which is an estimate. Of a long one, parts of a second are noise."""
    return signed(round(seconds) if explanation.end > SECONDS_MATTER else seconds, roughly)


def _causes(explanation: Explanation) -> list[tuple[str, str, str]]:
    rows, added = [], partial(_added, explanation)
    for cause, label in CAUSES.items():
        seconds = getattr(explanation.causes, cause)
        if cause in ("calendar", "slack"):
            job = explanation.calendar_job if cause == "calendar" else ""
            rows += [(label, added(seconds), job or "")] if added(seconds) else []
            continue
        parts = {step.job: getattr(step.causes, cause) for step in explanation.path}
        job = (max if seconds >= 0 else min)(parts, key=parts.__getitem__)
        rows.append(
            (label, added(seconds) or "0s", f"{job} {added(parts[job])}" * bool(added(seconds)))
        )
    return [*rows, ("In all", added(explanation.lateness) or "0s", "")]


def _path(explanation: Explanation, most: int = MOST_ROWS) -> Table:
    def row(step: Step) -> tuple[str, ...]:
        inputs, waiting, slow, failed, *_ = step.causes
        ended = clock_time(explanation.day, step.tries[-1].end)
        return (
            step.job,
            ended,
            *(_added(explanation, it) for it in (waiting, inputs + slow, failed)),
        )

    path = explanation.path
    largest = sorted(path, key=lambda step: -sum(map(abs, step.causes[:-2])))[:most]
    title = "The critical path" + (f": {most} of its {len(path):,} jobs" * (len(path) > most))
    shown = {step.job for step in largest}
    headers = ("job", "ended", "waiting", "slow", "failed")
    return Table(title, headers, [row(step) for step in path if step.job in shown], most=most)


def _charts(explanation: Explanation, night: ActualChart) -> Iterator[ReportPart]:
    caption = "What each cause added to the end, along the path that decided it."
    yield Chart(
        "The causes",
        caption,
        figures.causes.waterfall(
            {
                label: seconds
                for key, label in CAUSES.items()
                if _added(explanation, seconds := getattr(explanation.causes, key))
            }
        ),
    )
    yield night_chart(night.gantt("Critical or in trouble"))
    yield from sla_chart(night.slas)


def _every_job(explanation: Explanation, night: ActualChart) -> Iterator[ReportPart]:
    day, usual = explanation.day, ForecastChart(explanation.expected)

    def lateness(name: str) -> str:
        actual, typical = night.spans.get(name), usual.spans.get(name)
        return _added(explanation, actual[1] - typical[1]) if actual and typical else ""

    columns = {
        "tries": lambda name: str(len(night.tries.get(name, ()))),
        "start": time_column(day, night.spans, 0, clock_time),
        "end": time_column(day, night.spans, 1, clock_time),
        "against typical": lateness,
    }
    yield job_table(night.jobs, night.graph, night.spans, night.leading, columns)
    yield from graph_chart(night.graph, night.path, night.rows)


def _actual(explanation: Explanation) -> ActualChart:
    day, tries = explanation.day, explanation.tries
    return ActualChart(
        day=day,
        jobs=explanation.expected.batch.jobs,
        graph=explanation.expected.batch.graph,
        tries={
            name: [
                Bar(start, start if math.isnan(end) else end, _STYLES[status])
                for start, end, status in own
            ]
            for name, own in tries.items()
        },
        path=[step.job for step in explanation.path],
        slas=past_slas(day, explanation.slas),
        notes={name: tries[name][-1].status.name.lower() for name in explanation.unfinished},
        expected=ForecastChart(explanation.expected),
        lines=[Line(explanation.typical_end, f"Typical end, {when(day, explanation.typical_end)}")],
    )
