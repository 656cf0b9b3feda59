"""One call of `run`, from taking the journal's lock to the result."""

import datetime as dt
import os
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from signal import SIGINT
from typing import TYPE_CHECKING

from restart_dask.formats.journal import recognises
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, did_you_mean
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
from restart_dask.runner.result import JobRun, Run
from restart_dask.runner.rules import GRACE
from restart_dask.runner.signals import handling
from restart_dask.runner.tonight import with_earlier_runs
from restart_dask.runner.worker.identity import EVERY_HOST, WorkerIdentity
from restart_dask.runner.worker.processes import require_linux

if TYPE_CHECKING:
    from restart_dask.runner.client.loop import RunLoop

PATIENCE = 30.0
"""Seconds to wait for a worker when nothing can move without one."""


@dataclass(frozen=True, kw_only=True)
class RunSession:
    """The options of `api.run.run`, parsed."""

    state: Path
    where: ClusterOptions
    date: dt.date | None = None
    """Where the user gave one."""
    resume: bool = False
    again: bool = False
    abandon: bool = False
    now: bool = False
    marks: Mapping[str, MarkKind] = field(default_factory=dict)
    directory: str | None = None
    grace: float = GRACE
    patience: float = PATIENCE
    keep_logs: float | None = None
    observer: Observer = lambda _: None

    def __post_init__(self) -> None:
        for name, given in (("mark", self.marks), ("abandon", self.abandon)):
            if given and not self.resume:
                raise InputError(f"--{name} changes a run that has begun, so it needs --resume")
        if self.again and self.resume:
            raise InputError("give either --again or --resume, not both")
        if self.resume and not recognises(self.state):
            raise recovery.nothing_to_resume(self.state)
        self.where.names_a_cluster()

    def run(self, night: BatchDay) -> Run:
        if self._is_local or os.name != "posix":
            require_linux()
        if not (self.date or self.now or recognises(self.state)):
            recovery.check_first_run(night)
        # Planned first, so that a batch that cannot run leaves nothing behind.
        planned = None if self.resume else self._planned(night, now=self.now)
        directory = None if self.resume else self._directory()
        with journals.exclusive(self.state), journals.writing(self.state) as journal:
            if planned is None:
                night, record = self._resumed(journal, night)
            else:
                night, plan = planned
                recovery.check_new_run(journal, night.date, again=self.again)
                entry = journal.begin(night.day, directory, now=self.now)
                journal.commit()
                record = RunRecord(journal, entry, plan, self.observer)
            if self.keep_logs is not None:
                prune_logs(journal, self.keep_logs, spare=record.run)
            return self._on_cluster(night, Dispatcher(record))

    def dry_run(self, night: BatchDay) -> Run:
        """What `run` would start. Nothing is written."""
        with journals.copy_of(self.state) if self.resume else nullcontext() as copy:
            if copy:
                night, record = self._resumed(copy, night)
                self._mark(record)
            else:
                night, plan = self._planned(night, now=self.now)
                journal = journals.in_memory()
                record = RunRecord(journal, journal.begin(night.day), plan)
            dispatcher = Dispatcher(record)
        left = () if self.abandon else _left_to_run(dispatcher)
        if not self._is_local:
            from restart_dask.runner.worker.spool import identity_of

            with cluster_client(self.where) as client:
                _check_workers(left, [*client.run(identity_of).values()])
        output = record.output if self.resume else None
        return replace(self._result(night, dispatcher), would_run=left, output=output)

    @property
    def _is_local(self) -> bool:
        return self.where.client is None and self.where.scheduler is None

    def _directory(self) -> str | None:
        if not self._is_local:
            return self.directory
        if not (directory := Path(self.directory or ".").absolute()).is_dir():
            raise InputError("--directory: there is no such folder", file=directory)
        return str(directory)

    def _planned(self, night: BatchDay, *, now: bool) -> tuple[BatchDay, RunPlan]:
        is_here = self._is_local and os.name == "posix"
        workers = [WorkerIdentity.of_this_process([EVERY_HOST])] if is_here else []
        if not self.abandon:
            check_jobs(night.scheduled.jobs, workers)
        if learns_from_history(night):
            night = with_earlier_runs(night, self.state)
        return night, RunPlan.of(night, now=now, grace=self.grace)

    def _resumed(self, journal: Journal, night: BatchDay) -> tuple[BatchDay, RunRecord]:
        entry = recovery.run_to_resume(journal, self.date)
        if self.directory:
            entry = entry._replace(directory=self._directory())
        night = replace(night, date=entry.date or night.date)
        night, plan = self._planned(night, now=self.now or entry.now)
        for job in self.marks.keys() - plan.jobs:
            raise InputError(f"--mark: this run has no job '{job}'{did_you_mean(job, plan.jobs)}")
        return night, RunRecord(journal, entry, plan, self.observer)

    def _mark(self, record: RunRecord) -> None:
        for job, kind in self.marks.items():
            if record.verdict(job) != "success":
                record.mark(job, kind)
            elif kind != "success":
                raise InputError(f"--mark: {job} is recorded as a success, and that stands")

    def _on_cluster(self, night: BatchDay, dispatcher: Dispatcher) -> Run:
        from restart_dask.runner.client.loop import RunLoop

        record = dispatcher.record
        with cluster_client(self.where, resources={EVERY_HOST: 1}, processes=False) as client:
            self.observer(Began(night, record.plan, client, self.state))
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
                    self._run_jobs(night, dispatcher, loop, workers)
            except (sqlite3.Error, OSError) as error:
                # Leases end, and the spools keep what could not be recorded.
                loop.stopped = f"nothing more can be recorded in {self.state}: {error}"
            except InputError as error:
                loop.stopped = f"it was refused: {error}"
                raise
            finally:
                self.observer(Ended(loop.stopped, loop.interrupted))
        result = self._result(night, dispatcher)
        return replace(result, stopped=loop.stopped, interrupted=loop.interrupted)

    def _run_jobs(
        self,
        night: BatchDay,
        dispatcher: Dispatcher,
        loop: "RunLoop",
        workers: Sequence[WorkerIdentity],
    ) -> None:
        record, journal = dispatcher.record, dispatcher.record.journal
        if self.abandon:
            loop.stop("it was abandoned")
        loop.make_way_for(self.marks)
        self._mark(record)
        dispatcher.rebuild()
        if not loop.stopped:
            left = _left_to_run(dispatcher)
            _check_workers([step for step in left if step.job not in record.launches], workers)
        record.run = journal.set_finished(record.run, finished=False)
        session = journal.begin_session(record.run, night.batch.name, night.batch.timezone)
        dispatcher.publish(fresh=False)
        record.commit()
        loop.run(session, self.patience)
        dispatcher.publish_outcomes()
        verdicts = {job: dispatcher.verdict(job) for job in record.plan.jobs}
        is_whole = "unknown" not in verdicts.values() and not _left_to_run(dispatcher)
        is_quiet = all(map(verdicts.get, record.launches))
        record.run = journal.set_finished(
            record.run, finished=is_quiet and (is_whole or self.abandon)
        )
        journal.end_session(session, loop.stopped)
        record.commit()
        loop.clear_spools()

    def _result(self, night: BatchDay, dispatcher: Dispatcher) -> Run:
        record, plan = dispatcher.record, dispatcher.plan
        nodes = {name: node for name, node in plan.node.items() if dispatcher.takes_place(node)}
        return Run(
            night=night,
            plan=plan,
            jobs={name: _job_run(dispatcher, node) for name, node in nodes.items()},
            state=self.state,
            output=record.output,
            is_finished=record.run.finished is not None,
            notes=(*night.notes, *plan.notes),
        )


def _job_run(dispatcher: Dispatcher, node: int) -> JobRun:
    record, steps = dispatcher.record, dispatcher.plan.steps
    job, opening = steps[node].job, dispatcher.plan.day.opening
    status, reason = dispatcher.outcome(node)
    failure = dispatcher.queue.blocked.get(node)
    return JobRun(
        status,
        tuple(attempt.since(opening) for attempt in record.tries(job)),
        reason,
        record.ended(job) - opening if record.verdict(job) else None,
        None if failure is None else steps[failure].job,
    )


def _left_to_run(dispatcher: Dispatcher) -> tuple[RunStep, ...]:
    """The jobs without a verdict that no failure blocks, in an order that would do."""
    return tuple(
        step
        for node, step in enumerate(dispatcher.plan.steps)
        if step.job and dispatcher.takes_place(node) and node not in dispatcher.queue.blocked
        if not dispatcher.verdict(step.job)
    )


def _check_workers(steps: Sequence[RunStep], workers: Sequence[WorkerIdentity]) -> None:
    check_jobs({step.instance_of: step.definition for step in steps}, workers)
