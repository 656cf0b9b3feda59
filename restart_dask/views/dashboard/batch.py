"""The page of a running batch."""

from collections import Counter, deque
from typing import TYPE_CHECKING

from restart_dask.model.errors import some_of
from restart_dask.runner.progress import Began, Ended, Event, Observer
from restart_dask.runner.rules import LiveStatus
from restart_dask.views.dashboard.publisher import Publisher
from restart_dask.views.dashboard.state import RunState
from restart_dask.views.document import Document, Fact, Facts, InReport, Part
from restart_dask.views.words import counted

if TYPE_CHECKING:
    from restart_dask.views.dashboard.night import LiveForecast


class BatchPage:
    """An observer of a run. It passes each event on to `observer`.

    The run's thread only queues the events. All else is done by the publisher's.
    """

    _state: RunState
    _publisher: Publisher

    def __init__(self, observer: Observer | None = None) -> None:
        self._observer = observer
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
        done = Counter(state.settled.values())["success"]
        outcome = "complete" if done == counts.total() else "not complete"
        return Document(
            answer=(
                f"The batch of {day.date} is {outcome if is_last else 'running'}: "
                f"{counts['success']:,} of {counted(counts.total(), 'job')} succeeded."
            ),
            caveats=_caveats(state),
            remarks=[*remarks, *state.notices],
            parts=[InReport(lambda: [_facts(state, counts, is_last)]), *detail],
            question=f"Times are in {day.clock.zone.key}",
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


def _facts(state: RunState, counts: Counter[LiveStatus], is_last: bool) -> Facts:
    tries = [attempt.status for own in state.tries.values() for attempt in own]
    others = ", ".join(
        f"{counts[it]:,} {it}" for it in ("unknown", "held", "skipped") if counts[it]
    )
    return Facts(
        [
            Fact("Running", f"{counts['running']:,}"),
            Fact("Not run" if is_last else "Waiting", f"{counts['waiting']:,}"),
            Fact("Failed", f"{counts['failed']:,}", others, bool(counts["failed"] or others)),
            Fact(
                "Restarts",
                f"{tries.count('restarted'):,}",
                f"in {counted(len(tries), 'try', 'tries')}",
            ),
        ]
    )
