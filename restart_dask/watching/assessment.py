"""What is wrong with a night at one moment: SLAs at risk or blocked, and jobs that are overdue."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from restart_dask.analysis.live import reforecast
from restart_dask.model.batch_day import BatchDay
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.views.words import chance
from restart_dask.watching.diagnosis import Diagnosis
from restart_dask.watching.incidents import Recovery, Trouble

RECOVERED_RISK = 0.2
"""An SLA has recovered once its risk is this share of the one that raises an alert."""


class NightWatch:
    """One batch day. Its history is fitted once, and each `look` forecasts the rest again."""

    def __init__(
        self, day: BatchDay, confidence: float, margin: float, since: float = -np.inf
    ) -> None:
        """No job is overdue by less than `margin` seconds, nor to have started before `since`."""
        self._confidence, self._margin, self._since = confidence, margin, since
        self._model = RuntimeModel.of(
            replace(day, as_of=None, history=day.history.before(day.date))
        )

    def look(
        self, day: BatchDay, *, lists_running: bool | None = True
    ) -> tuple[Diagnosis, dict[str, Trouble | Recovery]]:
        """The night as of `day.as_of`, and its findings by the key of their incident.

        Where the source is known not to list running jobs, those that are ready are taken to run.
        """
        night = self._diagnosis(day, bool(lists_running))
        if lists_running is False:
            night = self._diagnosis(night.with_unlisted_tries(), True)
        findings = dict(self._of_slas(night)) | dict(self._of_jobs(night))
        return night, {f"{day.date} {key}": it for key, it in findings.items()}

    def _diagnosis(self, day: BatchDay, lists_running: bool) -> Diagnosis:
        forecast = reforecast(day, self._model, self._confidence)
        return Diagnosis(day, self._model, forecast, self._margin, self._since, lists_running)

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
                yield (
                    key,
                    Recovery(f"Its chance is now {chance(met, forecast.nights_behind)}.", met),
                )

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
        for node in np.flatnonzero(night.is_overdue & ~night.before_risks).tolist():
            what = "end" if progress.begun[node] else "start"
            yield f"{what} {labels[node]}", Trouble("overdue", partial(night.overdue, node))
