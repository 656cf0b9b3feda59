"""The compiled loops of the optimiser. Equation numbers are van Moorsel and Wolter's.

A try that starts at elapsed time s with limit τ costs, by (3) and (4),

    g(τ) = E[(s + T)ᴺ; T ≤ τ] + S(τ) · E[(s + τ + c + R)ᴺ],

where S is the survival function and R the time that the later tries need. Both terms are
polynomials whose coefficients are moments, so a whole policy is summed up by a vector of N + 1
numbers, and the slope g′ needs no integral. An infinite limit means "no further restart".
"""

import math
from typing import NamedTuple

import numpy as np

from restart_dask.model.compiled import compiled, lean, step
from restart_dask.model.graph import Floats, Indices
from restart_dask.restarting.question import HIGHEST_MOMENT

BINOMIAL = np.array(
    [[math.comb(n, m) for m in range(HIGHEST_MOMENT + 1)] for n in range(HIGHEST_MOMENT + 1)], float
)
_AT = np.array([0.9324695142031521, 0.6612093864662645, 0.2386191860831969])
_WEIGHTS = np.array([0.1713244923791704, 0.3607615730481386, 0.4679139345726910])
GAUSS = np.array([np.r_[1 - _AT, 1 + _AT[::-1]], np.r_[_WEIGHTS, _WEIGHTS[::-1]]]) / 2
"""Six-point Gauss–Legendre nodes and weights on the unit interval."""

WORTHWHILE = 1 - 1e-11
"""A restart must beat running on by more than the table's error."""


class SurvivalSpline(NamedTuple):
    """A tabulated distribution: see `tabulated`."""

    times: Floats
    survival: Floats
    quintics: Floats
    partial: Floats
    """E[Tⁿ; T ≤ time], by time and n."""


@step
def _survival(quintics: Floats, cell: int, share: float) -> tuple[float, float]:
    """The survival within a cell, and the density times the cell's width."""
    value, slope = quintics[cell, 5], 0.0
    for power in range(4, -1, -1):
        slope = slope * share + value
        value = value * share + quintics[cell, power]
    return value, -slope


@step
def _add_cell(times: Floats, quintics: Floats, cell: int, share: float, partial: Floats) -> None:
    """Add the partial moments of a cell's first `share`."""
    for point in range(GAUSS.shape[1]):
        at = share * GAUSS[0, point]
        time = times[cell] + at * (times[cell + 1] - times[cell])
        term = share * GAUSS[1, point] * _survival(quintics, cell, at)[1]
        for n in range(len(partial)):
            partial[n] += term
            term *= time


@compiled
def partial_moments(times: Floats, survival: Floats, quintics: Floats, order: int) -> Floats:
    partial = np.empty((len(times), order + 1))
    term = 1 - survival[0]
    for n in range(order + 1):
        partial[0, n] = term
        term *= times[0]
    for cell in range(len(quintics)):
        for n in range(order + 1):
            partial[cell + 1, n] = partial[cell, n]
        _add_cell(times, quintics, cell, 1.0, partial[cell + 1])
    return partial


@lean
def _at(cells: SurvivalSpline, time: float, partial: Floats) -> float:
    """The survival at a time. Its partial moments are written to `partial`."""
    times = cells.times
    cell, above = 0, len(times) - 1
    while above - cell > 1:
        middle = (cell + above) // 2
        cell, above = (middle, above) if times[middle] <= time else (cell, middle)
    share = min(max((time - times[cell]) / (times[above] - times[cell]), 0.0), 1.0)
    for n in range(len(partial)):
        partial[n] = cells.partial[cell, n]
    _add_cell(times, cells.quintics, cell, share, partial)
    return _survival(cells.quintics, cell, share)[0]


def partial_at(cells: SurvivalSpline, time: float) -> Floats:
    partial = np.zeros(cells.partial.shape[1])
    if time >= cells.times[0]:
        _at(cells, time, partial)
    return partial


@step
def _shifted(moments: Floats, order: int, shift: float) -> float:
    """E[(shift + X)^order] from the moments of X: equation (4)."""
    total = 0.0
    for n in range(order + 1):
        total = total * shift + BINOMIAL[order, n] * moments[n]
    return total


@step
def _prepend(moments: Floats, survival: float, lost: float, rest: Floats) -> None:
    """Equation (3): turn a try's partial moments into those of it and the tries after it."""
    for n in range(len(moments)):
        moments[n] += survival * _shifted(rest, n, lost)


@step
def _slope(
    time: float, survival: float, density: float, start: float, overhead: float, rest: Floats
) -> float:
    """g′ at a limit."""
    order = len(rest) - 1
    finished, restarted, rate = 1.0, 1.0, 0.0
    for n in range(1, order + 1):
        finished *= start + time
        rate = rate * (start + time + overhead) + restarted
        restarted = restarted * (start + time + overhead) + BINOMIAL[order, n] * rest[n]
    return density * (finished - restarted) + survival * rate


@step
def _dip(
    cells: SurvivalSpline, cell: int, falling: float, rising: float, start: float, overhead: float,
    rest: Floats,
) -> float:  # fmt: skip
    """Where g′ crosses zero in a cell, by the Illinois form of false position."""
    first, width = cells.times[cell], cells.times[cell + 1] - cells.times[cell]
    old, old_slope, new, new_slope = 0.0, falling, 1.0, rising
    for _ in range(40):
        share = (old * new_slope - new * old_slope) / (new_slope - old_slope)
        if not abs(share - new) > 1e-10:
            break
        survival, mass = _survival(cells.quintics, cell, share)
        slope = _slope(first + share * width, survival, mass / width, start, overhead, rest)
        old, old_slope = (new, new_slope) if slope * new_slope < 0 else (old, old_slope / 2)
        new, new_slope = share, slope
    return float(first + new * width)


@compiled
def best_limit(
    cells: SurvivalSpline, last: Floats, start: float, overhead: float, rest: Floats
) -> float:
    """One sub-optimisation: the global minimum of g, among all its dips and no restart at all.

    `last` holds the moments of a try without a limit, and `rest` those of the later tries.
    """
    order = len(rest) - 1
    times, survival, quintics, _ = cells
    best, least = math.inf, _shifted(last, order, start) * WORTHWHILE
    moments = np.empty(order + 1)
    before = 0.0
    for edge in range(len(quintics)):
        density = -quintics[edge, 1] / (times[edge + 1] - times[edge])
        slope = _slope(times[edge], survival[edge], density, start, overhead, rest)
        dips, falls_to_the_end = before < 0 <= slope, slope < 0 and edge == len(quintics) - 1
        if dips or falls_to_the_end:
            limit = times[edge]
            if dips:
                limit = _dip(cells, edge - 1, before, slope, start, overhead, rest)
            _prepend(moments, _at(cells, limit, moments), limit + overhead, rest)
            cost = _shifted(moments, order, start)
            if cost < least:
                best, least = limit, cost
        before = slope
    return best


@compiled
def advance(
    cells: SurvivalSpline,
    last: Floats,
    after: Floats,
    overhead: float,
    limits: Floats,
    steps: Indices,
) -> float:
    """Optimise the limits that `steps` names in turn, in place. Returns the largest change.

    `after` holds the moments of what follows the last restart.
    """
    count = len(limits)
    rests = np.empty((count + 1, len(last)))
    for n in range(len(last)):
        rests[count, n] = after[n]
    valid, change = count, 0.0
    for index in steps:
        while valid > index + 1:
            valid -= 1
            if limits[valid] < math.inf:
                survival = _at(cells, limits[valid], rests[valid])
                _prepend(rests[valid], survival, limits[valid] + overhead, rests[valid + 1])
            else:
                for n in range(len(last)):
                    rests[valid, n] = last[n]
        start = 0.0
        for earlier in range(index):
            start += limits[earlier] + overhead if limits[earlier] < math.inf else 0.0
        limit = best_limit(cells, last, start, overhead, rests[index + 1])
        if limit != limits[index]:
            change = max(change, 1 - min(limit, limits[index]) / max(limit, limits[index]))
        limits[index], valid = limit, index + 1
    return change


@compiled
def plan_on_grid(
    times: Floats, survival: Floats, partial: Floats, last: Floats, after: Floats,
    overhead: float, starts: Floats, count: int,
) -> Floats:  # fmt: skip
    """Limits among `times`, by dynamic programming over restarts left and elapsed time.

    Each state keeps the moments of its best policy. They give that policy's exact cost at any
    other elapsed time, so a few `starts` are enough.
    """
    order, states = len(last) - 1, len(starts)
    choice = np.empty((count, states, 2), np.int32)
    later, current = np.empty((states, order + 1)), np.empty((states, order + 1))
    for state in range(states):
        for n in range(order + 1):
            later[state, n] = after[n]
    for index in range(count - 1, -1, -1):
        for state in range(states):
            start, onward, best, successor = starts[state], state, -1, 0
            least = _shifted(last, order, start) * WORTHWHILE
            for edge in range(len(times)):
                restart = start + times[edge] + overhead
                while onward + 1 < states and starts[onward] + starts[onward + 1] < 2 * restart:
                    onward += 1
                cost, rest = 0.0, 0.0
                for n in range(order + 1):
                    cost = cost * start + BINOMIAL[order, n] * partial[edge, n]
                    rest = rest * restart + BINOMIAL[order, n] * later[onward, n]
                cost += survival[edge] * rest
                if cost < least:
                    least, best, successor = cost, edge, onward
            choice[index, state, 0], choice[index, state, 1] = best, successor
            for n in range(order + 1):
                current[state, n] = last[n] if best < 0 else partial[best, n]
            if best >= 0:
                _prepend(current[state], survival[best], times[best] + overhead, later[successor])
        later, current = current, later
    return _followed(choice, times)


@compiled
def _followed(choice: Indices, times: Floats) -> Floats:
    """The limits chosen from the first state on. A choice is a time, or -1, and the next state."""
    limits, state, best = np.empty(len(choice)), 0, 0
    for index in range(len(choice)):
        if best >= 0:
            best, state = choice[index, state, 0], choice[index, state, 1]
        limits[index] = times[best] if best >= 0 else math.inf
    return limits


@compiled
def allocate(gains: Floats, total: int) -> tuple[Floats, Indices]:
    """Share out units among rows, where `gains[row, units]` is what a row makes of its share.

    Returns the best sum for each number of units up to `total`, and what each row then takes if
    that many are left for it and the rows above it. Ties give the later row less.
    """
    best, above = np.empty(total + 1), np.empty(total + 1)
    taken = np.empty((len(gains), total + 1), np.int32)
    for left in range(total + 1):
        taken[0, left] = min(left, gains.shape[1] - 1)
        best[left] = gains[0, taken[0, left]]
    for row in range(1, len(gains)):
        best, above = above, best
        for left in range(total + 1):
            best[left], taken[row, left] = above[left] + gains[row, 0], 0
        for units in range(1, min(total + 1, gains.shape[1])):
            gain = gains[row, units]
            if gain > gains[row, units - 1]:
                for left in range(units, total + 1):
                    if above[left - units] + gain > best[left] + 1e-12:
                        best[left], taken[row, left] = above[left - units] + gain, units
    return best, taken
