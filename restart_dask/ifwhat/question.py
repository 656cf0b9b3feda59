"""What is asked: a goal, the levers that options add, and how to search."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError
from restart_dask.model.options import OptionalShare, Parsed, Seconds, option_group, parsed, texts
from restart_dask.model.units import DurationLike, parse_duration, parse_fraction
from restart_dask.simulate.options import SimulationOptions

Method = Literal["auto", "apriori"]

DEFAULT_CONFIDENCE = 0.95


class Shortening(NamedTuple):
    seconds: float = 0.0
    share: float = 0.0
    """Of the span from the first start to the last end."""


def _shortening(given: DurationLike | Shortening) -> Shortening:
    if isinstance(given, Shortening):
        return given
    if isinstance(given, str) and given.strip().endswith("%"):
        return Shortening(share=parse_fraction(given))
    return Shortening(seconds=parse_duration(given))


@option_group
class Question(SimulationOptions):
    """The goal and the search.

    Parameters
    ----------
    shorten
        End this much sooner, as 1h or 20%.
    finish_by
        End by this time, as 05:30 or +8h.
    meet_slas
        Meet every SLA of jobs and processes.
    confidence
        On what share of nights each must hold. By default 95% where run times vary.
    joint
        Apply the confidence to all SLAs at once.
    typical
        Plan for the typical night instead.
    cut
        Each job with no lever of its own may be cut by this share, at cost 1.
    start_earlier
        Each root may start up to this much earlier, at cost 1.
    budget
        The most to spend.
    leave
        Jobs not to touch, as a pattern such as 'vendor_*'. Repeatable.
    method
        The exact search, or the paper's search through subsets.
    time_limit
        After this, or at Ctrl-C, the best plan so far is given with a bound.
    frontier
        Also give cost against the end, and against the chance of being on time.
    """

    shorten: Parsed[DurationLike | None, Shortening | None] = Parsed(_shortening)
    finish_by: str | None = None
    meet_slas: bool = False
    confidence: OptionalShare = Parsed(parse_fraction)
    joint: bool = False
    typical: bool = False
    cut: OptionalShare = Parsed(parse_fraction)
    start_earlier: Parsed[DurationLike | None, float | None] = Parsed(parse_duration)
    budget: Parsed[float | None, float] = Parsed(float, unset=math.inf)
    leave: Parsed[str | Sequence[str], tuple[str, ...]] = Parsed(texts, ())
    method: Method = "auto"
    time_limit: Seconds = Parsed(parse_duration, "1m")
    frontier: bool = False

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
        if self.typical and self.confidence is not None:
            raise InputError("--typical plans for one night, so it takes no --confidence")

    def deadline_on(self, day: Day) -> float | None:
        """`finish_by` in seconds since the opening."""
        return parsed("finish_by", day.seconds, self.finish_by)

    def shortened(self, first_start: float, end: float) -> float:
        """The deadline that `shorten` sets for a batch with this span."""
        seconds, share = self.shorten or Shortening()
        return end - seconds - share * (end - first_start)
