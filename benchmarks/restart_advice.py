"""Advice from samples, judged against the distributions that the samples were drawn from.

Fresh tries are vouched for; `restart_doubt` measures the advice where they are not. The number of
restarts and the overhead are the defaults, but where a row says otherwise.
"""

from functools import partial

import numpy as np
from scipy import stats

from benchmarks.measure import SHARED, table, target, timed
from restart_dask.api import restarts as api
from restart_dask.model.history import Status
from restart_dask.model.sample import Sample
from restart_dask.restarting.kaplan_meier import EventTable
from restart_dask.restarting.learning import CONFIDENCE, PolicyLearner
from restart_dask.restarting.measurements import Measurements
from restart_dask.restarting.moments import CompletionTime
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import DEFAULT_OVERHEAD, RestartQuestion

restarts = partial(api.restarts, fresh_tries=True)

SAMPLES = 200
ROUNDS = 20

Normal, Gamma, Weibull = (
    stats.Normal,
    *map(stats.make_distribution, (stats.gamma, stats.weibull_min)),
)
LIGHT = {
    "exponential": 100 * Gamma(a=1),
    "gamma, shape 2": Gamma(a=2),
    "uniform": stats.Uniform(a=0, b=1),
    "lognormal, σ 0.3": stats.exp(Normal(sigma=0.3)),
}
HEAVY = {
    "lognormal, σ 1.5": stats.exp(Normal(sigma=1.5)),
    "Weibull, shape 0.5": Weibull(c=0.5),
    "two modes": stats.Mixture(
        [Normal(mu=600, sigma=60), Normal(mu=12_000, sigma=1200)], weights=[0.9, 0.1]
    ),
}


class Truth:
    """A known distribution: its samples, and what any policy really gains on it."""

    def __init__(self, dist, seed: int) -> None:
        self.dist, self.random = dist, np.random.default_rng(seed)
        self.best = restarts(dist, overhead=DEFAULT_OVERHEAD * float(dist.median()))

    def draw(self, *shape: int) -> np.ndarray:
        return self.dist.sample(shape, rng=self.random)

    def gain(self, policy: Policy) -> float:
        return float(1 - self.best.completion(policy).moments[1] / self.best.baseline.mean)

    def record(self, policy: Policy, runs: int) -> list[tuple[float, Status, bool]]:
        rows = []
        for draws in self.draw(runs, len(policy.limits) + 1).tolist():
            for number, draw in enumerate(draws, start=1):
                if draw <= policy.limit(number):
                    rows.append((draw, Status.SUCCESS, number > 1))
                    break
                rows.append((policy.limit(number), Status.KILLED, number > 1))
        return rows


def unchecked(sample: np.ndarray) -> Policy:
    """The sample's own optimum, never judged on other tries."""
    measured = Measurements.of(Sample.of(sample), RestartQuestion())
    return PolicyLearner(measured, margin=0.0).in_sample()[0]


def harm() -> None:
    rows = []
    for seed, (name, dist) in enumerate(LIGHT.items()):
        truth = Truth(dist, seed)
        for size in (30, 200):
            row, samples = [name, size], truth.draw(SAMPLES, size)
            for found in ([restarts(it).policy for it in samples], [*map(unchecked, samples)]):
                row += [
                    100 * np.mean([*map(bool, found)]),
                    0 - 100 * np.mean([*map(truth.gain, found)]),
                ]
            rows.append(row)
    headers = ["restarted, %", "true mean, % more"]
    table(
        f"Where restarts cannot help: {SAMPLES} samples each",
        ["run times", "draws", *headers, *(f"unchecked: {it}" for it in headers)],
        ([*row[:2], *(round(float(it), 3) + 0.0 for it in row[2:])] for row in rows),
    )
    target("at most 5% get a restart", all(row[2] <= 5 for row in rows))
    target("the true mean is within 0.5% of not restarting", all(row[3] <= 0.5 for row in rows))


def gain() -> None:
    rows = []
    for seed, (name, dist) in enumerate(HEAVY.items()):
        truth = Truth(dist, seed)
        for size in (30, 200):
            advised = [restarts(sample) for sample in truth.draw(SAMPLES, size)]
            real = np.array([truth.gain(it.policy) for it in advised])
            given = [(it, own) for it, own in zip(advised, real, strict=True) if it.policy]
            covered = np.mean([it.interval[0] <= own <= it.interval[1] for it, own in given])
            shares = truth.best.gain, len(given) / SAMPLES, real.mean() / truth.best.gain, covered
            rows.append([name, size, *(100 * float(share) for share in shares)])
    table(
        f"Where restarts help: {SAMPLES} samples each",
        ["run times", "draws", "best gain, %", "restarted, %", "captured, %", "covered, %"],
        rows,
    )
    large = [row for row in rows if row[1] == 200]
    target("200 draws capture 90% of the gain", all(row[4] >= 90 for row in large))
    target(
        f"the {CONFIDENCE:.0%} interval covers the true gain within 4 points of that",
        all(abs(row[5] - 100 * CONFIDENCE) <= 4 for row in large),
    )


def stability() -> None:
    rows = []
    for seed, (name, dist) in enumerate(HEAVY.items()):
        truth, policy, history, advised = Truth(dist, seed), Policy(), [], []
        for _ in range(ROUNDS):
            history += truth.record(policy, 200)
            seconds, status, retry = zip(*history, strict=True)
            policy = restarts(Sample.of(seconds, status, retry=retry)).policy
            advised.append(policy)
        least = 100 * min(map(truth.gain, advised)) / truth.best.gain
        first = [it.limit(1) for it in (truth.best.policy, advised[0], advised[9], advised[-1])]
        rows.append([name, *first, least])
    table(
        f"{ROUNDS} rounds of advise, run 200 times, advise: the first limit",
        ["run times", "optimum", "round 1", "round 10", f"round {ROUNDS}", "least captured, %"],
        rows,
    )
    target("every round keeps 90% of the gain", all(row[-1] >= 90 for row in rows))


def real_samples() -> None:
    folder = SHARED / "data" / "runtimes"
    if not folder.is_dir():
        print("\nThe public samples are absent.")
        return
    advised = {path.stem: api.restarts(path) for path in sorted(folder.glob("*.csv"))}
    rows = ([name, it.tries, it.verdict, 100 * it.gain] for name, it in advised.items())
    table("Public samples", ["sample", "tries", "verdict", "gain, %"], rows)
    taught, held = np.loadtxt(folder / "first_passage.csv", skiprows=1).reshape(2, -1)
    later = EventTable.of(held, np.zeros(len(held), bool)).estimate(1)
    factor = held.mean() / CompletionTime.of(later, restarts(taught, restarts=15).policy).moments[1]
    target(f"first_passage gains 8x on held-out rows with 15 restarts: {factor:.1f}x", factor >= 8)
    target("cold_starts gets no restart", not advised["cold_starts"].policy)
    target("round_trips gets no promise", advised["round_trips"].verdict == "dependent")


def speed() -> None:
    truth = Truth(HEAVY["lognormal, σ 1.5"], 0)
    samples = [truth.draw(size) for size in (100, 10_000, 100_000, 1_000_000)]
    rows = [[len(it), timed(lambda it=it: restarts(it).to_json()).seconds] for it in samples]
    table("Advice through the API", ["tries", "seconds"], rows)
    target("a million tries take under 2 s", rows[-1][1] < 2)


def main() -> None:
    harm()
    gain()
    stability()
    real_samples()
    speed()


if __name__ == "__main__":
    main()
