"""Why a past night ended when it did."""

import math
from collections.abc import Iterator
from functools import partial

from restart_dask.analysis.causes import Step
from restart_dask.analysis.explain import Explanation
from restart_dask.model.errors import some_of
from restart_dask.model.history import Status
from restart_dask.model.units import format_duration
from restart_dask.views import figures
from restart_dask.views.charts.actual import TRY_STYLES, ActualChart
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.rows import Bar, Line
from restart_dask.views.charts.slas import MOST_SLAS, sla_row
from restart_dask.views.commands.shared import past_night
from restart_dask.views.document import MOST_ROWS, Chart, Document, InReport, ReportPart, Table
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


def document(explanation: Explanation) -> Document:
    slas = [
        (each.name, each.kind, "never ended" if by is None else format_duration(by))
        for each, by in sorted(explanation.violations, key=lambda it: -(it[1] or math.inf))
    ]
    headers = "job or process", "SLA", "by"
    return Document(
        answer=_answer(explanation),
        caveats=list(_caveats(explanation)),
        parts=[
            Table("Why", ("cause", "adds", "most of all"), _causes(explanation)),
            InReport(lambda: [_waterfall(explanation)]),
            Table("SLAs broken", headers, slas, is_charted=len(slas) <= MOST_SLAS),
            _path(explanation),
            InReport(lambda: _night(explanation)),
        ],
        notes=explanation.notes,
        question=f"The end of {explanation.job or 'the batch'} on {explanation.day.date}",
    )


def _answer(explanation: Explanation) -> str:
    day, lateness = explanation.day, explanation.lateness
    subject = f"In the batch of {day.date:%a %Y-%m-%d}, {explanation.job}"
    subject = subject if explanation.job else f"The batch of {day.date:%a %Y-%m-%d}"
    by = _added(explanation, lateness).lstrip("+-")
    if explanation.unfinished and not explanation.job:
        behind = f", by then {by} later than typical" if by and lateness > 0 else ""
        return f"{subject} never ended: it got to {clock_time(day, explanation.end)}{behind}."
    against = f"{by} {'later' if lateness > 0 else 'earlier'} than" if by else "just as is"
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


def _path(explanation: Explanation) -> Table:
    """A long path is shown by the jobs that explain most of it, or failing that by the longest."""

    def took(step: Step) -> float:
        return step.tries[-1].end - step.tries[0].start

    def row(step: Step) -> tuple[str, ...]:
        inputs, waiting, slow, failed, *_ = step.causes
        ended = clock_time(explanation.day, step.tries[-1].end)
        added = (_added(explanation, it) for it in (waiting, inputs + slow, failed))
        return step.job, ended, roughly(took(step)), *added

    path = explanation.path
    ranked = sorted(path, key=lambda it: (-round(sum(map(abs, it.causes[:-2])), 3), -took(it)))
    shown = {step.job for step in ranked[:MOST_ROWS]}
    some = f": {MOST_ROWS} of its {len(path):,} jobs" * (len(path) > MOST_ROWS)
    headers = "job", "ended", "took", "waiting", "slow", "failed"
    return Table(f"The critical path{some}", headers, [row(it) for it in path if it.job in shown])


def _waterfall(explanation: Explanation) -> Chart:
    causes = {label: getattr(explanation.causes, key) for key, label in CAUSES.items()}
    felt = {label: seconds for label, seconds in causes.items() if _added(explanation, seconds)}
    caption = "What each cause added to the end, along the path that decided it."
    return Chart("The causes", caption, figures.bars.waterfall(felt))


def _night(explanation: Explanation) -> Iterator[ReportPart]:
    day, tries, usual = explanation.day, explanation.tries, ForecastChart(explanation.expected)

    def bar(start: float, end: float, status: Status) -> Bar:
        return Bar(start, start if math.isnan(end) else end, TRY_STYLES[status.name.lower()])

    night = ActualChart(
        day=day,
        jobs=usual.jobs,
        graph=usual.graph,
        tries={name: [bar(*it) for it in own] for name, own in tries.items()},
        path=[step.job for step in explanation.path],
        slas=[sla_row(day, *it) for it in explanation.slas],
        notes={name: tries[name][-1].status.name.lower() for name in explanation.unfinished},
        expected=usual,
        lines=[Line(explanation.typical_end, f"Typical end, {when(day, explanation.typical_end)}")],
    )

    def lateness(name: str) -> str:
        actual, typical = night.spans.get(name), usual.spans.get(name)
        return _added(explanation, actual[1] - typical[1]) if actual and typical else ""

    return past_night(night, {"against typical": lateness})
