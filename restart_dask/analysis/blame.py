"""The jobs that most make an SLA late.

Where the typical night breaks the SLA, they are the longest on its critical path. Otherwise each
simulated night that misses it is walked back along that night's critical path, and one unit of
blame is shared out by how far each job overran its typical time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.schedule.critical_path import PathWalker
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint
from restart_dask.simulate.draws import Draws
from restart_dask.simulate.simulation import Outcome, Simulation

MOST_SLAS = 10
MOST_JOBS = 3

_MOST_NIGHTS = 48
_MOST_DRAWS = 500_000
"""Nodes times nights, which keeps a large batch quick."""

_LEAST_SHARE = 0.25
"""Of the first job's blame, that another needs in order to be named."""


def jobs_to_blame(
    simulation: Simulation, outcome: Outcome | None, slas: Sequence[int]
) -> dict[int, tuple[str, ...]]:
    """For the first `MOST_SLAS` of these places in `Problem.slas`, the jobs by their blame."""
    if not slas:
        return {}
    problem = simulation.problem
    missed = np.flatnonzero(~outcome.all_met).tolist() if outcome else []
    missed = missed[: min(_MOST_NIGHTS, _MOST_DRAWS // len(problem.graph) + 1)]
    # Lane 0 is the typical night.
    typical = Draws(problem.release[:, None], problem.lag[:, None], problem.runtime[:, None])
    nights = [typical, *(simulation.draws(range(night, night + 1)) for night in missed)]
    draws = Draws(*map(np.hstack, zip(*nights, strict=True)))
    times, blocker = problem.lanes_and_blockers(*draws)
    is_input = ~np.isnan(problem.waits_from[:, None])
    takes = draws.lag + draws.runtime + np.where(is_input, draws.release, 0)

    def shares(sla: SlaConstraint) -> Iterator[tuple[int, float]]:
        lanes = np.flatnonzero(sla.late_by(times) > ON_TIME_WITHIN).tolist()
        for lane in [0] if 0 in lanes else lanes:
            own = Times(times.start[:, lane], times.end[:, lane])
            path = _path(
                PathWalker.of(problem, own, draws.release[:, lane], blocker[:, lane]), own, sla
            )
            over: Floats = np.maximum(takes[path, lane] - (takes[path, 0] if lane else 0), 0)
            yield from zip(path, (over / (over.sum() or 1)).tolist(), strict=True)

    blame = {}
    for at in slas[:MOST_SLAS]:
        total: dict[str, float] = defaultdict(float)
        for node, share in shares(problem.slas[at]):
            total[problem.graph.names[node]] += share
        first = sorted(total, key=lambda name: -total[name])[:MOST_JOBS]
        blame[at] = tuple(it for it in first if total[it] > _LEAST_SHARE * total[first[0]])
    return blame


def _path(walker: PathWalker, times: Times, sla: SlaConstraint) -> list[int]:
    """The nodes whose times decide an SLA."""
    start, end = times.start[sla.nodes], times.end[sla.nodes]
    if sla.is_alarm_of_a_job or sla.kind == "min_run":
        return [int(sla.nodes[(end - start).argmax()])]
    if sla.kind == "start_by":
        return walker.path_to(int(sla.nodes[start.argmin()]))[:-1]
    path = walker.path_to(int(sla.nodes[end.argmax()]))
    return [it for it in path if sla.kind == "end_by" or times.end[it] > start.min()]
