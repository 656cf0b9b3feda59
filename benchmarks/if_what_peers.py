"""The whole if-what problem handed to HiGHS and to CP-SAT, as a competent modeller would.

There is one end time for each job, bounded by its earliest end with every lever and by its
deadline, and one binary for each cut. Both solvers presolve, and run to a zero gap.
"""

import math
import time
from typing import NamedTuple

import highspy
import numpy as np
from scipy import sparse

from benchmarks.estates import Document


class Model(NamedTuple):
    runtime: np.ndarray
    saving: np.ndarray
    cost: np.ndarray
    soonest: np.ndarray
    latest: np.ndarray
    edges: np.ndarray
    """Rows of a job and one that waits for it; a root waits for -1, which ends at 0."""


class Solved(NamedTuple):
    """Only the solver's own time is counted, not that of building its model."""

    seconds: float
    cost: float | None
    """None without a proof in time."""


def model_of(document: Document, deadline: float = math.inf) -> Model:
    jobs = document["jobs"]
    number = {name: index for index, name in enumerate(jobs)}
    runtime = np.array([job["runtime"] for job in jobs.values()], float)
    levers = [job["levers"][0] for job in jobs.values()]
    saving = runtime * [lever["cut"] for lever in levers]
    edges = [
        (before, number[name])
        for name, job in jobs.items()
        for before in [number[each] for each in job["after"]] or [-1]
    ]
    soonest, unchanged = np.zeros(len(jobs) + 1), np.zeros(len(jobs) + 1)
    for before, after in edges:
        soonest[after] = max(soonest[after], soonest[before] + runtime[after] - saving[after])
        unchanged[after] = max(unchanged[after], unchanged[before] + runtime[after])
    limits = {
        name: float(process["sla"]["end_by"].removesuffix("s"))
        for name, process in document.get("processes", {}).items()
    }
    due = [limits.get(job.get("process"), deadline) for job in jobs.values()]
    cost = np.array([lever["cost"] for lever in levers], float)
    latest = np.minimum(unchanged[:-1], due)
    return Model(runtime, saving, cost, soonest[:-1], latest, np.array(edges))


def by_highs(model: Model, limit: float) -> Solved:
    jobs, (before, after) = len(model.cost), model.edges.T
    row, waits = np.arange(len(after)), before >= 0
    values = np.concatenate((np.ones(len(row)), -np.ones(waits.sum()), model.saving[after]))
    places = (
        np.concatenate((row, row[waits], row)),
        np.concatenate((after, before[waits], jobs + after)),
    )
    matrix = sparse.csr_array((values, places), shape=(len(row), 2 * jobs))
    highs = highspy.Highs()
    for name, value in {"output_flag": False, "mip_rel_gap": 0.0, "time_limit": limit}.items():
        highs.setOptionValue(name, value)
    highs.addVars(
        2 * jobs, np.append(model.soonest, np.zeros(jobs)), np.append(model.latest, np.ones(jobs))
    )
    cuts = np.arange(jobs, 2 * jobs, dtype=np.int32)
    highs.changeColsCost(jobs, cuts, model.cost)
    highs.changeColsIntegrality(jobs, cuts, np.ones(jobs, np.uint8))
    upper = np.full(len(row), np.inf)
    highs.addRows(
        len(row),
        model.runtime[after],
        upper,
        matrix.nnz,
        matrix.indptr[:-1],
        matrix.indices,
        matrix.data,
    )
    began = time.perf_counter()
    highs.run()
    proven = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return Solved(time.perf_counter() - began, round(highs.getObjectiveValue()) if proven else None)


def by_cp_sat(model: Model, limit: float) -> Solved:
    """In half milliseconds, which makes every time whole. Eight workers is its full portfolio."""
    from ortools.sat.python import cp_model

    runtime, saving, soonest, latest = (
        np.rint(2000 * column).astype(int).tolist()
        for column in (model.runtime, model.saving, model.soonest, model.latest)
    )
    problem = cp_model.CpModel()
    end = [
        problem.new_int_var(least, most, "") for least, most in zip(soonest, latest, strict=True)
    ]
    cut = [problem.new_bool_var("") for _ in end]
    for before, after in model.edges.tolist():
        ready = end[before] if before >= 0 else 0
        problem.add(end[after] + saving[after] * cut[after] - ready >= runtime[after])
    problem.minimize(cp_model.LinearExpr.weighted_sum(cut, model.cost.astype(int).tolist()))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = limit, 8
    began = time.perf_counter()
    proven = solver.solve(problem) == cp_model.OPTIMAL
    return Solved(time.perf_counter() - began, round(solver.objective_value) if proven else None)
