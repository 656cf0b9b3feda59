"""Whether targets are met on enough nights, and by how much they are not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint

HOPELESS = 1e7
"""Seconds. A night on which a job fails for good counts as no later than this."""

Misses = int | NDArray[np.int64]
"""On how many nights a target may be missed: the same for all, or a number for each."""


def misses_allowed(nights: int, confidence: float, errors: float = 0.0) -> int:
    """At a confidence, give or take so many standard errors."""
    error = math.sqrt(nights * confidence * (1 - confidence))
    return min(nights - 1, max(0, math.floor(nights * (1 - confidence) + errors * error + 1e-9)))


def lateness(targets: Sequence[SlaConstraint], times: Times) -> Floats:
    """Seconds by which each target is missed, as ``[target, lane]``."""
    late = np.empty((len(targets), times.end.shape[1]))
    for row, target in enumerate(targets):
        if not len(target.nodes):
            late[row] = -target.limit
        elif target.kind == "end_by":
            late[row] = times.end[target.nodes].max(axis=0) - target.limit
        else:
            late[row] = target.late_by(times)
    return late


@dataclass(frozen=True, eq=False)
class Score:
    late: Floats
    """As `lateness` gives it."""
    misses: Misses
    joint: bool
    """Whether a night is missed by all targets if it is by one."""

    @cached_property
    def judged(self) -> Floats:
        """As `late`, but with one row for all targets if they are `joint`."""
        return self.late.max(axis=0, keepdims=True, initial=-np.inf) if self.joint else self.late

    @cached_property
    def missed(self) -> Flags:
        return self.judged > ON_TIME_WITHIN

    @cached_property
    def spare(self) -> NDArray[np.int64]:
        """How many more nights each row could miss. It is negative where too many are."""
        return np.asarray(self.misses - self.missed.sum(axis=1))

    @property
    def met(self) -> bool:
        return bool((self.spare >= 0).all())

    @property
    def chances(self) -> Floats:
        return np.asarray((self.late <= ON_TIME_WITHIN).mean(axis=1))

    @property
    def chance(self) -> float:
        """The share of nights on which the worst row is met."""
        return float((~self.missed).mean(axis=1).min(initial=1))

    @property
    def late_by(self) -> Floats:
        """For each target, its lateness on the worst night that is not excused."""
        return self._at_the_limit(self.late)

    @property
    def worst(self) -> float:
        return float(self._at_the_limit(self.judged).max(initial=-np.inf))

    @property
    def counts(self) -> Flags:
        """The misses that are left once the worst nights are excused."""
        return self.missed & (self.judged <= self._at_the_limit(self.judged)[:, None])

    @cached_property
    def shortfall(self) -> float:
        """The seconds of lateness that are left once the worst nights are excused."""
        ordered = np.sort(self.judged, axis=1)[:, ::-1]
        counts = np.arange(ordered.shape[1]) >= np.reshape(self.misses, (-1, 1))
        return float(np.minimum(ordered[counts & (ordered > ON_TIME_WITHIN)], HOPELESS).sum())

    def _at_the_limit(self, late: Floats) -> Floats:
        place = np.maximum(late.shape[1] - 1 - self.misses, 0)
        return np.asarray(np.sort(late, axis=1)[np.arange(len(late)), place])
