"""The workers that are in reach, as visits through the scheduler find them.

Nothing here waits for the network. Calls go out on the client's event loop, and their answers come
back through an inbox, so one frozen worker holds up no other and all state stays in one thread.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client

from restart_dask.runner.plan import serves
from restart_dask.runner.worker import spool
from restart_dask.runner.worker.spool import PollRequest, Reply

HEARTBEAT = 0.5
IN_REACH_FOR = 3.0
CALL_TIMEOUT = 10.0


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
    reply: Reply | None = None
    problem: str | None = None
    heard: float = 0.0
    asked: float = -HEARTBEAT
    is_being_visited: bool = False
    has_news: bool = False


class WorkerPool:
    def __init__(self, client: Client, inbox: Inbox) -> None:
        self.contacts: dict[str, Contact] = {}
        self.has_roll = False
        self.losses = 0
        """How often a worker has dropped out."""
        self._client = client
        self._loop: asyncio.AbstractEventLoop = client.sync(_running_loop)
        self._inbox = inbox
        self._next_roll_call = 0.0

    def in_reach(self) -> list[tuple[Contact, Reply]]:
        return [(contact, contact.reply) for contact in self.contacts.values() if contact.reply]

    def serving(self, host: str | None) -> list[tuple[Contact, Reply]]:
        return [
            (contact, reply)
            for contact, reply in self.in_reach()
            if reply.takes_work and serves(reply.hosts, host)
        ]

    def problem(self) -> str | None:
        """Of a worker that answers, but only to say that it is of no use."""
        for contact in self.contacts.values():
            if contact.problem:
                return f"the worker {contact.address} cannot run jobs: {contact.problem}"
        return None

    def call_the_roll(self) -> None:
        for contact, _ in self.in_reach():
            if self._inbox.now - contact.heard > IN_REACH_FOR:
                self._lose(contact)
        if self._inbox.now >= self._next_roll_call:
            self._next_roll_call = self._inbox.now + CALL_TIMEOUT
            self._call(self._client.nthreads, self._take_roll)

    def visit(self, contact: Contact, errand: PollRequest, then: Callable[[Reply], None]) -> None:
        def arrive(replies: dict[str, Reply | str] | None) -> None:
            contact.is_being_visited = False
            reply = (replies or {}).get(contact.address)
            contact.problem = reply if isinstance(reply, str) else None
            if not isinstance(reply, Reply):
                self._lose(contact)
            else:
                if contact.reply and contact.reply.worker != reply.worker:
                    self._lose(contact)
                contact.reply, contact.heard = reply, self._inbox.now
                then(reply)

        contact.asked, contact.is_being_visited, contact.has_news = self._inbox.now, True, False
        self._call(
            partial(self._client.run, spool.visit, errand, workers=[contact.address]), arrive
        )

    def _take_roll(self, addresses: dict[str, int] | None) -> None:
        self._next_roll_call = self._inbox.now + HEARTBEAT
        self.has_roll = True
        if addresses is not None:
            for gone in self.contacts.keys() - addresses:
                self._lose(self.contacts.pop(gone))
            for address in addresses:
                self.contacts.setdefault(address, Contact(address))

    def _lose(self, contact: Contact) -> None:
        self.losses += contact.reply is not None
        contact.reply = None

    def _call(self, ask: Callable[[], Awaitable[Any]], then: Callable[[Any], None]) -> None:
        """`then` gets the answer, or None whatever kept it from coming."""

        async def call() -> None:
            answer = None
            try:
                with suppress(Exception):
                    answer = await asyncio.wait_for(ask(), CALL_TIMEOUT)
            finally:
                self._inbox.put(partial(then, answer))

        if self._loop.is_running():
            asyncio.run_coroutine_threadsafe(call(), self._loop)
        else:
            self._inbox.put(partial(then, None))


async def _running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()
