"""Following each open launch until it is certain that none of its tries is live.

A launch is closed on one of three proofs, and only then may its job be launched again:

- its spool says that the supervisor and all its processes are gone;
- its spool has no trace of it after its lease has run out, so it never started and never will;
- it is restartable and its lease ran out long enough ago for the supervisor to have killed it.

A lease is the worker's own clock, as its last reply gave it, plus `LEASE`. That reading is older
than the moment at which we got it, so a lease ends before we take it to have ended, however late a
message is delivered and whatever the two clocks show.

On the run's own local cluster a lease lasts as long as this process. No other machine could take
a job over, and the dashboard, which shares the process, could hold up a renewal.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from restart_dask import __version__
from restart_dask.runner.client.run_record import RunRecord
from restart_dask.runner.client.worker_pool import HEARTBEAT, Contact, Inbox, WorkerPool
from restart_dask.runner.journal import Launch
from restart_dask.runner.worker.files import SupervisorFiles
from restart_dask.runner.worker.logs import extend, log_file
from restart_dask.runner.worker.spool import (
    LaunchQuery,
    LaunchReport,
    LaunchState,
    OutputCursor,
    PollRequest,
    Spool,
    reports_for,
)
from restart_dask.runner.worker.supervisor import LONGEST_GRACE_OUT_OF_TOUCH

LEASE = 6.0
"""Seconds: twelve polls, so that a short stall of the client or the network costs no try."""
_DEAD_WITHIN = LONGEST_GRACE_OUT_OF_TOUCH + 1
"""Seconds after its lease within which a restartable try is gone, with one for KILL to act."""


@dataclass(eq=False)
class LiveLaunch:
    """An open launch."""

    launch: Launch
    expires: float
    cursor: OutputCursor
    state: LaunchState | None = None
    """As last reported."""


class LaunchMonitor:
    """Polls the workers, which renews the leases, and records the tries and output they report."""

    def __init__(self, record: RunRecord, pool: WorkerPool, inbox: Inbox, spool: Spool) -> None:
        self.live: dict[int, LiveLaunch] = {}
        self.forgotten: set[int] = set()
        self.command: Literal["stop", "abort"] | None = None
        """What supervisors are told in place of a new lease."""
        self._record, self._pool, self._inbox = record, pool, inbox
        self._request = PollRequest(spool, __version__)
        self._lease = math.inf if spool.root else LEASE
        self._to_forget: dict[str, set[int]] = defaultdict(set)
        for launch in record.launches.values():
            self.follow(launch)

    def follow(self, launch: Launch) -> None:
        """Its supervisor gets a lease with the next poll."""
        cursor = OutputCursor(launch.first_try, 0)
        self.live[launch.id] = LiveLaunch(launch, self._inbox.now + LEASE, cursor)

    def forget(self, spool_identity: str, launch: int) -> None:
        """Have its supervisor stopped, if there still is one, and its files removed."""
        self._to_forget[spool_identity].add(launch)
        self.forgotten.add(launch)

    def in_reach(self) -> list[LiveLaunch]:
        spools = {reply.spool_identity for _, reply in self._pool.in_reach()}
        return [each for each in self.live.values() if each.launch.spool in spools]

    def out_of_reach(self) -> list[LiveLaunch]:
        spools = {reply.spool_identity for _, reply in self._pool.in_reach()}
        return [each for each in self.live.values() if each.launch.spool not in spools]

    def is_awaited(self, live: LiveLaunch) -> bool:
        """A run does not wait for what a failed job left running, unless it is killing that."""
        job = live.launch.job
        is_left = live.state in (None, "lingering") and self._record.verdict(job)
        return not is_left or self._is_aborted(live.launch)

    def is_surely_dead(self, live: LiveLaunch) -> bool:
        return live.launch.restartable and self._inbox.now > live.expires + _DEAD_WITHIN

    def close(self, live: LiveLaunch) -> None:
        self._record.close(live.launch)
        del self.live[live.launch.id]
        self.forget(live.launch.spool, live.launch.id)

    def poll(self) -> None:
        """Poll the workers that are due. A commit comes first, as a poll grants leases."""
        now = self._inbox.now
        for contact in self._pool.contacts.values():
            is_due = now >= contact.asked + HEARTBEAT
            if contact.is_being_polled or not (is_due or contact.has_news):
                continue
            self._record.commit()
            request, hear = self._request_to(contact), partial(self._hear, contact, now)
            if request.spool.root and not is_due:
                contact.has_news = False
                self._inbox.put(partial(hear, reports_for(request)))  # The spool is right here.
            else:
                self._pool.poll(contact, request, hear)

    def clear_spools(self) -> None:
        """Remove the run's folder wherever no launch is open."""
        needed = {each.launch.spool for each in self.live.values()}
        for contact, reply in self._pool.in_reach():
            if reply.spool_identity not in needed:
                self._pool.poll(contact, replace(self._request, clear=True), lambda _: None)

    def end_local_leases(self) -> None:
        """Without a poll, which a busy dashboard could hold up."""
        for launch in self.live if self._request.spool.root else ():
            with suppress(OSError):
                SupervisorFiles(self._request.spool.folder, launch).tell("stop")

    def _is_aborted(self, launch: Launch) -> bool:
        is_killed = self._record.marked(launch.job) == "kill"
        return is_killed or (self.command == "abort" and not launch.restartable)

    def _request_to(self, contact: Contact) -> PollRequest:
        if not (last := contact.reply):
            return self._request
        queries = []
        for live in self.live.values():
            if (launch := live.launch).spool == last.spool_identity:
                if self._is_aborted(launch):
                    message = "abort"
                elif self.command or live.state == "absent":
                    message = "stop"
                else:
                    message = repr(last.clock + self._lease)
                    live.expires = max(live.expires, contact.heard + self._lease)
                queries.append(LaunchQuery(launch.id, launch.restartable, message, live.cursor))
        forget = tuple(self._to_forget.pop(last.spool_identity, ()))
        return replace(
            self._request, spool_identity=last.spool_identity, queries=(*queries,), forget=forget
        )

    def _hear(self, contact: Contact, asked: float, reports: Sequence[LaunchReport]) -> None:
        for report in reports:
            if live := self.live.get(report.launch):
                self._take_report(live, report)
                contact.has_news |= report.has_more_output
                if report.state == "absent":
                    live.expires = min(live.expires, asked + LEASE)
                if live.state == "over" or (live.state == "absent" and asked > live.expires):
                    self.close(live)

    def _take_report(self, live: LiveLaunch, report: LaunchReport) -> None:
        live.state = "alive" if report.has_more_output else report.state
        for attempt in report.tries:
            self._record.add_try(live.launch.job, attempt)
        if live.state == "lingering":
            self._record.note_lingering(live.launch.job)
        for (number, offset), data in report.output:
            if data or not offset:
                extend(log_file(self._record.output, live.launch.job, number), offset, data)
            live.cursor = max(live.cursor, OutputCursor(number, offset + len(data)))
