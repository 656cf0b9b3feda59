"""A run's batch day with its journal as history, so that it can be forecast."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from restart_dask.formats import journal as journals
from restart_dask.formats.source import ReadContext
from restart_dask.history.clean import clean
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.history import History, Status, Try
from restart_dask.runner.outcomes import JobRun
from restart_dask.runner.progress import Began


@lru_cache(maxsize=1)
def with_earlier_runs(day: BatchDay, state: Path) -> BatchDay:
    """The day, with the journal's earlier nights added to its history."""
    if not journals.recognises(state):
        return day
    own = journals.read(state, ReadContext()).history.before(day.date)
    return replace(day, history=clean(History.joined([day.history, own]), day.batch)[0])


def so_far(began: Began, jobs: Mapping[str, JobRun], now: float) -> BatchDay:
    """The day as of `now`, in seconds since the epoch, with the tries and holds of these jobs."""
    day, opening, rows = with_earlier_runs(began.day, began.state), began.plan.day.opening, []
    bypassed: set[str] = set()
    for name, job in jobs.items():
        step = began.plan.jobs[name]
        marked = Try(step.instance_of, now, now, date=day.date, instance=step.instance)
        own = [
            marked._replace(
                start=it.start, end=it.end, status=journals.AS_HISTORY[it.status], number=it.number
            )
            for it in (attempt.since(-opening) for attempt in job.attempts)
            if it.status != "lost"
        ]
        if not job.is_done and own:
            own[-1] = own[-1]._replace(retries_left=journals.RETRIES_LEFT.get(job.status, -1))
        elif job.is_done and not (job.attempts or step.instance):
            # A try would say that all before it is over, and its successors still wait for that.
            bypassed.add(name)
        elif job.is_done and not (own and own[-1].status == Status.SUCCESS):
            own = [marked]
        rows += own
    on_hold = {began.plan.jobs[name].instance_of for name in jobs if jobs[name].status == "held"}
    start = {"start": None} if began.plan.now else {}
    changes = {
        name: {"hold": name in on_hold, **start, **({"set_runtime": 0} if name in bypassed else {})}
        for name, job in day.batch.jobs.items()
        if start or name in bypassed or job.hold != (name in on_hold)
    }
    batch = day.batch.overlaid({"jobs": changes}) if changes else day.batch
    history, _ = clean(History.joined([day.history.before(day.date), History.of(rows)]), batch)
    return replace(day, batch=batch, history=history, as_of=now - opening)
