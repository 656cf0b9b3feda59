"""A worker's link to the rest of its cluster.

A worker with few threads sees too few calls to learn from, and alone it cannot tell that it is the
slow one. So a few times a second it swaps tries and tokens with the scheduler's `extension`. Calls
never wait for that, and go on alone if it fails.
"""

import asyncio
import contextvars
import decimal
import logging
import pickle
import sys
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from operator import attrgetter
from time import monotonic
from typing import TYPE_CHECKING, Any

from restart_dask.hedging import extension, remote_backup
from restart_dask.hedging.bound_call import BoundCall
from restart_dask.hedging.extension import Reply, Update
from restart_dask.hedging.learner import HedgeSettings, Learner
from restart_dask.hedging.registry import Learners, in_process

if TYPE_CHECKING:
    from distributed import Worker

INTERVAL = 0.1
"""Seconds between exchanges, on a small cluster."""
QUIET_INTERVALS = 5
"""Between exchanges about a function that needs nothing from the others."""
MOST_EXCHANGES = 100
"""In a second, for all workers together."""
_PAUSE_AFTER_FAILURE = 30.0

logger = logging.getLogger(__name__)

_links: dict["Worker", "Link"] = {}
_lock = threading.Lock()


class NoOtherWorkerError(Exception):
    """A backup cannot be moved, so it runs where its call is."""


class Link:
    """One worker's learners, and its exchanges with the scheduler."""

    def __init__(self, worker: "Worker") -> None:
        self.learners = Learners()
        self._worker = worker
        self._is_mounted = False
        self._turn = asyncio.Lock()
        self._replies: dict[HedgeSettings, Reply] = {}
        self._task = contextvars.Context().run(self._on_loop, self._keep_in_touch())

    def can_move(self, learner: Learner) -> bool:
        """Whether another worker is doing well, and would give the same result."""
        reply = self._replies.get(learner.settings)
        return bool(reply and reply.has_peers and _is_plain(contextvars.copy_context()))

    def move(self, learner: Learner, bound: BoundCall, state: dict[str, Any]) -> Future[Any]:
        """Start a try on another worker. Cancelling the future cancels a coroutine there."""
        import cloudpickle

        try:
            payload = cloudpickle.dumps(bound)
        except Exception as error:
            raise NoOtherWorkerError from error
        return self._on_loop(self._move(learner.settings, payload, state.get("key")))

    async def exchange(self, is_wanted: Callable[[Learner], bool]) -> None:
        """Send what is new, and take in what the other workers have seen."""
        async with self._turn:
            learners = {it.settings: it for it in self.learners.all()}
            self._replies = {key: it for key, it in self._replies.items() if key in learners}
            if updates := [*map(self._update, filter(is_wanted, learners.values()))]:
                replies = await self._ask(extension.EXCHANGE, updates)
                for update, reply in zip(updates, replies, strict=True):
                    self._replies[update.settings] = reply
                    learner = learners[update.settings]
                    with learner.lock:
                        learner.learn(reply.tries, reply.elsewhere)
                        learner.budget.tokens += reply.tokens

    def _update(self, learner: Learner) -> Update:
        with learner.lock:
            record, reply = learner.record(monotonic()), self._replies.get(learner.settings)
            learner.rows.clear()
            learner.was_due = False
            tokens = learner.budget.trade(is_idle=not learner.open_calls)
            seen = reply.seen if reply else 0
            return Update(learner.settings, record, learner.is_out_here, tokens, seen)

    async def _keep_in_touch(self) -> None:
        try:
            for turn in count():
                if self._worker.status.name in ("closing", "closed", "failed"):
                    return
                try:
                    await self.exchange(
                        attrgetter("needs_others" if turn % QUIET_INTERVALS else "has_news")
                    )
                    workers = max((it.workers for it in self._replies.values()), default=1)
                    pause = max(INTERVAL, workers / MOST_EXCHANGES)
                except Exception:
                    logger.debug("tries cannot be shared with the scheduler", exc_info=True)
                    self._is_mounted, pause = False, _PAUSE_AFTER_FAILURE
                await asyncio.sleep(pause)
        finally:
            del _links[self._worker]

    async def _ask(self, handler: str, *arguments: object) -> Any:
        scheduler = self._worker.scheduler
        if not self._is_mounted:
            _checked(await scheduler.run_function(function=pickle.dumps(extension.mount)))
            self._is_mounted = True
        question = pickle.dumps((self._worker.address, *arguments))
        return pickle.loads(await getattr(scheduler, handler)(question=question))

    async def _move(self, settings: HedgeSettings, payload: bytes, key: object) -> Any:
        # Dask does not tell an async task its key, so it may be any of those that are running.
        keys = [it.key for it in self._worker.state.executing] if key is None else [key]
        if not (address := await self._ask(extension.CHOOSE, settings, keys)):
            raise NoOtherWorkerError
        peer, ticket = self._worker.rpc(address), uuid.uuid4().hex

        async def on_peer(function: Callable[..., object], *arguments: object) -> Any:
            reply = await peer.run(function=pickle.dumps(function), args=pickle.dumps(arguments))
            return _checked(reply)

        running = asyncio.ensure_future(on_peer(remote_backup.run, ticket, payload, key))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            with suppress(Exception):
                await on_peer(remote_backup.cancel, ticket)
                await running
            raise

    def _on_loop(self, coroutine: Any) -> Future[Any]:
        loop: Any = self._worker.loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)


def learner_here(settings: HedgeSettings) -> tuple[Learner, Link | None]:
    """A function's learner, and the link of the worker that makes this call, if one does."""
    try:
        worker = sys.modules["distributed.worker"].get_worker()
    except (KeyError, AttributeError, ValueError):
        return in_process.of(settings), None
    with _lock:
        link = _links[worker] = _links.get(worker) or Link(worker)
    return link.learners.of(settings), link


async def flush(dask_worker: "Worker") -> None:
    """Bring the scheduler's extension up to date with this worker."""
    if link := _links.get(dask_worker):
        await link.exchange(lambda _: True)


def _checked(response: dict[str, Any]) -> Any:
    if response["status"] != "OK":
        raise RuntimeError(response.get("exception_text"))
    return response["result"]


def _is_plain(context: contextvars.Context) -> bool:
    """Whether a context holds nothing of the user's, since its variables cannot travel."""
    default = decimal.DefaultContext
    return all(
        variable.name.startswith(("_worker_cvar", "MetricHook"))
        or (
            isinstance(value, decimal.Context)
            and (value.prec, value.rounding) == (default.prec, default.rounding)
        )
        for variable, value in context.items()
    )
