"""The jobs that most make an SLA late.

Where the typical night breaks the SLA, they are the longest on its critical path. Otherwise each
simulated night that misses it is walked back along that night's critical path, and one unit of
blame is shared out by how far each job overran its typical time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.schedule.critical_path import PathWalker
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint
from restart_dask.simulate.draws import Draws, split
from restart_dask.simulate.simulation import Simulation

MOST_SLAS = 10
MOST_JOBS = 3

_MISSES = 24
"""Nights that are walked for each SLA."""

_DRAWS_AT_ONCE = 2**19
_MOST_DRAWS = 2**21
"""Nodes times nights in which to look for those, which keeps a large batch quick."""

_LEAST_SHARE = 0.25
"""Of the first job's blame, that another needs in order to be named."""


def jobs_to_blame(
    simulation: Simulation, nights: int, slas: Sequence[int]
) -> dict[int, tuple[str, ...]]:
    """For the first `MOST_SLAS` of these places in `Problem.slas`, the jobs by their blame."""
    problem, nodes = simulation.problem, max(len(simulation.problem.graph), 1)
    blame: dict[int, dict[str, float]] = {at: defaultdict(float) for at in slas[:MOST_SLAS]}
    wanted = dict.fromkeys(blame, _MISSES)
    typical = Draws(problem.release[:, None], problem.lag[:, None], problem.runtime[:, None])
    looked_at = range(min(nights, _MOST_DRAWS // nodes + 1))
    simulated = map(simulation.draws, split(looked_at, min(_DRAWS_AT_ONCE // nodes + 1, 1024)))
    for draws in chain([typical], simulated if nights else ()):
        times, blocker = problem.lanes_and_blockers(*draws)
        for at in list(wanted):
            sla = problem.slas[at]
            lanes = np.flatnonzero(sla.late_by(times) > ON_TIME_WITHIN)[: wanted[at]].tolist()
            for lane in lanes:
                own = Times(times.start[:, lane], times.end[:, lane])
                walker = PathWalker.of(problem, own, draws.release[:, lane], blocker[:, lane])
                path = _path(walker, own, sla)
                over = _takes(problem, draws, path, lane)
                over = np.maximum(
                    over - (draws is not typical) * _takes(problem, typical, path, 0), 0
                )
                for node, share in zip(path, over / (over.sum() or 1), strict=True):
                    blame[at][problem.graph.names[node]] += share
            wanted[at] -= _MISSES if lanes and draws is typical else len(lanes)
        if not (wanted := {at: count for at, count in wanted.items() if count}):
            break
    return {at: tuple(_leading(shares)) for at, shares in blame.items()}


def _takes(problem: Problem, draws: Draws, path: list[int], lane: int) -> Floats:
    """The time that each job adds. That of an external job is when its input comes."""
    release, lag, runtime = (it[path, lane] for it in draws)
    return np.asarray(lag + runtime + ~np.isnan(problem.waits_from[path]) * release.clip(0))


def _leading(blame: dict[str, float]) -> Iterator[str]:
    first = sorted(blame, key=lambda name: -blame[name])[:MOST_JOBS]
    return (name for name in first if blame[name] > _LEAST_SHARE * blame[first[0]])


def _path(walker: PathWalker, times: Times, sla: SlaConstraint) -> list[int]:
    """The nodes whose times decide an SLA."""
    start, end = times.start[sla.nodes], times.end[sla.nodes]
    if sla.is_alarm_of_a_job or sla.kind == "min_run":
        return [int(sla.nodes[(end - start).argmax()])]
    if sla.kind == "start_by":
        return walker.path_to(int(sla.nodes[start.argmin()]))[:-1]
    path = walker.path_to(int(sla.nodes[end.argmax()]))
    return [it for it in path if sla.kind == "end_by" or times.end[it] > start.min()]
