"""The loop of a run: hear from workers and operators, journal it, and start what is due."""

import math
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from distributed import Client

from restart_dask.model.errors import InputError, some_of
from restart_dask.runner.client.actions import act
from restart_dask.runner.client.dispatcher import Dispatcher
from restart_dask.runner.client.launches import LEASE, LaunchMonitor, LiveLaunch
from restart_dask.runner.client.tasks import JobTasks
from restart_dask.runner.client.worker_pool import CALL_TIMEOUT, HEARTBEAT, Inbox, WorkerPool
from restart_dask.runner.journal import MarkKind
from restart_dask.runner.progress import Notice
from restart_dask.runner.worker.identity import Placement, WorkerIdentity
from restart_dask.runner.worker.spool import Spool
from restart_dask.runner.worker.task import Claim

ONE_KEY_PRESS = 0.1
"""Seconds within which a second SIGINT is the same Ctrl-C, passed on by a wrapper."""
_TICK = HEARTBEAT / 4
"""Seconds between looks at the operators' requests, and between commits that no poll forces."""


class RunLoop:
    """Drives a `Dispatcher` on a cluster. All its state belongs to the thread that calls `run`."""

    def __init__(self, dispatcher: Dispatcher, client: Client, spool_root: Path | None) -> None:
        """`spool_root` is given for the run's own local cluster."""
        self.stopped: str | None = None
        """Why no more jobs are being started."""
        self.interrupted = False
        self._dispatcher, self._record = dispatcher, dispatcher.record
        spool = Spool(self._record.run.token, spool_root)
        self._inbox = inbox = Inbox()
        self._pool = pool = WorkerPool(client, inbox, self._record.announce)
        self._monitor = LaunchMonitor(self._record, pool, inbox, spool)
        self._tasks = JobTasks(client, dispatcher, pool, inbox, spool, self.stop)
        self._leave_by = self._abort_from = math.inf
        self._last_request = 0
        self._next_tick = 0.0

    @contextmanager
    def connected(self) -> Iterator[list[WorkerIdentity]]:
        """Learn which workers there are, and what became of an earlier session's launches."""
        pool, monitor = self._pool, self._monitor
        with pool.connected(), self._tasks.listening(self._answer):
            try:
                self._listen_until(
                    lambda: (
                        pool.has_scheduler is not None
                        and all(it.reply or it.problem for it in pool.contacts.values())
                    )
                )
                if problem := pool.problem():
                    raise InputError(problem)
                self._listen_until(
                    lambda: all(it.state in ("alive", "lingering") for it in monitor.in_reach())
                )
                yield [reply.identity for _, reply in pool.in_reach()]
            finally:
                monitor.end_local_leases()

    def make_way_for(self, marks: Mapping[str, MarkKind]) -> None:
        """Close these jobs' launches, or refuse. Out of reach, the operator's word is taken."""
        monitor = self._monitor
        doubtful = [it for it in monitor.out_of_reach() if it.launch.job in marks]
        leased = [it for it in doubtful if it.launch.restartable]
        self._listen_until(lambda: all(map(monitor.is_surely_dead, leased)))
        for live in monitor.in_reach():
            job, machine = live.launch.job, live.launch.machine
            if job in marks and live.state != "lingering":
                raise InputError(
                    f"--mark: {job} is still running on {machine}; --resume alone waits for it"
                )
            if marks.get(job) == "rerun":
                raise InputError(
                    f"--mark: the failed try of {job} has left processes running on {machine}; "
                    "rerun it once they have ended"
                )
        for live in doubtful:
            if live in monitor.out_of_reach():
                monitor.close(live)

    def run(self, session: int, patience: float) -> None:
        """Until all is done, or told to leave, or nothing has been able to move for `patience`."""
        dispatcher, monitor = self._dispatcher, self._monitor
        last_moved = self._inbox.now
        while self._inbox.now < self._leave_by:
            self._review_out_of_reach()
            if self._inbox.now >= self._next_tick:
                self._serve_requests(session)
            gates = dispatcher.update(time.time(), starts=not self.stopped)
            self._tasks.submit(gates, starts=not self.stopped)
            dispatcher.publish()
            is_over = self.stopped or dispatcher.is_done
            if is_over and not any(map(monitor.is_awaited, monitor.live.values())):
                return
            next_time = math.inf if self.stopped else dispatcher.queue.next_time(time.time())
            if self._can_move(next_time):
                last_moved = self._inbox.now
            elif self._inbox.now - last_moved > patience:
                self.stopped = self.stopped or self._what_is_missing()
                return
            self._listen(next_time - time.time())

    def stop(self, why: str) -> None:
        """Start nothing more, stop restartable tries, and wait for the others."""
        self.stopped = self.stopped or why
        self._monitor.command = self._monitor.command or "stop"
        self._monitor.end_local_leases()
        self._poll_soon()

    def on_signal(self, number: int) -> None:
        self._inbox.put(partial(self._interrupt, number, time.monotonic()))

    def clear_spools(self) -> None:
        def wait_for_polls() -> None:
            deadline, contacts = self._inbox.now + 2 * HEARTBEAT, self._pool.contacts.values()
            while any(it.is_being_polled for it in contacts) and self._inbox.now < deadline:
                self._inbox.serve(_TICK)

        wait_for_polls()
        self._record.commit()  # Those polls may have closed launches.
        self._monitor.clear_spools()
        wait_for_polls()

    def _answer(self, claim: Claim) -> None:
        """Grant a claim by journalling its launch, or refuse it. The next poll passes that on."""
        contact, monitor = self._pool.contacts.get(claim.address), self._monitor
        if not contact or not (reply := contact.reply) or claim.launch in monitor.live:
            return  # It is repeated until we know the worker, and may have crossed its grant.
        is_valid = (
            not self.stopped
            and claim.launch not in monitor.forgotten  # Its refusal may be on its way.
            and self._tasks.is_current(claim)
            and reply.spool_identity == claim.spool_identity
        )
        request = claim.node, reply.identity, claim.launch, claim.spool_identity
        if is_valid and (launch := self._dispatcher.claim(*request)):
            monitor.follow(launch)
            self._tasks.note_granted(claim)
        else:
            monitor.forget(claim.spool_identity, claim.launch)
        contact.has_news = True

    def _serve_requests(self, session: int) -> None:
        for request in self._record.journal.requests(session, after=self._last_request):
            self._last_request, refusal = request.id, None
            try:
                act(self._dispatcher, request.job, request.action)
                self._record.announce(Notice(f"{request.job}: {request.action}, by {request.user}"))
                self._poll_soon()
            except InputError as error:
                refusal = error.cause
            self._record.journal.answer(request, refusal)

    def _interrupt(self, number: int, at: float) -> None:
        self.stop("it was interrupted")
        self.interrupted = True
        awaited = filter(self._monitor.is_awaited, self._monitor.live.values())
        spared = [it.launch.job for it in awaited if not it.launch.restartable]
        if number != signal.SIGINT:
            self._leave_by = min(self._leave_by, self._inbox.now + LEASE / 2)
        elif at >= self._abort_from:
            self._monitor.command = "abort"
            self._leave_by = min(self._leave_by, self._inbox.now + LEASE)
        elif self._abort_from == math.inf:
            self._abort_from = at + ONE_KEY_PRESS
            if spared:
                waiting = f"Waiting for {some_of(spared)} (not restartable)."
                self._record.announce(Notice(f"{waiting} Press Ctrl-C again to abort."))

    def _review_out_of_reach(self) -> None:
        for live in self._replaceable():
            if self._monitor.is_surely_dead(live):
                self._monitor.close(live)
        jobs = {it.launch.job for it in self._monitor.out_of_reach()}
        self._record.changed |= jobs ^ self._dispatcher.out_of_reach
        self._dispatcher.out_of_reach = jobs

    def _replaceable(self) -> list[LiveLaunch]:
        """Restartable launches out of reach, for which there is, or may come, another worker."""
        steps, pool = self._dispatcher.plan.jobs, self._pool
        return [
            live
            for live in self._monitor.out_of_reach()
            if live.launch.restartable and live.expires < math.inf
            if (step := steps.get(live.launch.job))
            and (pool.serving(step.placement) or (pool.has_scheduler and not pool.contacts))
        ]

    def _can_move(self, next_time: float) -> bool:
        if any(map(self._monitor.is_awaited, self._monitor.in_reach())) or self._replaceable():
            return True
        if self.stopped or not self._pool.has_scheduler:
            return False
        due = (placement for placement, nodes in self._dispatcher.due.items() if nodes)
        return (
            next_time < math.inf or self._dispatcher.has_holds or any(map(self._pool.serving, due))
        )

    def _what_is_missing(self) -> str:
        if problem := self._pool.problem():
            return problem
        if not self._pool.has_scheduler or not self._pool.serving(Placement()):
            return "no worker is in reach, or the scheduler is gone"
        if machines := {it.launch.machine for it in self._monitor.out_of_reach()}:
            return f"no worker is in reach that has the spool on {some_of(sorted(machines))}"
        due = (str(placement) for placement, nodes in self._dispatcher.due.items() if nodes)
        return f"it lacks {some_of(sorted(due))}"

    def _poll_soon(self) -> None:
        for contact in self._pool.contacts.values():
            contact.has_news = True

    def _listen(self, longest: float = math.inf) -> None:
        self._pool.refresh()
        self._monitor.poll()
        if self._inbox.now >= self._next_tick:
            self._next_tick = self._inbox.now + _TICK
            self._record.commit()
        self._inbox.serve(min(longest, _TICK))

    def _listen_until(self, is_so: Callable[[], bool]) -> None:
        deadline = self._inbox.now + CALL_TIMEOUT
        while not is_so() and self._inbox.now < deadline:
            self._listen()
