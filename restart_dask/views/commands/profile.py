"""What is normal for each job, and what has changed."""

from collections.abc import Iterator, Sequence

import numpy as np

from restart_dask.analysis.breaches import SlaRecord
from restart_dask.analysis.events import Event
from restart_dask.analysis.growth import HORIZON, Growth
from restart_dask.analysis.profile import Profile
from restart_dask.model.errors import some_of
from restart_dask.model.units import format_duration
from restart_dask.runtimes.job_profile import Exponent, JobProfile
from restart_dask.views import figures
from restart_dask.views.document import Chart, Document, InReport, Table
from restart_dask.views.words import counted, roughly

_ROWS = 8
FEATURED = 2
"""Of the growing jobs, and of those that changed level."""
MOST_CHOICES = 2_000
MOST_TRIES = 250_000


def document(profile: Profile) -> Document:
    details = [Table(name, ("", ""), [*_facts(profile, name)]) for name in profile.selected]
    charts = InReport(lambda: _charts(profile))
    return Document(
        answer=_answer(profile),
        remarks=[*_remarks(profile)],
        parts=[*details, charts] if details else [charts, *_overview(profile)],
        notes=profile.notes,
        question=f"Profile of the nights from {profile.dates[0]} to {profile.dates[-1]}",
    )


def _overview(profile: Profile) -> list[Table]:
    jobs = dict(sorted(profile.jobs.items(), key=lambda item: -(item[1].level or 0)))
    broken = sorted((it for it in profile.slas if it.breaches), key=lambda it: -len(it.breaches))
    sections: dict[tuple[str, ...], Sequence[Sequence[str]]] = {
        ("Changes of level", "jobs", "from", "by", "effect on an SLA"): [
            *map(_event, profile.events)
        ],
        ("Growing", "job", "a month", "slack", "runs out"): [
            (it.job, f"+{roughly(it.seconds_per_month)}", *_slack(it, profile))
            for it in profile.growing
        ],
        ("Calendar patterns", "job", "run time"): [
            (name, patterns) for name, job in jobs.items() if (patterns := _patterns(job))
        ],
        ("SLAs broken", "job or process", "SLA", "nights", "worst", "latest"): [
            (it.name, it.kind, *_breaches(it)) for it in broken
        ],
        ("Longest jobs", "job", "runs", "level", "spread", "outliers", "failed"): [
            (name, f"{job.runs:,}", *_normal(job)) for name, job in jobs.items() if job.runs
        ],
    }
    return [Table(title, headers, rows, most=_ROWS) for (title, *headers), rows in sections.items()]


def _event(event: Event) -> tuple[str, str, str, str]:
    first, *others = event.factors
    jobs = f"{first} and {len(others):,} more" if others else first
    return jobs, str(event.date), _percent(event.factor), _effect(event)


def _effect(event: Event) -> str:
    way = "later" if event.sla_delay > 0 else "sooner"
    return f"{event.sla} {roughly(abs(event.sla_delay))} {way}" if event.sla else ""


def _remarks(profile: Profile) -> Iterator[str]:
    for event in profile.events[:1]:
        if event.sla_delay > 0 and not profile.selected:
            jobs, date, by, effect = _event(event)
            yield f"The change that matters most: {jobs}, {by} from {date}, makes {effect}."


def _answer(profile: Profile) -> str:
    changed = sum(bool(job.changes) for job in profile.jobs.values())
    dates = {breach.date for sla in profile.slas for breach in sla.breaches}
    text = (
        f"In {counted(len(profile.dates), 'night')} to {profile.dates[-1]}, "
        f"of {counted(len(profile.jobs), 'job')}, {len(profile.growing):,} grew steadily "
        f"and {changed:,} changed level."
    )
    return text + f" SLAs broke on {counted(len(dates), 'night')}." * bool(profile.slas)


def _facts(profile: Profile, name: str) -> Iterator[tuple[str, str]]:
    """All that is known of a job, each with a label."""
    job = profile.jobs[name]
    yield "tries", f"{job.runs:,} completed, {job.failures:,} failed, {job.kills:,} killed"
    if job.level is None or job.median is None:
        return
    level, spread, _, _ = _normal(job)
    yield "level", f"{level} on {profile.day.date}, {spread or 'spread unknown'}"
    yield "median", f"{roughly(job.median)} over all its runs"
    yield "trend", f"{job.trend:+.1%} a month since {job.since}" if job.trend else "none"
    for growth in (each for each in profile.growing if each.job == name):
        yield "slack", "{}; runs out: {}".format(*_slack(growth, profile))
    yield "calendar", _patterns(job) or "no pattern"
    yield (
        "changes",
        ", ".join(f"{_percent(it.factor)} on {it.date}" for it in job.changes) or "none",
    )
    latest = (f"{format_duration(it.runtime)} on {it.date}" for it in reversed(job.outliers))
    yield "outliers", some_of(latest, 2) or "none"
    yield "workload", _response(job.workload)
    yield "CPUs", _response(job.cpus)
    for sla in (each for each in profile.slas if (each.owner, each.name) == ("job", name)):
        broken = "broken on {} nights; worst {}, latest {}".format(*_breaches(sla))
        yield sla.kind, broken if sla.breaches else f"held on {counted(sla.nights, 'night')}"


def _normal(job: JobProfile) -> tuple[str, str, str, str]:
    spread = "" if job.spread is None else f"±{job.spread:.0%}"
    failed = f"{job.failure_rate:.1%}" if job.failures else ""
    return roughly(job.level or 0), spread, str(len(job.outliers) or ""), failed


def _slack(growth: Growth, profile: Profile) -> tuple[str, str]:
    if growth.slack is None:
        return "unknown", "unknown"
    slack, to = (growth.slack, "end") if growth.sla_slack is None else (growth.sla_slack, "SLA")
    date = growth.slack_runs_out
    when = "already" if date == profile.day.date else str(date or f"over {HORIZON // 365} years")
    return f"{roughly(slack)} to {to}", when


def _patterns(job: JobProfile) -> str:
    parts = [f"{day.capitalize()} {_percent(factor)}" for day, factor in job.weekdays.items()]
    if job.month_end:
        parts.append(f"{job.month_end.days} of month {_percent(job.month_end.factor)}")
    return ", ".join(parts + [f"{it.days} {_percent(it.factor)}" for it in job.peaks])


def _breaches(sla: SlaRecord) -> tuple[str, str, str]:
    nights = f"{len(sla.breaches):,} of {sla.nights:,}"
    if sla.worst is None:
        return nights, "", ""
    worst = "never ended" if sla.worst.by is None else format_duration(sla.worst.by)
    return nights, worst, str(sla.breaches[-1].date)


def _response(response: Exponent | None) -> str:
    if response is None:
        return "history cannot tell"
    low, high = (_percent(2 ** (response.exponent + side * response.error)) for side in (-2, 2))
    return f"twice as much makes the run time {_percent(2**response.exponent)} ({low} to {high})"


def _percent(factor: float) -> str:
    return f"{factor - 1:+.1%}" if abs(factor - 1) < 0.02 else f"{factor - 1:+.0%}"


def _charts(profile: Profile) -> Iterator[Chart]:
    jobs = profile.jobs
    growing = [each.job for each in profile.growing]
    changed = list(dict.fromkeys(next(iter(event.factors)) for event in profile.events))
    longest = sorted((it for it in jobs if jobs[it].runs), key=lambda it: -(jobs[it].level or 0))
    asked = [name for name in profile.selected if jobs[name].runs]
    for name in dict.fromkeys(asked[:_ROWS] or changed[:FEATURED] + growing[:FEATURED]):
        known = dict(_facts(profile, name))
        told = (
            f"{key.capitalize()}: {known[key]}."
            for key in ("level", "trend", "changes")
            if key in known
        )
        data = figures.history.history_data(profile.fitted, profile.fitted.index([name])[0])
        yield Chart(f"History of {name}", " ".join(told), figures.history.history(data, 170)[0])
    if longest:
        yield _any_job(
            profile, list(dict.fromkeys(asked + growing + changed + longest)), (asked or longest)[0]
        )


def _any_job(profile: Profile, ranked: Sequence[str], first: str) -> Chart:
    """As many jobs as a file of a few megabytes holds."""
    fitted = profile.fitted
    tries = np.diff(fitted.first)[fitted.index(ranked[:MOST_CHOICES])].cumsum()
    names = list(dict.fromkeys([first, *sorted(ranked[: int(np.searchsorted(tries, MOST_TRIES))])]))
    choices = {
        name: figures.history.history_data(fitted, job)
        for name, job in zip(names, fitted.index(names), strict=True)
    }
    caption = "Run times, with the median that the model expects on each night."
    if len(names) < len(ranked):
        caption += f" The list has the {len(names):,} that grew, changed or ran longest."
    return Chart("Each job's history", caption, figures.history.any_history(choices))
