"""The page of a running search."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from restart_dask.ifwhat.question import Question
from restart_dask.ifwhat.time_limit import SearchProgress
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.units import format_duration
from restart_dask.views import figures
from restart_dask.views.document import Chart, Document, InReport
from restart_dask.views.words import counted, money

if TYPE_CHECKING:
    from distributed import Client

MOST_POINTS = 500

Listener = Callable[[SearchProgress], None]


@contextmanager
def search_page(
    client: "Client | None",
    day: BatchDay,
    question: Question,
    inputs: Sequence[str],
    listener: Listener | None,
    announce: Callable[[str], None] | None,
) -> Iterator[Listener | None]:
    """A listener that feeds the page as well as `listener`. `announce` gets the page's address."""
    if client is None:
        yield listener
        return
    # Imported late, as it brings in Tornado and Jinja.
    from restart_dask.views.dashboard.publisher import Publisher, address

    asked = f"The cheapest way to {goal(question)} on {day.date}"
    heading = Document(answer="", question=asked, batch=day.batch.name, inputs=inputs)
    record = SearchRecord(listener, heading)
    title = f"The search of {time.strftime('%H:%M:%S')}"
    with closing(Publisher(client, "search", title, record.document)) as publisher:
        if publisher.is_served and announce:
            announce(address(client, "search"))
        yield record.note


def goal(question: Question) -> str:
    """As it was asked: the deadline that it comes to is known only to the search.

    >>> goal(Question(shorten="20%", meet_slas=True, confidence="90%", budget=5000))
    'meet every SLA and end 20% sooner on 90% of nights for at most 5,000'
    """
    aims = ["meet every SLA"] if question.meet_slas else []
    if cut := question.shorten:
        by = f"{100 * cut.share:g}%" if cut.share else format_duration(cut.seconds)
        aims.append(f"end {by} sooner")
    aims += [f"end by {question.finish_by}"] if question.finish_by else []
    nights = f" on {100 * question.confidence:g}% of nights" if question.confidence else ""
    budget = f" for at most {money(question.budget)}" if question.budget < math.inf else ""
    return " and ".join(aims) + nights + budget


class SearchRecord:
    """Written by the search, and read by the publisher's thread. `heading` names its subject."""

    def __init__(self, listener: Listener | None, heading: Document) -> None:
        self._listener, self._heading = listener, heading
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
        bound = bound or math.nan  # A bound of 0 says nothing.
        if (cost, bound) != self._points[-1][1:]:
            self._points.append((time.monotonic() - self._began, cost, bound))
        if self._listener:
            self._listener(progress)

    def document(self, in_detail: bool, is_last: bool) -> Document:
        seconds, (_, cost, bound) = time.monotonic() - self._began, self._points[-1]
        stage, has_plan = self._latest.stage, not math.isnan(cost)
        if not is_last:
            best = f"its best plan so far costs {money(cost)}" if has_plan else "it has no plan yet"
            answer = f"The search is running: {best}."
        elif stage != "done":
            answer = "The search was abandoned."
        elif has_plan:
            answer = f"The search has ended: its best plan costs {money(cost)}."
        else:
            answer = "The search has ended without a plan that reaches the goal."
        count = self._latest.candidates
        tried = f", with {counted(count, 'candidate')} tried" if count else ""
        remarks = [f"No plan costs less than {money(bound)}."] if bound > 0 else []
        remarks.append(f"It has taken {format_duration(round(seconds, 1))}{tried}.")
        if not is_last:
            remarks.append(f"Stage: {stage}. Ctrl-C in its terminal ends it with the best so far.")
        # The first point is empty, and one more is only a dot.
        parts = [InReport(lambda: self._chart(seconds))] if in_detail and self._points[2:] else []
        return replace(self._heading, answer=answer, remarks=remarks, parts=parts)

    def _chart(self, seconds: float) -> Iterator[Chart]:
        points = self._points[:: len(self._points) // MOST_POINTS + 1]
        points.append((seconds, *self._points[-1][1:]))
        figure = figures.search.cost_and_bound(points)
        if any(bound > 0 for *_, bound in points):
            yield Chart("Cost and bound", "Where the lines meet, the plan is the cheapest.", figure)
        else:
            yield Chart("Cost", "It rises when a plan falls short on further nights.", figure)
