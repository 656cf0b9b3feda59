"""What is asked: a goal, the levers that options add, and how to search."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from restart_dask.model.errors import InputError
from restart_dask.model.graph import Graph
from restart_dask.model.levers import Lever
from restart_dask.schedule.slas import SlaConstraint

Method = Literal["auto", "apriori"]

DEFAULT_CONFIDENCE = 0.95
DEFAULT_TIME_LIMIT = 60.0


class Shortening(NamedTuple):
    seconds: float = 0.0
    share: float = 0.0
    """Of the span from the first start to the last end."""


@dataclass(frozen=True, kw_only=True)
class Question:
    shorten: Shortening | None = None
    finish_by: float | None = None
    meet_slas: bool = False
    cut: Lever | None = None
    """Offered to each job that has no lever of its own."""
    start_earlier: Lever | None = None
    """Offered to each root."""
    budget: float = math.inf
    leave: tuple[str, ...] = ()
    confidence: float | None = DEFAULT_CONFIDENCE
    """Where run times vary. None plans for the typical night."""
    joint: bool = False
    method: Method = "auto"
    time_limit: float = DEFAULT_TIME_LIMIT
    frontier: bool = False
    nights: int = 10_000
    seed: int = 0

    def __post_init__(self) -> None:
        if self.shorten is None and self.finish_by is None and not self.meet_slas:
            raise InputError("name a goal: --shorten 1h, --finish-by 06:00 or --meet-slas")
        if self.shorten is not None and self.finish_by is not None:
            raise InputError("--shorten and --finish-by each set the deadline: give only one")
        if not self.budget >= 0:
            raise InputError(f"--budget: a cost cannot be {self.budget:g}")
        if self.confidence is not None and not 0 < self.confidence < 1:
            raise InputError("--confidence: no simulation can show 0% or 100%: give one between")
        if self.method not in ("auto", "apriori"):
            raise InputError(f"--method: choose auto or apriori, not '{self.method}'")
        if self.nights < 1:
            raise InputError("--nights: at least one night must be simulated")

    def deadline(self, first_start: float, end: float) -> float | None:
        if self.shorten is None:
            return self.finish_by
        return end - self.shorten.seconds - self.shorten.share * (end - first_start)


def ending_by(graph: Graph, deadline: float) -> SlaConstraint:
    """A deadline for the batch is an SLA of a process that has every job and no name."""
    return SlaConstraint("process", "", "end_by", deadline, graph.job_nodes, None)


def is_deadline(target: SlaConstraint) -> bool:
    """Whether a target only asks for something to happen soon enough, so that faster is safer."""
    return target.kind in ("start_by", "end_by")
