"""What a job waits for: a Boolean expression over the outcomes of other jobs."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Final, Literal, NamedTuple, TypeAlias, TypeVar

from restart_dask.model.errors import InputError

DEEPEST_CONDITION = 20

COMPARISONS = {"=": operator.eq, "!=": operator.ne, ">": operator.gt, ">=": operator.ge}
COMPARISONS |= {"<": operator.lt, "<=": operator.le}
"""For tests of an exit code."""

_T = TypeVar("_T")

Constant = Enum("Constant", ["MET", "UNMET", "OUTSIDE"])
"""A condition that does not depend on tonight's jobs."""
MET: Final = Constant.MET
UNMET: Final = Constant.UNMET
OUTSIDE: Final = Constant.OUTSIDE
"""Met at a time that the export does not give. It neither delays a job nor releases it."""


class Completed(NamedTuple):
    """A job has ended in the way that it does on a normal night."""

    name: str
    if_absent: Literal["blocks", "passes", "met"] = "blocks"
    """`passes` where the job is not scheduled; `met` even where it never runs."""
    lasts: float = 0.0
    """Seconds for which an earlier night's outcome still counts."""


class Failed(NamedTuple):
    """A job has ended in a way that it does not on a normal night."""

    name: str


@dataclass(frozen=True, slots=True)
class And:
    parts: tuple["Condition", ...]


@dataclass(frozen=True, slots=True)
class Or:
    parts: tuple["Condition", ...]


Condition: TypeAlias = Constant | Completed | Failed | And | Or
Operator = Literal["and", "or", "(", ")"]


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, And) else (condition,)


def all_of(parts: Iterable[Condition]) -> Condition:
    waits: list[Condition] = []
    otherwise: Condition = MET
    for part in parts:
        if not isinstance(part, Constant):
            waits += part.parts if isinstance(part, And) else (part,)
        elif part is not MET and otherwise is not UNMET:
            otherwise = part
    if otherwise is UNMET or not waits:
        return otherwise
    return And(tuple(waits)) if len(waits) > 1 else waits[0]


def any_of(parts: Iterable[Condition]) -> Condition:
    flat = (way for part in parts for way in (part.parts if isinstance(part, Or) else (part,)))
    ways = tuple({way: None for way in flat if way is not UNMET}) or (UNMET,)
    return ways[0] if len(ways) == 1 else MET if MET in ways else Or(ways)


def outcomes(condition: Condition) -> list[Completed | Failed]:
    """The leaves of the expression that name a job."""
    found = []
    for part in condition.parts if isinstance(condition, (And, Or)) else (condition,):
        if isinstance(part, tuple):
            found.append(part)
        elif not isinstance(part, Constant):
            found += outcomes(part)
    return found


def awaited(condition: Condition) -> list[str]:
    """The jobs whose normal end it asks for."""
    return [it.name for it in outcomes(condition) if isinstance(it, Completed)]


def rewritten(
    condition: Condition, meaning: Callable[[Completed], Condition], *, may_fail: bool = True
) -> Condition:
    """The condition with each `Completed` replaced. Unless jobs `may_fail`, no `Failed` is met."""
    if isinstance(condition, (And, Or)):
        join = all_of if isinstance(condition, And) else any_of
        return join([rewritten(part, meaning, may_fail=may_fail) for part in condition.parts])
    if isinstance(condition, Completed):
        return meaning(condition)
    return condition if may_fail or isinstance(condition, Constant) else UNMET


def left_to_right(
    tokens: Iterable[Operator | _T],
    both: Callable[[list[_T]], _T],
    either: Callable[[list[_T]], _T],
    on_mix: Callable[[], object] = lambda: None,
) -> _T:
    """Join operands as AutoSys does, where ``a or b and c`` means ``(a or b) and c``.

    `on_mix` is called wherever that rule decides.
    """
    parts: list[_T] = []
    join, depth, wants_operand, brackets = both, 0, True, []
    for token in tokens:
        word = token if isinstance(token, str) else ""
        if (word in ("", "(")) != wants_operand:
            raise InputError("an operand is missing" if wants_operand else "AND or OR is missing")
        wants_operand = word not in ("", ")")
        if not isinstance(token, str):
            parts.append(token)
        elif word == "(":
            brackets.append((parts, join, depth))
            parts, depth = [], len(brackets)
        elif word == ")" and not brackets:
            raise InputError("a bracket is not opened")
        elif word == ")":
            inner, (parts, join, outer_depth) = join(parts), brackets.pop()
            parts.append(inner)
            depth = max(depth, outer_depth)
        else:
            earlier, join = join, both if word == "and" else either
            if join is not earlier and len(parts) > 1:
                parts, depth = [earlier(parts)], depth + 1
                on_mix()
        if depth > DEEPEST_CONDITION:
            raise InputError(f"it is nested deeper than the limit of {DEEPEST_CONDITION} levels")
    if wants_operand or brackets:
        raise InputError("an operand is missing" if wants_operand else "a bracket is not closed")
    return join(parts)
