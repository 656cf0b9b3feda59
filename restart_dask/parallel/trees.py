"""Reusable trees, for computations that update every part of a problem again and again."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

from restart_dask.parallel.context import current_frame

if TYPE_CHECKING:
    from restart_dask.parallel.residents import Residents

_Part = TypeVar("_Part")
_Message = TypeVar("_Message")
_Report = TypeVar("_Report")

_Shape: TypeAlias = "int | list[_Shape]"
"""A leaf's number, or a node's children."""


class Tree(Generic[_Part]):
    """A problem that is split once. In a `fork_join` block its leaves stay on the workers.

    >>> tree = Tree([1, 2, 3, 4], size=len, threshold=2, split=lambda xs: [xs[:2], xs[2:]])
    >>> tree.step(lambda xs, by: ([x * by for x in xs], sum(xs)), 10, combine=sum)
    10
    >>> tree.leaves()
    [[10, 20], [30, 40]]
    """

    def __init__(
        self,
        problem: _Part,
        *,
        size: Callable[[_Part], float],
        threshold: float,
        split: Callable[[_Part], Sequence[_Part]],
    ) -> None:
        leaves: list[_Part] = []

        def grown(part: _Part) -> _Shape:
            if size(part) > threshold:
                return [grown(smaller) for smaller in split(part)]
            leaves.append(part)
            return len(leaves) - 1

        self._shape = grown(problem)
        self._leaves = _housed(leaves)

    def step(
        self,
        update: Callable[[_Part, _Message], tuple[_Part, _Report]],
        message: _Message,
        *,
        combine: Callable[[list[_Report]], _Report],
    ) -> _Report:
        """Update every leaf at once, and combine their reports up the tree.

        ``update(leaf, message)`` returns a new leaf and a report, and leaves the old leaf as it
        was. If it fails for any leaf, the whole tree stays as it was.
        """
        reports = self._leaves.update(update, message)

        def combined(shape: _Shape) -> _Report:
            return reports[shape] if isinstance(shape, int) else combine(list(map(combined, shape)))

        return combined(self._shape)

    def leaves(self) -> list[_Part]:
        """The leaves as they now are, from left to right."""
        return self._leaves.fetch()


class _AtHome(Generic[_Part]):
    """Leaves in this process."""

    def __init__(self, leaves: list[_Part]) -> None:
        self._leaves = leaves

    def update(
        self, update: Callable[[_Part, _Message], tuple[_Part, _Report]], message: _Message
    ) -> list[_Report]:
        updated = [update(leaf, message) for leaf in self._leaves]
        self._leaves = [leaf for leaf, _ in updated]
        return [report for _, report in updated]

    def fetch(self) -> list[_Part]:
        return list(self._leaves)


def _housed(leaves: list[_Part]) -> "_AtHome[_Part] | Residents[_Part]":
    if (frame := current_frame.get()) is None:
        return _AtHome(leaves)
    from restart_dask.parallel.residents import Residents

    return Residents(leaves, frame)
