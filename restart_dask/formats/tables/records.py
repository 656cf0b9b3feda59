"""Tables in JSON: JSON Lines, a list of objects or of times, or an object that holds either."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from restart_dask.formats.documents import reporting_json
from restart_dask.formats.tables.headers import MOST_COLUMNS, Header, HeaderSearch, TextRow
from restart_dask.model.errors import InputError

_NOT_BLANK = re.compile(r"\S")

_Record = dict[str, Any]
"""The values of an object, by their dotted paths."""


def read_records(text: str, search: HeaderSearch) -> tuple[Header, list[TextRow]]:
    """The outermost list that has the columns. In a single document, a line is a row's number."""
    with reporting_json():
        lines, values = _documents(text)
        lists = [(lines, values)] if len(values) > 1 else [(None, it) for it in _lists(values)]
        tables = [_table(items, own, search) for own, items in lists]
    for rows in tables:
        if header := search.find(rows[:1]):
            return header, rows
    lone = [rows for rows in tables if len(rows[0].cells) == 1 and len(rows) > 2]
    rows = lone[0] if len(lone) == 1 else max(tables, key=lambda rows: len(rows[0].cells))
    return search.require(rows[:2]), rows


def _documents(text: str) -> tuple[list[int], list[Any]]:
    """The values that stand one after another in a text, with their lines."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    lines, values, line, position = [], [], 1, 0
    while found := _NOT_BLANK.search(text, position):
        lines.append(line := line + text.count("\n", position, found.start()))
        value, position = decoder.raw_decode(text, found.start())
        values.append(value)
        line += text.count("\n", found.start(), position)
    return lines, values


def _lists(values: list[Any]) -> Iterator[list[Any]]:
    """The document as one row, and then the lists in it, outermost first."""
    level = values if isinstance(values[0], list) else [values]
    while level:
        yield from level
        inner: dict[str, list[Any]] = {}
        for item in (item for items in level for item in items if isinstance(item, dict)):
            for path, value in _flat(item).items():
                if isinstance(value, list) and any(isinstance(it, dict) for it in value[:1]):
                    inner.setdefault(path, []).extend(value)
                elif isinstance(value, list) and len(values) == 1 and item is values[0]:
                    inner[path] = [{path: it} for it in value]
        level = list(inner.values())


def _flat(item: Any, prefix: str = "") -> _Record:
    if not isinstance(item, dict):
        return {prefix[:-1] or "value": item}
    flat: _Record = {}
    for key, value in item.items():
        flat |= _flat(value, f"{prefix}{key}.")
    return flat


def _table(items: list[Any], lines: list[int] | None, search: HeaderSearch) -> list[TextRow]:
    """The header, on line 0, and the rows. A list of run times gives a row for each."""
    records = list(map(_flat, items))
    paths = list({path: None for record in records for path in record})
    if len(paths) > MOST_COLUMNS:
        raise InputError(f"the objects have more than the limit of {MOST_COLUMNS:,} keys")
    keys = {path: path.rpartition(".")[2] for path in paths}
    counts, named = Counter(keys.values()), search.named.values()
    titles = [key if counts[key] == 1 and path not in named else path for path, key in keys.items()]
    header = search.find([TextRow(0, titles)])
    times = paths[header.positions["runtime"]] if header and "runtime" in header.positions else ""
    rows = [TextRow(0, titles)]
    for at, record in enumerate(records):
        for cells in _unnested([record.get(path) for path in paths], record.get(times)):
            rows.append(TextRow(lines[at] if lines else len(rows), list(map(_spelt, cells))))
    return rows


def _unnested(cells: list[Any], times: Any) -> Iterable[Sequence[Any]]:
    if not isinstance(times, list):
        return [cells]
    rows = len(times)
    columns = (it if isinstance(it, list) and len(it) == rows else [it] * rows for it in cells)
    return zip(*columns, strict=True)


def _spelt(value: Any) -> str:
    return "" if value is None or isinstance(value, list | dict) else str(value).replace("\r", "")
