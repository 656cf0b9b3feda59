from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from restart_dask.cli.options import DEFAULTS, SharedFlags

NO_PLAN = 1


@Parameter(name="*", group=Group("The goal", sort_key=0.1))
@dataclass(frozen=True, kw_only=True)
class GoalFlags:
    shorten: str | None = None
    """End this much sooner, as 1h or 20%."""
    finish_by: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """End by this time, as 05:30 or +8h."""
    meet_slas: bool = False
    """Meet every SLA of jobs and processes."""
    confidence: str | None = None
    """On what share of nights each must hold. By default 95% where run times vary."""
    joint: bool = False
    """Apply the confidence to all SLAs at once."""
    typical: bool = False
    """Plan for the typical night instead."""


@Parameter(name="*", group=Group("What may change", sort_key=0.2))
@dataclass(frozen=True, kw_only=True)
class LeverFlags:
    cut: str | None = None
    """Each job with no lever of its own may be cut by this share, at cost 1."""
    start_earlier: str | None = None
    """Each root may start up to this much earlier, at cost 1."""
    budget: float | None = None
    """The most to spend."""
    leave: tuple[str, ...] = ()
    """Jobs not to touch, as a pattern such as 'vendor_*'. Repeatable."""


@Parameter(name="*", group=Group("Which night", sort_key=0.3))
@dataclass(frozen=True, kw_only=True)
class NightFlags:
    scenario: Annotated[tuple[str, ...], Parameter(name="--with")] = ()
    """Ask it of the batch with this overlay. Repeatable."""
    workload: float | None = None
    """Ask it of this many times the workload."""
    as_of: str | None = None
    """What can still be done at this time tonight, given what has happened?"""
    replay: bool = False
    """Use the run times that were recorded on --date."""


@Parameter(name="*", group=Group("The search", sort_key=0.4))
@dataclass(frozen=True, kw_only=True)
class SearchFlags:
    method: Literal["auto", "apriori"] = "auto"
    """The exact search, or the paper's search through subsets."""
    time_limit: str = "1m"
    """After this, or at Ctrl-C, the best plan so far is given with a bound."""
    frontier: bool = False
    """Also give cost against the end, and against the chance of being on time."""
    save_plan: Path | None = None
    """Write an overlay that applies the plan."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Flags:
    goal: GoalFlags = GoalFlags()
    levers: LeverFlags = LeverFlags()
    night: NightFlags = NightFlags()
    search: SearchFlags = SearchFlags()


NO_FLAGS = Flags()


def command(batch: list[str], /, *, flags: Flags = NO_FLAGS, shared: SharedFlags = DEFAULTS) -> int:
    """What is the cheapest set of changes that reaches a goal?

    Parameters
    ----------
    batch
        Files in any readable format, such as a batch and its prices. Later ones overlay earlier.
    """
    from restart_dask.api.if_what import if_what
    from restart_dask.cli.output import show
    from restart_dask.views.terminal.progress import announce, showing_progress

    given = {key: value for group in asdict(flags).values() for key, value in group.items()}
    with showing_progress() as progress:
        answer = if_what(
            batch,
            progress=progress,
            announce=announce,
            **given,
            **asdict(shared.simulation),
            **shared.options(),
        )
    show(answer, shared.output)
    return 0 if answer.reached else NO_PLAN
