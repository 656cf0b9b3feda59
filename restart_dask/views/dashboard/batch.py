"""The page of a running batch."""

from collections import Counter, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from restart_dask.model.errors import some_of
from restart_dask.runner.progress import Began, Ended, Event, Observer
from restart_dask.views.dashboard.publisher import Publisher
from restart_dask.views.dashboard.state import RunState
from restart_dask.views.document import Document, Part
from restart_dask.views.words import counted, tally

if TYPE_CHECKING:
    from restart_dask.views.dashboard.night import LiveForecast


class BatchPage:
    """An observer of a run. It passes each event on to `observer`.

    The run's thread only queues the events. All else is done by the publisher's.
    """

    _state: RunState
    _publisher: Publisher

    def __init__(self, observer: Observer | None, inputs: Sequence[str]) -> None:
        self._observer, self._inputs = observer, inputs
        self._events: deque[Event] = deque()
        self._forecast: LiveForecast | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Began):
            title = f"{event.day.batch.name or 'The batch'} of {event.plan.day.date}"
            self._state = RunState(event)
            self._publisher = Publisher(event.client, "batch", title, self.document)
        self._events.append(event)
        if self._observer:
            self._observer(event)
        if isinstance(event, Ended):
            self._publisher.close()

    def document(self, in_detail: bool, is_last: bool) -> Document:
        state = self._state
        while self._events:
            state.record(self._events.popleft())
        counts, day = Counter(state.statuses.values()), state.began.plan.day
        remarks, detail = self._detail(is_last) if in_detail else ([], [])
        done = len(state.done)
        outcome = "complete" if done == counts.total() else "not complete"
        return Document(
            answer=(
                f"The batch of {day.date} is {outcome if is_last else 'running'}: "
                f"{counts['success']:,} of {counted(counts.total(), 'job')} succeeded."
            ),
            caveats=_caveats(state),
            remarks=[_progress(state), *remarks, *state.notices],
            parts=detail,
            question=f"Run of {day.date}, with times in {day.clock.zone.key}",
            inputs=self._inputs,
            batch=state.began.day.batch.name,
        )

    def _detail(self, is_last: bool) -> tuple[list[str], list[Part]]:
        # Imported late, as it brings in the simulator.
        from restart_dask.views.dashboard import night

        state = self._state
        if is_last or not state.has_workers:
            return [], night.parts(state, None, is_last=is_last)
        self._forecast = self._forecast or night.LiveForecast(state)
        end, expected = self._forecast.latest()
        is_moot = expected and state.blockers
        return [] if is_moot else [end], night.parts(state, expected, is_last=False)


def _caveats(state: RunState) -> list[str]:
    caveats = [f"The run stopped because {state.stopped}."] if state.stopped else []
    if state.lost_worker:
        others = "" if state.has_workers else ", and no other is in reach"
        caveats.append(f"The worker on {state.lost_worker} was lost{others}.")
    causes = [
        job for job in dict.fromkeys(state.blockers.values()) if state.statuses[job] != "skipped"
    ]
    if causes:
        named = some_of((f"{job} ({state.statuses[job]})" for job in causes), 3)
        caveats.append(f"It is blocked by {named}.")
    return caveats


def _progress(state: RunState) -> str:
    others = tally(Counter(it for it in state.statuses.values() if it != "success"))
    tries = Counter(attempt.status for own in state.tries.values() for attempt in own)
    restarts = counted(tries["restarted"], "restart"), counted(tries.total(), "try", "tries")
    return f"Of the rest, {others}. " * bool(others) + "{} in {}.".format(*restarts)
