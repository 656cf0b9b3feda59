"""The jobs that most make an SLA late.

Where the typical night breaks the SLA, they are the longest on its critical path. Otherwise each
simulated night that misses it is walked back along that night's critical path, and one unit of
blame is shared out by how far each job overran its typical time.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from restart_dask.model.graph import Flags, Floats
from restart_dask.schedule.critical_path import typical_walker
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint
from restart_dask.simulate.monte_carlo import MonteCarlo
from restart_dask.simulate.paths import PathCounts, time_added
from restart_dask.simulate.simulation import Simulation

MOST_SLAS = 10
MOST_JOBS = 3

_MISSES = 24
"""Nights that are enough to rank the jobs of an SLA."""

_MOST_DRAWS = 2**21
"""Nodes times nights in which to look for those, which keeps a large batch quick."""

_LEAST_SHARE = 0.25
"""Of the first job's blame, that another needs in order to be named."""


def jobs_to_blame(
    simulation: Simulation, nights: int, slas: Sequence[int]
) -> dict[int, tuple[str, ...]]:
    """For the first `MOST_SLAS` of these places in `Problem.slas`, the jobs by their blame."""
    problem = simulation.problem
    blame = {at: _on_the_typical_night(problem, problem.slas[at]) for at in slas[:MOST_SLAS]}
    paths = {
        at: PathCounts.of(problem, simulation.tables)
        for at, found in blame.items()
        if not found.any()
    }
    wanted = Counter(dict.fromkeys(paths, _MISSES))
    if wanted and nights:
        looked_at = range(min(nights, _MOST_DRAWS // len(problem.graph) + 1))
        monte_carlo = MonteCarlo.of(problem, simulation.tables)
        for _, block, blocker in monte_carlo.played(looked_at, all_times=True):
            times = Times(block.start, block.end)
            for at in wanted:
                sla = problem.slas[at]
                missed, (last, span) = sla.late_by(times) > ON_TIME_WITHIN, _deciding(sla, times)
                paths[at].add(block.end, blocker, sla.nodes, last & missed, span)
                wanted[at] -= int(missed.sum())
                blame[at] = paths[at].nodes.blame
            if not (wanted := +wanted):
                break
    return {at: _leading(problem.graph.names, shares) for at, shares in blame.items()}


def _on_the_typical_night(problem: Problem, sla: SlaConstraint) -> Floats:
    """The time that each node adds to an SLA, if that is broken."""
    times, blame = problem.times(), np.zeros(len(problem.graph))
    if sla.late_by(times) > ON_TIME_WITHIN:
        last, (since, until) = _deciding(sla, times)
        path = typical_walker(problem).path_to(int(sla.nodes[last.argmax()]))
        ends = times.end[path]
        blame[path] = time_added(problem)[path] * ((since < ends) & (ends <= until))
    return blame


def _deciding(sla: SlaConstraint, times: Times) -> tuple[Flags, Floats]:
    """Which of its nodes decide an SLA, and between which times the jobs that delay it end."""
    start, end = times.start[sla.nodes], times.end[sla.nodes]
    first_start, last_end = start.min(axis=0), end.max(axis=0)
    if sla.is_alarm_of_a_job or sla.kind == "min_run":
        longest = end - start == (end - start).max(axis=0)
        return longest, np.array([start.max(axis=0, where=longest, initial=-np.inf), last_end])
    if sla.kind == "start_by":
        return start == first_start, np.array([first_start - np.inf, first_start])
    return end == last_end, np.array(
        [first_start - (np.inf if sla.kind == "end_by" else 0), last_end]
    )


def _leading(names: Sequence[str], shares: Floats) -> tuple[str, ...]:
    by_job: dict[str, float] = {}
    for node in np.flatnonzero(shares).tolist():
        by_job[names[node]] = by_job.get(names[node], 0) + shares[node]
    first = sorted(by_job, key=lambda name: -by_job[name])[:MOST_JOBS]
    return tuple(name for name in first if by_job[name] > _LEAST_SHARE * by_job[first[0]])
