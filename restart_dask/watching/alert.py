"""An alert: what is wrong, how likely, why, and what to do by when."""

import datetime as dt
from dataclasses import dataclass
from typing import Any, Literal

AlertEvent = Literal["at_risk", "blocked", "overdue", "stale", "recovered"]


@dataclass(frozen=True, kw_only=True)
class Alert:
    """The start or the end of an incident. It is about an SLA, a job, or else the source."""

    event: AlertEvent
    title: str
    cause: str
    advice: str
    time: str
    """When it was raised, in ISO 8601."""
    date: str | None = None
    """The batch day."""
    job: str | None = None
    process: str | None = None
    sla: str | None = None
    """The kind of SLA, such as ``end_by``."""
    probability: float | None = None
    """That the SLA is met if nobody acts."""
    jobs: tuple[str, ...] = ()
    """Those that `cause` names."""
    act_by: float | None = None
    """The last moment at which acting helps, in seconds since the batch day opens."""

    @property
    def text(self) -> str:
        return " ".join(filter(None, (f"{self.title}.", self.cause, self.advice)))

    def to_json(self) -> dict[str, Any]:
        """The object that ``--json`` prints, on one line."""
        unset = {key for key in ("job", "process", "sla") if getattr(self, key) is None}
        keys = {key: it for key, it in vars(self).items() if key not in unset}
        return keys | {"jobs": [*self.jobs]}


def stale_alert(fault: str, now: dt.datetime) -> Alert:
    return Alert(
        event="stale",
        title="Stale: the source",
        cause=fault,
        advice="Until that is mended, silence does not mean safe: look at the scheduler itself.",
        time=now.isoformat(timespec="seconds"),
    )
