"""A function that races its own backups."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from restart_dask.hedging.bound_call import SETTINGS, BoundCall, is_async
from restart_dask.hedging.coroutines import CoroutineRace
from restart_dask.hedging.learner import HedgeSettings
from restart_dask.hedging.threads import ThreadRace


def with_backups(function: Callable[..., Any], settings: HedgeSettings) -> Callable[..., Any]:
    """A real function, so that it binds as a method and pickles as the original did."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"{settings.name} is a generator, which does its work after the call has returned; "
            "hedge the function that fetches each item instead"
        )

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return ThreadRace(settings, BoundCall(wrapper, args, kwargs)).run()

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return await CoroutineRace(settings, BoundCall(async_wrapper, args, kwargs)).run()

    chosen = functools.wraps(function)(async_wrapper if is_async(function) else wrapper)
    chosen.__name__ = settings.name
    setattr(chosen, SETTINGS, settings)
    return chosen
