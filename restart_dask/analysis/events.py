"""Changes of level as events: those that many jobs share are one, and each has its cost to SLAs."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from restart_dask.runtimes.job_profile import JobProfile
from restart_dask.schedule.problem import Problem

_WINDOW = 5
"""Nights within which the changes of one event lie. A change point is placed to about two."""
_FEWEST_SHARING = 3
_BEYOND_CHANCE = 4.0
"""Standard deviations of the Poisson count that unrelated changes would put in one window."""
_LANES = 256


class Event(NamedTuple):
    """A change of level in one job, or in many at about the same date and in the same direction."""

    date: dt.date
    factors: dict[str, float]
    """By job, starting with the one whose run time changed by the most seconds."""
    sla: str | None = None
    """The job or process whose SLA it moves most on the typical night, if it moves any."""
    sla_delay: float = 0.0
    """Seconds by which it does so; negative where it helps."""
    sla_slack: float | None = None
    """What that SLA now has to spare."""

    @property
    def factor(self) -> float:
        """The median over its jobs."""
        return float(np.median(list(self.factors.values())))

    def to_json(self) -> dict[str, Any]:
        found = {"date": self.date.isoformat(), "jobs": list(self.factors), "factor": self.factor}
        return found | {"sla": self.sla, "sla_delay": self.sla_delay, "sla_slack": self.sla_slack}


def events_of(jobs: Mapping[str, JobProfile], dates: Sequence[dt.date]) -> list[Event]:
    """The latest first."""
    night_of = {date: night for night, date in enumerate(sorted(set(dates)))}
    changes = [(it, name) for name, job in jobs.items() for it in job.changes]
    changes.sort(key=lambda each: -(jobs[each[1]].level or 0) * abs(1 - 1 / each[0].factor))
    events = []
    for is_rise in (True, False):
        left = [each for each in changes if (each[0].factor > 1) == is_rise]
        while left:
            nights = np.array([night_of[change.date] for change, _ in left])
            counts = np.convolve(np.bincount(nights), np.ones(_WINDOW))
            by_chance = len(left) * _WINDOW / len(night_of)
            if counts.max() < max(_FEWEST_SHARING, 1 + by_chance + _BEYOND_CHANCE * by_chance**0.5):
                break
            inside = (nights <= counts.argmax()) & (nights > counts.argmax() - _WINDOW)
            shared = [left[at] for at in np.flatnonzero(inside)]
            date = sorted(change.date for change, _ in shared)[len(shared) // 2]
            events.append(Event(date, {name: change.factor for change, name in shared}))
            left = [left[at] for at in np.flatnonzero(~inside)]
        events += [Event(change.date, {name: change.factor}) for change, name in left]
    return sorted(events, key=lambda event: event.date, reverse=True)


def by_harm_to_slas(events: Sequence[Event], problem: Problem) -> list[Event]:
    """Each event is undone in turn on the typical night. Those that delay an SLA come first."""
    slas = [sla for sla in problem.slas if sla.kind != "min_run"]
    if not slas:
        return list(events)
    typical = problem.times()
    now, found = np.array([sla.late_by(typical) for sla in slas]), []
    for first in range(0, len(events), _LANES):
        some = events[first : first + _LANES]
        runtime = np.repeat(problem.runtime[:, None], len(some), axis=1)
        for lane, event in enumerate(some):
            for name in event.factors.keys() & problem.graph.node.keys():
                runtime[problem.instances.nodes_of(name), lane] /= event.factors[name]
        undone = problem.lanes(problem.release, problem.lag, runtime)
        with np.errstate(invalid="ignore"):
            delays = np.nan_to_num(now - np.array([sla.late_by(undone) for sla in slas]).T).round(3)
        for event, delay in zip(some, delays, strict=True):
            # Of the SLAs that it moves, the one for which that is most beside its slack.
            at = int((np.abs(delay) / (np.abs(delay) + np.maximum(-now, 0) + 1)).argmax())
            moved = event._replace(
                sla=slas[at].name, sla_delay=float(delay[at]), sla_slack=-float(now[at])
            )
            found.append(moved if delay[at] else event)
    return sorted(found, key=_harm, reverse=True)


def _harm(event: Event) -> tuple[float, float]:
    """The share of its SLA's slack that an event took or gave, and then its seconds."""
    if event.sla_slack is None:
        return -math.inf, 0
    seconds = abs(event.sla_delay)
    share = seconds / (seconds + max(event.sla_slack, 0))
    return share - (event.sla_delay < 0), seconds
