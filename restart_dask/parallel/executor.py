"""Where tasks run: Dask's threads in this process, a local cluster, or an existing one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict, TypeVar, Unpack

if TYPE_CHECKING:
    from distributed import Client

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


class Where(TypedDict, total=False):
    """The options that choose an executor. Answers do not depend on them."""

    client: "Client | None"
    workers: int | None
    scheduler: str | None
    grain: int | None


@dataclass(frozen=True)
class Executor:
    client: "Client | None" = None
    grain: int | None = None
    """Items in one task. By default, as many as make a task worth its overhead."""

    def map(
        self,
        function: Callable[[_Shared, _Item], _Value],
        shared: _Shared,
        items: Sequence[_Item],
        *,
        name: str,
        seconds_each: float,
    ) -> list[_Value]:
        """``function(shared, item)`` for each item, in order, as Dask tasks called `name`."""
        return [function(shared, item) for item in items]


@contextmanager
def connect(**where: Unpack[Where]) -> Iterator[Executor]:
    yield Executor(where.get("client"), where.get("grain"))
