"""Following each open launch until it is certain that none of its tries is live.

A launch is closed on one of three proofs, and only then may its job be launched again:

- its spool says that the supervisor and all its processes are gone;
- its spool has no trace of it after its lease has run out, so it never started and never will;
- it is restartable and its lease ran out long enough ago for the supervisor to have killed it.

A lease is the worker's own clock, as its last reply gave it, plus `LEASE`. That reading is older
than the moment at which we got it, so a lease ends before we take it to have ended, however late a
message is delivered and whatever the two clocks show.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from restart_dask import __version__
from restart_dask.formats.journal import Launch
from restart_dask.runner.client.ledger import Ledger
from restart_dask.runner.client.worker_pool import HEARTBEAT, Contact, Inbox, WorkerPool
from restart_dask.runner.worker.logs import extend, log_file
from restart_dask.runner.worker.spool import Cursor, PollRequest, Query, Reply, Report
from restart_dask.runner.worker.supervisor import LONGEST_GRACE_OUT_OF_TOUCH

LEASE = 6.0
QUICK_BEAT = 0.05
MOST_STARTING = 32
"""On one worker, so that no launch waits in Dask's queue until its lease is over."""
_DEAD_WITHIN = LONGEST_GRACE_OUT_OF_TOUCH + 1


@dataclass(eq=False)
class LiveLaunch:
    """An open launch."""

    launch: Launch
    worker: str | None
    expires: float
    cursor: Cursor
    state: Literal["absent", "alive", "over"] = "absent"


class Watch:
    def __init__(
        self, ledger: Ledger, crew: WorkerPool, inbox: Inbox, spool_root: Path | None
    ) -> None:
        self.flights: dict[int, LiveLaunch] = {}
        self.landed: list[LiveLaunch] = []
        """Closed, and not yet dealt with."""
        self.load: Counter[str | None] = Counter()
        self.starting: Counter[str | None] = Counter()
        self.command: Literal["stop", "abort"] | None = None
        """What supervisors are told in place of a new lease."""
        self._ledger = ledger
        self._crew = crew
        self._inbox = inbox
        self._errand = PollRequest(ledger.run.token, spool_root, version=__version__)
        self._litter: dict[str, deque[LiveLaunch]] = defaultdict(deque)
        for launch in ledger.launches.values():
            self.follow(launch, None, inbox.now)

    def follow(self, launch: Launch, worker: str | None, heard: float) -> None:
        self.flights[launch.id] = LiveLaunch(
            launch, worker, heard + LEASE, Cursor(launch.first_try, 0)
        )
        self.load[worker] += 1
        self.starting[worker] += 1

    def in_reach(self) -> list[LiveLaunch]:
        spools = {reply.spool for _, reply in self._crew.in_reach()}
        return [flight for flight in self.flights.values() if flight.launch.spool in spools]

    def out_of_reach(self) -> list[LiveLaunch]:
        spools = {reply.spool for _, reply in self._crew.in_reach()}
        return [flight for flight in self.flights.values() if flight.launch.spool not in spools]

    def is_surely_dead(self, flight: LiveLaunch) -> bool:
        return flight.launch.restartable and self._inbox.now > flight.expires + _DEAD_WITHIN

    def close(self, flight: LiveLaunch) -> None:
        self._ledger.close(flight.launch)
        del self.flights[flight.launch.id]
        self.load[flight.worker] -= 1
        self.starting[flight.worker] -= flight.state == "absent"
        self.landed.append(flight)
        self._litter[flight.launch.spool].append(flight)

    def make_visits(self) -> None:
        """Call only after a commit, since spools are told to drop what has been recorded."""
        for contact in self._crew.contacts.values():
            hurry = contact.reply and self.starting[contact.reply.worker] >= MOST_STARTING
            is_due = self._inbox.now >= contact.asked + (QUICK_BEAT if hurry else HEARTBEAT)
            if not contact.is_being_visited and (is_due or contact.has_news):
                errand = self._errand_to(contact, contact.reply) if contact.reply else self._errand
                self._crew.visit(contact, errand, partial(self._hear, contact, self._inbox.now))

    def clear_spools(self, then: Callable[[Reply], None]) -> None:
        """Remove the run's folder wherever no launch is open."""
        needed = {flight.launch.spool for flight in self.flights.values()}
        for contact, reply in self._crew.in_reach():
            if reply.spool not in needed:
                self._crew.visit(contact, replace(self._errand, clear=True), then)

    def _errand_to(self, contact: Contact, last: Reply) -> PollRequest:
        queries = []
        for flight in self.flights.values():
            if flight.launch.spool == last.spool:
                renewal = ""
                if flight.state != "absent":
                    renewal = repr(last.clock + LEASE)
                    flight.expires = max(flight.expires, contact.heard + LEASE)
                launch, message = flight.launch, self.command or renewal
                queries.append(Query(launch.id, launch.restartable, message, flight.cursor))
        # Until its lease is over, a launch's files are what keeps Dask from starting it again.
        litter, forget = self._litter[last.spool], []
        while litter and litter[0].expires < self._inbox.now:
            forget.append(litter.popleft().launch.id)
        return replace(self._errand, spool=last.spool, queries=(*queries,), forget=(*forget,))

    def _hear(self, contact: Contact, asked: float, reply: Reply) -> None:
        for report in reply.reports:
            if (flight := self.flights.get(report.launch)) is None:
                continue
            if report.state != "absent":
                self._take_down(flight, report)
                contact.has_news |= report.has_more_output
                if report.state == "over" and not report.has_more_output:
                    self.close(flight)
            elif asked > flight.expires:
                self.close(flight)

    def _take_down(self, flight: LiveLaunch, report: Report) -> None:
        self.starting[flight.worker] -= flight.state == "absent"
        flight.state = report.state
        for attempt in report.tries:
            self._ledger.record(flight.launch.job, attempt)
        for (number, offset), data in report.output:
            if data or not offset:
                extend(log_file(self._ledger.output, flight.launch.job, number), offset, data)
            flight.cursor = max(flight.cursor, Cursor(number, offset + len(data)))
