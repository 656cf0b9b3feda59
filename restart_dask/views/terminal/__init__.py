"""Documents as terminal text. No text is read as markup."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich import table
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.views.commands import document_of
from restart_dask.views.document import MOST_ROWS, Document, Listing, Table
from restart_dask.views.escaping import printable
from restart_dask.views.words import counted

MOST_NOTES = 6
"""Besides those about tonight, which are all shown."""
_WIDEST = 500
"""Columns."""


def show(result: Result) -> None:
    """Print any command's result. Settings go to standard output alone, ready to be saved."""
    if settings := result.settings:
        print(end=settings.text, flush=True)
        unsaid = [it for it in settings.remarks if it not in settings.text]
        for remark in [*unsaid, *_footnotes(result.notes)]:
            console(stderr=True).print(_Prose(remark), crop=False)
        return
    console().print(*_rendered(document_of(result)), crop=False)


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def line(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


@dataclass(frozen=True)
class _Prose:
    """Text that is wrapped only at spaces, so that a long path can still be copied."""

    text: str
    style: str = ""
    depth: int = 0

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        width = max(options.max_width - self.depth, 1)
        for text in printable(self.text).split("\n"):
            rows = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
            for row in rows or [""]:
                yield Segment(" " * self.depth + row, console.get_style(self.style or "none"))
                yield Segment.line()


def _rendered(document: Document) -> Iterator[RenderableType]:
    yield _Prose(document.headline, "bold")
    yield from map(_Prose, document.remarks)
    yield from (_Prose(str(note)) for note in document.notes if note.tonight)
    for part in document.parts:
        match part:
            case str():
                yield _Prose(f"\n{part}")
            case Table() if part.rows:
                yield from _table(part)
            case Listing() if part.entries:
                yield from _listing(part)
    if footnotes := _footnotes(document.notes):
        yield _Prose("\n".join(["", *footnotes]), "dim")


def _table(part: Table) -> Iterator[RenderableType]:
    grid = table.Table(box=None, header_style="dim", pad_edge=False, show_header=any(part.headers))
    for header, is_prose in zip(part.headers, part.is_prose, strict=True):
        grid.add_column(line(header), overflow="fold", justify="left" if is_prose else "right")
    for row in part.rows[: part.most]:
        grid.add_row(*map(line, row))
    if not (output := console()).is_terminal and sum(part.is_prose) == 1:
        # In a file or a pipe, a name is worth more whole than folded to fit.
        grid.width = output.measure(grid, options=output.options.update_width(_WIDEST)).maximum
    yield _Prose(f"\n{part.title}", "bold")
    yield grid
    yield from _more(len(part.rows) - part.most)


def _listing(part: Listing) -> Iterator[RenderableType]:
    yield _Prose(f"\n{part.title}", "bold")
    for entry, details in part.entries[: part.most]:
        yield _Prose(entry, depth=2)
        yield from (_Prose(detail, "dim", 4) for detail in details[:MOST_ROWS])
        yield from _more(len(details) - MOST_ROWS, 4)
    yield from _more(len(part.entries) - part.most, 2)


def _more(count: int, depth: int = 0) -> Iterator[RenderableType]:
    if count > 0:
        yield _Prose(f"and {count:,} more: see --json", "dim", depth)


def _footnotes(notes: Sequence[Note]) -> list[str]:
    """The first few notes, and then one line for all those about the import."""
    notes = [note for note in notes if note.kind != "modelled" and not note.tonight]
    others = [note for note in notes if not note.of_import]
    lines = [str(note) for note in others[:MOST_NOTES]]
    if len(others) > MOST_NOTES:
        lines.append(f"and {counted(len(others) - MOST_NOTES, 'more note')}: see --json")
    if of_import := [note for note in notes if note.of_import]:
        rest = len(of_import) - 1
        lines.append(f"{of_import[0]}" + f" (and {rest:,} more on the import)" * (rest > 0))
    return lines
