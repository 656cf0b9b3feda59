"""One run's tries, launches and marks: in the journal, and in memory for quick questions."""

import time
from collections import defaultdict
from pathlib import Path

from restart_dask.formats.attempts import Attempt
from restart_dask.runner.journal import JobMark, Journal, Launch, MarkKind, RunEntry, in_memory
from restart_dask.runner.plan import RunPlan
from restart_dask.runner.progress import Event, Observer, Tried
from restart_dask.runner.rules import JobStatus
from restart_dask.runner.worker.logs import log_file

_SETTLING: dict[MarkKind | None, JobStatus] = {
    "success": "success",
    "failed": "failed",
    "skip": "skipped",
}


class RunRecord:
    """Each change is written to the journal, and is durable and announced at the next `commit`."""

    def __init__(
        self, journal: Journal, run: RunEntry, plan: RunPlan, observer: Observer = lambda _: None
    ) -> None:
        self.journal, self.run, self.plan = journal, run, plan
        self.output = journal.output_folder(run)
        self.launches = {launch.job: launch for launch in journal.open_launches(run)}
        """Those that are open, so that a try may be live."""
        self.marks: dict[str, JobMark] = {}
        """Each job's latest, holds aside."""
        self.held = {name for name, step in plan.jobs.items() if step.definition.hold}
        self.changed: set[str] = set()
        """The jobs that the dispatcher has yet to look at again."""
        self._observer = observer
        self._events: list[Event] = []
        self._tries: dict[str, dict[int, Attempt]] = defaultdict(dict)
        for job, attempt in journal.attempts(run):
            self._tries[job][attempt.number] = attempt
        for mark in journal.marks(run):
            self._apply(mark)
        self._lingering: set[str] = set()
        for job in self.launches:
            self.note_lingering(job)

    @classmethod
    def in_memory(cls, plan: RunPlan) -> "RunRecord":
        """Of a new run that reaches no file."""
        journal = in_memory()
        return cls(journal, journal.begin(plan.day), plan)

    def tries(self, job: str) -> tuple[Attempt, ...]:
        return tuple(self._tries.get(job, {}).values())

    def tries_that_count(self, job: str) -> tuple[Attempt, ...]:
        """Those since the job was last rerun."""
        return self.tries(job)[self.marks[job].after_try if job in self.marks else 0 :]

    def marked(self, job: str) -> MarkKind | None:
        return self.marks[job].kind if job in self.marks else None

    def verdict(self, job: str) -> JobStatus | None:
        """None for a job that is running or is yet to. `skipped` is by an operator."""
        if settled := _SETTLING.get(self.marked(job)):
            return settled
        if job in self.launches:
            return "failed" if job in self._lingering else None
        return self._verdict_of_tries(job) or ("failed" if self.marked(job) == "kill" else None)

    def ended(self, job: str) -> float:
        """When a job that has its verdict got it."""
        mark = self.marks.get(job)
        if mark and (mark.kind in _SETTLING or not self.tries(job)):
            return mark.made
        return self.tries(job)[-1].end or self.tries(job)[-1].start

    def log(self, job: str, number: int) -> Path | None:
        step = self.plan.jobs.get(job)
        return log_file(self.output, job, number) if step and step.command else None

    def open(self, job: str, launch_id: int, spool: str, machine: str) -> Launch:
        restartable = self.plan.jobs[job].rules.restartable
        launch = Launch(launch_id, job, spool, machine, restartable, len(self.tries(job)) + 1)
        self.journal.open_launch(self.run, launch)
        self.launches[job] = launch
        self.changed.add(job)
        return launch

    def note_lingering(self, job: str) -> None:
        """What a job's last try left running keeps its launch open, but cannot undo its failure."""
        if not self.launches[job].restartable and self._verdict_of_tries(job) == "failed":
            self._lingering.add(job)
            self.changed.add(job)

    def close(self, launch: Launch) -> None:
        """A try that was not seen to end is lost."""
        for attempt in self.tries(launch.job):
            if attempt.is_live:
                self.add_try(launch.job, attempt._replace(status="lost"))
        self.journal.close_launch(self.launches.pop(launch.job))
        self._lingering.discard(launch.job)
        self.changed.add(launch.job)

    def add_try(self, job: str, attempt: Attempt) -> None:
        """Reports may arrive twice or out of order, so an ended try is never changed."""
        known = self._tries[job].get(attempt.number)
        if known is None or (known.is_live and known != attempt):
            step = self.plan.jobs.get(job)
            self.journal.record(self.run, job, attempt, step.definition if step else None)
            self._tries[job][attempt.number] = attempt
            self.changed.add(job)
            self.announce(Tried(job, attempt, log=self.log(job, attempt.number)))

    def mark(self, job: str, kind: MarkKind) -> None:
        uncounted = len(self.tries(job)) - (kind != "rerun") * len(self.tries_that_count(job))
        mark = JobMark(job, kind, uncounted, time.time())
        self.journal.mark(self.run, mark)
        self._apply(mark)

    def announce(self, event: Event) -> None:
        """The observer hears of it at the next commit."""
        self._events.append(event)

    def commit(self) -> None:
        self.journal.commit()
        events, self._events = self._events, []
        for event in events:
            self._observer(event)

    def _verdict_of_tries(self, job: str) -> JobStatus | None:
        step = self.plan.jobs.get(job)
        return step.rules.verdict(self.tries_that_count(job)) if step else None

    def _apply(self, mark: JobMark) -> None:
        if mark.kind == "hold":
            self.held.add(mark.job)
        elif mark.kind not in ("kill", "rerun"):
            self.held.discard(mark.job)
        if mark.kind not in ("hold", "release"):
            self.marks[mark.job] = mark
