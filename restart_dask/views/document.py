"""What is said about a result, whatever it is shown in. `terminal` and `report` render it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

from restart_dask.model.notes import Note

if TYPE_CHECKING:
    from bokeh.models import LayoutDOM

    from restart_dask.model.graph import Graph

MOST_ROWS = 15
"""Of a table in the terminal, so that an answer fits about one screen."""
_LONGEST_FIGURE = 24
"""Characters. A column with a longer cell holds words."""
_WORD_COLUMNS = ("process", "host", "status", "change", "why", "most of all", "where", "action")
_SAMPLED_ROWS = 300


@dataclass
class Table:
    """A table whose first column names each row. Empty columns and tables are not shown."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    most: int = MOST_ROWS
    """How many rows the terminal shows. A report has them all."""
    is_charted: bool = False
    """Whether a report has its figures elsewhere, and so leaves it out."""
    caption: str = ""
    """What a report says of the columns."""
    spans: Sequence[tuple[float, float] | None] | None = None
    """Where each row lies in the night. A report draws it as a bar."""
    graph: "Graph | None" = None
    """Of the jobs that the rows name. A report then lets its reader pick one."""

    def __post_init__(self) -> None:
        is_filled = [any(row[at] for row in self.rows) for at in range(len(self.headers))]
        if not all(is_filled):
            self.headers = [*compress(self.headers, is_filled)]
            self.rows = [[*compress(row, is_filled)] for row in self.rows]

    @property
    def extent(self) -> tuple[float, float]:
        """The start and the length of all the `spans`."""
        times = [time for span in self.spans or () for time in span or ()] or [0.0]
        return min(times), max(times) - min(times) or 1.0

    @property
    def is_prose(self) -> list[bool]:
        """Whether each column holds words, which are set to the left, rather than figures."""
        sample = zip(*self.rows[:_SAMPLED_ROWS], strict=True)
        return [
            at == 0 or header in _WORD_COLUMNS or max(map(len, cells)) > _LONGEST_FIGURE
            for at, (header, cells) in enumerate(zip(self.headers, sample, strict=True))
        ]


@dataclass(frozen=True)
class Listing:
    """Entries too long for a table's row, each with lines of detail beneath it."""

    title: str
    entries: Sequence[tuple[str, Sequence[str]]]
    most: int = MOST_ROWS
    """How many entries the terminal shows."""

    def as_table(self) -> Table:
        return Table(self.title, ("", ""), [(it, "\n".join(lines)) for it, lines in self.entries])


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: "LayoutDOM"


ReportPart = str | Table | Chart
"""Plain text is a paragraph."""


@dataclass(frozen=True)
class InReport:
    """Parts that only a report shows. They, and Bokeh, cost nothing until one is written."""

    build: Callable[[], Iterable[ReportPart]]


Part = str | Table | Listing | InReport


@dataclass(frozen=True, kw_only=True)
class Document:
    answer: str
    """One sentence."""
    caveats: Sequence[str] = ()
    """Sentences without which the answer would mislead. They are part of the headline."""
    remarks: Sequence[str] = ()
    """Sentences that follow the headline."""
    parts: Sequence[Part] = ()
    notes: Sequence[Note] = ()
    question: str = ""
    """What was asked, such as ``Forecast for 2026-12-15``."""
    batch: str | None = None
    """The batch's name."""
    inputs: Sequence[str] = ()

    @property
    def headline(self) -> str:
        return " ".join([self.answer, *self.caveats])

    def report_parts(self) -> Iterator[ReportPart]:
        """All the parts, with the charts newly drawn."""
        for part in self.parts:
            if isinstance(part, InReport):
                yield from part.build()
            elif isinstance(part, Listing):
                yield part.as_table()
            elif not (isinstance(part, Table) and part.is_charted):
                yield part

    def figures(self) -> "dict[str, LayoutDOM]":
        return {part.title: part.figure for part in self.report_parts() if isinstance(part, Chart)}
