"""Time to a proven optimum, beside HiGHS and CP-SAT on the whole model, and the paper's apriori.

Our time runs from a loaded batch to the finished answer. A peer's is only that of its solve.
"""

import datetime as dt
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import estates
from benchmarks.estates import Document
from benchmarks.if_what_peers import Solved, by_cp_sat, by_highs, model_of
from benchmarks.measure import SHARED, command, table, target, timed
from restart_dask.api.inputs import load
from restart_dask.ifwhat.question import Question
from restart_dask.ifwhat.search import search
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.parallel.executor import Executor

HEADERS = ("Batch", "Actions", "Ours, s", "HiGHS, s", "CP-SAT, s", "Times faster")


def ours(document: Document, question: Question, repeats: int = 3) -> tuple[Solved, int]:
    day = BatchDay(Batch.from_dict(document), dt.date(2026, 1, 5))
    seconds, answer = timed(
        partial(search, day, question, Executor()), repeats=repeats, warm_up=repeats > 1
    )
    return Solved(seconds, answer.cost if answer.status == "optimal" else None), len(answer.actions)


def shown(solved: Solved) -> float | str:
    return f"no proof in {solved.seconds:.0f}" if solved.cost is None else solved.seconds


class Race:
    """Rows of a table. It keeps the faster peer's time, and our lead over it."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.leads: list[tuple[int, float, float]] = []

    def row(self, name: str, document: Document) -> tuple:
        own, actions = ours(document, Question(meet_slas=True))
        model = model_of(document)
        highs = by_highs(model, self.limit)
        # CP-SAT only matters for as long as it could still be the faster peer.
        cp_sat = by_cp_sat(model, min(self.limit, 2 + highs.seconds))
        if own.cost is None or {highs.cost, cp_sat.cost} - {None, own.cost}:
            raise SystemExit(f"{name}: the optima differ: {own}, {highs}, {cp_sat}")
        peer = min(highs.seconds, cp_sat.seconds)
        self.leads.append((len(document["jobs"]), peer, peer / own.seconds))
        return name, actions, own.seconds, shown(highs), shown(cp_sat), peer / own.seconds


def estate_rows(race: Race) -> Iterator[tuple]:
    for jobs, hub in [
        (270, False),
        (3_000, False),
        (3_000, True),
        (20_000, True),
        (100_000, False),
    ]:
        document = estates.estate(jobs, seed=11, hub=hub)
        yield race.row(f"{len(document['jobs']):,} jobs" + ", one shared hub" * hub, document)


def dense_rows(race: Race) -> Iterator[tuple]:
    for jobs, seed in [(270, 11), (500, 12), (1_000, 11)]:
        yield race.row(f"{jobs:,} jobs, seed {seed}", estates.dense(jobs, seed))


def workflow_rows() -> Iterator[tuple]:
    """The paper's question: the fewest jobs to halve, so as to end a fifth sooner."""
    for path in sorted((SHARED / "data" / "wfformat").glob("*-001.json")):
        batch = load(path)
        jobs = {
            name: {
                "runtime": batch.jobs[name].runtime,
                "after": list(batch.jobs[name].after),
                "levers": [{"cut": 0.5, "cost": 1}],
                "process": "all",
            }
            for name in batch.graph.names
        }
        limit = f"+{0.8 * max(estates.ends(jobs).values())}s"
        document = {"jobs": jobs, "processes": {"all": {"sla": {"end_by": limit}}}}
        own, actions = ours(document, Question(meet_slas=True))
        apriori, _ = ours(document, Question(meet_slas=True, method="apriori", time_limit=1), 1)
        peers = (solve(model_of(document), 2.0) for solve in (by_highs, by_cp_sat))
        yield (
            f"{path.stem.split('-')[0]}, {len(jobs):,} jobs",
            actions,
            *map(shown, (own, apriori, *peers)),
        )


def whole_command() -> tuple[float, float, str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "estate.json")
        path.write_text(json.dumps(estates.estate(100_080, seed=12)))
        finished = command("if-what", path, "--meet-slas", "--json")
    return finished.seconds, finished.megabytes, json.loads(finished.stdout)["status"]


def main() -> None:
    loose, dense = Race(limit=9), Race(limit=2)
    table("Estates of loosely coupled processes, with up to 200 SLAs", HEADERS, estate_rows(loose))
    table("One dense component, to end a quarter sooner", HEADERS, dense_rows(dense))
    headers = ("Workflow", "Actions", "Ours, s", "Apriori, s", "HiGHS, s", "CP-SAT, s")
    table("Real workflows, 20% shorter", headers, workflow_rows())
    seconds, megabytes, status = row = whole_command()
    table(
        "The whole command: 100,000 jobs and 200 SLAs, from JSON",
        ("Seconds", "MB", "Status"),
        [row],
    )
    target(
        "estates: 2x wherever the peer takes over 0.1 s",
        all(lead >= 2 for _, peer, lead in loose.leads if peer > 0.1),
    )
    target(
        "estates: 10x from 20,000 jobs",
        all(lead >= 10 for jobs, _, lead in loose.leads if jobs > 19_000),
    )
    target(
        "dense: never over 1.2x the peer's time", all(lead >= 1 / 1.2 for *_, lead in dense.leads)
    )
    target("dense, aim: 2x", all(lead >= 2 for *_, lead in dense.leads))
    target(
        "100,000 jobs in under 10 s and 2 GB",
        seconds < 10 and megabytes < 2048 and status == "optimal",
    )


if __name__ == "__main__":
    main()
