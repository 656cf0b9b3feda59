"""YAML and JSON text as plain mappings and lists.

YAML's own typing would read ``22:30`` as 1350 and a job named ``no`` as False, and both of the
usual loaders keep the last of two equal keys. So scalars stay text, for the model to convert,
and documents are put together here from the parser's events.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import yaml
from yaml import ScalarEvent

from restart_dask.model.errors import InputError, KeyPath
from restart_dask.model.overlay import DEEPEST_NESTING, TOO_DEEP

MOST_ALIASED_VALUES = 5_000_000

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_SLIPS = {
    "\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "replace the no-break space with a plain one",
    "```": "remove the Markdown fence",
}


def parse_json(text: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            # JSON is YAML, whose parser knows the line.
            parse_yaml(text.replace("\t", " "))
            raise InputError("an object has a duplicate key")
        return mapping

    with reporting_json():
        return json.loads(text, object_pairs_hook=unique)


@contextmanager
def reporting_json() -> Iterator[None]:
    """Turn the errors of Python's JSON parser into ours."""
    try:
        yield
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at column {error.colno}: {error.msg}"
        raise InputError(cause + _hint(error.doc, error.lineno, "```"), line=error.lineno) from None
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def parse_yaml(text: str) -> Any:
    try:
        return _Builder(text).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"not valid YAML: {error.problem} {error.context or ''}".strip()
        raise InputError(cause + _hint(text, line), line=line) from None
    except yaml.YAMLError as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from None


def _hint(text: str, line: int, *only: str) -> str:
    """For a slip on a line, or on the one before, which a parser may notice only later."""
    lines = "".join(text.split("\n", line)[max(line - 2, 0) : line])
    return next((f"; {_SLIPS[slip]}" for slip in only or _SLIPS if slip in lines), "")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 0


def _events(text: str) -> Iterator[Any]:
    """What `yaml.parse` gives, without a Python frame for each."""
    return iter(yaml.CBaseLoader(text).get_event, None)


class _Builder:
    def __init__(self, text: str) -> None:
        self._events = _events(text)
        self._anchors: dict[str, tuple[Any, int]] = {}
        """Each value, with the number of values in it."""
        self._written = self._aliased = 0

    def document(self) -> Any:
        found = None
        for start in (it for it in self._events if type(it) is yaml.DocumentStartEvent):
            if (value := self._value(next(self._events), 0)) is not None and found is not None:
                cause = "a second document begins; give it a file of its own"
                raise InputError(cause, line=_line(start))
            found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        kind, size = type(event), 1
        if kind is ScalarEvent:
            value = None if event.value in _NULLS and not event.style else event.value
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        elif depth == DEEPEST_NESTING:
            raise InputError(TOO_DEEP, line=_line(event))
        else:
            before = self._written + self._aliased
            value = (self._mapping if kind is yaml.MappingStartEvent else self._list)(depth + 1)
            self._written += len(value)
            size += self._written + self._aliased - before
        if event.anchor:
            self._anchors[event.anchor] = value, size
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            fix = "put text that begins with * in quotes"
            raise InputError(f"*{event.anchor} names no earlier anchor; {fix}", line=_line(event))
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MOST_ALIASED_VALUES:
            cause = f"aliases expand to more than the limit of {MOST_ALIASED_VALUES:,} values"
            raise InputError(cause, line=_line(event))
        return value

    def _list(self, depth: int) -> list[Any]:
        items = []
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        defaults: dict[str, Any] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            is_text = type(event) is ScalarEvent and not event.anchor
            if not isinstance(key := event.value if is_text else self._value(event, depth), str):
                raise InputError("a key must be plain text; put it in quotes", line=_line(event))
            if key in mapping:
                raise InputError(f"duplicate key '{key}'", line=_line(event))
            mapping[key] = self._value(next(self._events), depth)
            if key == "<<" and is_text and not event.style:
                merged = mapping.pop(key)
                for each in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(each, dict):
                        raise InputError("<< merges mappings only", line=_line(event))
                    defaults = each | defaults
        return defaults | mapping if defaults else mapping


def line_of(keys: KeyPath, text: str) -> int | None:
    """The line of the deepest of `keys` that a YAML or JSON text spells out."""
    wanted = [str(key).casefold() for key in keys]
    line, found = None, 0
    # For each open container: the index of its next item, or for a mapping, of its next half-pair.
    open_containers: list[list[int]] = []
    with suppress(yaml.YAMLError):
        for event in _events(text.replace("\t", " ")):
            if isinstance(event, yaml.CollectionEndEvent):
                open_containers.pop()
                if len(open_containers) <= found:
                    break
            elif isinstance(event, yaml.NodeEvent) and found < len(wanted):
                if open_containers:
                    is_mapping, index = open_containers[-1]
                    open_containers[-1][1] += 1
                    label = getattr(event, "value", "") if is_mapping else index
                    is_entry = len(open_containers) == found + 1 and not (is_mapping and index % 2)
                    if is_entry and str(label).casefold() == wanted[found]:
                        line, found = _line(event), found + 1
                if isinstance(event, yaml.CollectionStartEvent):
                    open_containers.append([isinstance(event, yaml.MappingStartEvent), 0])
            elif isinstance(event, yaml.NodeEvent):
                break
    return line
