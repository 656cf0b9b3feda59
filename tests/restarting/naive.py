"""Slow and obvious ways to what the package computes, on SciPy's own distributions."""

import math
from itertools import pairwise

import numpy as np
from scipy import integrate, optimize, special, stats

PAPER = "lognorm:s=0.97,scale=0.09926125155964566"


class Modes(stats.rv_continuous):
    """A mixture of lognormals, each given as (share, median, sigma)."""

    def __init__(self, *modes, **ignored):
        super().__init__(a=0, name="modes")
        self.modes = modes

    def _sf(self, t):
        return sum(w * special.ndtr(np.log(m / t) / s) for w, m, s in self.modes)

    def _cdf(self, t):
        return sum(w * special.ndtr(np.log(t / m) / s) for w, m, s in self.modes)

    def _pdf(self, t):
        bells = (w * np.exp(-((np.log(t / m) / s) ** 2) / 2) / s for w, m, s in self.modes)
        return sum(bells) / t / math.sqrt(math.tau)

    def _ppf(self, chance):
        low, high = np.full_like(chance, -50), np.full_like(chance, 50)
        for _ in range(60):
            middle = (low + high) / 2
            short = self._cdf(np.exp(middle)) < chance
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.exp(high)

    def _munp(self, n):
        return sum(w * m**n * np.exp((n * s) ** 2 / 2) for w, m, s in self.modes)

    def _rvs(self, size=None, random_state=None):
        shares, medians, sigmas = np.transpose(self.modes)
        mode = random_state.choice(len(shares), size, p=shares)
        return medians[mode] * np.exp(sigmas[mode] * random_state.normal(size=size))


TWO_MODES = Modes((0.9, 600, 0.1), (0.1, 12_000, 0.2))


def moment_by_quadrature(dist, limits, overhead, n):
    """Equation (2), one integral for each try."""
    total, start, reached = 0.0, 0.0, 1.0
    low, high = dist.support()
    for limit in [*limits, math.inf]:
        cuts = sorted({low, *np.clip(dist.ppf([0.01, 0.5, 0.99, 1]), low, max(limit, low))})
        for a, b in pairwise(cuts):
            piece = integrate.quad(lambda t, s=start: (s + t) ** n * dist.pdf(t), a, min(b, high))
            total += reached * piece[0]
        start, reached = start + limit + overhead, reached * dist.sf(limit)
    return total


def simulate(dist, policy, runs, random):
    """Each run's completion time."""
    tries = 200 if policy.endless else len(policy.limits) + 1
    draws = dist.rvs(size=(runs, tries), random_state=random)
    return np.array([policy.completion(row) for row in draws.tolist()])


def recorded(dist, policy, runs, random):
    """The tries that a runner would record: (seconds, status, whether it is a restart)."""
    rows = []
    for draws in dist.rvs(size=(runs, len(policy.limits) + 1), random_state=random).tolist():
        for number, draw in enumerate(draws, start=1):
            killed = draw > policy.limit(number)
            rows.append((min(draw, policy.limit(number)), 2 * killed, number > 1))
            if not killed:
                break
    return rows


def chance_late(dist, limits, overhead, deadline):
    late, left = 1.0, deadline
    for limit in [*limits, math.inf]:
        late *= dist.sf(min(limit, left))
        left -= limit + overhead
    return late


def least_by_search(cost, candidates, restarts):
    """The least cost over every choice of up to `restarts` candidates, then polished."""
    best = float(cost(np.empty((1, 0)))[0])
    for count in range(1, restarts + 1):
        grid = np.stack(np.meshgrid(*[candidates] * count), axis=-1).reshape(-1, count)
        start = np.log(grid[cost(grid).argmin()])
        polished = optimize.minimize(
            lambda logs: cost(np.exp(logs)[None])[0], start, method="Nelder-Mead",
            options={"maxfev": 60},
        )  # fmt: skip
        best = min(best, polished.fun)
    return best
