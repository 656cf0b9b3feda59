"""Backups for a plain function.

Every try runs on a thread of the pool, the first too, since the caller must be free to return
while it hangs. A thread cannot be stopped, so a loser runs to its end.
"""

import contextvars
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from restart_dask.hedging.bound_call import BoundCall
from restart_dask.hedging.cpu import CpuMeter
from restart_dask.hedging.learner import HedgeSettings
from restart_dask.hedging.link import NoOtherWorkerError
from restart_dask.hedging.pool import pool
from restart_dask.hedging.race import Race, TryEnding
from restart_dask.hedging.task_state import as_task, task_state
from restart_dask.hedging.tries import CallTry


class ThreadRace(Race):
    """The caller's thread waits for the tries, and starts each backup when it is due."""

    def __init__(self, settings: HedgeSettings, bound: BoundCall) -> None:
        super().__init__(settings, bound)
        self._events: SimpleQueue[TryEnding | CallTry] = SimpleQueue()
        """Endings, and a try that secedes."""
        self._task_state = task_state()
        self._meters: dict[CallTry, CpuMeter] = {}
        self._lock = threading.Lock()
        self._ended = 0
        self._chosen: CallTry | None = None
        """The try that has seceded or won. From then on no other can do either."""

    def run(self) -> Any:
        try:
            self._start(self._call[0])
            while not self._is_over:
                try:
                    event = self._events.get(timeout=self._pause())
                except Empty:
                    self._back_up()
                else:
                    self._heed(event)
        finally:
            self._choose(CallTry(0.0))
            self._settle()
        return self._value()

    def _heed(self, event: TryEnding | CallTry) -> None:
        if isinstance(event, CallTry):
            sys.modules["distributed.threadpoolexecutor"].secede()
            while not isinstance(ending := self._events.get(), TryEnding) or ending.of is not event:
                pass
            self._result, self._unheard = ending, 0
        elif event.error is not None or self._choose(event.of):
            self._take(event)

    def _back_up(self) -> None:
        if not self._is_due():
            return
        is_remote = self._should_move()
        is_slow_worker = is_remote and self._learner.is_out_here and self._learner.has_learned
        if not is_slow_worker and not all(map(self._is_stalled, self._call)):
            return
        if not pool.extra.acquire(blocking=False):
            return
        if backup := self._another(is_remote=is_remote):
            try:
                self._start(backup)
            except RuntimeError as error:  # The system has no thread to give.
                self._end(TryEnding(backup, error=error))
        else:
            pool.extra.release()

    def _is_stalled(self, attempt: CallTry) -> bool:
        """Without a meter a try is elsewhere or over, or about to begin or to return."""
        if meter := self._meters.get(attempt):
            return not meter.is_computing(self._learner.open_calls)
        return attempt.status == "failed" or (attempt.is_remote and attempt.status == "running")

    def _start(self, attempt: CallTry) -> None:
        pool.start(partial(contextvars.copy_context().run, self._try, attempt))

    def _try(self, attempt: CallTry) -> None:
        try:
            with as_task(self._task_state, on_secede=partial(self._secede, attempt)):
                ending = TryEnding(attempt, self._work(attempt)())
        except BaseException as error:
            ending = TryEnding(attempt, error=error)
        self._end(ending)

    def _work(self, attempt: CallTry) -> Callable[[], Any]:
        if attempt.is_remote and self._link:
            with suppress(NoOtherWorkerError):
                value = self._link.move(self._learner, self._bound, self._task_state).result()
                return lambda: value
            self._stay(attempt)
        self._meters[attempt] = CpuMeter()
        return self._bound

    def _end(self, ending: TryEnding) -> None:
        self._meters.pop(ending.of, None)
        self._learner.end(ending.of, ending.status, monotonic())
        with self._lock:
            # Whichever try ends first stands for the call itself. The others are extra.
            if self._ended:
                pool.extra.release()
            self._ended += 1
        self._events.put(ending)

    def _secede(self, attempt: CallTry) -> None:
        """A try that launches tasks gives up the caller's place, and is then the only one."""
        if self._chosen is attempt:
            return
        if not self._choose(attempt):
            raise RuntimeError("another try of this hedged call has taken over")
        self._events.put(attempt)

    def _choose(self, attempt: CallTry) -> bool:
        with self._lock:
            self._chosen = self._chosen or attempt
            return self._chosen is attempt
