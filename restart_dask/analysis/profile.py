"""The profile of a batch: what is normal for each job, what has changed, and what that costs."""

import datetime as dt
import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from restart_dask.analysis.breaches import SlaRecord, sla_records
from restart_dask.analysis.events import Event, by_harm_to_slas, events_of
from restart_dask.analysis.growth import Growth, with_slack
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.job_profile import JobProfile
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.profiles import Profiles
from restart_dask.runtimes.record import Record
from restart_dask.schedule.build import build_problem

if TYPE_CHECKING:
    import pandas as pd

LEAST_GROWTH = 0.001
"""A month, as a share."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Profile(Result):
    """What the history before a date says of a batch."""

    day: Day
    dates: tuple[dt.date, ...]
    """The nights in the history."""
    jobs: dict[str, JobProfile]
    growing: tuple[Growth, ...]
    """Those whose slack runs out first come first."""
    events: tuple[Event, ...]
    """Changes of level. Those that delay an SLA come first, and then the latest."""
    slas: tuple[SlaRecord, ...]
    fitted: Profiles
    """Every try, with what was expected of it."""
    selected: tuple[str, ...] = ()
    """The jobs that were asked for by name."""

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """The jobs with these names, in which ``*`` and ``?`` are wildcards."""
        found: list[str] = []
        for pattern in patterns:
            found += (
                own := [pattern] if pattern in self.jobs else fnmatch.filter(self.jobs, pattern)
            )
            if not own:
                raise InputError(
                    f"--job: no job matches '{pattern}'{did_you_mean(pattern, self.jobs)}"
                )
        return list(dict.fromkeys(found))

    def _answer(self) -> dict[str, Any]:
        return {
            "date": self.day.date.isoformat(),
            "nights": len(self.dates),
            "jobs": {name: job.to_json() for name, job in self.jobs.items()},
            "growing": [each.to_json() for each in self.growing],
            "events": [each.to_json() for each in self.events],
            "slas": [each.to_json() for each in self.slas],
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [job.to_json() for job in self.jobs.values()]
        return pd.DataFrame(rows, index=pd.Index(list(self.jobs), name="job"))


def profile(day: BatchDay, *, executor: Executor | None = None) -> Profile:
    """Profile the nights before the date."""
    record, executor = Record.of(day), executor or Executor()
    if not len(record.dates):
        raise InputError(_why_no_history(day))
    model = RuntimeModel.of(day, executor, record)
    fitted, dates = Profiles.of(day, record, model, executor), record.dates.tolist()
    jobs = {name: fitted.jobs.get(name) or JobProfile() for name in day.batch.jobs or fitted.jobs}
    growing = [
        Growth(name, job.trend * job.level)
        for name, job in jobs.items()
        if job.level and job.trend >= LEAST_GROWTH
    ]
    events = events_of(jobs, dates)
    notes = list(day.notes)
    milestones = {name for name, job in day.batch.jobs.items() if job.runtime == 0}
    if unseen := [name for name, job in jobs.items() if not job.runs and name not in milestones]:
        text = f"history has no completed run of {some_of(unseen, 3)}"
        notes.append(Note("skipped", text, jobs=tuple(unseen)))
    try:
        if (growing or events) and day.batch.jobs:
            problem = build_problem(day, model)
            growing, events = with_slack(growing, problem), by_harm_to_slas(events, problem)
    except InputError as error:
        notes.append(Note("skipped", f"slack is not worked out, as {error.cause}"))
    growing.sort(key=lambda each: (each.slack_runs_out or dt.date.max, -each.seconds_per_month))
    return Profile(
        day=day.clock,
        dates=tuple(dates),
        jobs=jobs,
        growing=tuple(growing),
        events=tuple(events),
        slas=sla_records(day, record),
        fitted=fitted,
        notes=tuple(notes),
    )


def _why_no_history(day: BatchDay) -> str:
    if len(day.history):
        return f"--date: the history begins on {day.history.date.min()}, so none is before it"
    skipped = "".join(f" ({note.text})" for note in day.notes[-1:] if note.kind == "skipped")
    return f"there is no history of this batch's jobs{skipped}: pass --history"
