"""One run's entries in the journal, and what they say of each job."""

import datetime as dt
from collections import defaultdict
from pathlib import Path

from restart_dask.formats.attempts import Attempt
from restart_dask.formats.journal import Journal, Launch, Mark, RunEntry, Setting
from restart_dask.model.errors import InputError
from restart_dask.runner.plan import Plan
from restart_dask.runner.progress import Event, Observer, Tried
from restart_dask.runner.rules import JobStatus


class Ledger:
    def __init__(self, journal: Journal, run: RunEntry, plan: Plan, observer: Observer) -> None:
        self.run = run
        self.plan = plan
        self.output = journal.output_folder(run)
        self.launches = {launch.job: launch for launch in journal.open_launches(run)}
        """Those that are open, so that a try may be live."""
        self.marks = journal.marks(run)
        self._journal = journal
        self._observer = observer
        self._news: list[Event] = []
        self._tries: dict[str, dict[int, Attempt]] = defaultdict(dict)
        for job, attempt in journal.attempts(run):
            self._tries[job][attempt.number] = attempt

    def tries(self, job: str) -> tuple[Attempt, ...]:
        return tuple(self._tries.get(job, {}).values())

    def tries_that_count(self, job: str) -> tuple[Attempt, ...]:
        """A mark wipes the slate."""
        _, after_try = self.marks.get(job, (None, 0))
        return self.tries(job)[after_try:]

    def verdict(self, job: str) -> JobStatus | None:
        """None for a job that is running or is yet to."""
        mark, _ = self.marks.get(job, ("rerun", 0))
        if mark != "rerun":
            return mark
        if job in self.launches:
            return None
        return self.plan.jobs[job].rules.verdict(self.tries_that_count(job))

    def open(self, job: str, spool: str, machine: str) -> Launch:
        restartable = self.plan.jobs[job].rules.restartable
        launch = Launch(0, job, spool, machine, restartable, len(self.tries(job)) + 1)
        self.launches[job] = self._journal.open_launch(self.run, launch)
        return self.launches[job]

    def close(self, launch: Launch) -> None:
        """A try that was not seen to end is lost."""
        for attempt in self.tries(launch.job):
            if attempt.is_live:
                self.record(launch.job, attempt._replace(status="lost"))
        self._journal.close_launch(self.launches.pop(launch.job))

    def record(self, job: str, attempt: Attempt) -> None:
        """Reports may arrive twice or out of order, so an ended try is never changed."""
        known = self._tries[job].get(attempt.number)
        if known is None or (known.is_live and known != attempt):
            step = self.plan.jobs.get(job)
            self._journal.record(self.run, job, attempt, step.setting if step else Setting())
            self._tries[job][attempt.number] = attempt
            self.announce(Tried(job, attempt))

    def mark(self, job: str, mark: Mark) -> None:
        if self.verdict(job) == "success" and mark != "success":
            raise InputError(f"--mark: {job} is recorded as a success, and that stands")
        self.marks[job] = mark, len(self.tries(job))
        self._journal.mark(self.run, job, *self.marks[job])

    def set_finished(self, *, finished: bool) -> None:
        self._journal.set_finished(self.run, finished=finished)
        self.run = self.run._replace(finished=finished)

    def announce(self, event: Event) -> None:
        """The observer hears of it at the next commit."""
        self._news.append(event)

    def commit(self) -> None:
        self._journal.commit()
        news, self._news = self._news, []
        for event in news:
            self._observer(event)


def run_to_resume(journal: Journal, date: dt.date | None) -> RunEntry:
    """The one that is unfinished, or else the latest of the date, or else the latest of all."""
    runs = journal.batch_runs()
    if not runs:
        raise nothing_to_resume(journal.folder)
    unfinished = [run for run in runs if not run.finished and not journal.is_blank(run)]
    if wanted := [run for run in unfinished or runs if date in (None, run.date)]:
        return wanted[-1]
    if unfinished:
        cause = f"the unfinished run is of {unfinished[-1].date}, not of {date}"
    else:
        cause = f"the latest run is of {runs[-1].date}, and none is of {date}"
    raise InputError(f"--resume: {cause}", file=journal.folder)


def nothing_to_resume(folder: Path) -> InputError:
    return InputError("no run was ever begun here: check --state, or drop --resume", file=folder)


def check_new_run(journal: Journal, date: dt.date, *, again: bool) -> None:
    for run in journal.batch_runs():
        if not run.finished and not journal.is_blank(run):
            raise InputError(
                f"the run of {run.date} is unfinished: continue it with --resume (and settle any "
                "`unknown` job with --mark), or close it with --resume --abandon",
                file=journal.folder,
            )
        if run.date == date and not again and not journal.is_blank(run):
            raise InputError(
                f"the batch of {date} has already run: pass --again to run every job once more, "
                f"--resume --date {date} --mark JOB=rerun for one that failed, or another --date",
                file=journal.folder,
            )
