"""One call of `run`, from taking the journal's lock to the result."""

import datetime as dt
import os
import sqlite3
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from signal import SIGINT
from typing import TYPE_CHECKING

from restart_dask.formats import journal as journals
from restart_dask.formats.journal import Journal, Mark
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.parallel.clusters import cluster_client
from restart_dask.parallel.where import ClusterOptions
from restart_dask.runner.client.ledger import (
    Ledger,
    check_new_run,
    nothing_to_resume,
    run_to_resume,
)
from restart_dask.runner.outlook import with_earlier_runs
from restart_dask.runner.plan import EVERY_HOST, Plan, check_hosts, learns_from_history
from restart_dask.runner.progress import Began, Ended, Observer, Tried
from restart_dask.runner.result import JobRun, Run
from restart_dask.runner.rules import GRACE
from restart_dask.runner.signals import handling
from restart_dask.runner.worker.processes import require_linux

if TYPE_CHECKING:
    from restart_dask.runner.client.loop import RunLoop

PATIENCE = 30.0
"""Seconds to wait for a worker when nothing can move without one."""


@dataclass(frozen=True, kw_only=True)
class Session:
    """The options of `api.run.run`, parsed."""

    state: Path
    where: ClusterOptions
    date: dt.date | None = None
    """Where the user gave one."""
    resume: bool = False
    again: bool = False
    abandon: bool = False
    now: bool = False
    marks: Mapping[str, Mark] = field(default_factory=dict)
    directory: str | None = None
    grace: float = GRACE
    patience: float = PATIENCE
    observer: Observer = lambda _: None

    def __post_init__(self) -> None:
        for name, given in (("mark", self.marks), ("abandon", self.abandon)):
            if given and not self.resume:
                raise InputError(f"--{name} changes a run that has begun, so it needs --resume")
        if self.again and self.resume:
            raise InputError("give either --again or --resume, not both")
        if self.resume and not journals.recognises(self.state):
            raise nothing_to_resume(self.state)
        self.where.names_a_cluster()

    def run(self, night: BatchDay) -> Run:
        if self._is_local or os.name != "posix":
            require_linux()
        # Planned first, so that a batch that cannot run leaves nothing behind.
        planned = None if self.resume else self._planned(night, now=self.now)
        directory = None if self.resume else self._directory()
        with journals.exclusive(self.state), journals.writing(self.state) as journal:
            if planned is None:
                night, ledger = self._resumed(journal, night)
            else:
                night, plan = planned
                check_new_run(journal, night.date, again=self.again)
                entry = journal.begin(night.day, directory, now=self.now)
                journal.commit()
                ledger = Ledger(journal, entry, plan, self.observer)
            return self._conducted(night, ledger)

    def rehearse(self, night: BatchDay) -> Run:
        """What `run` would start. Nothing is written."""
        with ExitStack() as stack:
            if self.resume:
                night, ledger = self._resumed(
                    stack.enter_context(journals.writing(self.state)), night
                )
                for job, mark in self.marks.items():
                    ledger.mark(job, mark)  # Never committed.
                result = self._result(night, ledger)
            else:
                night, plan = self._planned(night, now=self.now)
                jobs = dict.fromkeys(plan.jobs, JobRun())
                notes = (*night.notes, *plan.notes)
                result = Run(night=night, plan=plan, jobs=jobs, state=self.state, notes=notes)
        left = () if self.abandon else result.left_to_run()
        if not self._is_local:
            from restart_dask.runner.worker.spool import hosts_served

            with cluster_client(self.where) as client:
                check_hosts(left, frozenset().union(*client.run(hosts_served).values()))
        return replace(result, would_run=left)

    @property
    def _is_local(self) -> bool:
        return self.where.client is None and self.where.scheduler is None

    def _directory(self) -> str | None:
        if not self._is_local:
            return self.directory
        if not (directory := Path(self.directory or ".").absolute()).is_dir():
            raise InputError("--directory: there is no such folder", file=directory)
        return str(directory)

    def _planned(self, night: BatchDay, *, now: bool) -> tuple[BatchDay, Plan]:
        if learns_from_history(night):
            night = with_earlier_runs(night, self.state)
        return night, Plan.of(night, now=now, grace=self.grace)

    def _resumed(self, journal: Journal, night: BatchDay) -> tuple[BatchDay, Ledger]:
        entry = run_to_resume(journal, self.date)
        if self.directory:
            entry = entry._replace(directory=self._directory())
        night = replace(night, date=entry.date or night.date)
        night, plan = self._planned(night, now=self.now or entry.now)
        for job in self.marks.keys() - plan.jobs:
            raise InputError(f"--mark: this run has no job '{job}'{did_you_mean(job, plan.jobs)}")
        return night, Ledger(journal, entry, plan, self.observer)

    def _conducted(self, night: BatchDay, ledger: Ledger) -> Run:
        from restart_dask.runner.client.loop import RunLoop

        with cluster_client(self.where, resources={EVERY_HOST: 1}, processes=False) as client:
            self.observer(Began(night, ledger.plan, client, self.state))
            for job in ledger.plan.jobs:
                for attempt in ledger.tries(job):
                    self.observer(Tried(job, attempt, fresh=False))
            spools = self.state.absolute() / "spool" if self._is_local else None
            conductor = RunLoop(ledger, client, spools)
            try:
                # A script's `run &` has INT ignored, and no other signal can abort its jobs.
                with handling(("SIGINT", "SIGTERM", "SIGHUP"), conductor.on_signal, always=SIGINT):
                    self._conduct(conductor, night, ledger)
            except (sqlite3.Error, OSError) as error:
                # Leases run out, and the spools keep what could not be recorded.
                conductor.stopped = f"nothing more can be recorded in {self.state}: {error}"
            finally:
                self.observer(Ended())
        result = self._result(night, ledger)
        return replace(result, stopped=conductor.stopped, interrupted=conductor.interrupted)

    def _conduct(self, conductor: "RunLoop", night: BatchDay, ledger: Ledger) -> None:
        if self.abandon:
            conductor.stop("it was abandoned")
        conductor.meet_workers()
        conductor.mark(self.marks)
        if not conductor.stopped:
            conductor.check_hosts()
        ledger.set_finished(finished=False)
        conductor.conduct(self.patience)
        result = self._result(night, ledger)
        is_whole = not result.counts["unknown"] and not result.left_to_run()
        ledger.set_finished(finished=not ledger.launches and (is_whole or self.abandon))
        conductor.tidy_up()

    def _result(self, night: BatchDay, ledger: Ledger) -> Run:
        return Run(
            night=night,
            plan=ledger.plan,
            jobs={job: JobRun.of(ledger, job) for job in ledger.plan.jobs},
            state=self.state,
            output=ledger.output,
            is_finished=ledger.run.finished,
            notes=(*night.notes, *ledger.plan.notes),
        )
