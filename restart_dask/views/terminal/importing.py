from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding

from restart_dask.formats.account import tally
from restart_dask.formats.imported import Imported
from restart_dask.model.errors import some_of
from restart_dask.model.notes import Note, NoteKind
from restart_dask.views.terminal.layout import MOST_ROWS, answer, line
from restart_dask.views.words import counted

_MOST_TEXTS = 100
_KINDS: tuple[NoteKind, ...] = ("unsupported", "approximated", "assumed", "skipped")


def render(result: Imported) -> RenderableType:
    wrote = f"Wrote {counted(len(result.batch.jobs), 'job')} to {result.file}"
    if result.history_file:
        wrote += f", and {counted(len(result.history), 'try', 'tries')} to {result.history_file}"
    doubts = tally(result.notes)
    verdict = f"The source has {doubts}." if doubts else "Nothing is approximated or unsupported."
    parts: list[RenderableType] = [answer(f"{wrote}."), line(verdict)]
    if unknown := result.unknown_runtimes:
        advice = "pass --history, or give each a `runtime` in an overlay"
        parts.append(line(f"No run time is known for {some_of(unknown, 3)}: {advice}."))
    for kind in _KINDS:
        parts += _section(kind, [note for note in result.notes if note.kind == kind])
    if modelled := [note.text for note in result.notes if note.kind == "modelled"]:
        parts += [line("\nModelled", "bold"), _indented("; ".join(modelled), 2)]
    return Group(*parts)


def _indented(text: str, depth: int, style: str = "") -> RenderableType:
    return Padding(line(text, style), (0, 0, 0, depth), expand=False)


def _section(kind: NoteKind, notes: Sequence[Note]) -> Iterator[RenderableType]:
    alike: dict[str, list[Note]] = {}
    for note in sorted(notes, key=lambda note: not note.slas):
        alike.setdefault(note.text, []).append(note)
    if alike:
        yield line(f"\n{kind.capitalize()}", "bold")
    for text, uses in list(alike.items())[:_MOST_TEXTS]:
        yield _indented(text, 2)
        yield from (_indented(use, 4, "dim") for use in map(_use, uses[:MOST_ROWS]) if use)
        yield from _more(len(uses) - MOST_ROWS, 4)
    yield from _more(len(alike) - _MOST_TEXTS, 2)


def _more(count: int, depth: int) -> Iterator[RenderableType]:
    if count > 0:
        yield _indented(f"and {count:,} more: see --json", depth, "dim")


def _use(note: Note) -> str:
    slas = f"; could affect the SLAs of {some_of(note.slas, 3)}" if note.slas else ""
    return ": ".join(filter(None, (note.place, some_of(note.jobs, 3)))) + slas
