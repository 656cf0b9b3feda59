import time
from concurrent.futures import ThreadPoolExecutor
from typing import TextIO

from rich.console import Group, RenderableType

from restart_dask.formats.attempts import Attempt
from restart_dask.model.clock import Day
from restart_dask.model.units import format_duration
from restart_dask.runner.plan import Plan, Step
from restart_dask.runner.progress import Began, Event, Notice, Settled, Tried
from restart_dask.runner.result import Run
from restart_dask.views.dashboard.publisher import address
from restart_dask.views.escaping import printable
from restart_dask.views.terminal.layout import answer, line, table
from restart_dask.views.words import clock_time, counted

_ENDINGS = {
    "success": "succeeded after",
    "failed": "failed after",
    "restarted": "killed at its limit of",
    "stopped": "stopped after",
    "aborted": "aborted after",
    "stuck": "cannot be killed, and nothing follows until it is gone; it ran",
}


def render(run: Run) -> RenderableType:
    if run.would_run is not None:
        return _rehearsal(run.plan, run.would_run)
    troubled = [
        (name, job.status, str(len(job.attempts)), job.reason or "")
        for name, job in run.jobs.items()
        if job.status in ("failed", "unknown")
    ]
    restarted = [
        (name, str(len(job.attempts)), format_duration(job.end - job.start))
        for name, job in run.jobs.items()
        if job.start is not None and job.end is not None
        if any(attempt.status == "restarted" for attempt in job.attempts)
    ]
    return Group(
        answer(headline(run)),
        table("Not done", ["job", "status", "tries", "why"], troubled),
        table("Restarted", ["job", "tries", "took"], restarted),
        line("\n" + "\n".join(_next_steps(run))),
    )


def headline(run: Run) -> str:
    day = run.plan.day
    if not run.jobs:
        return f"No job is scheduled on {day.date}."
    if not run.succeeded:
        words = {"success": "succeeded"}
        tally = ", ".join(f"{n:,} {words.get(status, status)}" for status, n in run.counts.items())
        return f"The batch of {day.date} is not complete: {tally}."
    took = ""
    if run.start is not None and run.end is not None:
        took = f" in {format_duration(run.end - run.start)}"
    return f"The batch of {day.date} is complete: {counted(len(run.jobs), 'job')} succeeded{took}."


def _next_steps(run: Run) -> list[str]:
    steps = [f"Output: {run.output}"]
    if run.stopped and not run.succeeded:
        steps.append(f"The run stopped because {run.stopped}.")
    if not run.is_finished and (run.left_to_run() or not run.counts["unknown"]):
        steps.append("Continue it with --resume.")
    if run.counts["unknown"] or any(
        j.is_settled and j.status == "failed" for j in run.jobs.values()
    ):
        steps.append("Settle a job with --resume --mark JOB=success, JOB=failed or JOB=rerun.")
    return steps


def _rehearsal(plan: Plan, steps: tuple[Step, ...]) -> RenderableType:
    def describe(step: Step) -> RenderableType:
        start, rules = plan.start_time(step), step.rules
        limits = ", ".join(map(format_duration, rules.policy.limits))
        terms = [
            f"on {step.setting.host}" if step.setting.host else "",
            f"from {clock_time(plan.day, start)}" if start else "",
            f"restart after {limits}" if limits else "",
            counted(rules.retries, "retry", "retries") if rules.retries else "",
        ]
        heading = "; ".join(filter(None, terms))
        return line(f"{step.job}{heading and f' ({heading})'}\n    {step.command or 'a milestone'}")

    title = f"{counted(len(steps), 'job')} would run on {plan.day.date}. Nothing was started."
    return Group(answer(title), *map(describe, steps))


class Commentary:
    """An observer that prints a line for each thing that happens."""

    def __init__(self, stream: TextIO, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._stream = stream
        # A reader that has stopped reading must not hold up the run, nor one that has gone end it.
        self._printer = ThreadPoolExecutor(1)
        self._day: Day | None = None

    def __call__(self, event: Event) -> None:
        match event:
            case Began(plan=plan, client=client):
                self._day = plan.day
                self._say(
                    f"Running the batch of {plan.day.date}. Dashboard: {address(client, 'batch')}"
                )
                self._warn_of_waiting(plan)
            case Tried(job, attempt, fresh=True) if not self._quiet:
                self._say(
                    f"{job}: try {attempt.number} {_news(attempt)}", attempt.end or attempt.start
                )
            case Settled(job, "skipped", fresh=True) if not self._quiet:
                self._say(f"{job}: skipped")
            case Notice(text):
                self._say(text)

    def close(self, run: Run) -> None:
        if run.stopped:
            self._say(f"The run stopped because {run.stopped}.")
        self._printer.shutdown()

    def _warn_of_waiting(self, plan: Plan) -> None:
        now = time.time()
        if starts := [step.not_before for step in plan.steps if step.not_before > now]:
            first = plan.day.moment(min(starts) - plan.day.opening)
            self._say(f"The next start time is {first:%Y-%m-%d %H:%M}; --now would ignore it.")

    def _say(self, text: str, at: float | None = None) -> None:
        if self._day:
            moment = self._day.moment((at or time.time()) - self._day.opening)
            text = printable(f"{moment:%H:%M:%S} {text}")
            self._printer.submit(print, text, file=self._stream, flush=True)


def _news(attempt: Attempt) -> str:
    if attempt.end is None:
        return "was lost" if attempt.status == "lost" else "started"
    seconds = attempt.limit if attempt.status == "restarted" else None
    return f"{_ENDINGS[attempt.status]} {format_duration(seconds or attempt.end - attempt.start)}"
