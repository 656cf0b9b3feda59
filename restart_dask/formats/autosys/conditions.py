"""The text of a `condition`, and what each of its tests means on a normal night."""

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from restart_dask.formats.estate.conditions import (
    Condition,
    Operator,
    accepts_exit_zero,
    either,
    every,
    left_to_right,
)
from restart_dask.model.errors import InputError

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<operator> &&? | \|\|? | [()] | and\b | or\b )
      | (?P<kind> [a-z]+ ) \s* \( \s* (?P<name> [^\s(),]+ ) \s*
        (?: , \s* (?P<hours> \d{1,4} ) (?: [.:] (?P<minutes> \d\d? ) )? \s* )? \)
        (?: \s* (?P<comparison> [<>!]=|[<>=] ) \s* (?P<operand> "[^"]*" | [^\s()&|]+ ) )?
    )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_OPERATORS: dict[str, Operator] = {"&": "and", "a": "and", "|": "or", "o": "or", "(": "(", ")": ")"}
_KINDS = {
    spelling: kind
    for kind in ("success", "failure", "terminated", "done", "notrunning", "exitcode", "value")
    for spelling in (kind, kind[0])
}
_UNLIMITED = 9999


class Test(NamedTuple):
    """Such as ``s(load, 12.00)``."""

    kind: str
    name: str
    lookback: float
    """Seconds; infinite where there is none."""
    is_normal: bool
    """Whether it holds once the job has ended as it does on a normal night."""
    value: str
    """What it must equal, if that is the test."""
    text: str


def parse(text: str, meaning: Callable[[Test], Condition]) -> Condition:
    return left_to_right(_tokens(text.rstrip(), meaning), every, either)


def _tokens(text: str, meaning: Callable[[Test], Condition]) -> Iterator[Operator | Condition]:
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if not token:
            raise InputError(f"expected a test such as s(job) at '{text[position:].strip():.30}'")
        position = token.end()
        operator = token["operator"]
        yield _OPERATORS[operator[0].lower()] if operator else meaning(_test(token))


def _test(token: re.Match[str]) -> Test:
    kind = _KINDS.get(token["kind"].lower())
    if kind is None:
        raise InputError(f"'{token['kind']}' is none of the tests s, f, t, d, n, e and v")
    if bool(token["comparison"]) != (kind in ("exitcode", "value")):
        problem = "takes no" if token["comparison"] else "needs a"
        raise InputError(f"{token['kind']}({token['name']}) {problem} comparison")
    is_normal = kind not in ("failure", "terminated")
    if kind == "exitcode":
        if not re.fullmatch(r"[+-]?[0-9]{1,10}", token["operand"]):
            raise InputError(f"the exit code '{token['operand']}' is not a whole number")
        is_normal = accepts_exit_zero(token["comparison"], int(token["operand"]))
    hours = int(token["hours"] or _UNLIMITED)
    lookback = math.inf if hours == _UNLIMITED else 3600.0 * hours + 60 * int(token["minutes"] or 0)
    value = token["operand"].strip('"') if token["comparison"] == "=" else ""
    return Test(kind, token["name"], lookback, is_normal, value, token[0].strip())
