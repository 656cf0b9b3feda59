"""Which reader each input belongs to, and what it is told of the others.

Native files are read first, wherever they stand, since they may give the time zone and the
opening that an export lacks. All files of one scheduler are read together, since they name each
other's jobs and calendars, and before any history, whose times may be in the zone that they name.
A reader is imported only when it is needed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from restart_dask.formats import journal, native, wfformat
from restart_dask.formats.changes import changes
from restart_dask.formats.documents import parse_json, parse_yaml
from restart_dask.formats.files import collector_paused, read_text, reporting
from restart_dask.formats.locations import as_path_if_local, is_url, shown
from restart_dask.formats.recognition import Kind, files_in, kind_of
from restart_dask.formats.short_names import check_full_names
from restart_dask.formats.source import Known, Source
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.notes import Note
from restart_dask.model.overlay import Overlay

_READ_TOGETHER = ("autosys", "control-m", "dbt")
_WITH_CLOCKS = ("autosys", "control-m", "airflow")
_OTHER_DBT_FILES = ("catalog", "sources", "semantic_manifest", "graph_summary", "perf_info")


@dataclass(eq=False)
class _Input:
    kind: Kind
    locations: list[str]
    source: Source | None = None


def read_sources(
    definitions: Sequence[str | Source],
    histories: Sequence[str | Source],
    known: Known,
    *,
    needs_jobs: bool = True,
) -> list[Source]:
    """Read all that was given as ``BATCH`` and as ``--history``. The result is in that order.

    Without `needs_jobs`, past runs alone will do.
    """
    with collector_paused():
        defining = _joined(list(_inputs(definitions, "native")))
        for each in defining:
            if each.kind == "native" and each.source is None:
                each.source = _read(each, known)
        known = _told(known, [each.source for each in defining if each.source])
        past = _once(_inputs([*_own_histories(defining), *histories], "table"), defining)
        dbt = next((each for each in defining if each.kind == "dbt"), None)
        results = [path for each in past if dbt and each.kind == "dbt" for path in each.locations]
        for each in sorted(defining, key=lambda each: each.kind not in _WITH_CLOCKS):
            each.source = each.source or _read(each, known, results)
            known = _told(known, [each.source])
        sources = [each.source for each in defining if each.source]
        check_full_names(sources)
        if needs_jobs:
            _check_defined(sources)
        rest = (each for each in _joined(past) if not (dbt and each.kind == "dbt"))
        return sources + [each.source or _read_history(each, known) for each in rest]


def read_scenario(
    scenario: Sequence[str | Source], earlier: Sequence[Source], known: Known
) -> list[Source]:
    """Read what was given as ``--with``. An export is applied on top of the batch's own."""
    known = _told(known, earlier)
    sources = []
    with collector_paused():
        for each in _joined(list(_inputs(scenario, "native"))):
            base = next((old for old in earlier if old.reader == each.kind), None)
            if base is None or each.kind not in _READ_TOGETHER:
                sources.append(each.source or _read(each, known))
                continue
            files = [file for file in base.files if file not in each.locations]
            changed = _read(_Input(each.kind, files + each.locations), known)
            sources.append(replace(changed, overlay=changes(base.overlay, changed.overlay)))
    check_full_names([*earlier, *sources])
    return sources


def is_sample(given: str, known: Known) -> bool:
    """Whether an input is a table of run times, and not the definition of a batch."""
    if given == "-":
        return True
    path = Path(as_path_if_local(given))
    if is_url(given) or path.is_dir() or (kind := kind_of(str(path))) not in ("table", "unknown"):
        return False
    if not path.is_file():
        return True
    from restart_dask.formats import job_table

    return not (kind == "unknown" and _is_yaml(path)) and not job_table.recognises(path, known)


def _is_yaml(path: Path) -> bool:
    with reporting(path):
        return re.search(rb'^[{ ]*"?(jobs|workflow)"? *:', path.read_bytes(), re.M) is not None


def _inputs(given: Sequence[str | Source], by_default: Kind) -> Iterator[_Input]:
    for each in given:
        if isinstance(each, Source):
            yield _Input("native", [], each)
            continue
        location = as_path_if_local(each)
        if not location:
            raise InputError("the name of an input is empty")
        kind = kind_of(location)
        if kind not in ("journal", "airflow") and Path(location).is_dir():
            with reporting(Path(location)):
                yield from _folder(Path(location), by_default)
        elif kind == "unknown":
            is_text_table = Path(location).suffix == ".txt" and not _is_yaml(Path(location))
            yield _Input("table" if is_text_table else by_default, [location])
        else:
            yield _Input(kind, [location])


def _folder(folder: Path, by_default: Kind) -> Iterator[_Input]:
    """The files that are recognised. Of a folder with dbt's artifacts, only those are meant."""
    kinds = {path: kind_of(str(path)) for path in files_in(folder)}
    dbt = [path for path in kinds if kinds[path] == "dbt" and path.stem not in _OTHER_DBT_FILES]
    unwanted = ("unknown", "native") if by_default == "table" else ("unknown",)
    taken = dict.fromkeys(dbt or [path for path, kind in kinds.items() if kind not in unwanted])
    if not taken:
        raise InputError("this folder holds no file that can be read")
    yield from (_Input(kinds[path], [str(path)]) for path in taken)
    if others := [str(path.relative_to(folder)) for path in kinds if path not in taken]:
        note = Note("skipped", f"{folder}: not read: {some_of(others, 3)}", str(folder))
        yield _Input("native", [], Source(notes=(note,)))


def _joined(inputs: list[_Input]) -> list[_Input]:
    """The files of one scheduler stand together, where the first of them stood."""
    first: dict[Kind, _Input] = {}
    joined = []
    for each in inputs:
        if each.kind in _READ_TOGETHER and first.setdefault(each.kind, each) is not each:
            first[each.kind].locations += each.locations
        else:
            joined.append(each)
    return joined


def _own_histories(defining: list[_Input]) -> Iterator[str]:
    for each in defining:
        folder = Path(each.locations[0]).parent if each.locations else Path()
        for name in each.source.overlay.history if each.source else ():
            if not (folder / name).exists():
                cause = f"its history, {shown(name)}, is missing"
                file = each.locations[0] if each.locations else None
                raise InputError(cause, file=file, keys=("history",))
            yield str((folder / name).absolute() if is_url(name) or name == "-" else folder / name)


def _once(past: Iterator[_Input], defining: list[_Input]) -> list[_Input]:
    """A file that is named twice is read once."""
    seen = {Path(location).resolve() for each in defining for location in each.locations}
    fresh = []
    for each in past:
        paths = {Path(location).resolve() for location in each.locations}
        if not paths & seen:
            fresh.append(each)
        seen |= paths
    return fresh


def _told(known: Known, sources: Sequence[Source]) -> Known:
    """Options outrank files, and a later file an earlier one."""
    overlays = [source.overlay for source in reversed(sources)]

    def said(key: str) -> str | None:
        values = (getattr(each, key) for each in overlays if key in each.model_fields_set)
        return getattr(known, key) or next(values, None)

    for key in ("timezone", "opens"):
        try:
            Overlay.from_dict({key: getattr(known, key)})
        except InputError as error:
            raise InputError(f"--{key}: {error.cause}") from None
    sized = {name for each in overlays for name, host in each.hosts.items() if host and host.slots}
    return replace(
        known, timezone=said("timezone"), opens=said("opens"), sized_hosts=known.sized_hosts | sized
    )


def _check_defined(sources: list[Source]) -> None:
    past_only = [source for source in sources if len(source.history) and source.name]
    if past_only and not any(source.overlay.jobs for source in sources):
        raise InputError(
            "this holds past runs, but does not define the jobs or their dependencies: "
            "give it with the batch's definition (for dbt, manifest.json)",
            file=past_only[0].name,
        )


def _read_history(given: _Input, known: Known) -> Source:
    source = _read(given, known, as_history=True)
    notes = tuple(note for note in source.notes if note.kind in ("assumed", "skipped"))
    return replace(source, overlay=Overlay(), notes=notes) if source.overlay.jobs else source


def _read(
    given: _Input, known: Known, results: Sequence[str] = (), *, as_history: bool = False
) -> Source:
    name = shown(given.locations[0])
    if as_history and given.kind in ("native", "autosys", "control-m"):
        raise InputError(
            "this is no history: past runs are a table, a report or a journal", file=name
        )
    try:
        source = _reader_of(given, known, results, as_history=as_history)
    except InputError as error:
        error.file = error.file or name
        raise
    files = (*given.locations, *(results if given.kind == "dbt" else ()))
    return replace(source, name=source.name or name, reader=given.kind, files=files)


def _reader_of(given: _Input, known: Known, results: Sequence[str], *, as_history: bool) -> Source:
    location = given.locations[0]
    match given.kind:
        case "autosys":
            from restart_dask.formats.autosys import definitions

            return definitions.read(given.locations, known)
        case "autorep":
            from restart_dask.formats.autosys import autorep

            return autorep.read(location, known)
        case "control-m":
            from restart_dask.formats.controlm import definitions as control_m

            return control_m.read(given.locations, known)
        case "airflow":
            from restart_dask.formats.airflow import metadata

            return metadata.read(location, known)
        case "dbt":
            from restart_dask.formats.dbt import project

            return project.read(given.locations, known, results)
        case "table":
            from restart_dask.formats import job_table
            from restart_dask.formats.autosys import job_runs

            read = job_runs.read if as_history else job_table.read
            return read(location, known)
        case "journal":
            return journal.read(Path(location), known)
    path = Path(location)
    text = read_text(path)
    document = parse_json(text) if path.suffix.casefold() == ".json" else parse_yaml(text)
    return wfformat.read(document) if wfformat.recognises(document) else native.read(document)
