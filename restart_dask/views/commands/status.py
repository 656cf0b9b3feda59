"""How a run stands, for `status`, and what came of an operator's request, for `job`."""

from restart_dask.model.errors import some_of
from restart_dask.runner.control import RunStatus
from restart_dask.runner.journal import JobRequest
from restart_dask.runner.outcomes import JobRun
from restart_dask.views.document import Document, Listing, Table
from restart_dask.views.words import BY_URGENCY, clock_time, tally

_MOST_ROWS = 200
_STATES = {"live": "is running", "ended": "has ended", "died": "died"}


def document(status: RunStatus) -> Document:
    if status.answered:
        return _answer_to(status, status.answered)
    day, counts = status.day, tally(status.counts)
    jobs = sorted(status.jobs.items(), key=lambda it: BY_URGENCY.index(it[1].status))

    def row(name: str, job: JobRun) -> tuple[str, ...]:
        clock = ("" if time is None else clock_time(day, time) for time in (job.start, job.end))
        return name, job.status, str(len(job.attempts) or ""), *clock, job.reason or ""

    logs = [
        (name, [status.logs[name]])
        for name, job in jobs
        if name in status.logs and job.status in ("failed", "unknown", "running", "waiting")
    ]
    requests = [
        (it.job, it.action, it.user, clock_time(day, it.made - day.opening), _fate(it))
        for it in status.requests
    ]
    headers = ["job", "status", "tries", "start", "end", "why"]
    return Document(
        answer=f"The run of {day.date} {_STATES[status.run]}: {counts or 'it has no jobs'}.",
        caveats=_caveats(status),
        remarks=[f"State: {status.state}"],
        parts=[
            Table("Jobs", headers, [row(*it) for it in jobs], most=_MOST_ROWS),
            Listing("Logs", logs, most=_MOST_ROWS),
            Table("Requests", ["job", "action", "by", "at", "status"], requests, most=_MOST_ROWS),
        ],
        question=f"Status of {day.date}",
        batch=status.batch,
    )


def _caveats(status: RunStatus) -> list[str]:
    causes = [f"It stopped because {status.stopped}."] * bool(status.stopped)
    is_open = status.run != "live" and not status.is_finished
    return causes + ["Nothing starts until `run --resume`."] * is_open


def _fate(request: JobRequest) -> str:
    if request.refusal:
        return f"refused: {request.refusal}"
    return "done" if request.answered else "not answered"


def _answer_to(status: RunStatus, request: JobRequest) -> Document:
    own = {
        name: job
        for name, job in status.jobs.items()
        if request.job in (name, name.rpartition("#")[0])
    }
    now = some_of(
        f"{name}: {job.status}" + f" ({job.reason})" * bool(job.reason) for name, job in own.items()
    )
    is_kill = request.action == "kill"
    return Document(
        answer=f"The {request.action} of {request.job} is on record.",
        remarks=["Its processes get TERM, and then KILL." if is_kill else f"{now}."],
        question=f"{request.action} {request.job}",
        batch=status.batch,
    )
