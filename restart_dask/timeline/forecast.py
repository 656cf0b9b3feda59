"""The forecast of one night."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from restart_dask.model.night import Night
from restart_dask.model.result import Result
from restart_dask.timeline.arrays import Timeline, Times

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Forecast(Result):
    """When each job starts and ends on the typical night."""

    timeline: Timeline
    times: Times

    @property
    def end(self) -> float:
        return float(self.times.end.max()) if len(self.times.end) else 0.0

    def _answer(self) -> dict[str, Any]:
        return {"date": self.timeline.day.date.isoformat(), "end": self.end}

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        graph = self.timeline.graph
        return pd.DataFrame(self.times._asdict(), index=list(graph.names)).iloc[graph.job_nodes]


def forecast(night: Night) -> Forecast:
    timeline = Timeline.of(night)
    return Forecast(timeline=timeline, times=timeline.times(), notes=night.notes)
