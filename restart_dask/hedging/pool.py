"""Threads for tries.

The standard pool joins its threads at exit, and a losing try may never end.
"""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

MOST_EXTRA_THREADS = 256
"""Backups and losers in one process. While so many run, no backup starts."""
_IDLE_SECONDS = 5.0

_Jobs = SimpleQueue[Callable[[], None]]


class DaemonPool:
    """Starts each job at once, on an idle thread or a new one."""

    def __init__(self) -> None:
        self.extra = threading.Semaphore(MOST_EXTRA_THREADS)
        self._idle: list[_Jobs] = []

    def start(self, job: Callable[[], None]) -> None:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], name="hedged", daemon=True).start()
        inbox.put(job)

    def _serve(self, inbox: _Jobs) -> None:
        while job := self._next(inbox):
            job()
            del job  # It holds the arguments and the result.
            self._idle.append(inbox)

    def _next(self, inbox: _Jobs) -> Callable[[], None] | None:
        try:
            return inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                self._idle.remove(inbox)
            except ValueError:  # It has just been taken, and its job is on the way.
                return inbox.get()
            return None


pool = DaemonPool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: DaemonPool.__init__(pool))
