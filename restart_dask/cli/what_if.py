from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from restart_dask.cli.forecast import AT_RISK, TONIGHT, NightFlags
from restart_dask.cli.options import DEFAULTS, SharedFlags, pairs
from restart_dask.model.errors import InputError

_EXAMPLES = {
    "add": "audit=20m",
    "runtime": "price=40m",
    "scale": "price=1.5",
    "cpus": "price=16",
    "start": "extract=19:00",
    "slots": "db1=8",
}


@Parameter(name="*", group=Group("The change (JOB may be a pattern or a process)", sort_key=-1))
@dataclass(frozen=True, kw_only=True)
class ChangeFlags:
    scenario: Annotated[tuple[str, ...], Parameter(name="--with")] = ()
    """An overlay. Repeatable, as are all of these."""
    runtime: tuple[str, ...] = ()
    """JOB=DURATION: a new median run time."""
    scale: tuple[str, ...] = ()
    """JOB=FACTOR: multiply the run time."""
    workload: tuple[str, ...] = ()
    """FACTOR, or JOB=FACTOR: more or less work."""
    cpus: tuple[str, ...] = ()
    """JOB=N or HOST=N."""
    start: tuple[str, ...] = ()
    """JOB=TIME: a new start time."""
    add: tuple[str, ...] = ()
    """JOB=DURATION: a new job."""
    remove: tuple[str, ...] = ()
    """JOB: its successors then wait for its predecessors."""
    add_dependency: tuple[str, ...] = ()
    """JOB=OTHER: the job also waits for the other."""
    drop_dependency: tuple[str, ...] = ()
    """JOB=OTHER: the job no longer waits for the other."""
    slots: tuple[str, ...] = ()
    """HOST=N: how many jobs run on it at once."""
    outage: tuple[str, ...] = ()
    """HOST=FROM..UNTIL, such as db1=23:00..01:00."""

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            key: pairs(key, getattr(self, key), example) for key, example in _EXAMPLES.items()
        }
        workloads = tuple(it if "=" in it else f"*={it}" for it in self.workload)
        return options | {
            "scenario": self.scenario,
            "workload": pairs("workload", workloads, "2"),
            "remove": self.remove,
            "add_dependency": _each("add-dependency", self.add_dependency, "report=audit"),
            "drop_dependency": _each("drop-dependency", self.drop_dependency, "report=audit"),
            "outage": [_outage(*it) for it in _each("outage", self.outage, "db1=23:00..01:00")],
        }


def _each(option: str, given: tuple[str, ...], example: str) -> list[tuple[str, str]]:
    """Pairs whose names may repeat."""
    return [pair for one in given for pair in pairs(option, (one,), example).items()]


def _outage(host: str, span: str) -> tuple[str, str, str]:
    times = span.split(".." if ".." in span else "-")
    if len(times) != 2:
        raise InputError(f"--outage: expected two times like 23:00..01:00, but found '{span}'")
    return host, times[0], times[1]


NO_CHANGE = ChangeFlags()


def command(
    batch: list[str],
    /,
    *,
    change: ChangeFlags = NO_CHANGE,
    night: NightFlags = TONIGHT,
    shared: SharedFlags = DEFAULTS,
) -> int:
    """What does this change do?

    Parameters
    ----------
    batch
        Files in any readable format. Later ones overlay earlier ones.
    """
    from restart_dask.api.what_if import what_if
    from restart_dask.cli.output import show

    options = change.options() | night.options() | asdict(shared.simulation) | shared.options()
    found = what_if(batch, **options)
    show(found, shared.output)
    return AT_RISK if night.check and found.after.at_risk else 0
