"""JIL text as statements: a verb, its subject, and ``key: value`` attributes.

JIL has no quoting rule that real files keep to. So a colon or a ``/*`` in a command is taken as
part of it, unless what follows is plainly an attribute or a comment.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from sys import intern
from typing import TypeVar

from restart_dask.formats.autosys.attributes import FREE_TEXT, KNOWN, LISTS, is_known, is_verb
from restart_dask.formats.source import Place
from restart_dask.model.errors import InputError

LONGEST_VALUE = 100_000
"""Characters, in a line too. AutoSys allows some thousands."""

_KEY = re.compile(r"\s*([A-Za-z_]\w*)\s*:[ \t]*")
_PLAIN = re.compile(r'([a-z_]++): ((?:[^:"*<]++|(?<=\S/)\*)*+|"[^"\\]*+")')
"""Most lines: one attribute, with nothing in its value that could begin another or a comment."""
_MARK = re.compile(r'\\.|"[^"]*"|(?<!\S)/\*|(?<=\s)([A-Za-z_]\w*):')
_STATEMENT = re.compile(r"\s*(?:insert|update|delete)_job\s*:", re.IGNORECASE)
_BLOB = "<auto_blobt>"

_Lines = Iterator[tuple[int, str]]
_T = TypeVar("_T")


@dataclass(slots=True)
class Statement:
    """Such as ``insert_job: load``. Of several values of one attribute, the last usually counts."""

    verb: str
    name: str
    place: Place
    attributes: dict[str, list[tuple[str, str, int]]] = field(default_factory=dict)
    """Each value with its file and line. The rows of a calendar are those of `date`."""

    def get(self, key: str) -> str:
        return self.attributes[key][-1][0] if key in self.attributes else ""

    def at(self, key: str) -> Place:
        return Place(*self.attributes[key][-1][1:])

    def parsed(self, key: str, parse: Callable[[str], _T]) -> _T | None:
        """An attribute's value; None where it is missing or empty."""
        given = self.attributes.get(key)
        return self._parsed(key, parse, *given[-1]) if given and given[-1][0] else None

    def each(self, key: str, parse: Callable[[str], _T]) -> list[_T]:
        """All the values of an attribute that may be repeated."""
        return [self._parsed(key, parse, *it) for it in self.attributes.get(key, ()) if it[0]]

    def is_on(self, key: str) -> bool:
        return self.parsed(key, _switch) or False

    @property
    def is_box(self) -> bool:
        return self.get("job_type").lower() in ("b", "box")

    def _parsed(self, key: str, parse: Callable[[str], _T], text: str, file: str, line: int) -> _T:
        try:
            return parse(text)
        except InputError as error:
            raise Place(file, line).error(f"`{key}` of '{self.name}': {error.cause}") from None


def whole_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InputError(f"'{text:.40}' is not a whole number")
    return int(text)


def _switch(text: str) -> bool:
    if text.lower() not in ("1", "y", "yes", "true", "0", "n", "no", "false"):
        raise InputError(f"'{text:.40}' is neither 1 nor 0")
    return text.lower()[0] in "1yt"


def statements(text: str, file: str) -> list[Statement]:
    found: list[Statement] = []
    key, written, began = "", "", 0
    for line, new_key, value in _pairs(enumerate(text.split("\n"), 1)):
        if new_key not in KNOWN and is_verb(new_key):
            found.append(Statement(key := new_key, _unquoted(value), Place(file, line)))
            if not found[-1].name:
                raise InputError(f"`{key}` has no name; is the file cut short?", line=line)
        elif not found:
            cause = f"expected `insert_job`, but found '{new_key or value:.40}'"
            raise InputError(cause, line=line)
        elif new_key or found[-1].verb == "calendar":
            key, written, began = new_key or "date", value, line
            found[-1].attributes.setdefault(key, []).append((_unquoted(value), file, line))
        elif key in LISTS or key in FREE_TEXT:
            _check_length(written := f"{written} {value}".lstrip(), began)
            found[-1].attributes[key][-1] = _unquoted(written), file, began
        else:
            raise InputError(f"expected `attribute: value`, but found '{value:.40}'", line=line)
    return found


def _unquoted(text: str) -> str:
    """Without the quotes around it or the escapes of its colons."""
    if text.startswith('"') and text.endswith('"') and text.replace('\\"', "").count('"') <= 2:
        text = text[1:-1].replace('\\"', '"').strip()
    return text.replace("\\:", ":")


def _check_length(text: str, line: int) -> None:
    if len(text) > LONGEST_VALUE:
        cause = f"this is longer than the limit of {LONGEST_VALUE:,} characters"
        raise InputError(cause, line=line)


def _pairs(lines: _Lines) -> Iterator[tuple[int, str, str]]:
    """Line, key and value. The key is empty for text that goes on from the line before."""
    for number, rest in filter(itemgetter(1), lines):
        if plain := _plain(rest):
            yield number, plain[0], plain[1]
            continue
        _check_length(rest, number)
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


@lru_cache(maxsize=256)
def _plain(line: str) -> tuple[str, str] | None:
    """Half of an export's lines are the same in most jobs."""
    match = _PLAIN.fullmatch(line) if len(line) <= LONGEST_VALUE else None
    return match and (intern(match[1]), match[2].strip())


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
