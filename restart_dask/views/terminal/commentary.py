"""A line on the terminal for each thing that happens in a run."""

import time
from concurrent.futures import ThreadPoolExecutor
from shlex import quote
from typing import TextIO

from restart_dask.formats.attempts import Attempt
from restart_dask.model.clock import Day
from restart_dask.model.units import format_duration
from restart_dask.runner.plan import RunPlan
from restart_dask.runner.progress import Began, Event, Notice, Settled, Tried, Waiting, Workers
from restart_dask.runner.result import Run
from restart_dask.views.dashboard.publisher import address
from restart_dask.views.escaping import printable

_ENDINGS = {
    "success": "succeeded after",
    "failed": "failed after",
    "timeout": "timed out after",
    "restarted": "killed at its limit of",
    "stopped": "stopped after",
    "aborted": "aborted after",
    "stuck": "cannot be killed, and nothing follows until it is gone; it ran",
}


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
            case Began(plan=plan, client=client, state=state):
                self._day = plan.day
                self._say(
                    f"Running the batch of {plan.day.date}. Dashboard: {address(client, 'batch')}"
                )
                self._say(f"To see or operate it: restart-dask status --state {quote(str(state))}")
                self._warn_of_waiting(plan)
            case Tried(job, attempt, fresh=True) if not self._quiet:
                self._say(
                    f"{job}: try {attempt.number} {_news(attempt)}", attempt.end or attempt.start
                )
            case Settled(job, "skipped", fresh=True, reason=reason) if not self._quiet:
                self._say(f"{job}: skipped ({reason})")
            case Waiting(job, "held", reason):
                self._say(f"{job}: held, and the run {reason}")
            case Workers(in_reach, lost=str(machine)):
                self._say(f"A worker on {machine} has left or does not answer; {in_reach} remain.")
            case Notice(text):
                self._say(text)

    def close(self, run: Run) -> None:
        if run.stopped:
            self._say(f"The run stopped because {run.stopped}.")
        self._printer.shutdown()

    def _warn_of_waiting(self, plan: RunPlan) -> None:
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
