"""Forecasting each past night from the nights before it, beside simpler ways to do so."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from restart_dask.analysis.rivals import rivals
from restart_dask.history.batch_days import is_scheduled
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.model.notes import Note
from restart_dask.model.result import Result
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.record import ABSENT, Record, nights_of
from restart_dask.runtimes.series import medians
from restart_dask.schedule.build import build_problem
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import NO_SLOTS
from restart_dask.simulate.simulation import CHANCES, Simulation

if TYPE_CHECKING:
    import pandas as pd

LAST = 60
FEWEST_EARLIER = 10
BACKTEST_NIGHTS = 2048
"""Simulated for each forecast. Their sampling error averages out over the nights judged."""

LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""The quantiles whose calibration is reported."""
REPORTED = (*CHANCES, 0.99)

METHODS = ("forecast", "conformal", "weighted", "last_60", "last_10", "critical_path")


class JudgedNight(NamedTuple):
    """One night, with what each method had forecast of it."""

    date: dt.date
    end: float
    quantiles: dict[str, Floats]
    """By method, at `LEVELS`."""
    halfway: "JudgedNight | None" = None
    """The same, halfway to the median end, if the night was still going and has start times."""


class Marks(NamedTuple):
    """How one method did. All but `loss` are shares of the nights."""

    coverage: float
    """Those that ended within the 90% interval."""
    loss: float
    """The mean pinball loss in seconds, at 5%, 50% and 95%."""
    past_p95: float
    past_p99: float

    @classmethod
    def of(cls, nights: Sequence[JudgedNight], method: str) -> "Marks":
        miss = _misses(nights, method)[:, [LEVELS.index(level) for level in REPORTED]]
        loss = np.maximum(miss[:, :3] * CHANCES, miss[:, :3] * (np.array(CHANCES) - 1))
        inside = (miss[:, 0] >= 0) & (miss[:, 2] <= 0)
        return cls(
            float(inside.mean()), float(loss.mean()), *(miss[:, 2:] > 0).mean(axis=0).tolist()
        )


def _misses(nights: Sequence[JudgedNight], method: str) -> Floats:
    return np.round([night.end - night.quantiles[method] for night in nights], 3)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Backtest(Result):
    """Past nights, each beside the forecasts that earlier nights gave."""

    day: BatchDay
    trials: tuple[JudgedNight, ...]
    durations_only: bool = False
    """Whether ends had to be worked out from run times, and so hold no queueing or lag."""

    def marks(self, method: str = "forecast") -> Marks:
        """How a method did.

        Parameters
        ----------
        method
            ``forecast``, or one of the ``baselines`` in the JSON.

        Returns
        -------
        Marks
            Its `coverage`, `loss`, `past_p95` and `past_p99`.
        """
        return Marks.of(self.trials, method)

    @property
    def halfway(self) -> list[JudgedNight]:
        """The forecasts that were made in mid-batch."""
        return [trial.halfway for trial in self.trials if trial.halfway]

    @property
    def calibration(self) -> dict[float, float]:
        """For each level, the share of nights that had ended by the forecast's quantile."""
        held = (_misses(self.trials, "forecast") <= 0).mean(axis=0)
        return dict(zip(LEVELS, held.tolist(), strict=True))

    def _answer(self) -> dict[str, Any]:
        return {
            "date": self.day.date.isoformat(),
            **_scores(self.trials),
            "durations_only": self.durations_only,
            "halfway": _scores(self.halfway) if self.halfway else None,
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
        """A row for each night, with its `end` and the forecast's quantiles."""
        import pandas as pd

        rows = [
            {"end": trial.end}
            | {f"p{round(100 * it)}": end for it, end in _reported(trial).items()}
            for trial in self.trials
        ]
        return pd.DataFrame(rows, pd.Index([trial.date for trial in self.trials], name="date"))


def _scores(nights: Sequence[JudgedNight]) -> dict[str, Any]:
    marks = {it: Marks.of(nights, it)._asdict() for it in METHODS if it in nights[0].quantiles}
    return {"nights": len(nights), **marks.pop("forecast"), "baselines": marks}


def _reported(trial: JudgedNight) -> dict[float, float]:
    return {it: float(trial.quantiles["forecast"][LEVELS.index(it)]) for it in REPORTED}


class _Past(NamedTuple):
    """What all of a backtest's tasks share."""

    day: BatchDay
    """With only the tries of the nights that are judged or replayed."""
    record: Record
    night_of_try: Indices
    first_seen: Indices
    """The night of each job's first try."""
    usual_runtime: float
    nights: range
    seed: int

    def on(self, index: int) -> BatchDay:
        """That night with its own tries alone, and without the jobs that did not yet exist."""
        day, record = self.day, self.record
        date, tries = record.dates[index].item(), day.history.select(self.night_of_try == index)
        later = record.origins[index] - day.batch.clock.day(date).opening
        tries = replace(tries, start=tries.start - later, end=tries.end - later, run=0 * tries.run)
        # A job's very first run has no forecast of its own; it must not count as known.
        default = day.default_runtime or self.usual_runtime
        day = replace(day, date=date, history=tries, default_runtime=default)
        unborn = {tries.job_names[job]: None for job in np.flatnonzero(self.first_seen > index)}
        if unborn:
            day = replace(day, batch=day.batch.overlaid({"jobs": unborn}), usual=day.batch)
        return day


def backtest(
    day: BatchDay,
    *,
    since: dt.date | None = None,
    last: int | None = None,
    nights: int = BACKTEST_NIGHTS,
    seed: int = 0,
    executor: Executor | None = None,
) -> Backtest:
    """Judge the completed nights before the date: those from `since`, or else the `last` 60."""
    record, executor = Record.of(day), executor or Executor()
    completed = np.flatnonzero(_completed(day, record))
    chosen = np.arange(FEWEST_EARLIER, len(completed))
    if since is not None:
        chosen = chosen[record.dates[completed[chosen]] >= np.datetime64(since)]
    chosen = chosen[-(last or (len(chosen) if since else LAST)) :]
    if not len(chosen):
        raise InputError(
            f"no night can be judged: a backtest needs a --history in which {FEWEST_EARLIER} "
            f"completed nights come before the first that is forecast, and this has "
            f"{len(completed)} in all before {day.date}"
        )
    ends, seconds = record.finish[completed], 0.01 + 3e-7 * record.runtime.size
    untimed, night_of_try = np.isnan(ends), nights_of(day.history, None, np.datetime64(day.date))[2]
    needed = np.isin(night_of_try, np.append(completed[chosen], completed[untimed]))
    past = _Past(
        replace(day, history=day.history.select(needed)),
        record,
        night_of_try[needed],
        (record.outcome != ABSENT).argmax(axis=1).astype(np.int32),
        float(np.nan_to_num(medians(record.runtime[:, completed[0]]))),
        range(nights),
        seed,
    )
    if untimed.any():
        shared = past, RuntimeModel.of(day, executor, record)
        ends[untimed] = executor.map(
            _replayed_end,
            shared,
            completed[untimed].tolist(),
            name="replay",
            seconds_each=seconds / 5,
        )
    asked = list(zip(completed[chosen].tolist(), ends[chosen].tolist(), strict=True))
    trials = executor.map(_judged, past, asked, name="backtest", seconds_each=seconds)
    for method, quantiles in rivals(ends, chosen.tolist(), np.array(LEVELS)).items():
        for trial, own in zip(trials, quantiles, strict=True):
            trial.quantiles[method] = own
    left_out = len(record.dates) - asked[0][0] - len(asked)
    durations_only = bool(untimed[chosen].any())
    notes = (*day.notes, *_remarks(left_out, durations_only))
    return Backtest(day=day, trials=tuple(trials), durations_only=durations_only, notes=notes)


def _remarks(left_out: int, durations_only: bool) -> Iterator[Note]:
    if left_out:
        yield Note("skipped", f"nights that did not run to their end are not judged: {left_out}")
    if durations_only:
        text = "where the history has no end times, a night's end is replayed from its run times"
        yield Note("assumed", text)


def _completed(day: BatchDay, record: Record) -> Flags:
    """The scheduled nights on which no job was left unended, and the usual work was done.

    It was not if the job that ended the night before is missing, or jobs with half of the work
    that was done then.
    """
    batch, names, dates = day.batch, day.history.job_names, record.dates.tolist()
    ran = (record.outcome != ABSENT) & (record.outcome != Status.SKIPPED)
    completed = ~record.unended.any(axis=0) & ran.any(axis=0)
    completed &= np.array([batch.runs_on(date) for date in dates], np.bool_)
    before = None
    for index in np.flatnonzero(completed).tolist():
        if before is not None:
            work, end = (np.nan_to_num(it[:, before]) for it in (record.length, record.end))
            missing = [
                job
                for job in np.flatnonzero(ran[:, before] & (record.outcome[:, index] == ABSENT))
                if is_scheduled(batch, names[job], dates[index])
                and not batch.jobs[names[job]].branch
            ]
            was_cut_off = end.max() > 0 and end.argmax() in missing
            completed[index] = not (was_cut_off or work[missing].sum() > work.sum() / 2)
        # A job that is missing for good is no longer awaited.
        before = index if completed[index] or index - (before or 0) >= FEWEST_EARLIER else before
    return np.asarray(completed)


def _replayed_end(shared: tuple[_Past, RuntimeModel], index: int) -> float:
    past, model = shared
    return build_problem(replace(past.on(index), replay=True), model).times().last_end


def _judged(past: _Past, asked: tuple[int, float]) -> JudgedNight:
    index, end = asked
    day, earlier = past.on(index), past.record.select(0, index)
    model = RuntimeModel.of(day, record=earlier)
    completed = np.where(earlier.censored, np.nan, earlier.runtime)
    with np.errstate(invalid="ignore"):
        means = np.nansum(completed, axis=1) / (~np.isnan(completed)).sum(axis=1)

    def judged(as_of: float | None) -> JudgedNight:
        simulation = Simulation.of(replace(day, as_of=as_of), past.seed, model, final=True)
        problem, outcome = simulation.problem, simulation.outcome(past.nights, Executor())
        quantiles = {
            "forecast": np.array([outcome.end_quantile(level) for level in LEVELS]),
            "critical_path": np.full(len(LEVELS), _end_on_means(problem, model, means)),
        }
        return JudgedNight(day.date, end, quantiles)

    found, began = judged(None), np.fmin.reduce(past.record.start[:, index])
    halfway = (began + found.quantiles["forecast"][LEVELS.index(0.5)]) / 2
    return found._replace(halfway=judged(float(halfway))) if began < halfway < end else found


def _end_on_means(problem: Problem, model: RuntimeModel, means: Floats) -> float:
    """What schedulers show: mean run times added to the present state, with no lag or queue."""
    progress, waits = problem.progress, ~np.isnan(problem.waits_from)
    mean = np.append(means, np.nan)[[model.row.get(name, -1) for name in problem.graph.names]]
    runtime = np.where(progress.ended | np.isnan(mean), problem.runtime, mean)
    runtime = np.where(progress.running, np.fmax(runtime, progress.now - progress.start), runtime)
    release = np.where(waits, np.maximum(problem.waits_from, progress.now), problem.release)
    plain = replace(problem, release=release, lag=0 * runtime, runtime=runtime, slots=NO_SLOTS)
    return replace(plain, waits_from=np.full(len(runtime), np.nan)).times().last_end
