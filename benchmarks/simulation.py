"""The simulation behind `forecast`, per core, beside NumPy and rustworkx doing the same work.

All three draw a run time and a lag for each job and night. NumPy also takes each job's three
quantiles, as we do; only we count SLAs and critical paths. The peers get plain lognormals, their
graphs are built beforehand, and they are timed on fewer nights.
"""

import datetime as dt
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import rustworkx as rx

from benchmarks.measure import command, table, target, timed
from restart_dask.examples.bank import bank_batch
from restart_dask.examples.past_nights import LAST_NIGHT, past_nights
from restart_dask.history.clean import clean
from restart_dask.model.batch_day import BatchDay
from restart_dask.parallel.clusters import local_cluster
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.problem import Problem
from restart_dask.simulate.simulation import CHANCES, Simulation

NIGHTS = 10_000
REGIONS = (1, 37, 371)
SLOTS_A_REGION = 3


class OneCore(Executor):
    threads = 1


def estate(regions: int) -> Simulation:
    batch = bank_batch(regions=regions, seed=regions)
    history = clean(past_nights(batch, nights=30, seed=regions), batch)[0]
    return Simulation.of(BatchDay(batch, LAST_NIGHT + dt.timedelta(1), history))


def with_numpy(timeline: Problem, nights: int) -> np.ndarray:
    rng, befores = np.random.default_rng(0), timeline.graph.predecessors
    end = np.empty((len(timeline.graph), nights))
    for node in range(len(end)):
        lag, runtime = np.exp(0.2 * rng.standard_normal((2, nights), np.float32))
        ready = timeline.release[node]
        for before in befores.of(node):
            ready = np.maximum(ready, end[before])
        end[node] = ready + timeline.lag[node] * lag + timeline.runtime[node] * runtime
    end.sort(axis=1)  # Several times faster than np.quantile.
    return end[:, [int(chance * nights) for chance in CHANCES]]


def as_rustworkx(timeline: Problem) -> rx.PyDiGraph:
    """Each edge holds the job that it leads to. Roots hang from one more node."""
    graph, befores, nodes = rx.PyDiGraph(), timeline.graph.predecessors, len(timeline.graph)
    graph.add_nodes_from(range(nodes + 1))
    edges = zip(befores.nodes.tolist(), befores.owners().tolist(), strict=True)
    roots = ((nodes, root) for root in np.flatnonzero(np.diff(befores.first) == 0).tolist())
    graph.add_edges_from([(before, after, after) for before, after in (*edges, *roots)])
    return graph


def with_rustworkx(timeline: Problem, graph: rx.PyDiGraph, nights: int) -> list[float]:
    rng, ends = np.random.default_rng(0), []
    for _ in range(nights):
        lag, runtime = rng.lognormal(0, 0.2, (2, len(timeline.graph)))
        takes = (timeline.lag * lag + timeline.runtime * runtime).tolist()
        ends.append(rx.dag_weighted_longest_path_length(graph, lambda _, __, job, t=takes: t[job]))
    return ends


def nanoseconds(work, jobs: int, nights: int) -> float:
    """For one job on one night."""
    seconds = timed(
        lambda: work(nights), repeats=3 if jobs < 1000 else 1, warm_up=jobs < 1000
    ).seconds
    return seconds / jobs / nights * 1e9


def per_core(simulation: Simulation, regions: int) -> list[float]:
    timeline, jobs = simulation.timeline, len(simulation.timeline.graph)
    simulation.outcome(range(1))
    hosts = {name: {"slots": SLOTS_A_REGION * regions} for name in timeline.hosts}
    limited = simulation.changed(
        replace(timeline.night, batch=timeline.night.batch.overlaid({"hosts": hosts}))
    )
    limited.outcome(range(1))
    graph = as_rustworkx(timeline)
    ours = nanoseconds(lambda n: simulation.odds(range(n), OneCore()), jobs, NIGHTS)
    numpy = nanoseconds(lambda n: with_numpy(timeline, n), jobs, min(NIGHTS, 2 * 10**8 // jobs))
    rust = nanoseconds(lambda n: with_rustworkx(timeline, graph, n), jobs, 10**6 // jobs)
    queued = nanoseconds(lambda n: limited.outcome(range(n), OneCore()), jobs, 10**7 // jobs)
    return [jobs, ours, numpy, numpy / ours, rust, rust / ours, queued]


def on_workers(simulation: Simulation, workers: int) -> float:
    with local_cluster(workers, dashboard=False) as client:
        executor = Executor(client)
        return timed(lambda: simulation.outcome(range(5 * NIGHTS), executor), repeats=1).seconds


def whole_command(regions: int) -> tuple[float, float]:
    """Seconds and megabytes, from a JSON file in which every run time is a distribution."""
    document = bank_batch(regions=regions, seed=regions).to_overlay().to_dict()
    for number, job in enumerate(document["jobs"].values()):
        job["runtime"] = {"dist": "lognorm", "s": 0.05 + number % 50 / 100, "scale": job["runtime"]}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "estate.json")
        path.write_text(json.dumps(document), encoding="utf-8")
        finished = command("forecast", path, "--json")
    assert finished.status == 0
    return finished.seconds, finished.megabytes


def main() -> None:
    whole_command(1)
    seconds, megabytes = whole_command(REGIONS[-1])
    estates = [estate(regions) for regions in REGIONS]
    rows = [per_core(*pair) for pair in zip(estates, REGIONS, strict=True)]
    table(
        "Nanoseconds for a job and night, on one core",
        ["Jobs", "restart-dask", "NumPy", "Ratio", "rustworkx", "Ratio", "With limited slots"],
        rows,
    )
    largest = timed(lambda: estates[-1].odds(range(NIGHTS)), repeats=1, warm_up=False).seconds
    one, two = (on_workers(estates[1], workers) for workers in (1, 2))
    table(
        "Large simulations",
        ["What", "Seconds", "MB"],
        [
            ["100,000 jobs by 10,000 nights, from history: the simulation", largest, "-"],
            ["The same size, from written distributions: the whole command", seconds, megabytes],
            ["10,000 jobs by 50,000 nights on one worker", one, "-"],
            ["The same on two workers", two, "-"],
        ],
    )
    target("at least 5x NumPy at each size", min(row[3] for row in rows) >= 5)
    target("at least 100x rustworkx at each size", min(row[5] for row in rows) >= 100)
    target("100,000 jobs by 10,000 nights are simulated in under 10 s", largest < 10)
    target("the whole command takes under 10 s and 2 GB", seconds < 10 and megabytes < 2048)
    target("two workers are 1.7x as fast as one", one / two >= 1.7)


if __name__ == "__main__":
    main()
