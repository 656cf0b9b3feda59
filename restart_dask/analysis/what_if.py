"""One night forecast twice, as it is and under a scenario, on the same simulated nights."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from restart_dask.analysis.forecast import CONFIDENCE, Forecast, forecast
from restart_dask.analysis.scenarios import described
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.result import Result
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.simulate.options import NIGHTS

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WhatIf(Result):
    """A forecast before a change, and one after it."""

    before: Forecast
    after: Forecast
    changes: tuple[str, ...] = ()
    """The scenario in words."""

    @property
    def delay(self) -> float:
        """How much later the typical night ends; negative if earlier."""
        return self.after.end - self.before.end

    def _answer(self) -> dict[str, Any]:
        return {
            "date": self.before.problem.day.date.isoformat(),
            "scenario": list(self.changes),
            "delay": self.delay,
            "fidelity": self.before.fidelity and self.before.fidelity.to_json(),
            "before": self.before.to_json(),
            "after": self.after.to_json(),
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.concat(
            {"before": self.before.to_pandas(), "after": self.after.to_pandas()}, axis=1
        )


def what_if(
    day: BatchDay,
    scenario: BatchDay,
    nights: int = NIGHTS,
    seed: int = 0,
    executor: Executor | None = None,
    *,
    confidence: float = CONFIDENCE,
) -> WhatIf:
    """Forecast a day and a scenario of it from one fit of its history."""
    model = RuntimeModel.of(day, executor)
    before, after = (
        forecast(it, nights, seed, executor, model=model, confidence=confidence, check=it is day)
        for it in (day, scenario)
    )
    notes = tuple(dict.fromkeys(after.notes + before.notes))
    after = replace(after, fidelity=before.fidelity)
    return WhatIf(
        before=before, after=after, changes=described(day.batch, scenario.batch), notes=notes
    )
