"""A synthetic end-of-day batch, shaped like the one in the if-what paper.

That batch has 270 jobs in 11 processes, 444 dependencies, 7 roots and 59 leaves. Names, run
times, SLAs and prices here are made up. Larger estates repeat the shape, once for each region.
"""

import datetime as dt
import itertools
import math
import random
from typing import Any, NamedTuple

from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.overlay import Overlay
from restart_dask.model.units import format_duration
from restart_dask.schedule.build import build_problem

DEPENDENCIES = 444
LEAVES = 59
OPENS = dt.datetime(2000, 1, 1, 18)


class _Process(NamedTuple):
    name: str
    jobs: int
    upstream: tuple[str, ...]
    host: str
    sla_priority: int | None = None


_PROCESSES = (
    _Process("feeds", 7, (), "gateway"),
    _Process("reference", 18, ("feeds",), "database"),
    _Process("trades", 30, ("feeds", "reference"), "database"),
    _Process("payments", 28, ("feeds",), "mainframe", 1),
    _Process("positions", 24, ("trades",), "database"),
    _Process("pricing", 30, ("reference", "positions"), "grid"),
    _Process("ledger", 32, ("payments", "positions"), "mainframe", 1),
    _Process("risk", 34, ("pricing",), "grid", 1),
    _Process("compliance", 22, ("trades", "payments"), "database", 2),
    _Process("statements", 20, ("ledger",), "mainframe", 3),
    _Process("reporting", 25, ("ledger", "risk"), "database", 2),
)
_FEEDS: dict[str, dict[str, object]] = {
    "close_branches": {"start": "18:00"},
    "extract_accounts": {"start": "18:30"},
    "extract_cards": {"start": "19:00"},
    "extract_orders": {"start": "19:00"},
    "await_fx_rates": {"external": True},
    "await_market_data": {"external": True},
    "await_clearing_file": {"external": True},
}
_STEPS = ("load", "check", "match", "enrich", "compute", "total", "publish")
_BOOKS = ("retail", "cards", "loans", "bonds", "swaps")

_Jobs = dict[str, dict[str, Any]]


def bank_batch(*, regions: int = 1, seed: int = 0) -> Batch:
    """270 jobs for each region. Each SLA is met on the typical night, with little to spare."""
    rng = random.Random(seed)
    jobs: _Jobs = {}
    for region in range(regions):
        jobs |= _region(rng, f"r{region}_" if regions > 1 else "")
    batch = Batch.from_dict(
        {
            "name": "synthetic-bank",
            "timezone": "America/New_York",
            "opens": f"{OPENS:%H:%M}",
            "hosts": {process.host: {"cpus": 8} for process in _PROCESSES},
            "jobs": jobs,
        }
    )
    return batch.overlaid({"processes": _slas(batch, rng)})


def bank_prices(batch: Batch, *, seed: int = 0) -> Overlay:
    """Tuning priced for each process, free restart policies, and earlier starts."""
    rng = random.Random(seed)
    prices: list[dict[str, Any]] = [{"levers": [{"restarts": 3, "cost": 0}]}]
    for process in dict.fromkeys(job.process for job in batch.jobs.values()):
        cost = 1000 * rng.randint(3, 9)
        levers = [{"cut": "20%", "cost": cost}, {"cut": "50%", "cost": 3 * cost}]
        prices.append({"process": process, "levers": levers})
    prices.append({"jobs": "*extract_*", "levers": [{"start_earlier": "30m", "cost": 8000}]})
    prices.append({"host": "grid", "levers": [{"cpus": 16, "cost": 15000}]})
    return Overlay.from_dict({"prices": prices})


def _region(rng: random.Random, prefix: str) -> _Jobs:
    members = {process.name: _job_names(process, prefix) for process in _PROCESSES}
    after = _dependencies(rng, members)
    jobs: _Jobs = {}
    for process in _PROCESSES:
        for name in members[process.name]:
            own = _FEEDS.get(name.removeprefix(prefix), {})
            median = 45 if own else 40 if "compute" in name else 4
            minutes = max(1, round(rng.lognormvariate(math.log(median), 0.4 if own else 0.8)))
            jobs[name] = {
                **({"after": after[name]} if after[name] else {}),
                "runtime": format_duration(60 * minutes),
                "process": prefix + process.name,
                "host": process.host,
                **own,
            }
            # Work on the grid writes nothing until it ends; elsewhere only reading is harmless.
            if process.host == "grid" or "check" in name:
                jobs[name] |= {"restartable": True, "retries": 1}
    return jobs


def _job_names(process: _Process, prefix: str) -> list[str]:
    if not process.upstream:
        return [prefix + name for name in _FEEDS]
    work = list(itertools.product(_STEPS, _BOOKS))
    chosen = [work[index * len(work) // process.jobs] for index in range(process.jobs)]
    return [f"{prefix}{process.name}_{step}_{book}" for step, book in chosen]


def _dependencies(rng: random.Random, members: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each job waits for jobs a little before it in its process, or late in one upstream."""
    feeding = {name for process in _PROCESSES for name in process.upstream}
    leaves = {name for process in members.keys() - feeding for name in members[process][-5:]}
    inner = [name for process in _PROCESSES[1:] for name in members[process.name][4:-4]]
    leaves |= set(rng.sample([name for name in inner if name not in leaves], LEAVES - len(leaves)))
    choices: dict[str, list[str]] = {}
    for process in _PROCESSES:
        own = members[process.name]
        inputs = [name for source in process.upstream for name in members[source][-7:]]
        for index, name in enumerate(own):
            near = own[max(0, index - 12) : index] if process.upstream and index > 3 else inputs
            choices[name] = [before for before in near if before not in leaves]
    possible = [(before, name) for name, near in choices.items() for before in near]
    rng.shuffle(possible)
    # One edge into each job and one out of each that is no leaf; then any, up to the total.
    edges = {name: (before, name) for before, name in possible}
    used = {before for before, _ in edges.values()}
    outward = {before: (before, name) for before, name in possible if before not in used}
    chosen = list(dict.fromkeys([*edges.values(), *outward.values(), *possible]))[:DEPENDENCIES]
    after: dict[str, list[str]] = {name: [] for name in choices}
    for before, name in sorted(chosen):
        after[name].append(before)
    return after


def _slas(batch: Batch, rng: random.Random) -> dict[str, Any]:
    ends = build_problem(BatchDay(batch, OPENS.date())).times().end
    last: dict[str, float] = {}
    for name, job in batch.jobs.items():
        process = str(job.process)
        last[process] = max(last.get(process, 0.0), ends[batch.graph.node[name]])
    slas = {}
    for (name, end), shape in zip(last.items(), itertools.cycle(_PROCESSES)):
        if shape.sla_priority:
            due = OPENS + dt.timedelta(minutes=15 * math.ceil(end * rng.uniform(1.2, 1.3) / 900))
            days = f"+{(due - OPENS).days}d" if (due - OPENS).days else ""
            slas[name] = {"sla": {"end_by": f"{due:%H:%M}{days}"}, "priority": shape.sla_priority}
    return slas
