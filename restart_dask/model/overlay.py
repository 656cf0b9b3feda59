"""A batch file, which may be partial: a scenario, a price list and a saved plan are all one."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from restart_dask.model.calendars import Calendar
from restart_dask.model.clock import parse_opening, parse_zone
from restart_dask.model.errors import InputError
from restart_dask.model.job import Days, Job, Priority, Sla
from restart_dask.model.levers import HostLevers, Price, SlotOrder
from restart_dask.model.part import Count, Name, Part, Positive, Several, Time, checked_by

_Model = TypeVar("_Model", bound=BaseModel)

FORMAT_VERSION = 1
MOST_JOBS = 500_000
"""A forecast of so many takes about 5 GB."""
DEEPEST_NESTING = 64
TOO_DEEP = f"nested deeper than the limit of {DEEPEST_NESTING} levels"


class Outage(Part):
    """Nothing starts on the host meanwhile, and a job that is cut off runs again from `end`."""

    start: Time
    end: Time


class Host(Part):
    """A machine or a pool on which jobs run."""

    slots: Count | None = None
    """How many jobs run at once. Missing means no limit."""
    cpus: Positive | None = None
    order: SlotOrder = "file"
    """Who gets a free slot: the first in the file, or the most critical."""
    down: Several[Outage] = ()
    levers: HostLevers = ()


class Process(Part):
    """A business process: it starts with its first job and ends with its last."""

    sla: Sla | None = None
    priority: Priority | None = None


def _known_version(version: int) -> int:
    if version != FORMAT_VERSION:
        raise InputError(f"this release reads format version {FORMAT_VERSION}, not {version}")
    return version


class Overlay(Part):
    """The content of one batch file. A null entry removes the earlier one of that name."""

    version: Annotated[int, AfterValidator(_known_version)] = FORMAT_VERSION
    name: str | None = None
    timezone: Annotated[str, AfterValidator(lambda name: parse_zone(name).key)] = "UTC"
    opens: Annotated[str, checked_by(parse_opening)] | None = None
    days: Days | None = None
    history: Several[Name] = ()
    """Files of past runs, relative to this file."""
    calendars: dict[Name, Calendar | None] = Field(default_factory=dict)
    hosts: dict[Name, Host | None] = Field(default_factory=dict)
    processes: dict[Name, Process | None] = Field(default_factory=dict)
    prices: Several[Price] = ()
    jobs: dict[Name, Job | None] = Field(default_factory=dict)

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """Check a document shaped like the batch file, or raise `InputError`."""
        jobs = document.get("jobs") if isinstance(document, Mapping) else None
        if isinstance(jobs, Mapping) and len(jobs) > MOST_JOBS:
            raise InputError(f"there are more than the limit of {MOST_JOBS:,}", keys=("jobs",))
        return validated(cls, document)

    def to_dict(self) -> dict[str, Any]:
        """The keys that were set, as a document that `from_dict` reads back."""
        return {"version": self.version} | self.model_dump(mode="json", exclude_unset=True)

    def as_scenario(self) -> Self:
        """In a scenario a plain `runtime` means `set_runtime`, so that it outranks history."""
        jobs = {
            name: job.model_copy(update={"set_runtime": job.runtime})
            if job and isinstance(job.runtime, float) and job.set_runtime is None
            else job
            for name, job in self.jobs.items()
        }
        return self.model_copy(update={"jobs": jobs})


_EXPECTED = {
    "model_type": "expected a mapping of keys to values",
    "dict_type": "expected a mapping of names to entries",
    "tuple_type": "expected a list",
    "missing": "this key is required",
}


def validated(model: type[_Model], document: Any) -> _Model:
    """A document as a model, or an `InputError` that gives the keys at fault."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise _first_problem(error) from None


def _first_problem(error: ValidationError) -> InputError:
    """The first thing that pydantic found wrong, in our words."""
    problem = error.errors(include_url=False)[0]
    # pydantic puts the tags of our unions into the path.
    tags = {"<job>", "<any>", "<all>", "<plain>", "<mapping>", "<auto>", "<limits>", "[key]"}
    keys = tuple(key for key in problem["loc"] if key not in tags)
    if len(keys) > DEEPEST_NESTING:
        return InputError(TOO_DEEP, keys=keys[:3])
    ours = problem.get("ctx", {}).get("error")
    if isinstance(ours, InputError):
        return InputError(ours.cause, keys=keys + ours.keys)
    cause = _EXPECTED.get(problem["type"], problem["msg"].replace("Input should", "should"))
    written = problem["input"]
    found = "" if isinstance(written, dict | list | tuple) else f", but found {written!r:.60}"
    return InputError(cause + found, keys=keys)
