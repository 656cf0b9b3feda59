"""What a row of a chart holds: its words, its bars and its marks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restart_dask.views.colours import BLUE, GREY, INK, ORANGE, PALE, RED, SKY

_FINEST_GAP = 1 / 300
"""Of a process's span. Shorter pauses would not show."""

Span = tuple[float, float]


class BarStyle(NamedTuple):
    """A kind of bar, and how far it reaches above and below the middle of its row."""

    meaning: str
    colour: str
    top: float = -0.3
    bottom: float = 0.3


BUSY = BarStyle("Process at work", GREY)
CRITICAL = BarStyle("Critical path", RED)
SUCCEEDED = BarStyle("Succeeded", SKY)
RUNNING = BarStyle("Running", BLUE)
KILLED = BarStyle("Killed", ORANGE)
FAILED = BarStyle("Failed or lost", INK)
NOT_RUN = BarStyle("Not run", GREY)
TO_COME = BarStyle("Still to come", PALE, -0.2, 0.2)


class Bar(NamedTuple):
    start: float
    end: float
    style: BarStyle


class SlaMark(NamedTuple):
    """The limit of an SLA."""

    time: float
    at_risk: bool


class Row(NamedTuple):
    name: str
    bars: Sequence[Bar] = ()
    note: str = ""
    """Stands to the right of the row."""
    facts: str = ""
    """Its tooltip."""
    marks: Sequence[SlaMark] = ()
    likely_end: Span | None = None
    """P5 and P95."""
    is_heading: bool = False
    subject: str = ""
    """``job NAME`` or ``process NAME``."""

    def with_facts(self, *facts: str) -> "Row":
        return self._replace(facts="\n".join(filter(None, (self.facts, *facts))))


class Line(NamedTuple):
    """An upright line across a chart."""

    time: float
    meaning: str


def busy_periods(spans: Sequence[Span]) -> list[Span]:
    """The times at which at least one of some jobs runs.

    >>> busy_periods([(0, 5), (8, 9), (1, 2), (4, 6)])
    [(0.0, 6.0), (8.0, 9.0)]
    """
    if not spans:
        return []
    start, end = np.array(sorted(spans), float).T
    reach = np.maximum.accumulate(end)
    pauses = np.flatnonzero(start[1:] - reach[:-1] > _FINEST_GAP * (reach[-1] - start[0]))
    starts, ends = start[np.append(0, pauses + 1)], reach[np.append(pauses, -1)]
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
