"""The loop of a run: hear from the workers, journal it, and launch the jobs whose turn it is."""

import math
import signal
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from distributed import Client, Future, KilledWorker

from restart_dask.formats.journal import Mark
from restart_dask.model.errors import InputError, some_of
from restart_dask.runner.client.dispatcher import Dispatcher
from restart_dask.runner.client.launches import LEASE, QUICK_BEAT, LiveLaunch, Watch
from restart_dask.runner.client.ledger import Ledger
from restart_dask.runner.client.tasks import Tasks
from restart_dask.runner.client.worker_pool import (
    CALL_TIMEOUT,
    HEARTBEAT,
    Contact,
    Inbox,
    WorkerPool,
)
from restart_dask.runner.plan import check_hosts
from restart_dask.runner.progress import Notice

ONE_KEY_PRESS = 0.1
"""Seconds within which a second SIGINT is the same Ctrl-C, passed on by a wrapper."""


class RunLoop:
    def __init__(self, ledger: Ledger, client: Client, spool_root: Path | None) -> None:
        self.stopped: str | None = None
        """Why no more jobs are being started."""
        self.interrupted = False
        self._ledger = ledger
        self._inbox = Inbox()
        self._crew = WorkerPool(client, self._inbox)
        self._watch = Watch(ledger, self._crew, self._inbox, spool_root)
        self._tasks = Tasks(client, self._crew, ledger.plan, ledger.run.token)
        self._leave_by = self._abort_from = math.inf

    def meet_workers(self) -> None:
        """Learn who is there and what became of the launches that an earlier session left."""
        contacts = self._crew.contacts
        self._listen_until(
            lambda: self._crew.has_roll and all(c.reply or c.problem for c in contacts.values())
        )
        if problem := self._crew.problem():
            raise InputError(problem)
        self._listen_until(lambda: all(f.state == "alive" for f in self._watch.in_reach()))

    def mark(self, marks: Mapping[str, Mark]) -> None:
        """All or none. Of a job that is out of reach, the operator's word is taken."""
        for flight in self._watch.in_reach():
            if flight.launch.job in marks:
                where = f"{flight.launch.job} is still running on {flight.launch.machine}"
                raise InputError(f"--mark: {where}; --resume alone waits for it")
        doubtful = [flight for flight in self._watch.out_of_reach() if flight.launch.job in marks]
        leased = [flight for flight in doubtful if flight.launch.restartable]
        self._listen_until(lambda: all(map(self._watch.is_surely_dead, leased)))
        for flight in doubtful:
            if flight in self._watch.in_reach():
                raise InputError(f"--mark: {flight.launch.job} has come back in reach; try again")
            if flight.launch.id in self._watch.flights:
                self._watch.close(flight)
        for job, mark in marks.items():
            self._ledger.mark(job, mark)

    def check_hosts(self) -> None:
        ledger = self._ledger
        steps = [
            step
            for job, step in ledger.plan.jobs.items()
            if not ledger.verdict(job) and job not in ledger.launches
        ]
        check_hosts(steps, frozenset().union(*(r.hosts for _, r in self._crew.serving(None))))

    def conduct(self, patience: float) -> None:
        """Until all is done, or told to leave, or nothing has been able to move for `patience`."""
        dispatcher = Dispatcher(self._ledger, self._watch, self._crew, self._tasks, self._task_done)
        last_moved = self._inbox.now
        while self._inbox.now < self._leave_by:
            for flight in self._replaceable():
                if self._watch.is_surely_dead(flight):
                    self._watch.close(flight)
            dispatcher.judge_landed()
            if not self.stopped:
                dispatcher.launch_due()
            self._ledger.commit()
            dispatcher.submit()
            is_done = dispatcher.turns.all_taken and not dispatcher.due
            if not self._watch.flights and (self.stopped or is_done):
                return
            next_start = math.inf if self.stopped else dispatcher.turns.next_start_time
            awaits_clock = next_start < math.inf and self._crew.in_reach()
            if awaits_clock or self._watch.in_reach() or self._replaceable():
                last_moved = self._inbox.now
            elif self._inbox.now - last_moved > patience:
                self.stopped = self.stopped or self._what_is_missing(dispatcher)
                return
            self._listen(next_start - time.time())

    def stop(self, why: str) -> None:
        """Start nothing more, stop restartable tries, and wait for the others."""
        self.stopped = self.stopped or why
        self._watch.command = self._watch.command or "stop"
        for contact in self._crew.contacts.values():
            contact.has_news = True

    def on_signal(self, number: int) -> None:
        self._inbox.put(partial(self._interrupt, number, time.monotonic()))

    def tidy_up(self) -> None:
        contacts = self._crew.contacts.values()

        def wait_for_visits() -> None:
            deadline = self._inbox.now + 2 * HEARTBEAT
            while any(c.is_being_visited for c in contacts) and self._inbox.now < deadline:
                self._inbox.serve(QUICK_BEAT)

        wait_for_visits()
        self._ledger.commit()
        self._watch.clear_spools(lambda _: None)
        wait_for_visits()

    def _interrupt(self, number: int, at: float) -> None:
        self.stop("it was interrupted")
        self.interrupted = True
        spared = [job for job, launch in self._ledger.launches.items() if not launch.restartable]
        if number != signal.SIGINT:
            self._leave_by = min(self._leave_by, self._inbox.now + LEASE / 2)
        elif at >= self._abort_from:
            self._watch.command = "abort"
            self._leave_by = min(self._leave_by, self._inbox.now + LEASE)
        elif self._abort_from == math.inf:
            self._abort_from = at + ONE_KEY_PRESS
            if spared:
                waiting = f"Waiting for {some_of(spared)} (not restartable)."
                self._ledger.announce(Notice(f"{waiting} Press Ctrl-C again to abort."))

    def _task_done(self, contact: Contact, machine: str, future: Future[None]) -> None:
        """Called in one of Dask's threads."""
        error = future.exception() if future.status == "error" else None

        def heed() -> None:
            contact.has_news = True
            if error is not None and not isinstance(error, KilledWorker):
                self.stop(f"{machine} cannot start or record jobs: {error}")

        self._inbox.put(heed)

    def _replaceable(self) -> list[LiveLaunch]:
        """Restartable launches out of reach, for which there is another worker."""
        steps = self._ledger.plan.jobs
        return [
            flight
            for flight in self._watch.out_of_reach()
            if flight.launch.restartable
            and (step := steps.get(flight.launch.job))
            and self._crew.serving(step.setting.host)
        ]

    def _what_is_missing(self, dispatcher: Dispatcher) -> str:
        if problem := self._crew.problem():
            return problem
        if not self._crew.serving(None):
            return "no worker is in reach, or the scheduler is gone"
        if machines := {flight.launch.machine for flight in self._watch.flights.values()}:
            return f"no worker is in reach that has the spool on {some_of(sorted(machines))}"
        return f"no worker is left that serves {some_of(sorted(map(str, dispatcher.due)))}"

    def _listen(self, longest: float = math.inf) -> None:
        self._crew.call_the_roll()
        self._watch.make_visits()
        beat = QUICK_BEAT if self._watch.starting.total() else HEARTBEAT / 4
        self._inbox.serve(min(longest, beat))

    def _listen_until(self, is_so: Callable[[], bool]) -> None:
        deadline = self._inbox.now + CALL_TIMEOUT
        while not is_so() and self._inbox.now < deadline:
            self._listen()
            self._ledger.commit()
