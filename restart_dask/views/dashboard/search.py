"""The page of a running search."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from restart_dask.ifwhat.time_limit import SearchProgress
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.units import format_duration
from restart_dask.views import figures
from restart_dask.views.document import Chart, Document, Fact, Facts, InReport, ReportPart
from restart_dask.views.words import money

if TYPE_CHECKING:
    from distributed import Client

MOST_POINTS = 500

Listener = Callable[[SearchProgress], None]


@contextmanager
def search_page(
    client: "Client | None",
    day: BatchDay,
    listener: Listener | None = None,
    announce: Callable[[str], None] | None = None,
) -> Iterator[Listener | None]:
    """A listener that feeds the page as well as `listener`. `announce` gets the page's address."""
    if client is None:
        yield listener
        return
    # Imported late, as it brings in Tornado and Jinja.
    from restart_dask.views.dashboard.publisher import Publisher, address

    record = SearchRecord(listener, f"{day.batch.name or 'The batch'} of {day.date}")
    title = f"The search of {time.strftime('%H:%M:%S')}"
    with closing(Publisher(client, "search", title, record.document)) as publisher:
        if publisher.is_served and announce:
            announce(address(client, "search"))
        yield record.note


class SearchRecord:
    """Written by the search, and read by the publisher's thread."""

    def __init__(self, listener: Listener | None, batch: str | None) -> None:
        self._listener, self._batch = listener, batch
        self._began = time.monotonic()
        self._latest = SearchProgress("starting", 0.0, None, None, 0)
        self._points = [(0.0, math.nan, math.nan)]

    def note(self, progress: SearchProgress) -> None:
        self._latest = progress
        # The last word replaces all before it, even where it is that no plan was found.
        known = (math.nan, math.nan) if progress.stage == "done" else self._points[-1][1:]
        told = (progress.cost, progress.bound)
        cost, bound = (
            old if it is None or math.isinf(it) else it for it, old in zip(told, known, strict=True)
        )
        if (cost, bound) != self._points[-1][1:]:
            self._points.append((time.monotonic() - self._began, cost, bound))
        if self._listener:
            self._listener(progress)

    def document(self, in_detail: bool, is_last: bool) -> Document:
        if not is_last:
            answer = f"The search is running: {self._latest.stage}."
        elif self._latest.stage != "done":
            answer = "The search was abandoned."
        elif math.isnan(self._points[-1][1]):
            answer = "The search has ended without a plan that reaches the goal."
        else:
            answer = "The search has ended."
        return Document(
            answer=answer,
            parts=[InReport(lambda: self._parts(in_detail))],
            question="The search for the cheapest plan",
            batch=self._batch,
        )

    def _parts(self, in_detail: bool) -> Iterator[ReportPart]:
        seconds, (_, cost, bound) = time.monotonic() - self._began, self._points[-1]
        yield Facts(
            [
                Fact("Best cost", "no plan" if math.isnan(cost) else money(cost)),
                Fact("Bound", "none" if math.isnan(bound) else money(bound), "on any plan's cost"),
                Fact("Candidates", f"{self._latest.candidates:,}"),
                Fact("Time spent", format_duration(round(seconds, 1))),
            ]
        )
        if in_detail:
            points = self._points[:: len(self._points) // MOST_POINTS + 1]
            figure = figures.search.cost_and_bound([*points, (seconds, cost, bound)])
            yield Chart("Cost and bound", "Where the lines meet, the plan is the cheapest.", figure)
