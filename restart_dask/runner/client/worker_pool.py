"""The workers that are in reach, as polls find them.

Nothing here waits for the network. Calls go out on event loops, and their answers come back
through an inbox, so one frozen worker holds up no other and all state stays in one thread.

A worker is polled through the scheduler until a direct connection is seen to work. From then on,
a scheduler that is busy, as with its dashboard, delays no lease.
"""

import asyncio
import pickle
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client
from distributed.core import ConnectionPool
from distributed.utils import LoopRunner

from restart_dask.runner.progress import Workers
from restart_dask.runner.worker import spool
from restart_dask.runner.worker.identity import Placement
from restart_dask.runner.worker.spool import LaunchReport, PollReply, PollRequest

HEARTBEAT = 0.5
IN_REACH_FOR = 3.0
CALL_TIMEOUT = 10.0
"""Seconds: between polls, of silence after which a worker is lost, and to wait for any reply."""

_Question = Callable[[], Awaitable[Any]]


class Inbox:
    """Calls that other threads and signal handlers leave for the run's own thread."""

    def __init__(self) -> None:
        self.now = 0.0
        """Seconds for which we have been listening. Our own stalls are nobody else's silence."""
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._last = time.monotonic()

    def put(self, call: Callable[[], None]) -> None:
        self._calls.put(call)

    def serve(self, timeout: float) -> None:
        calls = []
        with suppress(Empty):
            calls.append(self._calls.get(timeout=max(timeout, 0)))
            while True:
                calls.append(self._calls.get_nowait())
        before, self._last = self._last, time.monotonic()
        self.now += min(self._last - before, 2 * HEARTBEAT)
        for call in calls:
            call()


@dataclass(eq=False)
class Contact:
    """A worker's address, and the last that was heard from it."""

    address: str
    heard: float
    reply: PollReply | None = None
    problem: str | None = None
    asked: float = -HEARTBEAT
    is_being_polled: bool = False
    has_news: bool = False
    is_direct: bool | None = None
    """Whether it can be reached without the scheduler. None until that has been tried."""


class WorkerPool:
    """Asks the scheduler which workers there are, and polls each without waiting for the reply."""

    def __init__(self, client: Client, inbox: Inbox, announce: Callable[[Workers], None]) -> None:
        self.contacts: dict[str, Contact] = {}
        self.has_scheduler: bool | None = None
        """Whether it answered when last asked for its workers, and can be sent tasks."""
        self.losses = 0
        """How often a worker has dropped out."""
        self._client, self._inbox, self._announce = client, inbox, announce
        self._client_loop = client.loop
        # A scheduler in this process shares the client's loop, so direct calls have their own.
        self._runner = LoopRunner()
        self._connections = ConnectionPool(
            connection_args=client.connection_args, timeout=IN_REACH_FOR
        )
        self._next_refresh = 0.0

    @contextmanager
    def connected(self) -> Iterator[None]:
        self._runner.start()
        try:
            self._runner.run_sync(self._connections.start)
            yield
        finally:
            self._runner.run_sync(self._connections.close)
            self._runner.stop()

    def in_reach(self) -> list[tuple[Contact, PollReply]]:
        return [(contact, contact.reply) for contact in self.contacts.values() if contact.reply]

    def serving(self, placement: Placement) -> list[str]:
        """The addresses of the workers in reach that may run such a job."""
        return [it.address for it, reply in self.in_reach() if reply.identity.serves(placement)]

    def restrictions(self, placement: Placement) -> list[str] | None:
        """Where Dask may place such a job. None, for anywhere, unless some worker is no use."""
        serving = self.serving(placement)
        new = [
            it
            for it in self.contacts.values()
            if not (it.reply or it.problem) and self._inbox.now - it.heard < IN_REACH_FOR
        ]
        return None if len(serving) + len(new) == len(self.contacts) else sorted(serving)

    def problem(self) -> str | None:
        """Of a worker that answers, but only to say that it is of no use."""
        for contact in self.contacts.values():
            if contact.problem:
                return f"the worker {contact.address} cannot run jobs: {contact.problem}"
        return None

    def refresh(self) -> None:
        """Give up on silent workers, and now and then ask the scheduler which there are."""
        for contact, _ in self.in_reach():
            if self._inbox.now - contact.heard > IN_REACH_FOR:
                self._lose(contact)
        if self._inbox.now >= self._next_refresh:
            self._next_refresh = self._inbox.now + CALL_TIMEOUT
            self._call(self._client_loop, self._client.nthreads, self._take_addresses)

    def poll(
        self, contact: Contact, request: PollRequest, then: Callable[[Sequence[LaunchReport]], None]
    ) -> None:
        def arrive(reply: PollReply | str | None) -> None:
            contact.is_being_polled = False
            contact.problem = reply if isinstance(reply, str) else None
            if isinstance(reply, PollReply):
                self._take_reply(contact, reply, request)
                then(reply.reports)
            else:
                contact.is_direct = None
                self._lose(contact)

        contact.asked, contact.is_being_polled, contact.has_news = self._inbox.now, True, False
        if contact.is_direct:
            self._call(self._runner.loop, partial(self._ask, contact.address, request), arrive)
        else:
            self._call(self._client_loop, partial(self._relay, contact.address, request), arrive)

    def _take_reply(self, contact: Contact, reply: PollReply, request: PollRequest) -> None:
        def compare(direct: object) -> None:
            # From here, its address may lead nowhere, or to a worker of another cluster.
            contact.is_direct = isinstance(direct, PollReply) and direct.worker == reply.worker

        if contact.reply and contact.reply.worker != reply.worker:
            self._lose(contact)
        is_new, contact.reply, contact.heard = not contact.reply, reply, self._inbox.now
        if is_new:
            self._announce(Workers(len(self.in_reach())))
        if contact.is_direct is None and not request.clear:
            contact.is_direct = False
            bare = PollRequest(request.spool, request.version)
            self._call(self._runner.loop, partial(self._ask, contact.address, bare), compare)

    def _take_addresses(self, addresses: dict[str, int] | None) -> None:
        self._next_refresh = self._inbox.now + HEARTBEAT
        # Tasks go on a stream that Dask may fail to open again, while calls still get answers.
        stream = self._client.scheduler_comm
        self.has_scheduler = addresses is not None and stream is not None and not stream.closed()
        if addresses is not None:
            for gone in self.contacts.keys() - addresses:
                self._lose(self.contacts.pop(gone))
            for address in addresses:
                self.contacts.setdefault(address, Contact(address, self._inbox.now))

    def _lose(self, contact: Contact) -> None:
        if reply := contact.reply:
            self.losses += 1
            contact.reply = None
            self._announce(Workers(len(self.in_reach()), reply.identity.machine))

    async def _relay(self, address: str, request: PollRequest) -> object:
        return (await self._client.run(spool.poll, request, workers=[address]))[address]

    async def _ask(self, address: str, request: PollRequest) -> object:
        """What `Client.run` has the scheduler send."""
        function, arguments = pickle.dumps(spool.poll), pickle.dumps((request,))
        return (await self._connections(address).run(function=function, args=arguments))["result"]

    def _call(self, loop: Any, ask: _Question, then: Callable[[Any], None]) -> None:
        """Ask on a Tornado loop. `then` gets the answer, or None whatever kept it from coming."""

        async def call() -> None:
            answer = None
            try:
                with suppress(Exception):
                    answer = await asyncio.wait_for(ask(), CALL_TIMEOUT)
            finally:
                self._inbox.put(partial(then, answer))

        if loop.asyncio_loop.is_running():
            asyncio.run_coroutine_threadsafe(call(), loop.asyncio_loop)
        else:
            self._inbox.put(partial(then, None))
