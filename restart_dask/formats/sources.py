"""Which reader an input belongs to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from restart_dask.formats import native, wfformat
from restart_dask.formats.documents import parse_json, parse_yaml
from restart_dask.formats.files import collector_paused, read_text, reporting
from restart_dask.formats.source import Known, Source

_TABLES = {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet"}


def read_sources(
    definitions: Sequence[str | Source], histories: Sequence[str | Source], known: Known
) -> list[Source]:
    """Read all that was given as ``BATCH`` and as ``--history``, in order."""
    sources = [given if isinstance(given, Source) else _read(Path(given)) for given in definitions]
    for key in ("timezone", "opens"):
        said = [getattr(s.overlay, key) for s in sources if key in s.overlay.model_fields_set]
        if said and getattr(known, key) is None:
            known = replace(known, **{key: said[-1]})
    for given in histories:
        if isinstance(given, Source):
            sources.append(given)
        elif Path(given).is_dir() and all(p.suffix in _TABLES for p in Path(given).iterdir()):
            sources += [_history(path, known) for path in sorted(Path(given).iterdir())]
        else:
            sources.append(_history(Path(given), known))
    return sources


def is_sample(given: str, known: Known) -> bool:
    """Whether an input is a table of run times, and not the definition of a batch."""
    return given == "-" or Path(given).suffix.casefold() in _TABLES


def _history(path: Path, known: Known) -> Source:
    with reporting(path):
        if path.is_dir():
            from restart_dask.formats import journal

            return replace(journal.read(path, known), name=str(path))
        from restart_dask.formats import history_table

        return replace(history_table.read(path, known), name=str(path))


def _read(path: Path) -> Source:
    with reporting(path), collector_paused():
        text = read_text(path)
        document = parse_json(text) if path.suffix.casefold() == ".json" else parse_yaml(text)
        reader = wfformat.read if wfformat.recognises(document) else native.read
        return replace(reader(document), name=str(path))


def read_scenario(
    scenario: Sequence[str | Source], earlier: Sequence[Source], known: Known
) -> list[Source]:
    """Read what was given as ``--with``, as changes to the `earlier` sources."""
    return read_sources(scenario, [], known)
