from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from restart_dask.analysis.forecast import CONFIDENCE
from restart_dask.ifwhat.actions import Action
from restart_dask.ifwhat.answer import IfWhat, Point
from restart_dask.model.errors import some_of
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.views.charts.compared import Compared
from restart_dask.views.charts.schedule import Line
from restart_dask.views.escaping import printable
from restart_dask.views.figures.ends import frontier
from restart_dask.views.report import what_if
from restart_dask.views.report.parts import Chart, Part, Table, Tile, Tiles
from restart_dask.views.terminal.forecast import when
from restart_dask.views.terminal.if_what import describe, money
from restart_dask.views.words import chance, clock_time, counted


def parts(answer: IfWhat, tables: Sequence[Table]) -> Iterator[Part]:
    if not len(answer.timeline.graph):
        return
    day, confidence = answer.timeline.day, answer.confidence or CONFIDENCE
    sides = (replace(side, confidence=confidence) for side in (answer.before, answer.after))
    both = Compared.of(*sides)
    deadlines = [] if answer.deadline is None else [answer.deadline]
    lines = [Line(it, f"Deadline {clock_time(day, it)}") for it in deadlines if it < UNFINISHED]
    yield Tiles([*_tiles(answer), *what_if.sla_tile(both)])
    yield from tables[:1]
    yield from what_if.charts(both, lines)
    yield from _frontier(answer, lines)
    yield from tables[1:]
    yield what_if.jobs(both)


def _tiles(answer: IfWhat) -> Iterator[Tile]:
    day, old, new = answer.timeline.day, answer.unchanged, answer.proposal
    changes = counted(len(new.actions), "change")
    if answer.reached:
        proof = ", proven cheapest" if answer.status == "optimal" and new.actions else ""
        yield Tile("Cost", money(new.cost), changes + proof)
    else:
        yield Tile("Best effort", money(new.cost), f"{changes}; misses the goal", is_warning=True)
    yield Tile(_end(answer), when(day, new.end), f"was {when(day, old.end)}")
    if new.probability is not None and old.probability is not None:
        yield Tile(
            "Goal met on", chance(new.probability), f"of nights; was {chance(old.probability)}"
        )


def _end(answer: IfWhat) -> str:
    if answer.confidence is None:
        return "Typical end"
    return f"{100 * answer.confidence:g}% of nights end by"


def _frontier(answer: IfWhat, lines: Sequence[Line]) -> Iterator[Chart]:
    day, chosen = answer.timeline.day, answer.proposal
    known = [
        Point(it.cost, it.end, it.probability, tuple(action.offer for action in it.actions))
        for it in (answer.unchanged, chosen)
    ]
    plans = {
        (it.end, it.cost, f"{money(it.cost)} to end by {when(day, it.end)}", _actions(it.offers))
        for it in answer.frontier or known
        if it.end < UNFINISHED
    }
    if len(plans) > 1 and chosen.end < UNFINISHED:
        caption = "The cost of each plan, against the end that it buys. " + (
            "Point at a plan for its actions."
            if answer.frontier
            else "--frontier adds other plans."
        )
        figure = frontier(day, [*plans], (chosen.end, chosen.cost), lines)
        yield Chart("What time costs", caption, figure)


def _actions(offers: Iterable[Action]) -> str:
    return printable(some_of((f"{it.name}: {describe(it)}" for it in offers), 6)) or "No change"
