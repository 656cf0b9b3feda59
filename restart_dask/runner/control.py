"""Seeing and operating a run from another process, through its journal alone."""

import datetime as dt
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from restart_dask.formats.attempts import Attempt
from restart_dask.formats.journal import recognises
from restart_dask.model.clock import Clock, Day, parse_zone
from restart_dask.model.errors import InputError
from restart_dask.runner import journal as journals
from restart_dask.runner.journal import JobAction, JobRequest, Journal, RunEntry
from restart_dask.runner.outcomes import JobRun, RunOutcomes
from restart_dask.runner.rules import Rules, how_it_ended
from restart_dask.runner.worker.identity import own_account
from restart_dask.runner.worker.logs import log_file

ANSWER_WITHIN = 30.0
"""Seconds for which `job` waits for the run."""
_ASK_EVERY = 0.05


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunStatus(RunOutcomes):
    """How a live or ended run stands."""

    batch: str | None
    day: Day
    run: Literal["live", "ended", "died"]
    logs: Mapping[str, str]
    """The file of each job's latest try, where that is kept."""
    requests: tuple[JobRequest, ...]
    """What operators have asked, oldest first."""
    answered: JobRequest | None = None
    """For `job`: its own request."""

    def _answer(self) -> dict[str, Any]:
        return {
            "date": self.day.date.isoformat(),
            "state": str(self.state),
            "run": self.run,
            "stopped": self.stopped,
            "jobs": {
                name: job.to_json() | {"log": self.logs.get(name)}
                for name, job in self.jobs.items()
            },
            "requests": [
                {
                    "job": it.job,
                    "action": it.action,
                    "user": it.user,
                    "made": it.made - self.day.opening,
                    "done": bool(it.answered and not it.refusal),
                    "refusal": it.refusal,
                }
                for it in self.requests
            ],
        }


def read_status(state: Path, date: dt.date | None = None) -> RunStatus:
    """Of the run of a date, or else the one that was last worked on."""
    _check_exists(state)
    # Before the journal: a run that ends in between has recorded that.
    is_locked = journals.is_live(state)
    with journals.reading(state) as journal:
        sessions = journal.sessions()
        place = {session.run: session.id for session in sessions}
        runs = [run for run in journal.batch_runs() if date in (None, run.date)]
        runs = [run for run in runs if run.id in place or not journal.is_blank(run)]
        if not runs:
            raise InputError(f"no run {f'of {date} ' if date else ''}has begun here", file=state)
        run = max(runs, key=lambda it: (place.get(it.id, 0), it.id))
        own = [session for session in sessions if session.run == run.id]
        last = own[-1] if own else None
        is_open = not (last.ended if last else run.finished)  # Format version 1 has no sessions.
        is_live = is_open and is_locked and own[-1:] == sessions[-1:]
        has_died = is_open and not is_live
        zone = parse_zone(last.timezone if last else "UTC")
        opens = dt.datetime.fromtimestamp(run.opening, zone)
        jobs, output = _jobs(journal, run, has_died=has_died), journal.output_folder(run)
        logs = {name: log_file(output, name, len(job.attempts)) for name, job in jobs.items()}
        return RunStatus(
            state=state,
            batch=last.batch if last else None,
            day=Day(Clock(zone, opens.timetz().replace(tzinfo=None)), run.date or opens.date()),
            run="live" if is_live else "died" if has_died else "ended",
            stopped=last.stopped if last else None,
            is_finished=run.finished is not None,
            jobs=jobs,
            logs={name: str(log) for name, log in logs.items() if log.exists()},
            requests=tuple(request for it in own for request in journal.requests(it.id)),
        )


def ask(state: Path, job: str, action: JobAction) -> JobRequest:
    """Have the live run act on a job. Raises `InputError` if it refuses, or there is none."""
    _check_exists(state)
    deadline = time.monotonic() + ANSWER_WITHIN
    # A run takes the lock a moment before it takes requests.
    while (session := _live_session(state)) is None:
        if not journals.is_live(state) or time.monotonic() > deadline:
            raise InputError(
                "no run is live here: continue one with `run --resume`, "
                "which settles a job with --mark JOB=success, JOB=failed or JOB=rerun",
                file=state,
            )
        time.sleep(_ASK_EVERY)
    with journals.writing(state) as journal:
        number = journal.request(session, job, action, own_account()[-1])
        journal.commit()
        while True:
            is_live = _live_session(state) == session
            request = journal.requests(session, after=number - 1)[0]
            if request.refusal:
                raise InputError(request.refusal)
            if request.answered:
                return request
            if not is_live:  # No other session answers it, but one may have taken over.
                return ask(state, job, action)
            if time.monotonic() > deadline:
                cause = "the run does not answer; if it wakes, it will still act on the request"
                raise InputError(cause, file=state)
            time.sleep(_ASK_EVERY)


def _live_session(state: Path) -> int | None:
    with journals.reading(state) as journal:
        latest = journal.sessions()[-1:]
    return latest[0].id if latest and not latest[0].ended and journals.is_live(state) else None


def _check_exists(state: Path) -> None:
    if not (state.is_dir() and recognises(state)):
        raise InputError("--state: there is no journal in this folder", file=state)


def _jobs(journal: Journal, run: RunEntry, *, has_died: bool) -> dict[str, JobRun]:
    tries: dict[str, list[Attempt]] = defaultdict(list)
    for job, attempt in journal.attempts(run):
        tries[job].append(attempt.since(run.opening))
    standings = {entry.job: (entry.status, entry.reason) for entry in journal.jobs(run)}
    if not standings:  # Format version 1 has only tries and marks.
        standings = {
            job: ("running", None)
            if own[-1].is_live
            else (Rules().verdict(own[-1:]) or "unknown", how_it_ended(own[-1]))
            for job, own in tries.items()
        }
        for mark in journal.marks(run):
            if mark.kind in ("success", "failed"):
                standings[mark.job] = mark.kind, "marked so"
    for job, (status, _) in standings.items():
        if has_died and status == "running":
            standings[job] = "unknown", "it was running when the run died"
    return {job: JobRun(status, why, (*tries[job],)) for job, (status, why) in standings.items()}
