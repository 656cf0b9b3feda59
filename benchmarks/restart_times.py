"""Optimal restart times, beside SciPy minimising recursion (3) of the paper.

Each side starts from the distribution's parameters, so our time includes building the table.
"""

import math
import statistics
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from scipy import integrate, optimize, stats

from benchmarks.measure import table, target, timed
from restart_dask.restarting import kernels
from restart_dask.restarting.distributions import LogNormal, parse_distribution
from restart_dask.restarting.moments import CompletionTime
from restart_dask.restarting.optimiser import MomentProblem, minimise_moment, steady_limit, visits
from restart_dask.restarting.tabulated import TabulatedDistribution

MU, SIGMA, RESTARTS = -2.31, 0.97, 15
LAW = LogNormal(SIGMA, scale=math.exp(MU))
CASES = list(product((0.0, 0.02), (1, 2, 3)))
CALLS = 50

Partial = Callable[[float, int], list[float]]
"""E[Tⁿ; T ≤ limit] for n from 0 to an order."""


def by_formula(limit: float, order: int) -> list[float]:
    """The quickest that the peer can be given: the lognormal's closed form, on plain floats."""
    score = (math.log(limit) - MU) / SIGMA
    return [
        math.exp(n * MU + (n * SIGMA) ** 2 / 2) * math.erfc((n * SIGMA - score) / math.sqrt(2)) / 2
        for n in range(order + 1)
    ]


def by_scipy_stats(limit: float, order: int) -> list[float]:
    """The same closed form, through `scipy.stats`."""
    n = np.arange(order + 1)
    shares = stats.norm.cdf((math.log(limit) - MU) / SIGMA - n * SIGMA)
    return list(np.exp(n * MU + (n * SIGMA) ** 2 / 2) * shares)


def by_quadrature(limit: float, order: int) -> list[float]:
    """What a distribution without a closed form needs. Its density is written out, for speed."""

    def term(t: float, n: int) -> float:
        bell = math.exp(-(((math.log(t) - MU) / SIGMA) ** 2) / 2)
        return t ** (n - 1) * bell / (SIGMA * math.sqrt(math.tau))

    return [integrate.quad(term, 0, limit, (n,))[0] for n in range(order + 1)]


def recursion(limits: list[float], partial: Partial, whole: list[float], overhead: float) -> float:
    moments = whole
    for limit in reversed(limits):
        own = partial(limit, len(whole) - 1)
        moments = [
            own[n]
            + (1 - own[0])
            * sum(
                math.comb(n, m) * (limit + overhead) ** (n - m) * moments[m] for m in range(n + 1)
            )
            for n in range(len(whole))
        ]
    return moments[-1]


def peer(partial: Partial, overhead: float, order: int, start: float) -> list[float]:
    """L-BFGS-B from τ∞, which it is given for free, to about the seventh digit."""
    whole = partial(math.inf, order)
    found = optimize.minimize(
        lambda limits: recursion(limits.tolist(), partial, whole, overhead) / whole[-1],
        np.full(RESTARTS, start),
        method="L-BFGS-B",
        bounds=[(1e-6, None)] * RESTARTS,
        options={"ftol": 1e-12, "gtol": 1e-9},
    )
    return found.x.tolist()


def ours(overhead: float, order: int) -> list[float]:
    for _ in range(CALLS):
        policy = minimise_moment(TabulatedDistribution.of(LAW, order), RESTARTS, overhead)
    return [*policy.limits]


def side_by_side() -> None:
    peers = {"quadrature": by_quadrature, "scipy.stats": by_scipy_stats, "formula": by_formula}
    rows, ratios, no_worse = [], {name: [] for name in peers}, True
    for overhead, order in CASES:
        start = steady_limit(TabulatedDistribution.of(LAW, order), overhead)
        seconds, limits = timed(lambda c=overhead, n=order: ours(c, n), repeats=5)
        value = recursion(limits, by_formula, by_formula(math.inf, order), overhead)
        row, best = [overhead, order, f"{value:.10g}", 1e3 * seconds / CALLS], math.inf
        for name, partial in peers.items():
            theirs = timed(
                lambda p=partial, c=overhead, n=order, s=start: peer(p, c, n, s),
                repeats=1 if name == "quadrature" else 3,
                warm_up=False,
            )
            ratios[name].append(theirs.seconds * CALLS / seconds)
            row.append(f"{1e3 * theirs.seconds:,.0f} ({ratios[name][-1]:,.0f}x)")
            reached = recursion(theirs.value, by_formula, by_formula(math.inf, order), overhead)
            best = min(best, reached)
        no_worse &= value <= best * (1 + 1e-12)
        rows.append([*row, f"{best / value - 1:.0e}"])
    headers = ["c", "N", "optimum", "ours, ms", *(f"SciPy, {name}" for name in peers), "its excess"]
    table(f"The paper's lognormal with {RESTARTS} restarts", headers, rows)
    for name, own in ratios.items():
        typical = statistics.geometric_mean(own)
        claim = (
            f"100x SciPy with {name}: {typical:,.0f}x, from {min(own):,.0f}x to {max(own):,.0f}x"
        )
        target(claim, typical >= 100)
    target("no worse an optimum", no_worse)


def steps_to_converge(curve: TabulatedDistribution, overhead: float, order: str) -> int:
    """Sub-optimisations from τ∞ until the moment is within 1e-9 of its optimum."""
    problem, limits = (
        MomentProblem.of(curve, overhead),
        np.full(RESTARTS, steady_limit(curve, overhead)),
    )

    def moment(own: np.ndarray) -> float:
        return CompletionTime(curve, own, overhead).moments[-1]

    def steepest() -> Iterator[int]:
        while True:
            nudged = limits * (1 + 1e-6 * np.eye(RESTARTS))
            falling = CompletionTime(curve, nudged, overhead).moments[:, -1]
            yield int(
                np.abs(
                    falling - CompletionTime(curve, 2 * limits - nudged, overhead).moments[:, -1]
                ).argmax()
            )

    goal = moment(np.array(minimise_moment(curve, RESTARTS, overhead).limits)) * (1 + 1e-9)
    sequence = steepest() if order == "steepest" else np.tile(visits(order, RESTARTS), 100)
    for count, index in enumerate(sequence):
        if moment(limits) <= goal or count == 1000:
            break
        kernels.advance(*problem, limits, np.array([index], np.int32))
    return count


def orders() -> None:
    names = ("backward", "forward", "alternating", "steepest")
    rows = (
        [
            text,
            order,
            *(
                steps_to_converge(TabulatedDistribution.of(parse_distribution(text), order), c, it)
                for it in names
            ),
        ]
        for text, c in ((str(LAW), 0.02), ("lognorm:s=1.5", 0.05), ("weibull_min:c=0.6", 0.05))
        for order in (1, 2, 3)
    )
    table("Sub-optimisations from τ∞, by order", ["distribution", "N", *names], rows)


def main() -> None:
    side_by_side()
    orders()


if __name__ == "__main__":
    main()
