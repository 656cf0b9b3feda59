"""The fate of each construct in an export: modelled, approximated or unsupported.

A reader says what became of each construct, and which jobs it bears on. Which SLAs that could
affect is known only once all files are merged, since an overlay may add SLAs.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

from restart_dask.formats.source import Place
from restart_dask.model.batch import Batch
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.job import Sla
from restart_dask.model.notes import Note, NoteKind

MOST_SLAS = 100
"""Named in one note, nearest first. Without a limit a chain of deadlines would be quadratic."""
MOST_IN_SUMMARY = 50

_DOUBTS = ("unsupported", "approximated")


class ImportLog:
    """Collects a reader's notes. Their texts name no job, so that like ones can be counted."""

    def __init__(self) -> None:
        self._modelled: Counter[str] = Counter()
        self._doubts: dict[Note, None] = {}
        self._remarks: dict[tuple[NoteKind, str], tuple[Place, list[str]]] = {}

    def modelled(self, construct: str, count: int = 1) -> None:
        self._modelled[construct] += count

    def approximated(self, how: str, place: Place, *jobs: str) -> None:
        self._doubts[Note("approximated", how, *place, jobs)] = None

    def unsupported(self, what: str, place: Place, *jobs: str) -> None:
        self._doubts[Note("unsupported", what, *place, jobs)] = None

    def assumed(self, what: str, place: Place, *jobs: str) -> None:
        """For what the export leaves open. One note covers all its jobs."""
        self._remarks.setdefault(("assumed", what), (place, []))[1].extend(jobs)

    def skipped(self, what: str, place: Place, *jobs: str) -> None:
        self._remarks.setdefault(("skipped", what), (place, []))[1].extend(jobs)

    def notes(self, inside: Callable[[str], Iterable[str]] = lambda _: ()) -> tuple[Note, ...]:
        """A note on a container bears on the jobs `inside` it too."""
        counts = self._modelled.items()
        remarks = (
            Note(kind, text, *place, _once(jobs))
            for (kind, text), (place, jobs) in self._remarks.items()
        )
        doubts = (
            replace(note, jobs=_once(job for name in note.jobs for job in (name, *inside(name))))
            for note in self._doubts
        )
        modelled = (Note("modelled", f"{what}: {count:,}") for what, count in counts if count)
        return tuple(replace(note, of_import=True) for note in (*modelled, *doubts, *remarks))


def summarised(notes: Sequence[Note], batch: Batch, *, strict: bool = False) -> tuple[Note, ...]:
    """The short account that every command shows: like notes merged, the weightiest first."""
    alike: dict[tuple[str, str], list[Note]] = {}
    for note in with_slas(notes, batch, strict=strict):
        if note.kind in _DOUBTS:
            alike.setdefault((note.kind, note.text), []).append(note)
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
    reach = _Reach(batch)
    return (
        *(replace(note, slas=reach.slas_of(note.jobs)) for note in doubts),
        *(note for note in notes if note.kind not in _DOUBTS),
    )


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
    filled = [names for names in lists if names]
    if len(filled) == 1:
        return filled[0]
    return tuple(islice(dict.fromkeys(chain.from_iterable(filled)), MOST_SLAS))


class _Reach:
    """The SLAs at and after each job. A job's alarm on its run time is affected only by itself."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        graph = batch.graph
        first, successors = (part.tolist() for part in graph.successors)
        self._after: list[tuple[str, ...]] = [()] * len(graph)
        for node in reversed(range(len(graph))):
            later = [self._after[other] for other in successors[first[node] : first[node + 1]]]
            self._after[node] = _nearest([self._deadlines_of(graph.names[node]), *later])

    def slas_of(self, names: Sequence[str]) -> tuple[str, ...]:
        jobs, node = self._batch.jobs, self._batch.graph.node
        known = [name for name in names if name in jobs]
        alarms = tuple(islice((name for name in known if jobs[name].sla), MOST_SLAS))
        return _nearest([alarms, *(self._after[node[name]] for name in known)])

    def _deadlines_of(self, name: str) -> tuple[str, ...]:
        if not name:
            return ()
        job = self._batch.jobs[name]
        process = self._batch.processes.get(job.process or "")
        own = (name,) if _is_deadline(job.sla) else ()
        return _once((*own, job.process)) if job.process and process and process.sla else own


def _is_deadline(sla: Sla | None) -> bool:
    return sla is not None and (sla.start_by is not None or sla.end_by is not None)
