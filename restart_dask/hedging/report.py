"""What backups and restarts have done."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from restart_dask.hedging.tries import FunctionRecord
from restart_dask.model.result import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Stragglers(Result):
    """Each wrapped function's delay, backups, restarts, time saved and extra work.

    `to_pandas` gives their latest tries, as a table that `restarts` reads.
    """

    functions: Sequence[FunctionRecord]

    def _answer(self) -> dict[str, Any]:
        rows = [{"name": it.name, "delay": it.delay, **asdict(it.counts)} for it in self.functions]
        return {"functions": rows}

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [(it.name, *row) for it in self.functions for row in it.tries]
        return pd.DataFrame(rows, columns=["job", "try", "runtime", "status"])
