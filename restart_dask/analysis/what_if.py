"""One night forecast twice, as it is and under a scenario, on the same simulated nights."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from restart_dask.analysis.forecast import NIGHTS, Forecast, forecast_of
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.result import Result
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.slas import SlaConstraint
from restart_dask.simulate.simulation import Simulation

if TYPE_CHECKING:
    import pandas as pd


class Standing(NamedTuple):
    """How an SLA fares in one forecast."""

    late_by: float
    chance: float


class SlaChange(NamedTuple):
    """A side is None where that forecast does not have the SLA."""

    promise: SlaConstraint
    before: Standing | None
    after: Standing | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WhatIf(Result):
    before: Forecast
    after: Forecast

    @property
    def delay(self) -> float:
        """How much later the typical night ends; negative if earlier."""
        return self.after.end - self.before.end

    @property
    def slas(self) -> list[SlaChange]:
        before, after = _standings(self.before), _standings(self.after)
        promises = (*self.before.timeline.promises, *self.after.timeline.promises)
        by_key = {promise[:3]: promise for promise in promises}
        return [SlaChange(it, before.get(key), after.get(key)) for key, it in by_key.items()]

    def _answer(self) -> dict[str, Any]:
        return {
            "date": self.before.timeline.day.date.isoformat(),
            "delay": self.delay,
            "before": self.before.to_json(),
            "after": self.after.to_json(),
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.concat(
            {"before": self.before.to_pandas(), "after": self.after.to_pandas()}, axis=1
        )


def _standings(forecast: Forecast) -> dict[tuple[str, str, str], Standing]:
    standings = map(Standing, forecast.late_by.tolist(), forecast.chances.tolist())
    keys = (promise[:3] for promise in forecast.timeline.promises)
    return dict(zip(keys, standings, strict=True))


def what_if(
    night: BatchDay,
    scenario: BatchDay,
    nights: int = NIGHTS,
    seed: int = 0,
    executor: Executor | None = None,
) -> WhatIf:
    as_it_is = Simulation.of(night, seed)
    changed = as_it_is.changed(scenario)
    before, after = (forecast_of(it, nights, executor) for it in (as_it_is, changed))
    return WhatIf(
        before=before, after=after, notes=tuple(dict.fromkeys(after.notes + before.notes))
    )
