"""When the jobs that are growing run out of slack.

Jobs on one path share their slack, so all grow at once: each keeps adding as many seconds a day
as it does now, and the typical night is worked out for a range of later dates.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.runtimes.job_profile import MONTH
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slack import slack
from restart_dask.schedule.slas import ON_TIME_WITHIN

HORIZON = 5 * 365
_DAYS_AHEAD = np.append(0.0, np.geomspace(3, HORIZON, 20))


class Growth(NamedTuple):
    """A growing job. Slack and dates are None where it is not scheduled on the date asked about."""

    job: str
    seconds_per_month: float
    slack: float | None = None
    sla_slack: float | None = None
    """None also where no SLA follows the job."""
    delays_end_from: dt.date | None = None
    """When its path passes the present end of the batch; None beyond `HORIZON` days."""
    breaks_sla_from: dt.date | None = None

    @property
    def slack_runs_out(self) -> dt.date | None:
        return self.delays_end_from if self.sla_slack is None else self.breaks_sla_from

    def to_json(self) -> dict[str, Any]:
        values = self._asdict() | {"slack_runs_out": self.slack_runs_out}
        return {k: v.isoformat() if isinstance(v, dt.date) else v for k, v in values.items()}


def with_slack(growing: Sequence[Growth], problem: Problem) -> list[Growth]:
    """The same jobs, with their slack and the dates on which it runs out."""
    found = {each.job: each for each in growing}
    node_of = problem.graph.node
    nodes = np.array([node_of[name] for name in found if name in node_of], np.int32)
    if not len(nodes):
        return list(growing)
    rates = {name: each.seconds_per_month / MONTH for name, each in found.items()}
    a_day = np.array([rates.get(name, 0.0) for name in problem.graph.names])
    to_end, to_sla = np.empty((2, len(_DAYS_AHEAD), len(nodes)))
    present_end = problem.times().last_end
    for step, days in enumerate(_DAYS_AHEAD):
        later = replace(problem, runtime=problem.runtime + days * a_day)
        times = later.times()
        room = slack(later, times, nodes)
        to_end[step] = room.to_end[nodes] - (times.last_end - present_end)
        to_sla[step] = room.to_sla[nodes]
    for column, node in enumerate(nodes):
        name, sla_slack = problem.graph.names[node], float(to_sla[0, column])
        found[name] = found[name]._replace(
            slack=float(to_end[0, column]),
            sla_slack=sla_slack if np.isfinite(sla_slack) else None,
            delays_end_from=_runs_out(to_end[:, column], problem.day.date),
            breaks_sla_from=_runs_out(to_sla[:, column], problem.day.date),
        )
    return list(found.values())


def _runs_out(room: Floats, today: dt.date) -> dt.date | None:
    """The first date on which the slack is negative. Between steps it falls in a straight line."""
    gone = room < -ON_TIME_WITHIN
    if not gone.any():
        return None
    step = int(gone.argmax())
    if step == 0:
        return today
    days = np.interp(0.0, room[[step, step - 1]], _DAYS_AHEAD[[step, step - 1]])
    return today + dt.timedelta(int(days + 1e-6) + 1)
