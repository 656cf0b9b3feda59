"""What is wrong with a night at one moment: SLAs at risk or blocked, and jobs that are overdue."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from restart_dask.analysis.live import reforecast
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Floats
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.simulate.simulation import Simulation
from restart_dask.views.words import chance
from restart_dask.watching.diagnosis import Diagnosis
from restart_dask.watching.incidents import Recovery, Trouble

RECOVERED_RISK = 0.2
"""An SLA has recovered once its risk is this share of the one that raises an alert."""
OVERDUE_FACTOR = 1.5
"""Of its median, that a job may always take: a history without spread proves no limit."""
OVERDUE_NIGHTS = 1024
"""A job is overdue once it is later than on any of so many simulated nights."""


class NightWatch:
    """One batch day. Its history is fitted once, and each `look` forecasts the rest again."""

    def __init__(self, day: BatchDay, confidence: float, margin: float) -> None:
        """No job is overdue by less than `margin` seconds."""
        self._beforehand = replace(day, as_of=None, history=day.history.before(day.date))
        self._confidence, self._margin = confidence, margin
        self._model = RuntimeModel.of(self._beforehand)
        self._extremes: dict[str, Floats] = {}

    def look(self, day: BatchDay) -> tuple[Diagnosis, dict[str, Trouble | Recovery]]:
        """The night as of `day.as_of`, and its findings by the key of their incident."""
        forecast = reforecast(day, self._model, confidence=self._confidence)
        night = Diagnosis(day, self._model, forecast, self._margin)
        findings = dict(self._of_slas(night)) | dict(self._of_jobs(night))
        return night, {f"{day.date} {key}": it for key, it in findings.items()}

    def _of_slas(self, night: Diagnosis) -> Iterator[tuple[str, Trouble | Recovery]]:
        forecast = night.forecast
        for place in forecast.worst_first:
            sla, met = forecast.slas[place], float(forecast.chances[place])
            key = f"{sla.kind} {sla.owner} {sla.name}"
            if place in forecast.blocked_by:
                yield key, Trouble("blocked", partial(night.blocked_sla, place), met)
            elif met < self._confidence:
                alert = partial(night.sla_at_risk, place)
                yield key, Trouble("at_risk", alert, met, night.is_standing(place))
            elif night.problem.progress.ended[sla.nodes].all():
                yield key, Recovery("It was met.", met)
            elif 1 - met <= RECOVERED_RISK * (1 - self._confidence):
                yield key, Recovery(f"Its chance is now {chance(met)}.", met)

    def _of_jobs(self, night: Diagnosis) -> Iterator[tuple[str, Trouble | Recovery]]:
        """Only those that are not already the cause of an SLA's alert."""
        progress, labels = night.problem.progress, night.problem.instances.labels
        for node in np.flatnonzero(progress.begun).tolist():
            yield f"start {labels[node]}", Recovery("It has started.")
        for node in np.flatnonzero(progress.ended).tolist():
            yield f"end {labels[node]}", Recovery("It has ended.")
        for node in np.flatnonzero(progress.begun & ~progress.given_up).tolist():
            yield f"failed {night.problem.graph.names[node]}", Recovery("It was tried again.")
        for job in night.forecast.blocked:
            if job.reason == "failed" and not job.slas:
                yield f"failed {job.job}", Trouble("blocked", partial(night.blocked_job, job))
        for node in np.flatnonzero((night.overrun > 0) & ~night.before_risks).tolist():
            if self._is_overdue(night, node):
                what = "end" if progress.begun[node] else "start"
                yield f"{what} {labels[node]}", Trouble("overdue", partial(night.overdue, node))

    def _is_overdue(self, night: Diagnosis, node: int) -> bool:
        problem = night.problem
        if (label := problem.instances.labels[node]) not in self._extremes:
            self._extremes[label] = self._extremes_of(label)
        release, lag, runtime = self._extremes[label].tolist()
        if not problem.begun[node]:
            return bool(problem.now > max(night.ready[node], release) + lag + self._margin)
        longest = max(runtime, OVERDUE_FACTOR * problem.median[node])
        due = max(problem.progress.try_start[node], release) + longest
        return bool(problem.now > due + self._margin)

    def _extremes_of(self, label: str) -> Floats:
        """The latest release, and the longest lag and run time, that were to be expected."""
        labels = self._expected.problem.instances.labels
        if label not in labels:
            return np.zeros(3)
        draws = np.array(
            self._expected.draws(range(OVERDUE_NIGHTS), np.array([labels.index(label)]))
        )
        return np.asarray(draws[:, 0].max(axis=1, where=draws[:, 0] < UNFINISHED, initial=0))

    @cached_property
    def _expected(self) -> Simulation:
        return Simulation.of(self._beforehand, 0, self._model)
