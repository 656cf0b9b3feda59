"""The pieces of terminal output. All text passes through `line`, so none is read as markup."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from restart_dask.model.notes import Note
from restart_dask.views.escaping import printable
from restart_dask.views.words import counted

MOST_ROWS = 15
MOST_NOTES = 6


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def line(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def answer(text: str) -> Text:
    """The sentence that opens the output."""
    return line(text, "bold")


@dataclass(frozen=True)
class Listing:
    """A table. The terminal shows its first rows, and a report all of them."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Iterable[str]]
    most: int

    def __rich__(self) -> RenderableType:
        grid = Table(box=None, header_style="dim", pad_edge=False)
        for index, header in enumerate(self.headers):
            grid.add_column(line(header), overflow="fold", justify="right" if index else "left")
        for row in self.rows[: self.most]:
            grid.add_row(*map(line, row))
        hidden = len(self.rows) - self.most
        more = [line(f"and {hidden:,} more: see --json", "dim")] if hidden > 0 else []
        return Group(line(f"\n{self.title}", "bold"), grid, *more)


def table(
    title: str, headers: Sequence[str], rows: Sequence[Iterable[str]], *, most: int = MOST_ROWS
) -> RenderableType:
    """The first rows under a title, or nothing where there are none."""
    return Listing(title, headers, rows, most) if rows else Group()


def notes(all_notes: Sequence[Note]) -> RenderableType:
    shown = [note for note in all_notes if note.kind != "modelled"]
    lines = [f"{note.kind.capitalize()}: {note.text}" for note in shown[:MOST_NOTES]]
    if len(shown) > MOST_NOTES:
        lines.append(f"and {counted(len(shown) - MOST_NOTES, 'more note')}: see --json")
    return line("\n" + "\n".join(lines), "dim") if lines else Group()
