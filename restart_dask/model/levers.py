"""Changes that can be bought, and what they cost."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from restart_dask.model.errors import InputError
from restart_dask.model.part import Count, Duration, Fraction, Name, Part, Positive, Several

SlotOrder = Literal["file", "ready", "critical"]

MOST_RESTARTS = 1000


class Lever(Part):
    """One change to a job or a host, at a price.

    >>> Lever(cut="50%", cost=12000).to_json()
    {'cut': 0.5, 'cost': 12000.0}
    """

    cut: Fraction | None = None
    """Shorten the run time by this share."""
    runtime: Duration | None = None
    """Replace the median run time."""
    cpus: Positive | None = None
    restarts: Annotated[int, Field(ge=1, le=MOST_RESTARTS)] | None = None
    """Give the job the best policy with up to this many restarts."""
    restart_now: Literal[True] | None = None
    """With ``--as-of``: kill the try that is running, and start another."""
    start_earlier: Duration | None = None
    """Move the start time forward by up to this much."""
    drop: Name | None = None
    """Stop waiting for this job."""
    slots: Count | None = None
    order: SlotOrder | None = None
    cost: Annotated[float, Field(ge=0, le=1e15)]

    @model_validator(mode="after")
    def _makes_one_change(self) -> Self:
        if len(self._changes()) != 1:
            kinds = ", ".join(key for key in type(self).model_fields if key != "cost")
            raise InputError(f"a lever has a cost and exactly one of {kinds}")
        return self

    def _changes(self) -> list[str]:
        written = self.model_fields_set
        return [key for key in written if key != "cost" and getattr(self, key) is not None]

    @property
    def kind(self) -> str:
        """The key that says what changes, such as ``"cut"``."""
        return self._changes()[0]

    def to_json(self) -> dict[str, Any]:
        return {self.kind: getattr(self, self.kind), "cost": self.cost}


def _for_a_job(lever: Lever) -> Lever:
    if lever.slots is not None or lever.order is not None:
        raise InputError(f"`{lever.kind}` is a lever of a host, not of a job")
    return lever


def _for_a_host(lever: Lever) -> Lever:
    if lever.kind not in {"slots", "cpus", "order"}:
        fix = "to offer it to all jobs of a host, use `prices`"
        raise InputError(f"`{lever.kind}` is a lever of a job; {fix}")
    return lever


JobLevers = Several[Annotated[Lever, AfterValidator(_for_a_job)]]
HostLevers = Several[Annotated[Lever, AfterValidator(_for_a_host)]]


class Price(Part):
    """Levers offered to each job that matches and has no `levers` of its own."""

    jobs: str = "*"
    """A name pattern with ``*`` and ``?``."""
    process: Name | None = None
    host: Name | None = None
    levers: JobLevers

    @property
    def selector(self) -> tuple[str, str | None, str | None]:
        return self.jobs, self.process, self.host

    def applies_at(self, process: str | None, host: str | None) -> bool:
        return self.process in (None, process) and self.host in (None, host)

    def covers(self, name: str, process: str | None, host: str | None) -> bool:
        return self.applies_at(process, host) and name_matches(name, self.jobs)


def name_matches(name: str, pattern: str) -> bool:
    """Shell-style matching, in which a name such as ``load[eu]`` also matches itself."""
    return pattern in ("*", name) or fnmatchcase(name, pattern)
