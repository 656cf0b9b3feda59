"""A network as a mixed-integer programme, for HiGHS.

Each mode but an arc's slowest is a binary variable, and each event has a time between its soonest
and its latest. HiGHS works to tolerances, so its plan is checked in exact arithmetic; one that is
late by a hair is cut off, and the search goes on.
"""

import highspy
import numpy as np
from numpy.typing import ArrayLike

from restart_dask.ifwhat.exact.network import PRIVATE, Network, Solution
from restart_dask.ifwhat.exact.passes import earliest, witness
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.model.graph import Floats, Indices

SETTINGS: dict[str, bool | int | float] = {
    "output_flag": False,
    "mip_rel_gap": 0.0,
    # The start is at or near the optimum, so the time goes into the proof and not into finding it.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_pscost_minreliable": 0,
}


def solve_with_highs(network: Network, start: Indices, watch: TimeLimit) -> Solution:
    """Improve on `start`, a mode for each arc that is on time, until that is proven impossible."""
    programme = _Programme(network)
    programme.highs.cbMipInterrupt += lambda event: event.interrupt(watch.expired)
    best = network.solution(start, 0.0)
    while not watch.expired:
        mode, bound = programme.solve(start, watch.seconds_left)
        length = network.modes.length[mode]
        time = earliest(network.arcs, length)
        if time[-1] <= 0:
            return best.or_better(network.solution(mode, bound))
        best = best.or_better(network.solution(start, bound))
        programme.require_faster(witness(network.arcs, network.into, length, time), mode)
    return best


class _Programme:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.highs = highspy.Highs()
        for name, value in SETTINGS.items():
            self.highs.setOptionValue(name, value)
        modes, slowest = network.modes, network.first[:-1]
        self.faster = np.setdiff1d(np.arange(len(modes.arc)), slowest)
        self.arc = modes.arc[self.faster]
        self.saving = network.slowest[self.arc] - modes.length[self.faster]
        self.base_cost = float(modes.cost[slowest].sum())
        extra = modes.cost[self.faster] - modes.cost[slowest][self.arc]
        dearest = max(extra.max(initial=0), *network.shared_cost.values(), 1e-300)
        self.cost_unit = max(network.cost_step or dearest * 1e-6, dearest * 1e-9)
        self.take = self._binaries(extra)
        self._one_mode_for_each_arc()
        self._shared_options_are_paid_once()
        self._events_follow_their_arcs()

    def _one_mode_for_each_arc(self) -> None:
        several = np.bincount(self.arc)[self.arc] > 1
        arcs, row = np.unique(self.arc[several], return_inverse=True)
        self._at_least(np.full(len(arcs), -1.0), (row, self.take[several], -1.0))

    def _shared_options_are_paid_once(self) -> None:
        shared = self.network.modes.shared[self.faster]
        needs = shared != PRIVATE
        options, option = np.unique(shared[needs], return_inverse=True)
        buy = self._binaries(np.array([self.network.shared_cost[each] for each in options]))
        uses, row = np.unique(np.stack((self.arc[needs], option)), axis=1, return_inverse=True)
        each_use = np.arange(uses.shape[1])
        self._at_least(
            np.zeros(len(each_use)), (each_use, buy[uses[1]], 1.0), (row, self.take[needs], -1.0)
        )

    def _events_follow_their_arcs(self) -> None:
        """An event that takes its first arc chooses one to follow; the others are slackened."""
        network, (tail, head, _) = self.network, self.network.arcs
        most = np.minimum(network.latest, -network.least_to_go)
        least = np.minimum(most, np.maximum(network.soonest, -network.most_to_go))
        least[0] = most[0] = 0.0
        # Each event's variable is its delay beyond `least`, in a unit that keeps numbers near 1.
        overrun = least[tail] + network.slowest - least[head]
        worst = np.maximum(overrun + (most - least)[tail], 0.0)
        unit = max(float(worst.max()), 1e-300) / 64
        delay = self._columns(np.zeros(len(most)), (most - least) / unit)
        optional = np.flatnonzero(network.into_first)
        follow = self._binaries(np.zeros(len(optional)))
        each = np.arange(len(network))
        self._at_least(
            (overrun - worst * network.into_first) / unit,
            (each, delay[head], 1.0),
            (each, delay[tail], -1.0),
            (self.arc, self.take, np.minimum(self.saving, worst[self.arc]) / unit),
            (optional, follow, -worst[optional] / unit),
        )
        events, row = np.unique(head[optional], return_inverse=True)
        self._at_least(np.ones(len(events)), (row, follow, 1.0))

    def require_faster(self, arcs: Indices, mode: Indices) -> None:
        """One of these arcs must be shorter than in `mode`."""
        length = self.network.modes.length
        shorter = np.isin(self.arc, arcs) & (length[self.faster] < length[mode[self.arc]])
        self._at_least(np.ones(1), (0, self.take[shorter], 1.0))

    def solve(self, start: Indices, seconds: float) -> tuple[Indices, float]:
        """The best mode found for each arc, and a bound on the cost."""
        taken = (start[self.arc] == self.faster).astype(np.float64)
        self.highs.setSolution(len(self.take), self.take, taken)
        self.highs.setOptionValue("time_limit", seconds)
        self.highs.run()
        found = self.highs.getInfo()
        if found.primal_solution_status != highspy.kSolutionStatusFeasible:
            return start, 0.0
        chosen = np.array(self.highs.getSolution().col_value)[self.take] > 0.5
        mode = self.network.first[:-1].copy()
        mode[self.arc[chosen]] = self.faster[chosen]
        if self.highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            return mode, self.network.solution(mode, 0.0).cost
        return mode, self.base_cost + max(0.0, found.mip_dual_bound - 1e-4) * self.cost_unit

    def _columns(self, cost: Floats, upper: Floats) -> Indices:
        first, none = self.highs.getNumCol(), np.zeros(0, np.int32)
        lower = np.zeros(len(cost))
        self.highs.addCols(len(cost), cost / self.cost_unit, lower, upper, 0, none, none, lower[:0])
        return np.arange(first, first + len(cost), dtype=np.int32)

    def _binaries(self, cost: Floats) -> Indices:
        columns = self._columns(cost, np.ones(len(cost)))
        self.highs.changeColsIntegrality(len(cost), columns, np.ones(len(cost), np.uint8))
        return columns

    def _at_least(self, lower: Floats, *terms: tuple[ArrayLike, ArrayLike, ArrayLike]) -> None:
        """Add a row for each of `lower`. Each term gives rows, columns and coefficients."""
        spread = [np.broadcast_arrays(*term) for term in terms]
        row, column, value = (np.concatenate(part) for part in zip(*spread, strict=True))
        order = np.argsort(row, kind="stable")
        starts = np.searchsorted(row[order], np.arange(len(lower))).astype(np.int32)
        upper = np.full(len(lower), np.inf)
        self.highs.addRows(
            len(lower), lower, upper, len(row), starts, column[order].astype(np.int32), value[order]
        )
