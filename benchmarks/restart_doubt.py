"""Restart advice where nobody vouches for fresh tries, judged in both worlds.

In one world each try is a fresh draw. In the other, every try of a run takes as long as its first.
"""

from collections.abc import Callable

import numpy as np

import restart_dask as rd
from benchmarks.measure import SHARED, table, target
from restart_dask.model.sample import Sample
from restart_dask.restarting.advice import advise
from restart_dask.restarting.kaplan_meier import EventTable
from restart_dask.restarting.moments import CompletionTime

SAMPLES = 30
RUNS = 300
POPULATION = 100_000


def populations() -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    usual, luck = random.lognormal(4, 0.1, POPULATION), random.random(POPULATION)
    found = {
        "3% hang": usual * np.where(luck < 0.03, 500, 1),
        "10% take 20 times as long": usual * np.where(luck < 0.1, 20, 1),
        "Pareto, index 1.2": 60 * (1 + random.pareto(1.2, POPULATION)),
        "lognormal, σ 1.5": random.lognormal(4, 1.5, POPULATION),
        "Weibull, shape 0.5": 60 * random.weibull(0.5, POPULATION),
    }
    if (path := SHARED / "data/runtimes/first_passage.csv").exists():
        found["first_passage (real)"] = np.loadtxt(path, skiprows=1)
    return found


class Worlds:
    """What any policy does to the mean of a population, as a share of it."""

    def __init__(self, population: np.ndarray) -> None:
        self.population, self.random = population, np.random.default_rng(1)
        self.estimate = EventTable.of(population, population < 0).estimate()
        self.best = rd.restarts(population, fresh_tries=True).policy

    def gain(self, policy: rd.Policy) -> float:
        return float(
            1 - CompletionTime.of(self.estimate, policy).moments[1] / self.population.mean()
        )

    def loss(self, policy: rd.Policy) -> float:
        killed = self.estimate.survival(np.maximum.accumulate(np.array(policy.limits)))
        return float(killed @ np.add(policy.limits, policy.overhead) / self.population.mean())

    def runs(self, count: int) -> np.ndarray:
        return self.random.choice(self.population, count)

    def retried(self, policy: rd.Policy, retries: int, *, fresh: bool) -> Sample:
        """Runs that were left alone, and then runs under the policy until so many retries."""
        rows = [(seconds, 0, False) for seconds in self.runs(RUNS)]
        while retries > 0:
            draws = self.runs(len(policy.limits) + 1)
            for number, seconds in enumerate(draws if fresh else 0 * draws + draws[0], start=1):
                killed = seconds > policy.limit(number)
                rows.append((min(seconds, policy.limit(number)), 2 * killed, number > 1))
                retries -= number > 1
                if not killed:
                    break
        seconds, status, retry = zip(*rows, strict=True)
        return Sample.of(seconds, status, retry=retry)


def percent(figure: Callable[[rd.Policy], float], policies: list[rd.Policy]) -> float:
    return 100 * float(np.mean([*map(figure, policies)]))


def untried(worlds: dict[str, Worlds]) -> None:
    rows = []
    for name, own in worlds.items():
        advised = [rd.restarts(own.runs(RUNS)).policy for _ in range(SAMPLES)]
        figures = [
            percent(it, each) for each in ([own.best], advised) for it in (own.gain, own.loss)
        ]
        rows.append([name, *figures, 100 * float(np.quantile([*map(own.loss, advised)], 0.9))])
    table(
        f"No retry on record: {SAMPLES} samples of {RUNS} runs; gain if fresh, loss if not, in %",
        ["run times", "optimum: gain", "loss", "advice: gain", "loss", "loss, P90"],
        rows,
    )
    worst = max(row[4] for row in rows)
    target(f"the mean rises by at most 10% if slow stays slow: {worst:.1f}%", worst <= 10)


def with_retries(worlds: dict[str, Worlds]) -> None:
    rows = []
    for name, own in worlds.items():
        # The retries come from the first advice that restarts at all, as they would under `auto`.
        samples = (rd.restarts(own.runs(RUNS)).policy for _ in range(100 * SAMPLES))
        first = [policy for policy, _ in zip(filter(None, samples), range(SAMPLES), strict=False)]
        fresh = [own.retried(policy, 20, fresh=True) for policy in first]
        slow = [own.retried(policy, 10, fresh=False) for policy in first]
        kept = [
            [rd.restarts(own.runs(RUNS), fresh_tries=True).policy for _ in first],
            [advise(sample).policy for sample in fresh],
            [advise(sample, nightly=True).policy for sample in fresh],
        ]
        shares = [percent(own.gain, policies) / own.gain(own.best) for policies in kept]
        rows.append([name, *shares, 100 * float(np.mean([not advise(it).policy for it in slow]))])
    table(
        "The share of the optimum's gain that is captured, and of advice that is withdrawn, in %",
        ["run times", "--fresh-tries", "20 fresh retries", "the same, auto", "10 slow retries"],
        rows,
    )
    for column, what in enumerate(
        ("--fresh-tries captures", "20 retries capture", "so does auto:"), 1
    ):
        least = min(row[column] for row in rows)
        target(f"{what} 90% of the gain: {least:.0f}%", least >= 90)
    least = min(row[4] for row in rows)
    target(f"10 slow retries withdraw the advice: {least:.0f}% of samples", least == 100)


def hedging(worlds: dict[str, Worlds]) -> None:
    rows = []
    for name, own in worlds.items():
        advice, row = rd.restarts(own.runs(2000), hedge=True, budget=0.05), [name]
        first, *backups = own.runs(5 * POPULATION).reshape(5, -1)
        for delays in (advice.hedge_after, advice.comparison["backup at P95"].hedge_after):
            ends, load = first, 0.0
            for delay, backup in zip(delays, backups, strict=False):
                load, ends = load + (ends > delay).mean(), np.minimum(ends, delay + backup)
            row += [float(100 - 100 * ends.mean() / first.mean()), 100 * float(load)]
        rows.append(row)
    table(
        "--hedge --budget 5%, learned from 2,000 calls and played on new ones, in %",
        ["run times", "gain", "extra calls", "a backup at P95: gain", "extra calls"],
        rows,
    )
    target("the load is within a point of its budget", all(row[2] <= 6 for row in rows))


def main() -> None:
    worlds = {name: Worlds(population) for name, population in populations().items()}
    untried(worlds)
    with_retries(worlds)
    hedging(worlds)


if __name__ == "__main__":
    main()
