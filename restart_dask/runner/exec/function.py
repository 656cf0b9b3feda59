"""A restart policy for a Python callable.

A thread cannot be killed, and a signal handler never runs while C code holds the interpreter. So
each try runs in a warm process, which serves one call after another until a try has to be killed.
"""

import functools
import inspect
import math
from collections.abc import Callable
from time import monotonic
from typing import Any, ParamSpec, TypeVar

from restart_dask.hedging.bound_call import SETTINGS, BoundCall, is_async
from restart_dask.hedging.learner import Call, HedgeSettings, Learner
from restart_dask.hedging.link import learner_here
from restart_dask.hedging.race import TryEnding
from restart_dask.hedging.registry import name_of, token_of
from restart_dask.hedging.tries import CallTry
from restart_dask.restarting.policy import Policy
from restart_dask.runner.exec.warm import PickledCall, WarmProcess, warm_process

AUTO_BUDGET = 1.0
"""Restarts for each call. Unlike backups they add no load, since each replaces a try."""

_P = ParamSpec("_P")
_R = TypeVar("_R")


def with_restarts(
    function: Callable[_P, _R], policy: Policy | None, retries: int, grace: float
) -> Callable[_P, _R]:
    """Without a policy, the limits are learned."""
    budget = AUTO_BUDGET if policy is None else 0.0
    settings = HedgeSettings(token_of(function), name_of(function), budget, kills=True)
    if is_async(function) or inspect.isgeneratorfunction(function):
        raise TypeError(
            f"{settings.name} does its work after the call has returned, so restart_after cannot "
            "limit it; wrap a plain function"
        )

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        pickled_call = PickledCall.of(settings.name, BoundCall(wrapper, args, kwargs))
        return RestartedCall(learner_here(settings)[0], policy).run(pickled_call, retries, grace)

    setattr(wrapper, SETTINGS, settings)
    return wrapper


class RestartedCall:
    """One call's tries. Restarts and retries are counted apart, as for a job."""

    def __init__(self, learner: Learner, policy: Policy | None) -> None:
        self._learner, self._policy = learner, policy
        self._tries = self._restarts = 0

    def run(self, pickled_call: PickledCall, retries: int, grace: float) -> Any:
        while True:
            ending = self._until_an_end(pickled_call, grace)
            if ending.error is None:
                return ending.value
            if (retries := retries - 1) < 0:
                raise ending.error

    def _until_an_end(self, pickled_call: PickledCall, grace: float) -> TryEnding:
        """Try, and restart at each limit, until a try ends by itself."""
        learner = self._learner
        call: Call = []
        try:
            while True:
                self._tries += 1
                with warm_process(pickled_call, self._tries, grace) as process:
                    call = call or learner.begin(monotonic())
                    # Stopping the last try and loading this one count against no limit.
                    call[-1].start = monotonic()
                    if self._ends_in_time(process, call):
                        ended, ending = monotonic(), TryEnding(call[-1], *process.result())
                        learner.end(ending.of, ending.status, ended)
                        return ending
                    self._restarts += 1
                    learner.end(call[-2], "killed", monotonic())
        finally:
            if call:
                last = call[-1]
                if last.status == "running":
                    learner.end(last, "killed", monotonic())
                learner.settle(call, last if last.status == "success" else None, monotonic())

    def _ends_in_time(self, process: WarmProcess, call: Call) -> bool:
        """Wait for the last try. If it is to be killed, add the next to the call."""
        learner = self._learner
        if self._policy is None:
            while not process.has_ended(learner.pause(call, monotonic())):
                if learner.is_due(call, monotonic()) and learner.another(call, monotonic()):
                    return False
            return True
        limit = self._policy.limit(self._restarts + 1)
        if process.has_ended(limit if limit < math.inf else None):
            return True
        learner.add(call, CallTry(monotonic()))
        return False
