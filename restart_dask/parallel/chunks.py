"""Fusing small pieces of work into `dask.delayed` tasks."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, islice
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from restart_dask.parallel.context import in_task

if TYPE_CHECKING:
    from dask.delayed import Delayed

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


class Chunk(Generic[_Item]):
    """The items of one task. Dask looks inside lists and dataclasses, but leaves this alone."""

    def __init__(self, number: int, items: list[_Item]) -> None:
        self.number, self.items = number, items

    def apply(self, function: Callable[[Any, _Item], _Value], shared: object) -> "Chunk[_Value]":
        token = in_task.set(True)
        try:
            return Chunk(self.number, [function(shared, item) for item in self.items])
        finally:
            in_task.reset(token)

    def delayed(self, group: str, work: Callable[..., object], *inputs: object) -> "Delayed":
        """The task ``work(chunk, *inputs)``."""
        from dask.base import annotate
        from dask.delayed import delayed

        # First items first: a cluster goes by priority, and threads begin with the greatest key.
        key = (group, sys.maxsize - self.number)
        with annotate(priority=-self.number):
            task: Delayed = delayed(partial(work, self), name=group)(*inputs, dask_key_name=key)
        return task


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


Finished = tuple[int, Chunk[_Value] | BaseException]
"""A chunk's number, with its values or its error."""


class TaskGroup(Protocol[_Item, _Value]):
    """The tasks of one call, wherever they run."""

    def start(self, chunks: list[Chunk[_Item]]) -> None:
        """Make a Dask task of each chunk."""

    def finished(self) -> Finished[_Value]:
        """Wait for one of them, or raise `TimeoutError` at the call's deadline."""

    def close(self) -> None:
        """Cancel those that have not begun."""
