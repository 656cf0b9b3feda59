"""Plans at 95% confidence, beside greedy and padded plans, on an independent simulator.

The simulator here is plain NumPy and shares nothing with the product. The rival plans are held to
the product's confirmation: on time on 95% of 10,000 nights that their search never saw.
Our time is that of the whole command. With `full` there are more batches.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from benchmarks import estates
from benchmarks.estates import Document
from benchmarks.measure import command, table, target
from restart_dask.api.if_what import if_what

CONFIDENCE = 0.95
BATCHES = 20 if "full" in sys.argv else 6


class Nights:
    def __init__(self, document: Document, count: int, seed: int) -> None:
        jobs = document["jobs"]
        self.number = {name: index for index, name in enumerate(jobs)}
        self.after = [[self.number[each] for each in job["after"]] for job in jobs.values()]
        self.cost = np.array([job["levers"][0]["cost"] for job in jobs.values()])
        laws = [(job["runtime"]["scale"], job["runtime"]["s"]) for job in jobs.values()]
        self.median, self.sigma = np.array(laws).T
        normal = np.random.default_rng(seed).standard_normal((len(jobs), count), np.float32)
        self.runtime = self.median[:, None] * np.exp(self.sigma[:, None] * normal)

    def ends(self, plan: set[int], runtime: np.ndarray | None = None) -> np.ndarray:
        end = (self.runtime if runtime is None else runtime).copy()
        end[list(plan)] /= 2
        for job, after in enumerate(self.after):
            if after:
                end[job] += end[after].max(axis=0)
        return end

    def chance(self, plan: set[int], deadline: float) -> float:
        return float((self.ends(plan).max(axis=0) <= deadline).mean())

    def critical(self, plan: set[int], runtime: np.ndarray) -> np.ndarray:
        """Whether each job is on each night's critical path."""
        end = self.ends(plan, runtime)
        critical = end == end.max(axis=0)
        for job, after in reversed(list(enumerate(self.after))):
            if after:
                critical[after] |= critical[job] & (end[after] == end[after].max(axis=0))
        return critical


def greedy(search: Nights, unseen: Nights, deadline: float) -> set[int]:
    """Add the cut that removes most lateness for its price, until confirmed; then trim."""

    def holds(plan: set[int]) -> bool:
        return all(nights.chance(plan, deadline) >= CONFIDENCE for nights in (search, unseen))

    plan: set[int] = set()
    while not holds(plan):
        late = search.ends(plan).max(axis=0) - deadline
        runtime, late = search.runtime[:, late > 0], late[late > 0]
        hope = (search.critical(plan, runtime) * np.minimum(runtime / 2, late)).sum(axis=1)
        hope[list(plan)] = -1
        worth = {
            job: (late - (search.ends(plan | {job}, runtime).max(axis=0) - deadline).clip(0)).sum()
            / search.cost[job]
            for job in np.argsort(-hope / search.cost)[:12].tolist()
        }
        plan.add(max(worth, key=worth.__getitem__))
    for job in sorted(plan, key=lambda job: -search.cost[job]):
        if holds(plan - {job}):
            plan.remove(job)
    return plan


def padded(document: Document, nights: Nights, deadline: float, quantile: float) -> set[int] | None:
    """The optimal plan if every job took this quantile of its run time."""
    runtimes = (nights.median * np.exp(nights.sigma * ndtri(quantile))).tolist()
    jobs = {
        name: job | {"runtime": runtime}
        for (name, job), runtime in zip(document["jobs"].items(), runtimes, strict=True)
    }
    answer = if_what({"jobs": jobs}, finish_by=f"+{deadline}s", time_limit=5)
    return {nights.number[action.name] for action in answer.actions} if answer.reached else None


def least_padded(document: Document, unseen: Nights, deadline: float) -> set[int] | None:
    """The least uniform padding that is confirmed."""
    for quantile in (*np.arange(0.5, 0.99, 0.02), 0.99):
        plan = padded(document, unseen, deadline, quantile)
        if plan is None or unseen.chance(plan, deadline) >= CONFIDENCE:
            return plan
    return None


class Asked(NamedTuple):
    seconds: float
    cost: int
    jobs: list[str]


def ask(document: Document, deadline: float, python: str = sys.executable) -> Asked:
    """The whole command, from JSON."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "batch.json")
        path.write_text(json.dumps(document))
        finished = command("if-what", path, "--finish-by", f"+{deadline}s", "--json", python=python)
    answer = json.loads(finished.stdout)
    return Asked(finished.seconds, int(answer["cost"]), [each["job"] for each in answer["actions"]])


def comparisons() -> Iterator[tuple]:
    """The deadline is half an hour before the typical end, or what all levers can reach."""
    for seed in range(BATCHES):
        document = estates.uncertain(270, seed)
        search, unseen, fresh = (
            Nights(document, count, part) for part, count in enumerate((4096, 10_000, 100_000))
        )
        deadline = float(search.ends(set(), search.median[:, None]).max()) - 1800
        everything = set(search.number.values())
        deadline = max(deadline, float(np.quantile(unseen.ends(everything).max(axis=0), 0.999)))
        if seed == 0:
            ask(document, deadline)  # The first run ever compiles the kernels.
        seconds, cost, cut = ask(document, deadline)
        chance = fresh.chance({fresh.number[job] for job in cut}, deadline)
        rivals = (
            greedy(search, unseen, deadline),
            least_padded(document, unseen, deadline),
            padded(document, unseen, deadline, 0.95),
        )
        costs = [None if plan is None else int(search.cost[list(plan)].sum()) for plan in rivals]
        yield seed, seconds, 100 * chance, cost, *costs


def main() -> None:
    rows: list[tuple] = []
    headers = ["Batch", "Seconds", "Fresh nights on time, %", "Cost"]
    rivals = ["Greedy", "Least padding", "Padded to P95"]
    table(
        "95% plans, 270 jobs", headers + rivals, (rows.append(row) or row for row in comparisons())
    )
    ratios = [
        statistics.mean(row[3] / row[column] for row in rows if row[column]) for column in (4, 5, 6)
    ]
    table("Our cost as a share of theirs, where they have a plan", rivals, [ratios])
    target("on time on at least 94.8% of fresh nights", min(row[2] for row in rows) >= 94.8)
    target("costs on average no more than the greedy and padded plans", max(ratios) <= 1)
    target("aim: half the cost of padding to P95", ratios[2] <= 0.5)
    target("270 jobs take under 5 s", max(row[1] for row in rows) < 5)


if __name__ == "__main__":
    main()
