"""Backups for an async function. Each try is an asyncio task, and losers are cancelled."""

import asyncio
from contextlib import suppress
from time import monotonic
from typing import Any

from restart_dask.hedging.link import NoOtherWorkerError
from restart_dask.hedging.race import Race, TryEnding
from restart_dask.hedging.task_state import task_state
from restart_dask.hedging.tries import CallTry

_losers: set[asyncio.Task[TryEnding]] = set()
"""Until they have cleaned up, since the event loop holds its tasks only weakly."""


class CoroutineRace(Race):
    async def run(self) -> Any:
        tasks = {asyncio.create_task(self._try(self._call[0])): self._call[0]}
        try:
            while not self._is_over:
                done, _ = await asyncio.wait(
                    tasks, timeout=self._pause(), return_when=asyncio.FIRST_COMPLETED
                )
                for task in [it for it in tasks if it in done]:
                    del tasks[task]
                    if not self._is_over:
                        self._take(task.result())
                if done or not self._is_due():
                    continue
                if backup := self._another(is_remote=self._should_move()):
                    tasks[asyncio.create_task(self._try(backup))] = backup
        finally:
            for task, loser in tasks.items():
                if task.cancel():
                    self._learner.end(loser, "killed", monotonic())
                    _losers.add(task)
                    task.add_done_callback(_losers.discard)
            self._settle()
        if tasks:
            await asyncio.sleep(0)  # The losers see their cancellation before the caller goes on.
        return self._value()

    async def _try(self, attempt: CallTry) -> TryEnding:
        try:
            ending = TryEnding(attempt, await self._work(attempt))
        except (Exception, asyncio.CancelledError) as error:
            ending = TryEnding(attempt, error=error)
        if attempt.status == "running":
            self._learner.end(attempt, ending.status, monotonic())
        return ending

    async def _work(self, attempt: CallTry) -> Any:
        if attempt.is_remote and self._link:
            with suppress(NoOtherWorkerError):
                moved = self._link.move(self._learner, self._bound, task_state())
                return await asyncio.wrap_future(moved)
            self._stay(attempt)
        return await self._bound()
