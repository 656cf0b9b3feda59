"""Fusing small pieces of work into tasks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Generic, Protocol, TypeVar

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


@dataclass(frozen=True, repr=False)
class Chunk(Generic[_Item]):
    """The items of one task. Dask looks inside lists and tuples, but leaves this class alone."""

    number: int
    items: list[_Item]

    def apply(
        self, function: Callable[[_Shared, _Item], _Value], shared: _Shared
    ) -> "Chunk[_Value]":
        return Chunk(self.number, [function(shared, item) for item in self.items])


def fused(items: Iterable[_Item], size: int) -> Iterator[Chunk[_Item]]:
    """
    >>> [chunk.items for chunk in fused("abcde", 2)]
    [['a', 'b'], ['c', 'd'], ['e']]
    """
    remaining = iter(items)
    for number in count():
        if not (taken := list(islice(remaining, size))):
            return
        yield Chunk(number, taken)


Outcome = tuple[int, Chunk[_Value] | BaseException]
"""A chunk's number, with its values or its error."""


class Tasks(Protocol[_Item, _Value]):
    """The tasks of one call, wherever they run."""

    def start(self, chunks: list[Chunk[_Item]]) -> None:
        """Make a Dask task of each chunk."""

    def finished(self, timeout: float | None) -> list[Outcome[_Value]]:
        """Wait for one or more of them, or raise `TimeoutError`."""

    def close(self) -> None:
        """Cancel those that have not begun."""
