"""The fate of each construct in an export: modelled, approximated or unsupported.

A reader says what became of each construct, and which jobs it bears on. Which SLAs that could
affect is known only once all files are merged, since an overlay may add SLAs.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partialmethod
from itertools import chain, islice

from restart_dask.formats.source import Place
from restart_dask.model.batch import Batch
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.grouping import grouped
from restart_dask.model.notes import Note, NoteKind

MOST_SLAS = 100
"""Named in one note, nearest first. Without a limit a chain of deadlines would be quadratic."""
MOST_IN_SUMMARY = 50

_DOUBTS = ("unsupported", "approximated")


class ImportLog:
    """Collects a reader's notes. Their texts name no job, so that like ones can be counted."""

    def __init__(self) -> None:
        self._modelled: dict[str, int] = defaultdict(int)
        self._notes: dict[object, tuple[Note, list[str]]] = {}

    def modelled(self, construct: str, count: int = 1) -> None:
        self._modelled[construct] += count

    def add(self, kind: NoteKind, text: str, place: Place, *jobs: str) -> None:
        """What is assumed or skipped gets one note for all its jobs. Others get one each."""
        key = (kind, text, place, jobs) if kind in _DOUBTS else (kind, text)
        if key not in self._notes:
            self._notes[key] = Note(kind, text, *place, of_import=True), []
        self._notes[key][1].extend(jobs)

    approximated = partialmethod(add, "approximated")
    unsupported = partialmethod(add, "unsupported")
    assumed = partialmethod(add, "assumed")
    skipped = partialmethod(add, "skipped")

    def notes(self, inside: Callable[[str], Iterable[str]] = lambda _: ()) -> tuple[Note, ...]:
        """What is approximated or unsupported in a container bears on the jobs `inside` it too."""
        counts = (f"{what}: {count:,}" for what, count in self._modelled.items() if count)
        notes = [Note("modelled", text, of_import=True) for text in counts]
        for note, jobs in sorted(self._notes.values(), key=lambda it: it[0].kind not in _DOUBTS):
            members = map(inside, jobs if note.kind in _DOUBTS else ())
            notes.append(replace(note, jobs=_once(chain(jobs, *members))))
        return tuple(notes)


def summarised(notes: Sequence[Note], batch: Batch, *, strict: bool = False) -> tuple[Note, ...]:
    """The short account that every command shows: like notes merged, the weightiest first."""
    doubts = (note for note in with_slas(notes, batch, strict=strict) if note.kind in _DOUBTS)
    alike = grouped(((note.kind, note.text), note) for note in doubts)
    others = [note for note in notes if note.kind not in (*_DOUBTS, "modelled")]
    if not alike:
        return tuple(others)
    merged = sorted(map(_merged, alike.values()), key=lambda note: not note.slas)
    slas = _once(sla for note in merged for sla in note.slas)
    reach = f", which could affect the SLAs of {some_of(slas, 3)}" if slas else ""
    overview = f"the export has {tally(notes)}{reach}; `restart-dask import` lists each"
    return (
        Note("approximated", overview, of_import=True),
        *merged[:2],
        *others,
        *merged[2:MOST_IN_SUMMARY],
    )


def with_slas(notes: Sequence[Note], batch: Batch, *, strict: bool = False) -> tuple[Note, ...]:
    """Each note with the SLAs that it could affect. `strict` refuses all but the modelled."""
    doubts = [note for kind in _DOUBTS for note in notes if note.kind == kind]
    if not doubts:
        return tuple(notes)
    if strict:
        first = doubts[0]
        cause = f"--strict refuses {tally(doubts)}; the first is {first.kind}: {_told(first)}"
        raise InputError(cause, file=first.file, line=first.line)
    ahead = _deadlines_ahead(batch)

    def slas_of(names: Sequence[str]) -> tuple[str, ...]:
        """A job's alarm on its run time is affected only by the job itself."""
        known = [name for name in names if name in batch.jobs]
        alarms = tuple(islice((name for name in known if batch.jobs[name].sla), MOST_SLAS))
        return _nearest([alarms, *(ahead[batch.graph.node[name]] for name in known)])

    others = (note for note in notes if note.kind not in _DOUBTS)
    return (*(replace(note, slas=slas_of(note.jobs)) for note in doubts), *others)


def tally(notes: Sequence[Note]) -> str:
    """Such as ``2 unsupported and 5 approximated constructs``; empty where there are none."""
    counts = Counter(note.kind for note in notes if note.kind in _DOUBTS)
    parts = " and ".join(f"{counts[kind]:,} {kind}" for kind in counts)
    return f"{parts} construct{'s' * (counts.total() > 1)}" if counts else ""


def _told(note: Note) -> str:
    return f"{note.text} ({some_of(note.jobs, 2)})" if note.jobs else note.text


def _merged(alike: list[Note]) -> Note:
    jobs = _once(job for note in alike for job in note.jobs)
    slas = _once(sla for note in alike for sla in note.slas)
    first = replace(alike[0], jobs=jobs, slas=slas[:MOST_SLAS])
    return replace(first, text=_told(first))


def _once(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _nearest(lists: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    filled = dict.fromkeys(filter(None, lists))
    return (
        _once(chain.from_iterable(filled))[:MOST_SLAS] if len(filled) != 1 else next(iter(filled))
    )


def _deadlines_ahead(batch: Batch) -> list[tuple[str, ...]]:
    """For each node, the jobs and processes with a deadline at or after it."""
    first, successors = (part.tolist() for part in batch.graph.successors)
    promising = {name for name, process in batch.processes.items() if process.sla}
    ahead: list[tuple[str, ...]] = [()] * len(batch.graph)
    for node, name in reversed(list(enumerate(batch.graph.names))):
        lists = [ahead[other] for other in successors[first[node] : first[node + 1]]]
        if (job := batch.jobs.get(name)) and job.process in promising:
            lists.insert(0, (job.process,))
        if job and job.sla and (job.sla.start_by or job.sla.end_by):
            lists.insert(0, (name,))
        ahead[node] = _nearest(lists)
    return ahead
