"""The forecast of one night."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from restart_dask.model.night import Night
from restart_dask.model.result import Result
from restart_dask.parallel.executor import Executor
from restart_dask.timeline.arrays import Timeline
from restart_dask.timeline.kernel import Times
from restart_dask.timeline.paths import critical_path
from restart_dask.timeline.promises import ON_TIME_WITHIN, Promise
from restart_dask.timeline.slack import Slack, slack

if TYPE_CHECKING:
    import pandas as pd


class Violation(NamedTuple):
    promise: Promise
    by: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Forecast(Result):
    """When each job starts and ends on the typical night."""

    timeline: Timeline
    times: Times

    @property
    def end(self) -> float:
        return self.times.last_end

    @cached_property
    def slack(self) -> Slack:
        return slack(self.timeline, self.times)

    @cached_property
    def critical_path(self) -> tuple[str, ...]:
        return critical_path(self.timeline, self.times)

    @cached_property
    def violations(self) -> tuple[Violation, ...]:
        late = (Violation(it, float(it.late_by(self.times))) for it in self.timeline.promises)
        return tuple(violation for violation in late if violation.by > ON_TIME_WITHIN)

    def _answer(self) -> dict[str, Any]:
        nodes = self.timeline.graph.job_nodes
        columns = (it[nodes].tolist() for it in (*self.times, *self.slack))
        return {
            "date": self.timeline.day.date.isoformat(),
            "end": self.end,
            "jobs": {
                name: {
                    "start": start,
                    "end": end,
                    "slack": own,
                    "sla_slack": None if math.isinf(sla) else sla,
                }
                for name, start, end, own, sla in zip(
                    self.timeline.night.scheduled.jobs, *columns, strict=True
                )
            },
            "critical_path": list(self.critical_path),
            "violations": [it.promise.to_json() | {"by": it.by} for it in self.violations],
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        graph = self.timeline.graph
        return pd.DataFrame(self.times._asdict(), index=list(graph.names)).iloc[graph.job_nodes]


def forecast(
    night: Night, nights: int = 10_000, seed: int = 0, executor: Executor | None = None
) -> Forecast:
    timeline = Timeline.of(night)
    return Forecast(timeline=timeline, times=timeline.times(), notes=night.notes + timeline.notes)
