"""A result's report: the words and tables that the terminal shows, with figures among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType

from rich.console import Group, RenderableType
from rich.text import Text

from restart_dask.model.errors import some_of
from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.views.report.parts import Part, Table
from restart_dask.views.terminal.layout import Listing

_COMMANDS = {
    "Forecast": "forecast",
    "WhatIf": "what_if",
    "IfWhat": "if_what",
    "Advice": "restarts",
    "BatchAdvice": "restarts",
    "Profile": "profile",
    "Explanation": "explain",
    "Backtest": "backtest",
    "Run": "run",
    "Imported": "importing",
}
"""By the name of the result's class, so that showing one kind imports no other."""


@dataclass(frozen=True)
class Page:
    result: Result

    @property
    def headline(self) -> str:
        """The answer in a sentence."""
        return self._lines[0]

    @property
    def remarks(self) -> Sequence[str]:
        return self._lines[1:]

    @cached_property
    def parts(self) -> Sequence[Part]:
        tables = [
            Table(it.title, it.headers, [[*row] for row in it.rows])
            for it in self._text
            if isinstance(it, Listing)
        ]
        own = self._view("report").parts(self.result, tables)
        return [*own, *([_notes(self.result.notes)] if self.result.notes else [])]

    @cached_property
    def _text(self) -> list[RenderableType]:
        return list(_flattened(self._view("terminal").render(self.result)))

    @cached_property
    def _lines(self) -> list[str]:
        headline, *others = (it for it in self._text if isinstance(it, Text))
        # Further bold lines head parts of the terminal's text that a report shows in its own way.
        lines = (it.plain.strip("\n") for it in others if it.style != "bold")
        return [headline.plain, *filter(None, lines)]

    def _view(self, medium: str) -> ModuleType:
        command = _COMMANDS[type(self.result).__name__]
        return import_module(f"restart_dask.views.{medium}.{command}")


def _notes(notes: Sequence[Note]) -> Table:
    columns = {
        "kind": [note.kind.capitalize() for note in notes],
        "note": [note.text for note in notes],
        "where": [note.place for note in notes],
        "could affect the SLAs of": [some_of(note.slas, 3) for note in notes],
    }
    filled = {header: cells for header, cells in columns.items() if any(cells)}
    return Table("Notes", tuple(filled), list(zip(*filled.values(), strict=True)))


def _flattened(shown: RenderableType) -> Iterator[RenderableType]:
    if isinstance(shown, Group):
        for each in shown.renderables:
            yield from _flattened(each)
    else:
        yield shown
