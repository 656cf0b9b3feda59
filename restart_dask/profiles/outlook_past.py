"""What the nights before a date say of it, whatever scenario is then asked about."""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.model.night import Night
from restart_dask.profiles.outlook_record import Record

if TYPE_CHECKING:
    from restart_dask.profiles.profiles import Profiles

NIGHTS_KEPT = 400
"""Older nights say little of tonight's lags, or of which jobs are slow together."""

RUNS_FOR_A_MEDIAN = 30


@dataclass(frozen=True, eq=False)
class Past:
    """Its rows follow the history's `job_names`."""

    date: dt.date
    profiles: "Profiles"
    record: Record

    @classmethod
    def of(cls, night: Night, record: Record | None = None) -> "Past | None":
        """None where there is no earlier night. `record` may hold later nights too."""
        date = np.datetime64(night.date)
        if not (night.history.date < date).any():
            return None
        from restart_dask.profiles.fit import fit

        profiles = fit(night.history, night.usual or night.batch, before=night.date)
        record = record or Record.of(night, np.unique(profiles.tries.date)[-NIGHTS_KEPT:])
        earlier = int(np.searchsorted(record.dates, date))
        return cls(
            night.date, profiles, record.select(slice(max(earlier - NIGHTS_KEPT, 0), earlier))
        )

    @cached_property
    def runtime(self) -> Floats:
        return self.profiles.level(self.date)

    @cached_property
    def lag(self) -> Floats:
        return recent_median(self.record.lag)

    @cached_property
    def arrival(self) -> Floats:
        return recent_median(np.where(self.record.succeeded, self.record.end, np.nan))


def recent_median(table: Floats) -> Floats:
    """The median of each row's latest values, and NaN for a row without any."""
    known = ~np.isnan(table)
    recent = known & (np.cumsum(known[:, ::-1], axis=1)[:, ::-1] <= RUNS_FOR_A_MEDIAN)
    ordered, count = np.sort(np.where(recent, table, np.nan), axis=1), recent.sum(axis=1)
    rows = np.arange(len(table))
    return np.asarray(ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2
