"""Proofs on one dense component with several priced cuts for each job, beside HiGHS.

HiGHS gets the whole model, and only its solve is timed. Both use one core.
"""

import statistics

from benchmarks import estates
from benchmarks.if_what_exact import ours, shown
from benchmarks.if_what_peers import by_highs, model_of
from benchmarks.measure import table, target
from restart_dask.ifwhat.question import Question

LIMIT = 10.0


def batches() -> dict[str, estates.Document]:
    def layered(jobs: int, seed: int, **shape: float) -> estates.Document:
        return estates.with_options(estates.dense(jobs, seed, **shape), seed)

    return {
        "144 jobs, 25% sooner": layered(144, 21),
        "144 jobs, 40% sooner": layered(144, 22, share=0.4),
        "400 jobs, 25% sooner": layered(400, 21),
        "400 jobs, 35% sooner": layered(400, 22, share=0.35),
        "100 like jobs, 20% sooner": estates.tangle(100, 21, share=0.2),
        "144 like jobs, 15% sooner": estates.tangle(144, 21, share=0.15),
        "144 like jobs, 20% sooner": estates.tangle(144, 22, share=0.2),
        "150 jobs, 4 abreast, 35% sooner": layered(150, 21, share=0.35, width=4),
        "300 jobs, 3 abreast, 40% sooner, one cut": estates.dense(300, 11, share=0.4, width=3),
    }


def main() -> None:
    ours(estates.dense(200, 3), Question(meet_slas=True))
    leads: list[float] = []

    def row(name: str, document: estates.Document) -> tuple:
        own, actions = ours(document, Question(meet_slas=True, time_limit=LIMIT), repeats=1)
        highs = by_highs(model_of(document), LIMIT)
        if None not in (own.cost, highs.cost) and own.cost != highs.cost:
            raise SystemExit(f"{name}: the optima differ: {own}, {highs}")
        leads.append(highs.seconds / own.seconds)
        return name, actions, shown(own), shown(highs), leads[-1]

    headers = "Batch", "Actions", "Ours, s", "HiGHS, s", "Times faster"
    table("Several cuts for each job", headers, (row(*each) for each in batches().items()))
    mean, worst = statistics.geometric_mean(leads), 1 / min(leads)
    target(f"proven 2x sooner than HiGHS: {mean:.1f}x as a geometric mean", mean >= 2)
    target(f"never over 1.2x its time: {worst:.2f}x at worst", worst <= 1.2)


if __name__ == "__main__":
    main()
