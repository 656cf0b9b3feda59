"""The native batch file, in YAML or JSON."""

import io
import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from restart_dask.formats import wfformat
from restart_dask.formats.documents import parse_json, parse_yaml
from restart_dask.formats.files import read_text, write_text
from restart_dask.formats.source import ReadContext, Source
from restart_dask.model.errors import InputError
from restart_dask.model.overlay import Overlay

_SPELLER: Any = yaml.SafeDumper(io.StringIO())


def read(location: str, context: ReadContext) -> Source:
    """Read a batch file, or an instance of WfFormat, which is told from one only by its keys."""
    text = read_text(location)
    document = parse_json(text) if location.casefold().endswith(".json") else parse_yaml(text)
    if wfformat.recognises(document):
        return wfformat.read(document)
    if document is None:
        raise InputError("the file is empty")
    if not isinstance(document, dict):
        raise InputError("this is not a batch file: expected a mapping with keys such as `jobs`")
    return Source(Overlay.from_dict(document))


def write(overlay: Overlay, path: Path, *, comment: str = "") -> None:
    """Write JSON where the name ends in ``.json``, and otherwise YAML under a line of comment."""
    document = overlay.to_dict()
    if path.suffix.casefold() == ".json":
        text = json.dumps(document, ensure_ascii=False, indent=1) + "\n"
    else:
        text = yaml.emit(_events(document), Dumper=yaml.CSafeDumper, allow_unicode=True, width=-1)
        text = f"# {comment}\n{text}" if comment else text
    write_text(path, text)


def _events(document: dict[str, Any]) -> Iterator[yaml.Event]:
    """One job a line, for diffs. `yaml.dump` spends several times as long on the same events."""
    yield from (yaml.StreamStartEvent(), yaml.DocumentStartEvent())
    yield from _value(document, depth=0)
    yield from (yaml.DocumentEndEvent(), yaml.StreamEndEvent())


def _value(value: Any, depth: int) -> Iterator[yaml.Event]:
    if not isinstance(value, dict | list):
        yield _scalar(value)
        return
    is_mapping = isinstance(value, dict)
    start = yaml.MappingStartEvent if is_mapping else yaml.SequenceStartEvent
    yield start(None, None, True, flow_style=depth > 1)
    for item in chain.from_iterable(value.items()) if isinstance(value, dict) else value:
        yield from _value(item, depth + 1)
    yield yaml.MappingEndEvent() if is_mapping else yaml.SequenceEndEvent()


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: object) -> yaml.ScalarEvent:
    """Text goes in quotes where another reader of YAML would take it for something else."""
    node = _SPELLER.represent_data(value)
    plain = _SPELLER.resolve(yaml.ScalarNode, node.value, (True, False)) == node.tag
    return yaml.ScalarEvent(None, node.tag, (plain, isinstance(value, str)), node.value)
