"""Backups for slow Python calls and Dask tasks."""

import functools
import math
import sys
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar, overload

from restart_dask.hedging import extension, link, registry, wrappers
from restart_dask.hedging.learner import HedgeSettings
from restart_dask.hedging.report import Stragglers
from restart_dask.model.errors import InputError
from restart_dask.model.units import parse_fraction

if TYPE_CHECKING:
    from distributed import Client

_T = TypeVar("_T")


@overload
def hedged(work: _T, budget: float | str = ...) -> _T: ...
@overload
def hedged(*, budget: float | str = ...) -> Callable[[_T], _T]: ...
def hedged(work: Any = ..., budget: float | str = 0.1) -> Any:
    """Give slow calls a backup try, after a delay that is learned from the calls themselves.

    The first try to succeed gives the result. Two tries of a call may run at once, so wrap only
    work that is safe to repeat, such as a read.

    Parameters
    ----------
    work
        A plain or async function; or a Dask array, bag, dataframe or delayed, or a list of them.
        Without it, the result is a decorator.
    budget
        The most extra calls, as a share such as 0.1 or "10%". Three backups are allowed at once,
        before the calls have earned them.

    Returns
    -------
    A function or collection that gives the same results.

    Examples
    --------
    >>> @hedged(budget=0.2)
    ... def double(x):
    ...     return 2 * x
    >>> double(21)
    42
    """
    share = _share(budget)
    if work is ...:
        return functools.partial(hedged, budget=share)
    if isinstance(work, list | tuple):
        return type(work)(hedged(it, share) for it in work)
    if hasattr(type(work), "__dask_graph__"):
        return _hedged_collection(work, share)
    if not callable(work):
        raise TypeError(
            f"hedged takes a function or a Dask collection, not a {type(work).__name__}; "
            "write hedged(function)(x), or @hedged(budget=0.2)"
        )
    settings = HedgeSettings(registry.token_of(work), registry.name_of(work), share)
    return wrappers.with_backups(work, settings)


def stragglers(client: "Client | None" = None) -> Stragglers:
    """Report what `hedged` and `restart_after` have done, in this process and on a cluster.

    Parameters
    ----------
    client
        That of the cluster. By default the current one, if there is any.

    Returns
    -------
    Stragglers
        Each function's delay, backups, restarts, time saved and extra work.
    """
    functions = [learner.record(monotonic()) for learner in registry.in_process.all()]
    if client := client or _current_client():
        client.run(link.flush, on_error="ignore")
        functions += client.run_on_scheduler(extension.records)
    return Stragglers(functions=functions)


def _hedged_collection(collection: Any, budget: float) -> Any:
    from dask.delayed import DelayedLeaf, delayed

    from restart_dask.hedging import graphs

    if isinstance(collection, DelayedLeaf) and callable(function := collection._obj):
        return delayed(hedged(function, budget), pure=collection._pure, nout=collection._nout)
    return graphs.with_backups(collection, budget)


def _share(budget: float | str) -> float:
    try:
        share = parse_fraction(budget) if isinstance(budget, str) else float(budget)
    except (TypeError, ValueError):
        share = math.nan
    if not 0 <= share < math.inf:
        raise InputError(f"budget: must be a share of 0 or more, such as 0.1, but is {budget!r}")
    return share


def _current_client() -> "Client | None":
    try:
        client: Client = sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None
    return client
