"""The page of a running search."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from restart_dask.ifwhat.time_limit import SearchProgress
from restart_dask.model.units import format_duration
from restart_dask.views.dashboard.publisher import Publisher, address
from restart_dask.views.dashboard.view import LiveChart, View
from restart_dask.views.document import Fact
from restart_dask.views.words import money

if TYPE_CHECKING:
    from distributed import Client

MOST_POINTS = 500

Listener = Callable[[SearchProgress], None]


@contextmanager
def search_page(
    client: "Client | None",
    listener: Listener | None = None,
    announce: Callable[[str], None] | None = None,
) -> Iterator[Listener | None]:
    """A listener that feeds the page as well as `listener`. `announce` gets the page's address."""
    if client is None:
        yield listener
        return
    course = Course(listener)
    title = f"the search of {time.strftime('%H:%M:%S')}"
    with closing(Publisher(client, "search", title, course.view)) as publisher:
        if publisher.is_up and announce:
            announce(address(client, "search"))
        yield course.note


class Course:
    """Written by the search, and read by the publisher's thread."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener
        self._began = time.monotonic()
        self._latest = SearchProgress("starting", 0.0, None, None, 0)
        self._points = [(0.0, math.nan, math.nan)]

    def note(self, progress: SearchProgress) -> None:
        self._latest = progress
        known = self._points[-1][1:]
        told = (progress.cost, progress.bound)
        cost, bound = (
            old if it is None or math.isinf(it) else it for it, old in zip(told, known, strict=True)
        )
        if (cost, bound) != known:
            self._points.append((time.monotonic() - self._began, cost, bound))
        if self._listener:
            self._listener(progress)

    def view(self, with_charts: bool, is_last: bool) -> View:
        seconds, latest = time.monotonic() - self._began, self._latest
        _, cost, bound = self._points[-1]
        points = [*self._points[:: len(self._points) // MOST_POINTS + 1], (seconds, cost, bound)]
        facts = [
            Fact("Best cost", "not known" if math.isnan(cost) else money(cost)),
            Fact("Bound", "not known" if math.isnan(bound) else money(bound), "on any plan's cost"),
            Fact("Candidates", f"{latest.candidates:,}"),
            Fact("Time spent", format_duration(round(seconds, 1))),
        ]
        return View(
            "The search has ended." if is_last else f"The search is running: {latest.stage}.",
            facts=facts,
            charts=[LiveChart("Cost and bound", "search", points)] * with_charts,
        )
