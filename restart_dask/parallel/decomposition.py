"""Recursive decomposition: split a problem until its parts are too small to be worth a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from restart_dask.parallel.forkjoin import invoke_all

_Problem = TypeVar("_Problem")
_Answer = TypeVar("_Answer")


@dataclass(frozen=True, kw_only=True)
class Decomposition(Generic[_Problem, _Answer]):
    """A function that solves small problems directly, and forks the parts of the others.

    >>> total = Decomposition(
    ...     size=len, threshold=10, split=lambda r: [r[::2], r[1::2]], solve=sum, combine=sum
    ... )
    >>> total(range(101))
    5050
    """

    size: Callable[[_Problem], float]
    threshold: float
    """The largest size that is solved directly. Aim for 50 ms of work or more."""
    split: Callable[[_Problem], Sequence[_Problem]]
    solve: Callable[[_Problem], _Answer]
    combine: Callable[[list[_Answer]], _Answer]

    def __call__(self, problem: _Problem) -> _Answer:
        if self.size(problem) <= self.threshold:
            return self.solve(problem)
        return self.combine(invoke_all(*(partial(self, part) for part in self.split(problem))))

    @property
    def __name__(self) -> str:
        """What Dask calls its tasks."""
        return getattr(self.solve, "__name__", "solve")
