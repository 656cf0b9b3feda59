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


class WholeModel(NamedTuple):
    runtime: np.ndarray
    saving: sparse.csr_array
    """``[job, cut]``. A job takes at most one of its cuts."""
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


def model_of(document: Document, deadline: float = math.inf) -> WholeModel:
    jobs = document["jobs"]
    number = {name: index for index, name in enumerate(jobs)}
    runtime = np.array([job["runtime"] for job in jobs.values()], float)
    cuts = [(number[name], lever) for name, job in jobs.items() for lever in job["levers"]]
    seconds = [runtime[job] * lever["cut"] for job, lever in cuts]
    saving = sparse.csr_array((seconds, ([job for job, _ in cuts], range(len(cuts)))))
    edges = [
        (before, number[name])
        for name, job in jobs.items()
        for before in [number[each] for each in job["after"]] or [-1]
    ]
    fastest = runtime - saving.max(axis=1).toarray().ravel()
    soonest, unchanged = np.zeros(len(jobs) + 1), np.zeros(len(jobs) + 1)
    for before, after in edges:
        soonest[after] = max(soonest[after], soonest[before] + fastest[after])
        unchanged[after] = max(unchanged[after], unchanged[before] + runtime[after])
    limits = {
        name: float(process["sla"]["end_by"].removesuffix("s"))
        for name, process in document.get("processes", {}).items()
    }
    due = [limits.get(job.get("process"), deadline) for job in jobs.values()]
    cost = np.array([lever["cost"] for _, lever in cuts], float)
    latest = np.minimum(unchanged[:-1], due)
    return WholeModel(runtime, saving, cost, soonest[:-1], latest, np.array(edges))


def by_highs(model: WholeModel, limit: float) -> Solved:
    (jobs, cuts), (before, after) = model.saving.shape, model.edges.T
    end = sparse.eye_array(jobs + 1, jobs, format="csr")
    several = model.saving[np.diff(model.saving.indptr) > 1].sign()
    blocks = [[end[after] - end[before], model.saving[after]], [None, -several]]
    matrix = sparse.block_array(blocks, format="csr")
    lower = np.append(model.runtime[after], np.full(several.shape[0], -1.0))
    highs = highspy.Highs()
    for name, value in {"output_flag": False, "mip_rel_gap": 0.0, "time_limit": limit}.items():
        highs.setOptionValue(name, value)
    highs.addVars(jobs, model.soonest, model.latest)
    highs.addVars(cuts, np.zeros(cuts), np.ones(cuts))
    binaries = np.arange(jobs, jobs + cuts, dtype=np.int32)
    highs.changeColsCost(cuts, binaries, model.cost)
    highs.changeColsIntegrality(cuts, binaries, np.ones(cuts, np.uint8))
    upper = np.full(len(lower), np.inf)
    starts = matrix.indptr[:-1]
    highs.addRows(len(lower), lower, upper, matrix.nnz, starts, matrix.indices, matrix.data)
    began = time.perf_counter()
    highs.run()
    proven = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return Solved(time.perf_counter() - began, round(highs.getObjectiveValue()) if proven else None)


def by_cp_sat(model: WholeModel, limit: float) -> Solved:
    """In half milliseconds, which makes every time whole. Eight workers is its full portfolio."""
    from ortools.sat.python import cp_model

    runtime, saving, soonest, latest = (
        np.rint(2000 * column).astype(int).tolist()
        for column in (model.runtime, model.saving.data, model.soonest, model.latest)
    )
    problem = cp_model.CpModel()
    end = [
        problem.new_int_var(least, most, "") for least, most in zip(soonest, latest, strict=True)
    ]
    cut = [problem.new_bool_var("") for _ in saving]
    own = [slice(*model.saving.indptr[job : job + 2]) for job in range(len(end))]
    for cuts in own:
        problem.add_at_most_one(cut[cuts])
    for before, after in model.edges.tolist():
        ready = end[before] if before >= 0 else 0
        saved = cp_model.LinearExpr.weighted_sum(cut[own[after]], saving[own[after]])
        problem.add(end[after] + saved - ready >= runtime[after])
    problem.minimize(cp_model.LinearExpr.weighted_sum(cut, model.cost.astype(int).tolist()))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = limit, 8
    began = time.perf_counter()
    proven = solver.solve(problem) == cp_model.OPTIMAL
    return Solved(time.perf_counter() - began, round(solver.objective_value) if proven else None)
