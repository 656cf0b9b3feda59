"""JSON objects that keep their lines and their repeated keys, which Control-M does write."""

import json
import re
from collections.abc import Iterator
from typing import Any

from restart_dask.formats.documents import reporting_json
from restart_dask.formats.source import Place
from restart_dask.model.errors import InputError
from restart_dask.model.overlay import DEEPEST_NESTING, TOO_DEEP

_UP_TO_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])', re.DOTALL)


class JsonNode(dict[str, Any]):
    """As a mapping, it has the last value of each key."""

    def __init__(self, pairs: list[tuple[str, Any]], place: Place) -> None:
        super().__init__(pairs)
        self.pairs, self.place, self.type = pairs, place, self.text("Type")

    def text(self, key: str) -> str:
        value = self.get(key)
        return "" if value is None or isinstance(value, (JsonNode, list)) else str(value).strip()

    def is_on(self, key: str) -> bool:
        return self.text(key).lower() not in ("", "false", "no", "n", "0")

    def listed(self, key: str) -> list[Any]:
        value = self.get(key)
        return value if isinstance(value, list) else [] if value is None else [value]

    def nodes(self, key: str) -> list["JsonNode"]:
        return [item for item in self.listed(key) if isinstance(item, JsonNode)]

    def texts(self, key: str) -> tuple[str, ...]:
        values = (item for item in self.listed(key) if isinstance(item, str | int))
        return tuple(filter(None, (str(value).strip() for value in values)))

    def node(self, key: str) -> "JsonNode":
        """Objects under the same key add up, so a job's `When` completes that of `Defaults`."""
        if key not in self:
            return _EMPTY
        found = [value for name, value in self.pairs if name == key and isinstance(value, JsonNode)]
        pairs = [pair for node in found for pair in node.pairs]
        return JsonNode(pairs, found[-1].place if found else self.place)

    def typed(self) -> Iterator[tuple[str, "JsonNode"]]:
        """The objects in it that have a `Type`. One in an array carries its own name."""
        for key, value in self.pairs:
            for node in value if isinstance(value, list) else (value,):
                if isinstance(node, JsonNode) and node.type:
                    yield node.text("Name") or key, node
                elif isinstance(node, JsonNode) and key != "Defaults" and node.get("Command"):
                    raise InputError(f"'{key}' has no Type", line=node.place.line)


_EMPTY = JsonNode([], Place(""))


def parse(text: str, file: str) -> JsonNode:
    lines = iter(_lines_of_objects(text))
    with reporting_json():
        top = json.loads(
            text, object_pairs_hook=lambda pairs: JsonNode(pairs, Place(file, next(lines, None)))
        )
    return top if isinstance(top, JsonNode) else JsonNode([("Folders", top)], Place(file, 1))


def _lines_of_objects(text: str) -> list[int]:
    """The first line of each object, in the order in which they close."""
    lines, open_lines = [], []
    line, position = 1, 0
    while step := _UP_TO_BRACKET.match(text, position):
        line, position = line + text.count("\n", position, step.end()), step.end()
        if step[1] in "[{":
            open_lines.append(line)
            if len(open_lines) > DEEPEST_NESTING:
                raise InputError(TOO_DEEP, line=line)
        elif open_lines:
            opened = open_lines.pop()
            lines += [opened] if step[1] == "}" else []
    return lines
