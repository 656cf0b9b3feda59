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
        text = yaml.dump(
            document,
            Dumper=yaml.CSafeDumper,
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
            width=100,
        )
    write_text(path, text)
