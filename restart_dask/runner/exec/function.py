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

from restart_dask.hedging.invocation import SETTINGS, Invocation, is_async
from restart_dask.hedging.learner import Call, Learner, Settings
from restart_dask.hedging.link import learner_here
from restart_dask.hedging.registry import name_of, token_of
from restart_dask.hedging.tries import CallTry
from restart_dask.restarting.policy import Policy
from restart_dask.runner.exec.warm import Parcel, Result, WarmProcess, warm_process

AUTO_BUDGET = 1.0
"""Restarts for each call. Unlike backups they add no load, since each replaces a try."""

_P = ParamSpec("_P")
_R = TypeVar("_R")


def with_restarts(
    function: Callable[_P, _R], policy: Policy | None, retries: int, grace: float
) -> Callable[_P, _R]:
    """Without a policy, the limits are learned."""
    budget = AUTO_BUDGET if policy is None else 0.0
    settings = Settings(token_of(function), name_of(function), budget, kills=True)
    if is_async(function) or inspect.isgeneratorfunction(function):
        raise TypeError(
            f"{settings.name} does its work after the call has returned, so restart_after cannot "
            "limit it; wrap a plain function"
        )

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        parcel = Parcel.of(settings.name, Invocation(wrapper, args, kwargs))
        return RestartedCall(learner_here(settings)[0], policy).run(parcel, retries, grace)

    setattr(wrapper, SETTINGS, settings)
    return wrapper


class RestartedCall:
    """One call's tries. Restarts and retries are counted apart, as for a job."""

    def __init__(self, learner: Learner, policy: Policy | None) -> None:
        self._learner, self._policy = learner, policy
        self._tries = self._restarts = 0

    def run(self, parcel: Parcel, retries: int, grace: float) -> Any:
        while (result := self._until_an_end(parcel, grace)).error and retries:
            retries -= 1
        if result.error:
            raise result.error
        return result.value

    def _until_an_end(self, parcel: Parcel, grace: float) -> Result:
        """Try, and restart at each limit, until a try ends by itself."""
        learner = self._learner
        call: Call = []
        result = None
        try:
            while result is None:
                self._tries += 1
                with warm_process(parcel, self._tries, grace) as process:
                    call = call or learner.begin(monotonic())
                    # Stopping the last try and loading this one count against no limit.
                    call[-1].start = monotonic()
                    if self._ends_in_time(process, call):
                        ended, result = monotonic(), process.result()
                        learner.end(call[-1], "failed" if result.error else "success", ended)
                    else:
                        self._restarts += 1
                        learner.end(call[-2], "killed", monotonic())
            return result
        finally:
            if call:
                if call[-1].status == "running":
                    learner.end(call[-1], "killed", monotonic())
                learner.settle(
                    call, call[-1] if call[-1].status == "success" else None, monotonic()
                )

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
