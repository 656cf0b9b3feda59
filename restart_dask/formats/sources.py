"""Which reader an input belongs to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from restart_dask.formats import native, wfformat
from restart_dask.formats.documents import parse_json, parse_yaml
from restart_dask.formats.files import collector_paused, read_text, reporting
from restart_dask.formats.source import Known, Source


def read_sources(
    definitions: Sequence[str | Source], histories: Sequence[str | Source], known: Known
) -> list[Source]:
    """Read all that was given as ``BATCH`` and as ``--history``, in order."""
    return [given if isinstance(given, Source) else _read(Path(given)) for given in definitions]


def _read(path: Path) -> Source:
    with reporting(path), collector_paused():
        text = read_text(path)
        document = parse_json(text) if path.suffix.casefold() == ".json" else parse_yaml(text)
        reader = wfformat.read if wfformat.recognises(document) else native.read
        return replace(reader(document), name=str(path))
