"""The limits that give the best chance of ending by a deadline, or the lowest quantile.

The job is late only if every try outlasts its window, and the windows and overheads add up to the
deadline. So the task is to share out that time for the largest sum of −log S(window), in any
order. A dynamic programme does so on a grid, for every deadline up to the one asked at once, which
also answers for a quantile. For a smooth distribution, ever finer grids then polish the windows.
"""

import math
from collections.abc import Callable

import numpy as np

from restart_dask.model.graph import Floats, Indices
from restart_dask.restarting import kernels
from restart_dask.restarting.moments import CompletionTime, TryTime
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import RestartQuestion

Survival = Callable[[Floats], Floats]

_UNITS = 480
"""Steps of the grid up to the deadline. It has many divisors, so equal windows fit."""
_UNLIMITED = 100
"""Restarts that stand for "unlimited": a deadline leaves room for only so many."""
_SURE = 2e-9
"""A chance of being late that is not worth lowering."""
_FEE = 1e-6
"""Charged for each restart, as a share of the gain without any, so that ties go to fewer."""
_NUDGES = np.arange(-4, 5)


def best_policy(try_time: TryTime, question: RestartQuestion, overhead: float) -> Policy:
    """The optimum for a continuous distribution."""
    restarts = _UNLIMITED if question.restarts is None else question.restarts
    if question.quantile is None:
        return _polished(try_time, question.deadline or 0.0, restarts, overhead)
    from scipy.optimize import brentq

    def too_late(deadline: float) -> float:
        policy = _polished(try_time, deadline, restarts, overhead)
        return float(CompletionTime.of(try_time, policy).survival(deadline)) - (1 - share)

    share = question.quantile
    windows = windows_on_grid(
        try_time, try_time.survival, question, overhead, float(horizon(try_time, question))
    )
    limits = windows[:-1]
    latest = float(CompletionTime(try_time, limits, overhead).quantile(share)) * (1 + 1e-6)
    earliest = 0.95 * latest
    if not latest < math.inf or too_late(latest) >= 0:
        return Policy(tuple(limits.tolist()), overhead)
    while too_late(earliest) <= 0:
        earliest, latest = earliest / 2, earliest
    lowest = brentq(too_late, earliest, latest, xtol=1e-300, rtol=1e-9)
    return _polished(try_time, lowest * (1 + 1e-8), restarts, overhead)


def horizon(try_time: TryTime, question: RestartQuestion) -> Floats:
    """The deadline, or the quantile without restarts: no policy needs to look further."""
    if question.quantile is None:
        return np.full(try_time.moments.shape[:-1], question.deadline)
    return CompletionTime(try_time, np.empty(0), 0.0).quantile(question.quantile)


def windows_on_grid(
    try_time: TryTime,
    limited: Survival,
    question: RestartQuestion,
    overhead: float,
    deadline: float,
) -> Floats:
    """The limits and then the last try's window, each within a part in 480 of the `horizon`.

    Tries that have a limit survive as `limited` says.
    """
    restarts = _UNLIMITED if question.restarts is None else question.restarts
    if question.quantile is None:
        return _windows(try_time, limited, deadline, restarts, overhead)
    needed = -math.log1p(-question.quantile) * (1 - 1e-9)
    for _ in range(8):
        spans, best, taken = _programme(try_time, limited, deadline, restarts, overhead)
        units = min(int(np.searchsorted(best, needed)), _UNITS)
        if units > 0.8 * _UNITS or spans[units] <= 0:
            break
        deadline = spans[units]
    return _in_order(spans[_shares(taken, units)])


def _hazard(survival: Survival, windows: Floats) -> Floats:
    return np.where(windows > 0, -np.log(np.maximum(survival(windows), 1e-300)), 0.0)


def _programme(
    try_time: TryTime, limited: Survival, deadline: float, restarts: int, overhead: float
) -> tuple[Floats, Floats, Indices]:
    """The window that each number of units buys, and what `kernels.allocate` makes of them."""
    spans = np.linspace(-overhead, deadline, _UNITS + 1)
    final = _hazard(try_time.survival, spans)
    killed = _hazard(limited, spans) - _FEE * min(final[-1], 20) * (spans > -overhead)
    useful = _UNITS // max(int((killed > 0).argmax()), 1) if killed.max() > 0 else 0
    return spans, *kernels.allocate(np.array([final, *[killed] * min(restarts, useful)]), _UNITS)


def _shares(taken: Indices, units: int) -> list[int]:
    shares = []
    for row in taken[::-1]:
        shares.append(int(row[units]))
        units -= shares[-1]
    return shares[::-1]


def _windows(
    try_time: TryTime, limited: Survival, deadline: float, restarts: int, overhead: float
) -> Floats:
    """Each try's window, that of the try without a limit last."""
    if try_time.survival(np.array([deadline]))[0] <= _SURE:
        return np.array([deadline])
    spans, _, taken = _programme(try_time, limited, deadline, restarts, overhead)
    return _in_order(spans[_shares(taken, _UNITS)])


def _in_order(by_row: Floats) -> Floats:
    final, *others = by_row
    return np.array([*sorted(window for window in others if window > 0), final])


def _polished(try_time: TryTime, deadline: float, restarts: int, overhead: float) -> Policy:
    alone = _hazard(try_time.survival, np.array([deadline]))[0]
    if alone >= -math.log(_SURE):
        return Policy((), overhead)
    # Equal windows are often best, and the grid is too coarse for very many of them.
    tries = np.arange(1, restarts + 2)
    equal = (deadline + overhead) / tries - overhead
    count = int((tries * (_hazard(try_time.survival, equal) - _FEE * alone)).argmax()) + 1
    starts = (
        np.full(count, equal[count - 1]),
        _windows(try_time, try_time.survival, deadline, restarts, overhead),
    )
    windows = max(
        (_zoomed(try_time, start, (deadline + overhead) / _UNITS) for start in starts),
        key=lambda own: _hazard(try_time.survival, own).sum() - (_FEE * alone + 1e-9) * len(own),
    )
    return Policy(tuple(sorted(windows[windows > 0].tolist())[:-1]), overhead)


def _zoomed(try_time: TryTime, windows: Floats, step: float) -> Floats:
    """Move time between the windows, in ever smaller steps."""
    for _ in range(12):
        options = windows[:, None] + step * _NUDGES
        gains = np.where(options > 0, _hazard(try_time.survival, options), -1e9)
        total = len(windows) * int(_NUDGES[-1])
        best, taken = kernels.allocate(gains, total)
        if best[total] > gains[:, _NUDGES[-1]].sum() * (1 + 1e-11):
            windows = options[np.arange(len(windows)), _shares(taken, total)]
        step /= 3
    return windows
