"""JIL text as statements: a verb, its subject, and ``key: value`` attributes.

JIL has no quoting rule that real files keep to. So a colon or a ``/*`` in a command is taken as
part of it, unless what follows is plainly an attribute or a comment.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from restart_dask.formats.autosys.attributes import (
    FREE_TEXT,
    LISTS,
    REPEATABLE,
    WITHOUT_EFFECT,
    is_known,
    is_verb,
)
from restart_dask.formats.source import Place
from restart_dask.model.errors import InputError

LONGEST_VALUE = 100_000
"""Characters, in a line too. AutoSys allows some thousands."""

_KEY = re.compile(r"\s*([A-Za-z_]\w*)\s*:[ \t]*")
_PLAIN = re.compile(r'([a-z_]+): ([^:"*<]*|"[^"\\]*")')
"""Most lines: one attribute, with nothing in its value that could begin another or a comment."""
_MARK = re.compile(r'\\.|"[^"]*"|(?<!\S)/\*|(?<=\s)([A-Za-z_]\w*):')
_STATEMENT = re.compile(r"\s*(?:insert|update|delete)_job\s*:", re.IGNORECASE)
_BLOB = "<auto_blobt>"

_Lines = Iterator[tuple[int, str]]


class Attribute(NamedTuple):
    text: str
    file: str
    line: int

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)

    @property
    def value(self) -> str:
        """The text, without the quotes around it or the escapes of its colons."""
        text = self.text
        if text[:1] == '"' == text[-1:] and text.replace('\\"', "").count('"') <= 2:
            text = text[1:-1].replace('\\"', '"')
        return text.replace("\\:", ":")

    def error(self, cause: str) -> InputError:
        return InputError(cause, file=self.file, line=self.line)


@dataclass(slots=True)
class Statement:
    verb: str
    name: str
    place: Place
    attributes: dict[str, Attribute] = field(default_factory=dict)
    rows: list[Attribute] = field(default_factory=list)
    """The dates of a calendar."""
    earlier: list[tuple[str, Attribute]] = field(default_factory=list)
    """The attributes that a later one of the same key follows."""

    def get(self, key: str) -> str:
        return self.attributes[key].value.strip() if key in self.attributes else ""

    def every(self, key: str) -> list[Attribute]:
        last = [self.attributes[key]] if key in self.attributes else []
        return [*(attribute for own, attribute in self.earlier if own == key), *last]


def statements(text: str, file: str) -> list[Statement]:
    found: list[Statement] = []
    key, is_calendar = "", False
    for line, new_key, value in _pairs(enumerate(text.split("\n"), 1)):
        key = new_key or key
        if found and key in WITHOUT_EFFECT and (new_key or key in FREE_TEXT) and not is_calendar:
            continue
        attribute = Attribute(value, file, line)
        if new_key and is_verb(key):
            if not attribute.value:
                raise attribute.error(f"`{key}` has no name; is the file cut short?")
            found.append(Statement(key, attribute.value, attribute.place))
            is_calendar = key == "calendar"
        elif not found:
            raise attribute.error(f"expected `insert_job`, but found '{new_key or value:.40}'")
        elif new_key:
            _set(found[-1], key, attribute)
        elif is_calendar:
            found[-1].rows.append(attribute)
        elif key in LISTS or key in FREE_TEXT:
            so_far = found[-1].attributes[key]
            _check_length(so_far.text, so_far.line)
            found[-1].attributes[key] = so_far._replace(text=f"{so_far.text} {value}".lstrip())
        else:
            raise attribute.error(f"expected `attribute: value`, but found '{value:.40}'")
    return found


def _check_length(text: str, line: int) -> None:
    if len(text) > LONGEST_VALUE:
        raise InputError(
            f"this is longer than the limit of {LONGEST_VALUE:,} characters", line=line
        )


def _set(statement: Statement, key: str, attribute: Attribute) -> None:
    if key in REPEATABLE and key in statement.attributes:
        statement.earlier.append((key, statement.attributes[key]))
    statement.attributes[key] = attribute


def _pairs(lines: _Lines) -> Iterator[tuple[int, str, str]]:
    """Line, key and value. The key is empty for text that goes on from the line before."""
    for number, rest in lines:
        if not rest:
            continue
        _check_length(rest, number)
        if plain := _PLAIN.fullmatch(rest):
            yield number, plain[1], plain[2].strip()
            continue
        while (rest := rest.strip()) and rest[0] != "#":
            if rest.startswith("/*"):
                number, rest = _past("*/", number, rest[2:], lines, "comment")
                continue
            key = ""
            if match := _KEY.match(rest):
                key, rest = match[1].lower(), rest[match.end() :]
            began = number
            if rest.startswith(_BLOB):
                number, rest = _past("</auto_blobt>", number, rest, lines, "blob")
            elif key and rest[:1] == '"' and rest.count('"') == 1:
                number, rest = _whole_quote(number, rest, lines)
            end = _end_of_value(key, rest) if ":" in rest or "/*" in rest else len(rest)
            yield began, key, rest[:end].strip()
            rest = rest[end:]


def _end_of_value(key: str, text: str) -> int:
    is_free = key in FREE_TEXT or not key
    last_close = text.rfind("*/")
    for mark in _MARK.finditer(text):
        if mark[1]:
            following = mark[1].lower()
            if is_known(following) or is_verb(following) or not is_free:
                return mark.start()
        elif mark[0] == "/*":
            # Not `ls /*.csv`, nor `du /* | sort`.
            is_spaced = text.startswith(" ", mark.end()) and last_close > mark.start()
            if text.endswith("*/") or is_spaced or not is_free:
                return mark.start()
    return len(text)


def _past(closer: str, began: int, rest: str, lines: _Lines, what: str) -> tuple[int, str]:
    number = began
    while closer not in rest:
        number, rest = next(lines, (0, ""))
        if not number:
            raise InputError(f"this {what} is never closed; is the file cut short?", line=began)
    return number, rest.partition(closer)[2]


def _whole_quote(began: int, first: str, lines: _Lines) -> tuple[int, str]:
    parts = [first]
    for number, line in lines:
        if _STATEMENT.match(line):
            break
        parts.append(line)
        if '"' in line:
            return number, "\n".join(parts)
    raise InputError("this quote is never closed; is the file cut short?", line=began)
