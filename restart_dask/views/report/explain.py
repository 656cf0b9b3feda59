import math
from collections.abc import Iterator, Sequence

from restart_dask.analysis.explain import Explanation
from restart_dask.model.history import Status
from restart_dask.views.charts.expected import Expected
from restart_dask.views.charts.happened import FAILED, KILLED, RUNNING, SUCCEEDED, Happened
from restart_dask.views.charts.schedule import Bar, Line
from restart_dask.views.charts.slas import past_slas
from restart_dask.views.figures.causes import waterfall
from restart_dask.views.report.parts import Chart, Part, Table, Tile, Tiles
from restart_dask.views.report.shared import (
    broken_tile,
    graph_chart,
    job_table,
    night_chart,
    sla_chart,
    time_column,
)
from restart_dask.views.terminal.explain import CAUSES
from restart_dask.views.words import clock_time, signed

_LOOKS = {
    Status.SUCCESS: SUCCEEDED,
    Status.FAILED: FAILED,
    Status.KILLED: KILLED,
    Status.RUNNING: RUNNING,
}


def parts(explanation: Explanation, tables: Sequence[Table]) -> Iterator[Part]:
    day, night, usual = explanation.day, _happened(explanation), Expected(explanation.expected)
    ended = Tile(
        "Ended",
        clock_time(day, explanation.end),
        f"typically {clock_time(day, explanation.typical_end)}",
    )
    late = Tile("Against a typical night", signed(explanation.lateness) or "0s")
    yield Tiles([ended, late, *broken_tile(night.slas)])
    caption = "What each cause added to the end, along the path that decided it."
    yield Chart(
        "The causes", caption, waterfall(dict(zip(CAUSES, explanation.causes, strict=True)))
    )
    yield night_chart(night.schedule("Critical or in trouble"))
    yield from sla_chart(night.slas)
    yield from tables

    def lateness(name: str) -> str:
        actual, typical = night.spans.get(name), usual.spans.get(name)
        return signed(actual[1] - typical[1]) if actual and typical else ""

    columns = {
        "tries": lambda name: str(len(night.tries.get(name, ()))),
        "start": time_column(day, night.spans, 0, clock_time),
        "end": time_column(day, night.spans, 1, clock_time),
        "against typical": lateness,
    }
    yield job_table(night.jobs, night.spans, night.leading, columns)
    yield from graph_chart(explanation.timeline.graph, night.path, night.describe)


def _happened(explanation: Explanation) -> Happened:
    day, tries = explanation.day, explanation.tries
    return Happened(
        day=day,
        jobs=explanation.timeline.night.scheduled.jobs,
        tries={
            name: [
                Bar(start, start if math.isnan(end) else end, _LOOKS[status])
                for start, end, status in own
            ]
            for name, own in tries.items()
        },
        path=[step.job for step in explanation.path],
        slas=past_slas(day, explanation.slas),
        notes={name: tries[name][-1].status.name.lower() for name in explanation.unfinished},
        expected=Expected(explanation.expected),
        lines=[Line(explanation.typical_end, "Typical end")],
    )
