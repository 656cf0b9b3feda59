"""Finding a function's learner from any copy of its wrapper."""

import os
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from restart_dask.hedging.learner import HedgeSettings, Learner

MOST_FUNCTIONS = 256
"""That a process, worker or scheduler remembers. The one unused for longest is forgotten."""

_tokens: "WeakKeyDictionary[Callable[..., Any], str]" = WeakKeyDictionary()


class Learners:
    """Those of one process, or of one worker."""

    def __init__(self) -> None:
        self._learners: OrderedDict[HedgeSettings, Learner] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, settings: HedgeSettings) -> Learner:
        with self._lock:
            if settings not in self._learners:
                self._learners[settings] = Learner(settings)
                if len(self._learners) > MOST_FUNCTIONS:
                    self._learners.popitem(last=False)
            self._learners.move_to_end(settings)
            return self._learners[settings]

    def all(self) -> list[Learner]:
        with self._lock:
            return [*self._learners.values()]


in_process = Learners()
"""For calls that no worker makes."""

if hasattr(os, "register_at_fork"):
    # Another thread may hold a lock, and the parent's open calls never end in the child.
    os.register_at_fork(after_in_child=lambda: Learners.__init__(in_process))


def name_of(function: Callable[..., Any]) -> str:
    inner = getattr(function, "func", function)
    return getattr(inner, "__name__", type(inner).__name__)


def token_of(function: Callable[..., Any]) -> str:
    """The same for every wrapping of a function, and in every process that imports it.

    Partials and lambdas are often made anew for each call, so they go by their code.
    """
    function = function.func if isinstance(function, partial) else function
    function = getattr(function, "__func__", function)
    module, path = getattr(function, "__module__", None), getattr(function, "__qualname__", "<>")
    if path.endswith("<lambda>") and isinstance(function, FunctionType):
        return f"{module}:{path}:{function.__code__.co_firstlineno}"
    if module not in (None, "__main__") and "<" not in path:
        return f"{module}:{path}"
    token = uuid.uuid4().hex
    with suppress(TypeError):  # It cannot be hashed, or weakly referred to.
        return _tokens.setdefault(function, token)
    return token
