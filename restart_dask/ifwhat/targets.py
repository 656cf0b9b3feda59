"""What a plan has to meet, and whether it does so on enough nights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats, Graph
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import NEVER, UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint

Targets = Sequence[SlaConstraint]

SAMPLING_ERRORS = 3.0
"""Standard errors beyond which a difference is taken to be sure."""


class ForecastEnd(SlaConstraint):
    """A deadline for the end that `forecast` gives, which leaves out the nights that never end."""


def ending_by(
    graph: Graph, deadline: float, kind: type[SlaConstraint] = ForecastEnd
) -> SlaConstraint:
    """A deadline for the batch is an SLA of a process that has every job and no name."""
    return kind("process", "", "end_by", deadline, graph.job_nodes, None)


def moved_to(problem: Problem, targets: Targets) -> list[SlaConstraint]:
    """The same targets in the problem of a changed batch, whose nodes may differ."""
    slas = {sla[:4]: sla for sla in problem.slas}

    def moved(target: SlaConstraint) -> SlaConstraint:
        nodes = problem.instances.nodes_of(target.name) if target.name else problem.graph.job_nodes
        return target._replace(nodes=nodes)

    return [slas.get(target[:4]) or moved(target) for target in targets]


def is_deadline(target: SlaConstraint) -> bool:
    """Whether a target only asks for something to happen soon enough, so that faster is safer."""
    return target.kind in ("start_by", "end_by")


def limits_a_span(target: SlaConstraint) -> bool:
    """Whether it is an alarm on the time from the first start of some jobs to their last end."""
    return not is_deadline(target) and not target.is_alarm_of_a_job and len(target.nodes) > 1


def lateness(targets: Targets, times: Times) -> Floats:
    """Seconds by which each target is missed, as ``[target, lane]``; NaN where none counts."""
    late = np.empty((len(targets), times.end.shape[1]))
    for row, target in zip(late, targets, strict=True):
        if not len(target.nodes):
            row[:] = -target.limit
        elif target.kind == "end_by" and target.optional is None:
            row[:] = times.end[target.nodes].max(axis=0) - target.limit
        else:
            row[:] = target.late_by(times)
        if isinstance(target, ForecastEnd):
            row[row >= UNFINISHED] = np.nan
    return late


def standard_error(share: float, nights: int) -> float:
    return math.sqrt(share * (1 - share) / nights)


@dataclass(frozen=True, eq=False)
class Score:
    """How a plan does on some nights. A *row* is a target, or all of them if they are `joint`."""

    late: Floats
    """As `lateness` gives it."""
    risk: float | Floats
    """The share of nights that may be missed: the same for all rows, or one for each."""
    joint: bool

    @property
    def nights(self) -> int:
        return int(self.late.shape[1])

    @cached_property
    def rows(self) -> Floats:
        return (
            np.fmax.reduce(self.late, keepdims=True, initial=-np.inf) if self.joint else self.late
        )

    @cached_property
    def missed(self) -> Flags:
        return self.rows > ON_TIME_WITHIN

    @cached_property
    def allowed(self) -> NDArray[np.int64]:
        """How many nights each row may miss."""
        return self._allowed(self.rows)

    @cached_property
    def failing(self) -> Flags:
        return np.asarray(
            (self.missed.sum(axis=1) > self.allowed) | ~self._counted(self.rows).any(1)
        )

    @property
    def met(self) -> bool:
        return not self.failing.any()

    @property
    def chances(self) -> Floats:
        """For each target, the share of nights on which it is met."""
        return self._share_met(self.late)

    @cached_property
    def row_chances(self) -> Floats:
        return self._share_met(self.rows)

    @property
    def chance(self) -> float:
        return float(self.row_chances.min(initial=1))

    @property
    def late_by(self) -> Floats:
        """For each target, its lateness on the worst night that is not excused."""
        return self._at_the_limit(self.late)

    @cached_property
    def row_late_by(self) -> Floats:
        return self._at_the_limit(self.rows)

    @property
    def worst(self) -> float:
        return float(self.row_late_by.max(initial=-np.inf))

    @staticmethod
    def _counted(late: Floats) -> Flags:
        return ~np.isnan(late)

    def _allowed(self, late: Floats) -> NDArray[np.int64]:
        return np.asarray(self._counted(late).sum(axis=1) * self.risk + 1e-9, np.int64)

    def _share_met(self, late: Floats) -> Floats:
        nights = np.maximum(self._counted(late).sum(axis=1), 1)
        return np.asarray((late <= ON_TIME_WITHIN).sum(axis=1) / nights)

    def _at_the_limit(self, late: Floats) -> Floats:
        place = np.maximum(self._counted(late).sum(axis=1) - 1 - self._allowed(late), 0)
        found: Floats = np.sort(late, axis=1)[np.arange(len(late)), place]
        return np.where(np.isnan(found), NEVER, found)
