"""What an import wrote, and what became of each construct in its source."""

from collections.abc import Sequence

from restart_dask.formats.import_log import tally
from restart_dask.formats.imported import Imported
from restart_dask.model.batch import Batch
from restart_dask.model.errors import some_of
from restart_dask.model.notes import Note, NoteKind
from restart_dask.views.document import Document, InReport, Listing, Table
from restart_dask.views.words import counted

_MOST_TEXTS = 100
_KINDS: tuple[NoteKind, ...] = ("unsupported", "approximated", "assumed", "skipped")


def document(result: Imported) -> Document:
    wrote = f"Wrote {counted(len(result.batch.jobs), 'job')} to {result.file}"
    if result.history_file:
        wrote += f", and {counted(len(result.history), 'try', 'tries')} to {result.history_file}"
    doubts = tally(result.notes)
    remarks = [f"The source has {doubts}." if doubts else "Nothing is approximated or unsupported."]
    if unknown := result.unknown_runtimes:
        advice = "pass --history, or give each a `runtime` in an overlay"
        remarks.append(f"No run time is known for {some_of(unknown, 3)}: {advice}.")
    modelled = "; ".join(note.text for note in result.notes if note.kind == "modelled")
    return Document(
        answer=f"{wrote}.",
        remarks=remarks,
        parts=[
            *(_notes(kind, result.notes) for kind in _KINDS),
            Listing("Modelled", [(modelled, ())] if modelled else []),
            InReport(lambda: [_every_job(result.batch)]),
        ],
        question=f"Import to {result.file}",
        batch=result.batch.name,
    )


def _notes(kind: NoteKind, notes: Sequence[Note]) -> Listing:
    """Like notes together, and first those that could affect an SLA."""
    uses: dict[str, list[str]] = {}
    for note in sorted(notes, key=lambda note: not note.slas):
        if note.kind == kind:
            uses.setdefault(note.text, []).extend(filter(None, [_use(note)]))
    return Listing(kind.capitalize(), [*uses.items()], most=_MOST_TEXTS)


def _use(note: Note) -> str:
    slas = f"; could affect the SLAs of {some_of(note.slas, 3)}" if note.slas else ""
    return ": ".join(filter(None, (note.place, some_of(note.jobs, 3)))) + slas


def _every_job(batch: Batch) -> Table:
    graph = batch.graph

    def waits_for(name: str) -> str:
        before = graph.predecessors.of(graph.node[name]).tolist()
        return some_of((graph.names[node] or "a group" for node in before), 3)

    rows = [
        (name, job.process or "", job.host or "", job.start or "", waits_for(name))
        for name, job in batch.jobs.items()
    ]
    return Table("Every job", ("job", "process", "host", "not before", "waits for"), rows)
