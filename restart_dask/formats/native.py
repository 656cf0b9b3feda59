"""The native batch file, in YAML or JSON."""

import json
from pathlib import Path
from typing import Any

import yaml

from restart_dask.formats.files import write_text
from restart_dask.formats.source import Source
from restart_dask.model.errors import InputError
from restart_dask.model.overlay import Overlay


def read(document: Any) -> Source:
    if document is None:
        raise InputError("the file is empty")
    if not isinstance(document, dict):
        raise InputError("this is not a batch file: expected a mapping with keys such as `jobs`")
    return Source(Overlay.from_dict(document))


def write(overlay: Overlay, path: Path) -> None:
    """Write JSON where the name ends in ``.json``, and YAML otherwise."""
    document = overlay.to_dict()
    if path.suffix.casefold() == ".json":
        text = json.dumps(document, ensure_ascii=False, indent=1) + "\n"
    else:
        sections = {key: _one_line_each(section) for key, section in document.items()}
        text = yaml.dump(sections, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1)
    write_text(path, text)


class _Line(dict[str, Any]):
    """A mapping that is written on one line, so that a diff shows one job a line."""


class _Dumper(yaml.CSafeDumper):
    pass


_Dumper.add_representer(
    _Line, lambda dumper, line: dumper.represent_mapping("tag:yaml.org,2002:map", line, True)
)


def _one_line_each(section: Any) -> Any:
    def line(entry: Any) -> Any:
        return _Line(entry) if isinstance(entry, dict) else entry

    if isinstance(section, list):
        return [line(entry) for entry in section]
    if isinstance(section, dict):
        return {name: line(entry) for name, entry in section.items()}
    return section
