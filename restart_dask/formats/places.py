"""Finding the file and the line of an error that knows only its keys."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from restart_dask.formats.documents import line_of
from restart_dask.formats.files import read_text
from restart_dask.formats.source import Source
from restart_dask.model.errors import InputError, KeyPath
from restart_dask.model.overlay import Overlay
from restart_dask.model.part import Part


def add_place(error: InputError, sources: Sequence[Source]) -> None:
    """Blame the last file that sets most of the error's keys."""
    if error.keys and error.file is None and sources:
        blamed = max(reversed(sources), key=lambda source: _depth(source.overlay, error.keys))
        error.file = blamed.name or None
        if blamed.places:
            if error.keys[0] == "jobs" and (place := blamed.places.get(str(error.keys[1]))):
                error.file, error.line = place.file, place.line
            return
    if error.keys and error.file and error.line is None and Path(error.file).is_file():
        with suppress(InputError):
            error.line = line_of(error.keys, read_text(error.file))


def _depth(overlay: Overlay, keys: KeyPath) -> int:
    entry: object = overlay
    for depth, key in enumerate(keys):
        if isinstance(entry, Part) and key in entry.model_fields_set:
            entry = getattr(entry, str(key))
        elif isinstance(entry, dict) and key in entry:
            entry = entry[key]
        else:
            return depth
    return len(keys)
