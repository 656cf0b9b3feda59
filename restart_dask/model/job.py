"""A job, with its run time and its service levels."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from restart_dask.model.calendars import Calendar
from restart_dask.model.dependencies import Dependency
from restart_dask.model.errors import InputError
from restart_dask.model.levers import MOST_RESTARTS, JobLevers
from restart_dask.model.part import Count, Duration, Fraction, Name, Part, Positive, Several, Time

SlaKind = Literal["start_by", "end_by", "max_run", "min_run"]

ROUNDING = 0.005
"""By how much the chances of a choice's sides may miss a sum of 1, and still count as whole."""


class Sla(Part):
    """Deadlines for the start and the end, and alarms on the run time."""

    start_by: Time | None = None
    end_by: Time | None = None
    max_run: Duration | None = None
    min_run: Duration | None = None


class DistributionSpec(BaseModel):
    """A continuous distribution of `scipy.stats` in seconds, with its shape parameters."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, defer_build=True)
    __pydantic_extra__: dict[str, float] = Field(init=False)

    dist: Name
    loc: Duration | None = None
    scale: Duration | None = None

    @property
    def parameters(self) -> dict[str, float]:
        return self.model_dump(exclude={"dist"}, exclude_none=True)


class Repeat(Part):
    """How a job runs again in the same night. Its `start` is that of the first run."""

    at: Several[Time] = ()
    """The start time of each further run."""
    every: Duration | None = None
    """Instead of `at`: the pause between the end of one run and the start of the next."""
    until: Time | None = None
    """With `every`: no run starts later."""
    with_predecessors: bool = False
    """Instead of either: once for each run of what the job waits for."""
    overlap: bool = False
    """Whether a run may start before the one before it has ended."""
    max_runs: Count | None = None
    """With `overlap`: run k waits for the end of run k - `max_runs`."""
    after: Several[Name] = ()
    """Other jobs that belong to a run, such as the last of a box. Their end is the run's end."""

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if bool(self.at) + (self.every is not None) + self.with_predecessors != 1:
            raise InputError("`repeat` needs exactly one of at, every, with_predecessors")
        if (self.every is None) != (self.until is None):
            raise InputError("`every` and `until` go together")
        if self.overlap and self.every is not None:
            raise InputError("`every` is the pause after a run, so runs cannot `overlap`")
        return self


class Branch(Part):
    """One side of a choice that is made anew each night. On other nights its jobs are skipped."""

    of: Name
    """The choice. Of the sides that name the same one, at most one is taken."""
    side: Name
    chance: Fraction


def _shape(written: object) -> str:
    return "<mapping>" if isinstance(written, dict | BaseModel) else "<plain>"


RunTime = Annotated[
    Annotated[Duration, Tag("<plain>")] | Annotated[DistributionSpec, Tag("<mapping>")],
    Discriminator(_shape),
]
Days = Annotated[
    Annotated[Name, Tag("<plain>")] | Annotated[Calendar, Tag("<mapping>")], Discriminator(_shape)
]
"""A calendar, the name of one, or cron's three day fields."""

RestartAfter = Annotated[
    Annotated[Literal["auto"], Tag("<auto>")]
    | Annotated[Several[Duration], Field(max_length=MOST_RESTARTS), Tag("<limits>")],
    Discriminator(lambda written: "<auto>" if written == "auto" else "<limits>"),
]
Priority = Annotated[int, Field(ge=1)]


class Job(Part):
    """One job of a batch. `docs/batch-file.md` explains each key.

    >>> Job(runtime="45m", after=["extract"]).runtime
    2700.0
    """

    after: Several[Dependency] = ()
    runtime: RunTime | None = None
    """Used where history has none. Missing means unknown, never zero."""
    set_runtime: Duration | None = None
    """Replaces the median, even history's, and keeps the relative spread."""
    workload: Positive = 1.0
    cpus: Positive | None = None
    scale: Annotated[float, Field(ge=0, le=1e9)] = 1.0
    """Applied after the three keys above, and before a lever."""
    start: Time | None = None
    days: Days | None = None
    external: bool = False
    """Only waits for an input, so it is never sped up or restarted."""
    process: Name | None = None
    host: Name | None = None
    pools: dict[Name, Positive] | None = None
    """The slots that it holds of `hosts`. Of its own `host` it holds one, unless given here."""
    queue_priority: float = 0.0
    """Of the jobs that wait for a slot, the highest goes first."""
    repeat: Repeat | None = None
    copies: Count = 1
    """How many run side by side, each with the job's run time and needs."""
    copy_chances: Several[Fraction] = ()
    """Where their number varies: the chance that each of the last copies runs. One runs only
    with those that are likelier. On a `branch`, all run."""
    branch: Branch | None = None
    hold: bool = False
    """It does not start until an operator releases it."""
    priority: Priority | None = None
    sla: Sla | None = None
    command: str | None = None
    env: dict[Name, str] | None = None
    user: Name | None = None
    """The account under which the command must run."""
    success_codes: Several[int] = (0,)
    unsupported: Several[str] = ()
    """The source's gates and settings that `run` cannot honour, and so refuses."""
    restartable: bool = False
    fresh_tries: bool = False
    """The user vouches that a new try is a fresh draw of the run time."""
    restart_after: RestartAfter = ()
    retries: Annotated[int, Field(ge=0, le=MOST_RESTARTS)] = 0
    retry_delay: Duration = 0.0
    timeout: Duration | None = None
    """The scheduler kills a try that lasts this long, which counts as a failure."""
    retry_timeouts: bool = True
    """Whether `retries` also follow a kill at the `timeout`."""
    levers: JobLevers | None = None
    """Where missing, the batch's `prices` apply. An empty list keeps them off the job."""

    @property
    def needs(self) -> dict[str, float]:
        """The slots that it holds of each host. An external job holds only its `pools`."""
        own = {self.host: 1.0} if self.host and not self.external else {}
        return own | self.pools if self.pools else own
