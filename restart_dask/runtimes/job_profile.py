"""A job's profile in the terms that people use: seconds, factors and dates."""

import datetime as dt
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MONTH = 30


class Change(NamedTuple):
    date: dt.date
    """Of the first run at the new level."""
    factor: float


class Outlier(NamedTuple):
    date: dt.date
    runtime: float
    expected: float


class CalendarEffect(NamedTuple):
    days: str
    factor: float


class Exponent(NamedTuple):
    """Run time goes as an amount to the power `exponent`."""

    exponent: float
    error: float


@dataclass(frozen=True, kw_only=True)
class JobProfile:
    """What is normal for one job. What history cannot tell is None."""

    runs: int = 0
    failures: int = 0
    kills: int = 0
    failure_rate: float | None = None
    median: float | None = None
    """Of all its completed runs."""
    level: float | None = None
    """The median to expect on the date asked about."""
    spread: float | None = None
    """A robust standard deviation of what the profile leaves unexplained, as a share."""
    trend: float = 0.0
    """Growth in 30 days, as a share."""
    since: dt.date | None = None
    """The first run on which the present level and trend rest."""
    weekdays: dict[str, float] = field(default_factory=dict)
    """Factors, for the days that differ from the others."""
    month_end: CalendarEffect | None = None
    peaks: tuple[CalendarEffect, ...] = ()
    """All other patterns, such as a day of the month or every other week."""
    changes: tuple[Change, ...] = ()
    outliers: tuple[Outlier, ...] = ()
    workload: Exponent | None = None
    cpus: Exponent | None = None

    def to_json(self) -> dict[str, Any]:
        parts = {"month_end": self.month_end, "workload": self.workload, "cpus": self.cpus}
        return (
            vars(self)
            | {key: part and part._asdict() for key, part in parts.items()}
            | {
                "since": self.since and self.since.isoformat(),
                "peaks": [peak._asdict() for peak in self.peaks],
                "change_points": [change.date.isoformat() for change in self.changes],
                "changes": [
                    {"date": it.date.isoformat(), "factor": it.factor} for it in self.changes
                ],
                "outliers": list(dict.fromkeys(it.date.isoformat() for it in self.outliers)),
            }
        )
