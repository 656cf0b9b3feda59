"""Which reader each input belongs to, and what it is told of the others.

Native files are read first, wherever they stand, since they may give the time zone and the
opening that an export lacks. All files of one scheduler are read together, since they name each
other's jobs and calendars, and before any history, whose times may be in the zone that they name.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from restart_dask.formats import journal
from restart_dask.formats.changes import changes
from restart_dask.formats.files import collector_paused, reporting
from restart_dask.formats.locations import as_path_if_local, is_url, shown
from restart_dask.formats.readers import DBT, JOURNAL, NATIVE, READERS, TABLE, Reader, reader_of
from restart_dask.formats.source import ReadContext, Source
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.grouping import grouped
from restart_dask.model.notes import Note
from restart_dask.model.options import parsed
from restart_dask.model.overlay import Overlay

_DBT_EXTRAS = re.compile(r"(catalog|sources|semantic_manifest|graph_summary|perf_info)\.json")


@dataclass(eq=False)
class _Input:
    reader: Reader
    locations: list[str]
    source: Source | None = None
    past: list[str] = field(default_factory=list)
    """The files of past runs that are read with it."""


def read_sources(
    definitions: Sequence[str | Source],
    histories: Sequence[str | Source],
    context: ReadContext,
    *,
    needs_jobs: bool = True,
) -> list[Source]:
    """Read all that was given as ``BATCH`` and as ``--history``. The result is in that order.

    Without `needs_jobs`, past runs alone will do.
    """
    with collector_paused():
        defining = _joined(list(_inputs(definitions, NATIVE)))
        for each in defining:
            if each.reader is NATIVE and each.source is None:
                each.source = _read(each, context)
        context = _updated(context, [each.source for each in defining if each.source])
        given = _inputs([*_own_histories(defining), *histories], TABLE)
        past = _joined(list(_once(given, defining)), defining)
        for each in sorted(defining, key=lambda each: not each.reader.sets_clock):
            each.source = each.source or _read(each, context)
            context = _updated(context, [each.source])
        sources = [each.source for each in defining if each.source]
        _check_full_names(sources)
        if needs_jobs:
            _check_defined(sources)
        return sources + [each.source or _read(each, context, as_history=True) for each in past]


def read_scenario(
    scenario: Sequence[str | Source], earlier: Sequence[Source], context: ReadContext
) -> list[Source]:
    """Read what was given as ``--with``. An export is applied on top of the batch's own."""
    context = _updated(context, earlier)
    sources = []
    with collector_paused():
        for each in _joined(list(_inputs(scenario, NATIVE))):
            base = next((old for old in earlier if old.reader == each.reader.name), None)
            if base is None or not each.reader.together:
                sources.append(each.source or _read(each, context))
                continue
            files = [file for file in base.files if file not in each.locations]
            names = each.reader.name, each.reader.past
            own = [old for old in _inputs(files, NATIVE) if old.reader.name in names]
            changed = _read(_joined([*own, each])[0], context)
            overlay = changes(base.overlay, changed.overlay)
            sources.append(replace(changed, overlay=overlay))
    _check_full_names([*earlier, *sources])
    return sources


def is_sample(given: str, context: ReadContext) -> bool:
    """Whether an input is a table of run times, and not the definition of a batch."""
    path = Path(as_path_if_local(given))
    if given != "-" and (is_url(given) or path.is_dir()):
        return False
    if given == "-" or not path.is_file():
        return reader_of(str(path)) in (TABLE, None)
    from restart_dask.formats import job_table

    is_table = reader_of(str(path), as_history=True) in (TABLE, None)
    return is_table and not job_table.recognises(path, context)


def _inputs(given: Sequence[str | Source], by_default: Reader) -> Iterator[_Input]:
    for each in given:
        if isinstance(each, Source):
            yield _Input(NATIVE, [], each)
            continue
        if not (location := as_path_if_local(each)):
            raise InputError("the name of an input is empty")
        path, reader = Path(location), reader_of(location, as_history=by_default is TABLE)
        if path.is_dir() and reader is not JOURNAL:
            with reporting(path):
                yield from _folder(path, by_default)
        else:
            yield _Input(reader or (TABLE if path.suffix == ".txt" else by_default), [location])


def _folder(folder: Path, by_default: Reader) -> Iterator[_Input]:
    """The files that are recognised. Of a folder with dbt's artifacts, only those are meant."""
    readers = {path: reader_of(str(path)) for path in _files_in(folder)}
    wanted = {*READERS, JOURNAL} - {NATIVE} | {by_default}
    if DBT in readers.values():
        # dbt fills its folder with SQL and other artifacts, which nobody would miss.
        readers = {it: own for it, own in readers.items() if own and not _DBT_EXTRAS.match(it.name)}
        wanted = {DBT} if DBT in readers.values() else wanted
    taken = {path: reader for path, reader in readers.items() if reader and reader in wanted}
    if not taken:
        raise InputError("this folder holds no file that can be read")
    yield from (_Input(reader, [str(path)]) for path, reader in taken.items())
    if others := [str(path.relative_to(folder)) for path in readers if path not in taken]:
        note = Note("skipped", f"{folder}: not read: {some_of(others, 3)}", str(folder))
        yield _Input(NATIVE, [], Source(notes=(note,)))


def _files_in(folder: Path) -> Iterator[Path]:
    """At any depth and in order of name, but for hidden ones. A journal counts as one file."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if not path.is_dir() or journal.recognises(path):
            yield path
        elif not path.is_symlink():
            yield from _files_in(path)


def _joined(inputs: list[_Input], defining: Sequence[_Input] = ()) -> list[_Input]:
    """The files of one scheduler stand together, where the first of them stood.

    A definition, here or among `defining`, takes the files of past runs that it reads itself.
    """
    first = {each.reader.name: each for each in reversed(inputs) if each.reader.together}
    takers = {it.reader.past: it for it in first.values() if it.reader.past != it.reader.name}
    takers |= {each.reader.past: each for each in defining}
    joined = []
    for each in inputs:
        if taker := takers.get(each.reader.name):
            taker.past += each.locations
        elif first.get(each.reader.name, each) is not each:
            first[each.reader.name].locations += each.locations
        else:
            joined.append(each)
    return joined


def _own_histories(defining: list[_Input]) -> Iterator[str]:
    for each in defining:
        file = each.locations[0] if each.locations else None
        for name in each.source.overlay.history if each.source else ():
            if not (path := Path(file or "").parent / name).exists():
                cause = f"its history, {shown(name)}, is missing"
                raise InputError(cause, file=file, keys=("history",))
            yield str(path.absolute() if is_url(name) or name == "-" else path)


def _once(past: Iterator[_Input], defining: list[_Input]) -> Iterator[_Input]:
    """A file that is named twice is read once."""
    seen = {Path(location).resolve() for each in defining for location in each.locations}
    for each in past:
        if seen.isdisjoint(paths := {Path(location).resolve() for location in each.locations}):
            yield each
        seen |= paths


def _updated(context: ReadContext, sources: Sequence[Source]) -> ReadContext:
    """Options outrank files, and a later file an earlier one."""
    overlays = [source.overlay for source in reversed(sources)]
    clock: dict[str, Any] = {}
    for key in ("timezone", "opens"):
        parsed(key, Overlay.from_dict, {key: getattr(context, key)})
        written = (getattr(each, key) for each in overlays if key in each.model_fields_set)
        clock[key] = getattr(context, key) or next(written, None)
    sized = {name for each in overlays for name, host in each.hosts.items() if host and host.slots}
    jobs = context.jobs.union(*(each.jobs for each in overlays))
    return replace(context, **clock, sized_hosts=context.sized_hosts | sized, jobs=jobs)


def _check_defined(sources: list[Source]) -> None:
    past_only = [source for source in sources if len(source.history) and source.name]
    if past_only and not any(source.overlay.jobs for source in sources):
        raise InputError(
            "this holds past runs, but does not define the jobs or their dependencies: "
            "give it with the batch's definition (for dbt, manifest.json)",
            file=past_only[0].name,
        )


def _read(given: _Input, context: ReadContext, *, as_history: bool = False) -> Source:
    reader, name = given.reader, shown(given.locations[0])
    if as_history and not reader.has_history:
        cause = "this is no history: past runs are a table, a report or a journal"
        raise InputError(cause, file=name)
    own = "history_table" if as_history and reader is TABLE else reader.name
    module = import_module(f"{__package__}.{own}")
    with reporting(name):
        if reader.together:
            source: Source = module.read(given.locations, context, given.past)
        else:
            source = module.read(given.locations[0], context)
    if as_history and source.overlay.jobs:
        notes = tuple(note for note in source.notes if note.kind in ("assumed", "skipped"))
        source = replace(source, overlay=Overlay(), notes=notes)
    folders = filter(Path.is_dir, map(Path, given.locations)) if reader is JOURNAL else ()
    within = (str(path) for folder in folders for path in folder.iterdir() if path.is_file())
    files = tuple(dict.fromkeys((*given.locations, *given.past, *within, *source.files)))
    return replace(source, name=source.name or name, reader=reader.name, files=files)


def _check_full_names(sources: Sequence[Source]) -> None:
    """Refuse `load` in a file of the user's, where an export has only `nightly.load`.

    It would add a second job.
    """
    qualifying = {reader.name for reader in READERS if reader.qualifies_names}
    exported = {name: None for it in sources if it.reader in qualifying for name in it.overlay.jobs}
    added = {name: it for it in sources for name in it.overlay.jobs if name not in exported}
    tails = ((it[cut.end() :], it) for it in exported if added for cut in re.finditer("[./]", it))
    for short, names in grouped(pair for pair in tails if pair[0] in added).items():
        fix = f"write {some_of(names, 3)}, or give a new job another name"
        cause = f"the export has no job '{short}': {fix}"
        raise InputError(cause, file=added[short].name or None, keys=("jobs", short))
