"""The limits that minimise a moment of the completion time, for a known distribution.

This is Algorithm 1 of van Moorsel and Wolter, with two changes that keep it out of local minima.
Each sub-optimisation is global, with "no further restart" among its candidates, and the iteration
starts from a dynamic programme instead of τ∞. The mean needs one backward pass and no start.
"""

import math
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from restart_dask.model.graph import Floats, Indices
from restart_dask.parallel.executor import Executor
from restart_dask.restarting import kernels
from restart_dask.restarting.moments import endless_moments, repeated
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import Order
from restart_dask.restarting.tabulated import TabulatedDistribution

IN_PROCESS = Executor()
LEADING_LIMITS = 15
"""With unlimited restarts and a higher moment, this many are optimised before τ∞ takes over."""

_CONVERGED = 1e-7
"""The relative change of every limit in a pass at which Algorithm 1 stops."""
_MOST_PASSES = 300
_SECONDS_A_STEP = 3e-6
"""What one sub-optimisation takes, from which the executor chooses its grain."""
_FEW_STATES = np.array([0, *3.0 ** np.arange(-1, 5)])
_MANY_STATES = 300
"""Elapsed times in the dynamic programme: in medians for one mode, or so many for several."""
_RAREST_SUCCESS = 1e-6
"""Limits that fewer tries meet stand for the limit 0."""


class MomentProblem(NamedTuple):
    """The arguments of `kernels.advance` that stay the same."""

    cells: kernels.SurvivalSpline
    last: Floats
    after: Floats
    overhead: float

    @classmethod
    def of(
        cls, tabulated: TabulatedDistribution, overhead: float, *, then_every: float | None = None
    ) -> "MomentProblem":
        """Where a moment is infinite whatever the limits, that of the table stands in for it."""
        last = np.where(
            np.isfinite(tabulated.moments), tabulated.moments, tabulated.cells.partial[-1]
        )
        if then_every is None:
            return cls(tabulated.cells, last, last, overhead)
        after = endless_moments(tabulated, np.array([then_every]), overhead)[0]
        return cls(tabulated.cells, np.minimum(tabulated.moments, 1e300), after, overhead)


class Approximations(NamedTuple):
    """The limits that the optimum tends to with many restarts. None is "no restart"."""

    left: float | None
    """For the first tries: the best single limit before restarts every τ∞."""
    bulk: float | None
    """τ∞, the best constant limit for the mean. It is 0 where shorter is always better."""
    right: float | None
    """For the last restart: the best single limit for the mean."""
    bulk_mean: float
    """E[T∞], the mean with restarts every τ∞."""


def minimise_moment(
    tabulated: TabulatedDistribution,
    restarts: int | None,
    overhead: float,
    order: Order = "backward",
    executor: Executor = IN_PROCESS,
) -> Policy:
    """The best policy for the highest moment that `tabulated` holds.

    >>> from restart_dask.restarting.distributions import parse_distribution
    >>> tabulated = TabulatedDistribution.of(parse_distribution("lognorm:s=0.97,scale=0.0993"), 2)
    >>> [round(limit, 3) for limit in minimise_moment(tabulated, 3, 0.02).limits]
    [0.247, 0.267, 0.317]
    """
    steady = None if restarts is not None else steady_limit(tabulated, overhead)
    problem = MomentProblem.of(tabulated, overhead, then_every=steady)
    if restarts is None:
        restarts = 0 if len(tabulated.moments) == 2 else LEADING_LIMITS
    if executor.grain is None:
        seconds = 5 * restarts * _SECONDS_A_STEP
        [limits] = executor.map(
            _algorithm_1, problem, [(restarts, order)], name="restart-times", seconds_each=seconds
        )
    else:
        limits = _algorithm_1(problem, (restarts, order), executor)
    kept = tuple(takewhile(math.isfinite, limits.tolist()))
    if steady is None or len(kept) < restarts:
        return Policy(kept, overhead)
    return Policy((*kept, steady), overhead, endless=True)


def steady_limit(tabulated: TabulatedDistribution, overhead: float) -> float | None:
    """τ∞, or None where no constant limit lowers the mean."""
    tabulated = tabulated.up_to(1)
    times, survival, _, partial = tabulated.cells
    means = repeated(survival, partial, times + overhead)[:, 1]
    means[survival > 1 - _RAREST_SUCCESS] = math.inf
    limit, mean = float(times[means.argmin()]), means.min()
    # Dinkelbach's iteration: the best limit before tries that take `mean` gives a lower mean.
    last = np.minimum(tabulated.moments, 1e300)
    for _ in range(4):
        better = kernels.best_limit(tabulated.cells, last, 0.0, overhead, np.array([1.0, mean]))
        if better == math.inf or tabulated.survival(np.array(better)) > 1 - _RAREST_SUCCESS:
            break
        limit, mean = better, endless_moments(tabulated, np.array(better), overhead)[1]
    return limit if mean < tabulated.moments[1] * (1 - 1e-8) and survival[-1] < 1 else None


def approximations(tabulated: TabulatedDistribution, overhead: float) -> Approximations:
    """The paper's three limiting cases, for the highest moment that `tabulated` holds."""
    steady = steady_limit(tabulated, overhead)
    right = _single_limit(MomentProblem.of(tabulated.up_to(1), overhead))
    if steady is None:
        return Approximations(None, None, right, float(tabulated.moments[1]))
    problem = MomentProblem.of(tabulated, overhead, then_every=steady)
    if not overhead and tabulated.survival(np.array(steady)) > 1 - 10 * _RAREST_SUCCESS:
        return Approximations(0.0, 0.0, right, float(problem.after[1]))
    return Approximations(_single_limit(problem), steady, right, float(problem.after[1]))


def visits(order: Order, restarts: int) -> Indices:
    """The limits that one pass of Algorithm 1 optimises, in turn."""
    forward = np.arange(restarts, dtype=np.int32)
    passes = {"backward": [forward[::-1]], "forward": [forward]}
    return np.concatenate(passes.get(order, [forward[::-1], forward[1:]]))


def _single_limit(problem: MomentProblem) -> float | None:
    limit = kernels.best_limit(problem.cells, problem.last, 0.0, problem.overhead, problem.after)
    return limit if limit < math.inf else None


def _algorithm_1(
    problem: MomentProblem, asked: tuple[int, Order], executor: Executor = IN_PROCESS
) -> Floats:
    restarts, order = asked
    if len(problem.last) == 2:
        backward = visits("backward", restarts)
        return _pass(problem, np.full(restarts, math.inf), backward, executor)[0]
    times, survival, _, partial = problem.cells
    elapsed = _elapsed_times(problem)
    limits = kernels.plan_on_grid(times, survival, partial, *problem[1:], elapsed, restarts)
    steps = visits(order, restarts)
    for _ in range(_MOST_PASSES):
        limits, change = _pass(problem, limits, steps, executor)
        if change < _CONVERGED:
            break
    return limits


def _elapsed_times(problem: MomentProblem) -> Floats:
    """The states of the dynamic programme. Several modes make many local minima, and need more."""
    times, survival, _, _ = problem.cells
    if TabulatedDistribution(problem.cells, problem.last).has_one_mode:
        return np.asarray(_FEW_STATES * (times[(survival < 0.5).argmax()] + problem.overhead))
    short, long = times[(survival < 0.999).argmax()], times[(survival < 1e-6).argmax()]
    spread = np.geomspace(short + problem.overhead, 20 * (long + problem.overhead), _MANY_STATES)
    return np.append(0.0, spread)


def _pass(
    problem: MomentProblem, limits: Floats, steps: Indices, executor: Executor
) -> tuple[Floats, float]:
    """Each step needs the one before it, so an executor gets them as a chain of tasks."""
    if executor.grain is None:
        return _advanced(problem, (limits, steps))
    largest = 0.0
    for first in range(0, len(steps), executor.grain):
        chunk = limits, steps[first : first + executor.grain]
        [(limits, change)] = executor.map(
            _advanced, problem, [chunk], name="restart-time", seconds_each=_SECONDS_A_STEP
        )
        largest = max(largest, change)
    return limits, largest


def _advanced(problem: MomentProblem, chunk: tuple[Floats, Indices]) -> tuple[Floats, float]:
    limits, steps = chunk[0].copy(), chunk[1].copy()
    return limits, kernels.advance(*problem, limits, steps)
