"""What an entry waits for: a Boolean expression over the outcomes of other entries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Literal, TypeAlias, TypeVar

from restart_dask.model.errors import InputError

DEEPEST_CONDITION = 20

_T = TypeVar("_T")


class Constant(Enum):
    """A condition that does not depend on tonight's jobs."""

    MET = "met"
    UNMET = "unmet"
    OUTSIDE = "outside"
    """Met at a time that the export does not give. It neither delays a job nor releases it."""


@dataclass(frozen=True, slots=True)
class Completed:
    """An entry has ended in the way that it does on a normal night."""

    name: str
    if_absent: Literal["blocks", "passes", "met"] = "blocks"
    """`passes` where the entry is not scheduled; `met` even where it never runs."""
    lasts: float = 0.0
    """Seconds for which an earlier night's outcome still counts."""


@dataclass(frozen=True, slots=True)
class Failed:
    """An entry has ended in a way that it does not on a normal night."""

    name: str


@dataclass(frozen=True, slots=True)
class Every:
    parts: tuple["Condition", ...]


@dataclass(frozen=True, slots=True)
class Either:
    parts: tuple["Condition", ...]


Atom: TypeAlias = Completed | Failed
Condition: TypeAlias = Constant | Atom | Every | Either
GROUPS = (Every, Either)
Operator = Literal["and", "or", "(", ")"]


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, Every) else (condition,)


def every(parts: Iterable[Condition]) -> Condition:
    waits: list[Condition] = []
    otherwise = Constant.MET
    for part in parts:
        if isinstance(part, Every):
            waits += part.parts
        elif not isinstance(part, Constant):
            waits.append(part)
        elif part is not Constant.MET and otherwise is not Constant.UNMET:
            otherwise = part
    if otherwise is Constant.UNMET or not waits:
        return otherwise
    return Every(tuple(waits)) if len(waits) > 1 else waits[0]


def either(parts: Iterable[Condition]) -> Condition:
    ways: list[Condition] = []
    for part in parts:
        if part is not Constant.UNMET:
            ways += part.parts if isinstance(part, Either) else (part,)
    if len(ways) < 2:
        return ways[0] if ways else Constant.UNMET
    distinct = tuple(dict.fromkeys(ways))
    if Constant.MET in distinct:
        return Constant.MET
    return Either(distinct) if len(distinct) > 1 else distinct[0]


def atoms(condition: Condition) -> list[Atom]:
    found: list[Atom] = []
    for part in condition.parts if isinstance(condition, GROUPS) else (condition,):
        if isinstance(part, (Completed, Failed)):
            found.append(part)
        elif isinstance(part, GROUPS):
            found += atoms(part)
    return found


def awaited(condition: Condition) -> list[str]:
    """The entries whose normal end it asks for."""
    return [atom.name for atom in atoms(condition) if isinstance(atom, Completed)]


def rewritten(condition: Condition, meaning: Callable[[Atom], Condition]) -> Condition:
    """The condition with each atom replaced, simplified."""
    if isinstance(condition, GROUPS):
        join = every if isinstance(condition, Every) else either
        return join([rewritten(part, meaning) for part in condition.parts])
    return condition if isinstance(condition, Constant) else meaning(condition)


def left_to_right(
    tokens: Iterable[Operator | _T],
    both: Callable[[list[_T]], _T],
    one_of: Callable[[list[_T]], _T],
) -> _T:
    """Join operands as AutoSys does, where ``a or b and c`` means ``(a or b) and c``."""
    joins = {"and": both, "or": one_of}
    rest = iter(tokens)

    def operand(depth: int) -> tuple[_T, int]:
        token = next(rest, ")")
        if not isinstance(token, str):
            return token, depth
        if token != "(":
            raise InputError("an operand is missing")
        return group(_deeper(depth), closed=True)

    def group(depth: int, *, closed: bool) -> tuple[_T, int]:
        first, deepest = operand(depth)
        parts, operator = [first], "and"
        for token in rest:
            if token == ")" and closed:
                return joins[operator](parts), deepest
            if not isinstance(token, str) or token not in joins:
                raise InputError(
                    "a bracket is not opened" if token == ")" else "AND or OR is missing"
                )
            if token != operator and len(parts) > 1:
                parts, deepest = [joins[operator](parts)], _deeper(deepest)
            operator = token
            part, reached = operand(depth)
            parts.append(part)
            deepest = max(deepest, reached)
        if closed:
            raise InputError("a bracket is not closed")
        return joins[operator](parts), deepest

    return group(0, closed=False)[0]


def _deeper(depth: int) -> int:
    if depth == DEEPEST_CONDITION:
        raise InputError(f"it is nested deeper than the limit of {DEEPEST_CONDITION} levels")
    return depth + 1


def accepts_exit_zero(comparison: str, code: int) -> bool:
    """Whether a test of the exit code holds on a normal night."""
    return {
        "=": code == 0,
        "!=": code != 0,
        ">": code < 0,
        ">=": code <= 0,
        "<": code > 0,
        "<=": code >= 0,
    }[comparison]
