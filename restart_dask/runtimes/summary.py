"""A job's profile in the terms that people use: seconds, factors and dates."""

import datetime as dt
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from restart_dask.model.clock import EPOCH
from restart_dask.model.graph import Flags
from restart_dask.runtimes.profiles import Profiles
from restart_dask.runtimes.responses import Response
from restart_dask.runtimes.seasonality import MONTH_TURNS

MONTH = 30
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


class Change(NamedTuple):
    date: dt.date
    """Of the first run at the new level."""
    factor: float


class Outlier(NamedTuple):
    date: dt.date
    runtime: float
    expected: float


class Pattern(NamedTuple):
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
    month_end: Pattern | None = None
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
                "change_points": [change.date.isoformat() for change in self.changes],
                "changes": [
                    {"date": it.date.isoformat(), "factor": it.factor} for it in self.changes
                ],
                "outliers": list(dict.fromkeys(it.date.isoformat() for it in self.outliers)),
            }
        )


def summaries(fitted: Profiles, date: dt.date) -> Iterator[tuple[str, JobProfile]]:
    levels, rates, effects = fitted.level(date), fitted.failure_rate, fitted.effects
    changes = _by_job(fitted, fitted.changed, np.exp(fitted.jump))
    outliers = _by_job(fitted, fitted.outlier, fitted.tries.runtime, fitted.expected)
    for job, name in enumerate(fitted.names):
        runs, failures, kills = (
            int(it[job]) for it in (fitted.runs, fitted.failures, fitted.kills)
        )
        rate = float(rates[job]) if runs + failures + kills else None
        if not runs:
            yield name, JobProfile(failures=failures, kills=kills, failure_rate=rate)
            continue
        weekdays = zip(WEEKDAYS, effects.weekdays[job].tolist(), strict=True)
        turn = Pattern(MONTH_TURNS[effects.turn[job]].name, math.exp(effects.turn_effect[job]))
        profile = JobProfile(
            runs=runs,
            failures=failures,
            kills=kills,
            failure_rate=rate,
            median=float(fitted.median[job]),
            level=float(levels[job]),
            spread=round(float(fitted.spread[job]), 6) if runs > 1 else None,
            trend=MONTH * float(fitted.slope[job]),
            since=EPOCH + dt.timedelta(int(fitted.since[job])),
            weekdays={day: math.exp(effect) for day, effect in weekdays if effect},
            month_end=turn if effects.turn[job] >= 0 else None,
            changes=tuple(Change(*row) for row in changes[job]),
            outliers=tuple(Outlier(*row) for row in outliers[job]),
            workload=_exponent(fitted.workload_response, job),
            cpus=_exponent(fitted.cpus_response, job),
        )
        yield name, profile


def _by_job(fitted: Profiles, rows: Flags, *columns: Any) -> list[list[Any]]:
    """For each job, the date and the values of each of its tries among `rows`."""
    found: list[list[Any]] = [[] for _ in fitted.names]
    values = (column[rows].tolist() for column in (fitted.tries.job, fitted.tries.date, *columns))
    for job, *row in zip(*values, strict=True):
        found[job].append(row)
    return found


def _exponent(response: Response, job: int) -> Exponent | None:
    known = response.known[job]
    return Exponent(float(response.exponent[job]), float(response.error[job])) if known else None
