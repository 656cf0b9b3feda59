"""One call of `run`, from taking the journal's lock to the result."""

import datetime as dt
import os
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from signal import SIGINT
from typing import TYPE_CHECKING

from restart_dask.formats.journal import recognises
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.options import option_group
from restart_dask.parallel.clusters import cluster_client
from restart_dask.parallel.where import ClusterOptions
from restart_dask.runner import journal as journals
from restart_dask.runner.client import recovery
from restart_dask.runner.client.dispatcher import Dispatcher
from restart_dask.runner.client.run_record import RunRecord
from restart_dask.runner.folders import prune_logs
from restart_dask.runner.journal import Journal, MarkKind
from restart_dask.runner.plan import RunPlan, RunStep, learns_from_history
from restart_dask.runner.progress import Began, Ended, Observer, Tried
from restart_dask.runner.refusals import check_jobs
from restart_dask.runner.result import Run
from restart_dask.runner.signals import handling
from restart_dask.runner.tonight import with_earlier_runs
from restart_dask.runner.worker.identity import EVERY_HOST, WorkerIdentity
from restart_dask.runner.worker.processes import require_linux

if TYPE_CHECKING:
    from restart_dask.runner.client.loop import RunLoop

PATIENCE = 30.0
"""Seconds to wait for a worker when nothing can move without one."""


@option_group
class RunSession(ClusterOptions):
    """The options of `api.run.run`, parsed."""

    state: Path
    date: dt.date | None
    """Where the user gave one."""
    resume: bool
    again: bool
    abandon: bool
    now: bool
    mark: Mapping[str, MarkKind]
    directory: str | os.PathLike[str] | None
    grace: float
    patience: float
    keep_logs: float | None
    observer: Observer

    def __post_init__(self) -> None:
        for name, given in (("mark", self.mark), ("abandon", self.abandon)):
            if given and not self.resume:
                raise InputError(f"--{name} changes a run that has begun, so it needs --resume")
        if self.again and self.resume:
            raise InputError("give either --again or --resume, not both")
        if self.resume and not recognises(self.state):
            raise recovery.nothing_to_resume(self.state)
        self.names_a_cluster()

    def run(self, day: BatchDay) -> Run:
        if self._is_local or os.name != "posix":
            require_linux()
        if not (self.date or self.now or recognises(self.state)):
            recovery.check_first_run(day)
        # Planned first, so that a batch that cannot run leaves nothing behind.
        planned = None if self.resume else self._planned(day, now=self.now)
        directory = None if self.resume else self._directory()
        with journals.exclusive(self.state), journals.writing(self.state) as journal:
            if planned is None:
                day, record = self._resumed(journal, day)
            else:
                day, plan = planned
                recovery.check_new_run(journal, day.date, again=self.again)
                entry = journal.begin(plan.day, directory, now=self.now)
                journal.commit()
                record = RunRecord(journal, entry, plan, self.observer)
            if self.keep_logs is not None:
                prune_logs(journal, self.keep_logs, spare=record.run)
            return self._on_cluster(day, Dispatcher(record))

    def dry_run(self, day: BatchDay) -> Run:
        """What `run` would start. Nothing is written."""
        if self.resume:
            with journals.copy_of(self.state) as copy:
                day, record = self._resumed(copy, day)
                self._mark(record)
                dispatcher = Dispatcher(record)
        else:
            day, plan = self._planned(day, now=self.now)
            dispatcher = Dispatcher(RunRecord.in_memory(plan))
        left = () if self.abandon else (*dispatcher.left_to_run(),)
        if not self._is_local:
            with cluster_client(self) as client:
                _check_workers(left, [*client.run(WorkerIdentity.here).values()])
        result = self._result(day, dispatcher)
        return replace(result, would_run=left, output=result.output if self.resume else None)

    @property
    def _is_local(self) -> bool:
        return self.client is None and self.scheduler is None

    def _directory(self) -> str | None:
        if not self._is_local:
            return os.fspath(self.directory) if self.directory else None
        if not (directory := Path(self.directory or ".").absolute()).is_dir():
            raise InputError("--directory: there is no such folder", file=directory)
        return str(directory)

    def _planned(self, day: BatchDay, *, now: bool) -> tuple[BatchDay, RunPlan]:
        is_here = self._is_local and os.name == "posix"
        if not self.abandon:
            check_jobs(day.scheduled.jobs, [WorkerIdentity.here()] if is_here else [])
        if learns_from_history(day):
            day = with_earlier_runs(day, self.state)
        return day, RunPlan.of(day, now=now, grace=self.grace)

    def _resumed(self, journal: Journal, day: BatchDay) -> tuple[BatchDay, RunRecord]:
        entry = recovery.run_to_resume(journal, self.date)
        if self.directory:
            entry = entry._replace(directory=self._directory())
        day = replace(day, date=entry.date or day.date)
        day, plan = self._planned(day, now=self.now or entry.now)
        for job in self.mark.keys() - plan.jobs:
            raise InputError(f"--mark: this run has no job '{job}'{did_you_mean(job, plan.jobs)}")
        return day, RunRecord(journal, entry, plan, self.observer)

    def _mark(self, record: RunRecord) -> None:
        for job, kind in self.mark.items():
            if record.verdict(job) != "success":
                record.mark(job, kind)
            elif kind != "success":
                raise InputError(f"--mark: {job} is recorded as a success, and that stands")

    def _on_cluster(self, day: BatchDay, dispatcher: Dispatcher) -> Run:
        from restart_dask.runner.client.loop import RunLoop

        record = dispatcher.record
        with cluster_client(self, resources={EVERY_HOST: 1}, processes=False) as client:
            self.observer(Began(day, record.plan, client, self.state))
            for job in record.plan.jobs:
                for attempt in record.tries(job):
                    self.observer(Tried(job, attempt, False, record.log(job, attempt.number)))
            spools = self.state.absolute() / "spool" if self._is_local else None
            loop = RunLoop(dispatcher, client, spools)
            try:
                # A script's `run &` has INT ignored, and no other signal can abort its jobs.
                with (
                    handling(("SIGINT", "SIGTERM", "SIGHUP"), loop.on_signal, always=SIGINT),
                    loop.connected() as workers,
                ):
                    self._run_jobs(day, dispatcher, loop, workers)
            except (sqlite3.Error, OSError) as error:
                # Leases end, and the spools keep what could not be recorded.
                loop.stopped = f"nothing more can be recorded in {self.state}: {error}"
            except InputError as error:
                loop.stopped = f"it was refused: {error}"
                raise
            finally:
                self.observer(Ended(loop.stopped, loop.interrupted))
        result = self._result(day, dispatcher)
        return replace(result, stopped=loop.stopped, interrupted=loop.interrupted)

    def _run_jobs(
        self, day: BatchDay, dispatcher: Dispatcher, loop: "RunLoop", workers: list[WorkerIdentity]
    ) -> None:
        record, journal = dispatcher.record, dispatcher.record.journal
        if self.abandon:
            loop.stop("it was abandoned")
        loop.make_way_for(self.mark)
        self._mark(record)
        dispatcher.rebuild()
        if not loop.stopped:
            left = dispatcher.left_to_run()
            _check_workers([step for step in left if step.job not in record.launches], workers)
        record.run = journal.set_finished(record.run, finished=False)
        session = journal.begin_session(record.run, day.batch.name, day.batch.timezone)
        dispatcher.publish(fresh=False)
        record.commit()
        loop.run(session, self.patience)
        dispatcher.publish_outcomes()
        verdicts = {job: dispatcher.verdict(job) for job in record.plan.jobs}
        is_whole = "unknown" not in verdicts.values() and not dispatcher.left_to_run()
        is_finished = all(map(verdicts.get, record.launches)) and (is_whole or self.abandon)
        record.run = journal.set_finished(record.run, finished=is_finished)
        journal.end_session(session, loop.stopped)
        record.commit()
        loop.clear_spools()

    def _result(self, day: BatchDay, dispatcher: Dispatcher) -> Run:
        record, plan = dispatcher.record, dispatcher.plan
        nodes = {name: node for name, node in plan.node.items() if dispatcher.takes_place(node)}
        return Run(
            day=day,
            plan=plan,
            jobs={name: dispatcher.outcome(node) for name, node in nodes.items()},
            state=self.state,
            output=record.output,
            is_finished=record.run.finished is not None,
            notes=(*day.notes, *plan.notes),
        )


def _check_workers(steps: Sequence[RunStep], workers: Sequence[WorkerIdentity]) -> None:
    check_jobs({step.instance_of: step.definition for step in steps}, workers)
