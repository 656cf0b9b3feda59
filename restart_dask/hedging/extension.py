"""What the scheduler knows of each hedged function: all workers' tries, counts and spare tokens.

The first worker that needs this extension adds it, so nobody installs a plugin.
"""

import logging
import pickle
import random
import statistics
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from restart_dask.hedging.learner import WINDOW, HedgeSettings
from restart_dask.hedging.registry import MOST_FUNCTIONS
from restart_dask.hedging.report import Stragglers
from restart_dask.hedging.throttles import MOST_TOKENS
from restart_dask.hedging.tries import CallCounts, FunctionRecord, TryRow

if TYPE_CHECKING:
    from distributed import Scheduler

EXCHANGE, CHOOSE = "restart_dask_exchange", "restart_dask_choose"
"""The scheduler's message handlers."""
MOST_SHARED = 200
"""Tries in one reply."""

_EXTENSION = "restart_dask_hedging"

logger = logging.getLogger(__name__)


class Update(NamedTuple):
    """From a worker, about one function."""

    settings: HedgeSettings
    record: FunctionRecord
    """Its counts are totals, and its tries the new ones."""
    is_out: bool
    """Whether all its recent tries have been late."""
    tokens: float
    """Given up; or, if negative, asked for."""
    seen: int


class Reply(NamedTuple):
    tries: list[TryRow]
    """Other workers' new ones."""
    seen: int
    """How many tries the extension has had, to be sent back with the next update."""
    tokens: float
    elsewhere: CallCounts
    """The other workers' totals."""
    has_peers: bool
    workers: int


@dataclass
class SharedFunction:
    """What all workers have reported of one function."""

    latest: dict[str, FunctionRecord] = field(default_factory=dict)
    """By worker, without tries."""
    out: set[str] = field(default_factory=set)
    tries: deque[tuple[str, TryRow]] = field(default_factory=lambda: deque(maxlen=WINDOW))
    seen: int = 0
    tokens: float = 0.0
    total: CallCounts = field(default_factory=CallCounts)

    def take(self, worker: str, update: Update) -> None:
        before = self.latest[worker].counts if worker in self.latest else CallCounts()
        self.total += update.record.counts - before
        self.latest[worker] = replace(update.record, tries=[])
        (self.out.add if update.is_out else self.out.discard)(worker)
        self.tries.extend((worker, row) for row in update.record.tries)
        self.seen += len(update.record.tries)
        self.tokens = min(self.tokens + max(update.tokens, 0), MOST_TOKENS)

    def grant(self, wanted: float) -> float:
        """At most half of the spare tokens, or the last few."""
        granted = min(wanted, self.tokens, max(self.tokens / 2, 2))
        self.tokens -= granted
        return granted

    def record(self, name: str) -> FunctionRecord:
        delays = [it.delay for it in self.latest.values() if it.delay]
        tries = [row for _, row in self.tries]
        return FunctionRecord(
            name, statistics.median(delays) if delays else None, self.total, tries
        )


class HedgingExtension:
    """The scheduler's handlers for the workers' messages."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler
        self._functions: OrderedDict[HedgeSettings, SharedFunction] = OrderedDict()

    def exchange(self, worker: str, updates: list[Update]) -> list[Reply]:
        return [self._reply(worker, update) for update in updates]

    def choose(self, worker: str, settings: HedgeSettings, keys: list[Any]) -> str | None:
        """Another worker that is doing well, and on which Dask might have run these tasks."""
        scheduler, shared = self._scheduler, self._functions.get(settings, SharedFunction())
        peers = {it.address for it in scheduler.running} - shared.out - {worker}
        for task in map(scheduler.tasks.get, keys or [None]):
            # A backup is no task, so nothing would count the resources that it takes.
            if task is None or task.resource_restrictions or task.actor:
                return None
            if (allowed := scheduler.valid_workers(task)) is not None:
                peers &= {it.address for it in allowed}
        return random.choice([*(peers & shared.latest.keys() or peers)]) if peers else None

    def records(self) -> list[FunctionRecord]:
        return [shared.record(settings.name) for settings, shared in self._functions.items()]

    def _reply(self, worker: str, update: Update) -> Reply:
        shared = self._functions.setdefault(update.settings, SharedFunction())
        self._functions.move_to_end(update.settings)
        if len(self._functions) > MOST_FUNCTIONS:
            self._functions.popitem(last=False)
        unseen = islice(reversed(shared.tries), min(max(shared.seen - update.seen, 0), MOST_SHARED))
        tries = [row for source, row in unseen if source != worker]
        shared.take(worker, update)
        workers = self._scheduler.workers
        return Reply(
            tries,
            shared.seen,
            tokens=shared.grant(max(-update.tokens, 0)),
            elsewhere=shared.total - update.record.counts,
            has_peers=any(it != worker and it not in shared.out for it in workers),
            workers=len(workers),
        )


def mount(dask_scheduler: "Scheduler") -> None:
    """Give a scheduler its extension, and its dashboard the page that shows it."""
    if _EXTENSION in dask_scheduler.extensions:
        return
    extension = dask_scheduler.extensions[_EXTENSION] = HedgingExtension(dask_scheduler)
    dask_scheduler.handlers[EXCHANGE] = _handler(extension.exchange)
    dask_scheduler.handlers[CHOOSE] = _handler(extension.choose)
    try:
        from restart_dask.parallel import dashboard

        def page() -> str:
            return Stragglers(functions=extension.records())._live_page(dashboard.NAVIGATION)

        dashboard.serve(dask_scheduler, "stragglers", page)
    except Exception:
        logger.debug("this Dask's dashboard is not understood", exc_info=True)


def records(dask_scheduler: "Scheduler") -> list[FunctionRecord]:
    extension: HedgingExtension | None = dask_scheduler.extensions.get(_EXTENSION)
    return extension.records() if extension else []


def _handler(method: Callable[..., object]) -> Callable[[bytes], bytes]:
    return lambda question: pickle.dumps(method(*pickle.loads(question)))
