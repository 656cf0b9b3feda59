"""The page of a running batch."""

import time
from collections import Counter, deque
from typing import TYPE_CHECKING

from restart_dask.formats.attempts import Attempt
from restart_dask.runner.progress import Began, Ended, Event, Notice, Observer, Settled, Tried
from restart_dask.runner.rules import JobStatus
from restart_dask.views.dashboard.publisher import Publisher
from restart_dask.views.dashboard.view import View
from restart_dask.views.document import Fact
from restart_dask.views.words import counted

if TYPE_CHECKING:
    from restart_dask.views.dashboard.outlook import Outlook


class BatchPage:
    """An observer of a run. It passes each event on to `observer`."""

    def __init__(self, observer: Observer | None = None) -> None:
        self._observer = observer
        self._events: deque[Event] = deque()
        self._publisher: Publisher | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Began):
            title = f"{event.night.batch.name or 'the batch'} of {event.plan.day.date}"
            self._publisher = Publisher(
                event.client, "batch", title, Tally(event, self._events).view
            )
        elif self._publisher and self._publisher.is_up:
            self._events.append(event)
        if self._observer:
            self._observer(event)
        if isinstance(event, Ended) and self._publisher:
            self._publisher.close()


class Tally:
    """How the run stands. Only the publisher's thread touches it."""

    def __init__(self, began: Began, events: deque[Event]) -> None:
        self._began, self._events = began, events
        self._tries: dict[str, dict[int, Attempt]] = {}
        self._settled: dict[str, JobStatus] = {}
        self._notices: deque[str] = deque(maxlen=3)
        self._outlook: Outlook | None = None

    def view(self, with_charts: bool, is_last: bool) -> View:
        self._catch_up()
        tries = {job: [*own.values()] for job, own in self._tries.items()}
        states = dict.fromkeys(self._began.plan.jobs, "not run" if is_last else "waiting")
        states |= {job: "running" for job, own in tries.items() if own[-1].is_live}
        states |= self._settled
        counts = Counter(states.values())
        day, done = self._began.plan.day, f"{counts['success']:,} of {counted(len(states), 'job')}"
        state = "has ended" if is_last else "is running"
        view = View(
            f"The batch of {day.date} {state}: {done} succeeded.",
            [*self._notices],
            _facts(counts, [attempt for own in tries.values() for attempt in own]),
        )
        if not with_charts:
            return view
        # Imported late, as it brings in the simulator.
        from restart_dask.views.dashboard.outlook import Moment, Outlook

        self._outlook = self._outlook or Outlook(self._began)
        moment = Moment(time.time(), tries, dict(self._settled), states, is_last)
        return self._outlook.added_to(view, moment)

    def _catch_up(self) -> None:
        while self._events:
            match self._events.popleft():
                case Tried(job, attempt):
                    self._tries.setdefault(job, {})[attempt.number] = attempt
                case Settled(job, status):
                    self._settled[job] = status
                case Notice(text):
                    self._notices.append(text)


def _facts(counts: Counter[str], attempts: list[Attempt]) -> list[Fact]:
    restarts = sum(attempt.status == "restarted" for attempt in attempts)
    others = ", ".join(f"{counts[it]:,} {it}" for it in ("unknown", "skipped") if counts[it])
    return [
        Fact("Succeeded", f"{counts['success']:,}"),
        Fact("Running", f"{counts['running']:,}"),
        Fact("Waiting", f"{counts['waiting'] + counts['not run']:,}"),
        Fact(
            "Failed", f"{counts['failed']:,}", others, is_warning=bool(counts["failed"] or others)
        ),
        Fact("Restarts", f"{restarts:,}", f"in {counted(len(attempts), 'try', 'tries')}"),
    ]
