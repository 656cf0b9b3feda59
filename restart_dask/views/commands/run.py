"""How a run went, or what a dry run would start."""

from collections.abc import Iterable, Iterator

from restart_dask.model.errors import some_of
from restart_dask.model.units import format_duration
from restart_dask.runner.outcomes import NOT_REACHED, SlaVerdict
from restart_dask.runner.plan import RunStep
from restart_dask.runner.result import Run
from restart_dask.views.charts.actual import ActualChart
from restart_dask.views.charts.attempts import bars_of, graph_of, on_the_clock
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.slas import margin, sla_label, sla_row
from restart_dask.views.commands.shared import gantt_chart, job_table, past_night, time_column
from restart_dask.views.document import Document, InReport, Listing, ReportPart, Table
from restart_dask.views.words import clock_time, counted, tally


def document(run: Run) -> Document:
    if run.would_run is not None:
        return _dry_run(run, run.would_run)
    troubled = [
        (name, job.status, str(len(job.attempts)), job.reason or "")
        for name, job in sorted(run.jobs.items(), key=lambda it: it[1].status == "skipped")
        if job.status != "success" and not job.blocked_by
    ]
    restarted = [
        (name, str(len(job.attempts)), format_duration(job.end - job.start))
        for name, job in run.jobs.items()
        if job.start is not None and job.end is not None
        if any(attempt.status == "restarted" for attempt in job.attempts)
    ]
    missed = [it for it in run.slas if it.status != "met"]

    def describe(it: SlaVerdict) -> tuple[str, str, str]:
        culprits = some_of(_culprits(run, [it]), 3)
        why = f"waits for {culprits}" if culprits else "the run stopped first"
        why = margin(it.late_by) if it.late_by else why
        return sla_label(run.plan.day, it.sla), it.status, why

    return Document(
        answer=_answer(run),
        caveats=[*_missed_slas(run)],
        parts=[
            Table("SLAs missed", ["SLA", "status", "why"], [*map(describe, missed)]),
            Table("Not done", ["job", "status", "tries", "why"], troubled),
            Table("Restarted", ["job", "tries", "took"], restarted),
            "\n".join(_next_steps(run)),
            InReport(lambda: _night(run) if run.jobs else ()),
        ],
        notes=run.notes,
        question=f"Run of {run.plan.day.date}",
    )


def _answer(run: Run) -> str:
    day = run.plan.day
    if not run.jobs:
        return f"No job is scheduled on {day.date}."
    if not run.succeeded:
        return f"The batch of {day.date} is not complete: {tally(run.counts)}."
    took = ""
    if run.start is not None and run.end is not None:
        took = f" in {format_duration(run.end - run.start)}"
    done = f"{counted(run.counts['success'], 'job')} succeeded{took}"
    skipped = f", and {run.counts['skipped']:,} skipped by an operator" * bool(
        run.counts["skipped"]
    )
    return f"The batch of {day.date} is complete: {done}{skipped}."


def _culprits(run: Run, slas: Iterable[SlaVerdict]) -> list[str]:
    """The jobs that block these SLAs, but for those that a stopped run merely did not reach."""
    jobs = dict.fromkeys(job for it in slas for job in it.blocked_by)
    return [job for job in jobs if run.jobs[job].reason != NOT_REACHED]


def _missed_slas(run: Run) -> Iterator[str]:
    missed: dict[str, list[SlaVerdict]] = {"broken": [], "blocked": [], "not reached": []}
    for it in run.slas:
        is_unreached = it.status == "blocked" and not _culprits(run, [it])
        missed.get("not reached" if is_unreached else it.status, []).append(it)
    for status, own in missed.items():
        if names := some_of(dict.fromkeys(it.sla.name for it in own)):
            causes = some_of(_culprits(run, own))
            cause = f" by {causes}" if causes not in ("", names) else ""
            yield f"{counted(len(own), 'SLA is', 'SLAs are')} {status}{cause}: {names}."


def _next_steps(run: Run) -> list[str]:
    steps = [f"Output: {run.output}"]
    if run.stopped and not run.succeeded:
        steps.append(f"The run stopped because {run.stopped}.")
    if not run.is_finished and (run.stopped or not run.counts["unknown"]):
        steps.append("Continue it with --resume.")
    if run.counts["unknown"] or any(
        j.settled is not None and j.status == "failed" for j in run.jobs.values()
    ):
        steps.append("Settle a job with --resume --mark JOB=success, JOB=failed or JOB=rerun.")
    return steps


def _dry_run(run: Run, steps: tuple[RunStep, ...]) -> Document:
    plan = run.plan

    def describe(step: RunStep) -> tuple[str, list[str]]:
        start, rules = plan.start_time(step), step.rules
        limits, job = ", ".join(map(format_duration, rules.policy.limits)), step.definition
        terms = [
            "held" if job.hold else "",
            f"on {job.host}" if job.host else "",
            f"from {clock_time(plan.day, start)}" if start else "",
            f"restart after {limits}" if limits else "",
            f"timeout {format_duration(job.timeout)}" if job.timeout else "",
            counted(rules.retries, "retry", "retries") if rules.retries else "",
        ]
        heading = "; ".join(filter(None, terms))
        return step.job + (heading and f" ({heading})"), [step.command or "a milestone"]

    def chart() -> Iterator[ReportPart]:
        if run.jobs and run.expected:
            yield gantt_chart(night := ForecastChart(run.expected), "The night, as forecast")
            yield job_table(night, {"start": time_column(night, 0), "end": time_column(night, 1)})

    return Document(
        answer=f"{counted(len(steps), 'job')} would run on {plan.day.date}. Nothing was started.",
        parts=[InReport(chart), Listing("Commands", [*map(describe, steps)], most=len(steps))],
        notes=run.notes,
        question=f"Dry run of {plan.day.date}",
    )


def _night(run: Run) -> Iterator[ReportPart]:
    day = on_the_clock(run.plan.day)
    night = ActualChart(
        day=day,
        jobs={name: run.plan.jobs[name].definition for name in run.jobs},
        graph=graph_of(run.plan),
        tries={name: bars_of(job.attempts) for name, job in run.jobs.items() if job.attempts},
        path=run.critical_path,
        slas=[sla_row(day, it.sla, it.late_by) for it in run.slas],
        notes={name: job.status for name, job in run.jobs.items() if job.status != "success"},
        expected=ForecastChart(run.expected) if run.expected else None,
    )
    return past_night(night, {"status": lambda name: run.jobs[name].status})
