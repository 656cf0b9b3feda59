"""The simulation behind `forecast`, on one core, beside release 0.1.0, NumPy and rustworkx.

All draw a run time and a lag for each job and night. NumPy also takes each job's three quantiles,
as we do; only we count SLAs and critical paths. The peers get plain lognormals, their graphs are
built beforehand, and they are timed on fewer nights. Times are CPU time.
"""

import datetime as dt
import gc
import json
import subprocess
import time
import timeit
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import rustworkx as rx

from benchmarks.measure import baseline, table, target
from restart_dask.analysis.forecast import forecast
from restart_dask.analysis.live import reforecast
from restart_dask.examples.bank import bank_batch
from restart_dask.examples.past_nights import LAST_NIGHT, past_nights
from restart_dask.history.clean import clean
from restart_dask.model.batch_day import BatchDay
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.schedule.problem import Problem
from restart_dask.simulate.simulation import CHANCES, Simulation

NIGHTS = 10_000
REGIONS = (1, 40)
QUEUED_DRAWS = 6 * 10**6

_IN_THE_BASELINE = """
import datetime as dt, gc, json, sys, time, timeit
from dataclasses import replace
from restart_dask.examples.bank import bank_batch
from restart_dask.examples.past_nights import LAST_NIGHT, past_nights
from restart_dask.model.night import Night
from restart_dask.parallel.executor import Executor
from restart_dask.profiles.tidy import tidy
from restart_dask.timeline.forecast import forecast_of
from restart_dask.timeline.simulation import Simulation

class OneCore(Executor):
    threads = 1

def seconds(work):
    return min(timeit.repeat(work, "gc.enable()", time.process_time, 3, 1, {"gc": gc}))

regions, nights, queued_nights, overlays = json.load(sys.stdin)
batch = bank_batch(regions=regions, seed=regions)
history = tidy(past_nights(batch, nights=30, seed=regions), batch)[0]
night = Night(batch, LAST_NIGHT + dt.timedelta(1), history)
fitted = Simulation.of(night)
found = [seconds(lambda: forecast_of(fitted.changed(night), nights, OneCore()).to_json())]
for overlay in overlays:
    limited = fitted.changed(replace(night, batch=batch.overlaid(overlay)))
    found.append(seconds(lambda: limited.outcome(range(queued_nights), OneCore())))
print(json.dumps(found))
"""


class OneCore(Executor):
    threads = 1


def seconds(work: Callable[[], object]) -> float:
    """The least of three."""
    return min(timeit.repeat(work, "gc.enable()", time.process_time, 3, 1, {"gc": gc}))


def estate(regions: int) -> BatchDay:
    batch = bank_batch(regions=regions, seed=regions)
    history = clean(past_nights(batch, nights=30, seed=regions), batch)[0]
    return BatchDay(batch, LAST_NIGHT + dt.timedelta(1), history)


def limits(day: BatchDay, regions: int) -> dict[str, dict]:
    """Overlays under which nearly every job needs a slot."""
    host_of = {name: name.partition("_")[0] if regions > 1 else "all" for name in day.batch.jobs}
    return {
        "a host for each 270 jobs": {
            "hosts": {host: {"slots": 8} for host in host_of.values()},
            "jobs": {name: {"host": host} for name, host in host_of.items()},
        },
        "four hosts for all": {"hosts": {name: {"slots": 3 * regions} for name in day.batch.hosts}},
    }


def with_numpy(problem: Problem, nights: int) -> np.ndarray:
    rng, befores = np.random.default_rng(0), problem.graph.predecessors
    end = np.empty((len(problem.graph), nights))
    for node in range(len(end)):
        lag, runtime = np.exp(0.2 * rng.standard_normal((2, nights), np.float32))
        ready = problem.release[node]
        for before in befores.of(node):
            ready = np.maximum(ready, end[before])
        end[node] = ready + problem.lag[node] * lag + problem.runtime[node] * runtime
    end.sort(axis=1)  # Several times faster than np.quantile.
    return end[:, [int(chance * nights) for chance in CHANCES]]


def as_rustworkx(problem: Problem) -> rx.PyDiGraph:
    """Each edge holds the job that it leads to. Roots hang from one more node."""
    graph, befores, nodes = rx.PyDiGraph(), problem.graph.predecessors, len(problem.graph)
    graph.add_nodes_from(range(nodes + 1))
    edges = zip(befores.nodes.tolist(), befores.owners().tolist(), strict=True)
    roots = ((nodes, root) for root in np.flatnonzero(np.diff(befores.first) == 0).tolist())
    graph.add_edges_from([(before, after, after) for before, after in (*edges, *roots)])
    return graph


def with_rustworkx(problem: Problem, graph: rx.PyDiGraph, nights: int) -> list[float]:
    rng, ends = np.random.default_rng(0), []
    for _ in range(nights):
        lag, runtime = rng.lognormal(0, 0.2, (2, len(problem.graph)))
        takes = (problem.lag * lag + problem.runtime * runtime).tolist()
        ends.append(rx.dag_weighted_longest_path_length(graph, lambda _, __, job, t=takes: t[job]))
    return ends


def beside_peers(day: BatchDay, model: RuntimeModel) -> list[float]:
    simulation = Simulation.of(day, 0, model)
    problem, jobs = simulation.problem, len(simulation.problem.graph)
    graph = as_rustworkx(problem)

    def nanoseconds(work: Callable[[int], object], nights: int) -> float:
        return seconds(lambda: work(nights)) / jobs / nights * 1e9

    ours = nanoseconds(lambda n: simulation.summary(range(n), OneCore()), NIGHTS)
    numpy = nanoseconds(lambda n: with_numpy(problem, n), min(NIGHTS, 10**7 // jobs))
    rust = nanoseconds(lambda n: with_rustworkx(problem, graph, n), 10**6 // jobs)
    return [jobs, ours, numpy, numpy / ours, rust, rust / ours]


def beside_the_release(day: BatchDay, model: RuntimeModel, regions: int) -> list[list]:
    jobs, overlays = len(day.batch.jobs), limits(day, regions)
    nights = range(QUEUED_DRAWS // jobs)
    asked = json.dumps([regions, NIGHTS, len(nights), list(overlays.values())])
    old = subprocess.check_output(
        [baseline(), "-P", "-c", _IN_THE_BASELINE], input=asked, text=True
    )
    new = {
        "forecast from a fitted model": seconds(
            lambda: forecast(day, NIGHTS, 0, OneCore(), model=model).to_json()
        )
    }
    for label, overlay in overlays.items():
        limited = Simulation.of(replace(day, batch=day.batch.overlaid(overlay)), 0, model)
        new[f"slots: {label}"] = seconds(lambda it=limited: it.outcome(nights, OneCore()))
    pairs = zip(new.items(), json.loads(old), strict=True)
    return [[label, jobs, was, now, was / now] for (label, now), was in pairs]


def in_mid_batch(day: BatchDay, regions: int) -> list[list]:
    """Four hours into the history's last night."""
    day = replace(day, date=day.history.date.max().item(), as_of=4 * 3600.0)
    model, rows = RuntimeModel.of(day), []
    for label, overlay in {"none": {}, **limits(day, regions)}.items():
        now = replace(day, batch=day.batch.overlaid(overlay))
        rows.append([label, seconds(lambda it=now: reforecast(it, model, executor=OneCore()))])
    return rows


def main() -> None:
    peers, release = [], []
    for regions in REGIONS:
        day = estate(regions)
        model = RuntimeModel.of(day)
        peers.append(beside_peers(day, model))
        release += beside_the_release(day, model, regions)
        live = in_mid_batch(day, regions)
    headers = ["Jobs", "restart-dask", "NumPy", "Ratio", "rustworkx", "Ratio"]
    table("Nanoseconds for a job and night, with unlimited slots", headers, peers)
    table("Seconds, beside 0.1.0", ["What", "Jobs", "0.1.0", "Now", "Times faster"], release)
    table("A re-forecast of 10,800 jobs in mid-batch", ["Limits on slots", "Seconds"], live)
    target("at least 5x NumPy at each size", min(row[3] for row in peers) >= 5)
    target("at least 100x rustworkx at each size", min(row[5] for row in peers) >= 100)
    for what, jobs, _, _, ratio in release:
        wanted = 3 if "slots" in what else 0.95
        target(f"{what}, {jobs:,} jobs: {ratio:.2f}x against {wanted}x", ratio >= wanted)
    target("a re-forecast takes under 2 s", max(row[1] for row in live) < 2)


if __name__ == "__main__":
    main()
