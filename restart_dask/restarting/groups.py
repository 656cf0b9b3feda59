"""Advice for several things at once: the jobs of a batch, or the groups of a table."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from restart_dask.model.result import Result

if TYPE_CHECKING:
    import pandas as pd

    from restart_dask.restarting.answer import Advice
    from restart_dask.restarting.hedging import HedgeAdvice


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BatchAdvice(Result):
    """Advice for each restartable job of a batch, at its level on one date."""

    date: dt.date
    jobs: "Mapping[str, Advice]"

    def _answer(self) -> dict[str, Any]:
        jobs = {name: advice.to_json() for name, advice in self.jobs.items()}
        return {"date": self.date.isoformat(), "jobs": jobs}

    def to_pandas(self) -> "pd.DataFrame":
        return _frame(self.jobs, "job")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GroupAdvice(Result):
    """Advice for each group of a table's rows, such as each endpoint of a log."""

    groups: "Mapping[str, Advice | HedgeAdvice]"

    def _answer(self) -> dict[str, Any]:
        return {"groups": {name: advice.to_json() for name, advice in self.groups.items()}}

    def to_pandas(self) -> "pd.DataFrame":
        return _frame(self.groups, "group")


def _frame(each: "Mapping[str, Advice | HedgeAdvice]", index: str) -> "pd.DataFrame":
    """The first row of each comparison, which is the advice."""
    import pandas as pd

    rows = {
        name: {"verdict": it.verdict, "gain": it.gain}
        | next(iter(it.to_pandas().to_dict("records")), {})
        for name, it in each.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(index)
