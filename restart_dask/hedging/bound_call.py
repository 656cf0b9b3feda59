"""One call of a wrapped function, with its arguments."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

SETTINGS = "restart_dask_settings"
"""The attribute by which a wrapper is known."""


@dataclass(slots=True)
class BoundCall:
    wrapper: Any
    """A decorated function's name leads to its wrapper, so that is what pickle can find."""
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    def __call__(self) -> Any:
        return self.wrapper.__wrapped__(*self.args, **self.kwargs)

    @property
    def is_repeatable(self) -> bool:
        """An iterator or an open file would give each of two tries a part of its items."""
        return not any(isinstance(it, Iterator) for it in (*self.args, *self.kwargs.values()))


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
