"""Forecasting each past night from the nights before it, beside simpler ways to do so."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from restart_dask.analysis.forecast import NIGHTS, first_nights
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Floats
from restart_dask.model.history import Status
from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.record import Record
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import NO_SLOTS
from restart_dask.simulate.simulation import CHANCES, Simulation

if TYPE_CHECKING:
    import pandas as pd

LAST = 60
FEWEST_EARLIER = 10

LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
"""The quantiles whose calibration is reported."""

METHODS = ("forecast", "critical_path", "last_60", "last_10")


class Trial(NamedTuple):
    """One night that was forecast."""

    date: dt.date
    end: float
    quantiles: dict[str, Floats]
    """By method, at `LEVELS`."""


class Marks(NamedTuple):
    coverage: float
    """The share of nights that ended within the 90% interval."""
    loss: float
    """The mean pinball loss in seconds, at 5%, 50% and 95%."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Backtest(Result):
    night: BatchDay
    trials: tuple[Trial, ...]

    def marks(self, method: str = "forecast") -> Marks:
        miss = self._misses(method)[:, [LEVELS.index(chance) for chance in CHANCES]]
        loss = np.maximum(miss * CHANCES, miss * (np.array(CHANCES) - 1))
        return Marks(float(((miss[:, 0] >= 0) & (miss[:, -1] <= 0)).mean()), float(loss.mean()))

    @property
    def calibration(self) -> dict[float, float]:
        """For each level, the share of nights that had ended by the forecast's quantile."""
        held = (self._misses("forecast") <= 0).mean(axis=0)
        return dict(zip(LEVELS, held.tolist(), strict=True))

    def _misses(self, method: str) -> Floats:
        return np.round([trial.end - trial.quantiles[method] for trial in self.trials], 3)

    def _answer(self) -> dict[str, Any]:
        return {
            "date": self.night.date.isoformat(),
            "nights": len(self.trials),
            **self.marks()._asdict(),
            "baselines": {method: self.marks(method)._asdict() for method in METHODS[1:]},
            "calibration": {str(level): held for level, held in self.calibration.items()},
            "forecasts": [
                {
                    "date": trial.date.isoformat(),
                    "end": trial.end,
                    "end_quantiles": {str(it): end for it, end in _reported(trial).items()},
                }
                for trial in self.trials
            ],
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [
            {"end": trial.end}
            | {f"p{round(100 * it)}": end for it, end in _reported(trial).items()}
            for trial in self.trials
        ]
        return pd.DataFrame(rows, pd.Index([trial.date for trial in self.trials], name="date"))


def _reported(trial: Trial) -> dict[float, float]:
    return {it: float(trial.quantiles["forecast"][LEVELS.index(it)]) for it in CHANCES}


class _Setting(NamedTuple):
    night: BatchDay
    record: Record
    ends: Floats
    """Of each recorded night, or NaN where it was not completed."""
    nights: range
    seed: int


def backtest(
    night: BatchDay,
    *,
    since: dt.date | None = None,
    last: int | None = None,
    nights: int = NIGHTS,
    seed: int = 0,
    executor: Executor | None = None,
) -> Backtest:
    """Judge the completed nights before the date: those from `since`, or else the `last` 60."""
    dates = np.unique(night.history.before(night.date).date)
    record = Record.of(night, dates)
    ends = _ends_of_completed_nights(night, record)
    chosen = np.flatnonzero(~np.isnan(ends))[FEWEST_EARLIER:]
    if since is not None:
        chosen = chosen[dates[chosen] >= np.datetime64(since)]
    chosen = chosen[-(last or (len(chosen) if since else LAST)) :]
    if not len(chosen):
        raise InputError(
            f"no night can be judged: a backtest needs a --history in which {FEWEST_EARLIER} "
            f"completed nights come before the first that is forecast, and this has "
            f"{np.count_nonzero(~np.isnan(ends))} in all before {night.date}"
        )
    trials = (executor or Executor()).map(
        _trial,
        _Setting(night, record, ends, first_nights(nights), seed),
        chosen.tolist(),
        name="backtest",
        seconds_each=0.01 + 2e-6 * len(night.history),
    )
    return Backtest(
        night=night, trials=tuple(trials), notes=night.notes + _remarks(record, ends, chosen[0])
    )


def _remarks(record: Record, ends: Floats, first: int) -> tuple[Note, ...]:
    notes = []
    if skipped := np.isnan(ends[first:]).sum():
        text = (
            f"nights on which a job failed for good or was still running are not judged: {skipped}"
        )
        notes.append(Note("skipped", text))
    if np.isnan(record.end[:, first:]).all(axis=0).any():
        text = "where the history has no end times, a night's end is replayed from its run times"
        notes.append(Note("assumed", text))
    return tuple(notes)


def _ends_of_completed_nights(night: BatchDay, record: Record) -> Floats:
    ends = np.fmax.reduce(record.end, axis=0, initial=np.nan)
    tried = np.zeros(record.end.shape, np.bool_)
    tries = night.history.before(night.date)
    tried[tries.job, np.searchsorted(record.dates, tries.date)] = True
    completed = (record.succeeded | ~tried).all(axis=0)
    for index in np.flatnonzero(np.isnan(ends) & completed).tolist():
        ends[index] = _replayed_end(_on(night, record, index))
    return np.where(completed, ends, np.nan)


def _replayed_end(night: BatchDay) -> float:
    """Earlier nights are fitted only if they must stand in for a job that has no record."""
    tonight = night.history.on(night.date)
    absent = {*tonight.job_names} - {tonight.job_names[job] for job in tonight.job.tolist()}
    history = tonight if absent.isdisjoint(night.scheduled.jobs) else night.history
    return Problem.of(replace(night, history=history, replay=True)).times().last_end


def _on(night: BatchDay, record: Record, index: int) -> BatchDay:
    """That night. A job that is yet to make its first run, and has no `runtime`, is left out."""
    known = np.isfinite(record.length[:, : index + 1]).sum(axis=1).tolist()
    unborn = {
        name: None
        for name, is_known in zip(night.history.job_names, known, strict=True)
        if not is_known
    }
    date = record.dates[index].item()
    if not unborn:
        return replace(night, date=date)
    return replace(
        night, date=date, batch=night.batch.overlaid({"jobs": unborn}), usual=night.batch
    )


def _trial(setting: _Setting, index: int) -> Trial:
    night = _on(setting.night, setting.record, index)
    # A job's very first run has no forecast of its own; it must not count as known.
    night = replace(night, default_runtime=night.default_runtime or _usual_runtime(night))
    past = RuntimeModel.of(night, setting.record)
    timeline = Problem.expecting(Medians.of(night, past))
    outcome = Simulation(timeline, setting.seed).outcome(setting.nights, Executor())
    earlier = setting.ends[:index][~np.isnan(setting.ends[:index])]
    quantiles = {
        "forecast": np.array([outcome.end_quantile(level) for level in LEVELS]),
        "critical_path": np.full(len(LEVELS), _end_on_means(timeline)),
        "last_60": np.quantile(earlier[-60:], LEVELS),
        "last_10": np.quantile(earlier[-10:], LEVELS),
    }
    return Trial(night.date, float(setting.ends[index]), quantiles)


def _usual_runtime(night: BatchDay) -> float:
    runtimes = night.history.runtime[night.history.date < np.datetime64(night.date)]
    return float(np.nanmedian(runtimes))


def _end_on_means(timeline: Problem) -> float:
    """What schedulers show: mean run times, with no lag and no queue."""
    tries = timeline.night.history.before(timeline.night.date)
    done = (tries.status == Status.SUCCESS) & ~np.isnan(tries.runtime)
    jobs, row = len(tries.job_names) + 1, timeline.outlook.row
    runs = np.bincount(tries.job[done], minlength=jobs)[row]
    total = np.bincount(tries.job[done], tries.runtime[done], jobs)[row]
    runtime = np.where(runs > 0, total / np.maximum(runs, 1), timeline.runtime)
    release = np.where(np.isnan(timeline.waits_from), timeline.release, timeline.waits_from)
    plain = replace(timeline, release=release, lag=0 * runtime, runtime=runtime, slots=NO_SLOTS)
    return plain.times().last_end
