"""What every command returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from restart_dask.model.notes import Note

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(ABC):
    """A frozen answer. Its times are elapsed seconds since the batch day opens."""

    notes: tuple[Note, ...] = ()

    @abstractmethod
    def _answer(self) -> dict[str, Any]:
        """The keys of `to_json` that are particular to this kind of result."""

    @abstractmethod
    def to_pandas(self) -> "pd.DataFrame":
        """The result's main table."""

    def to_json(self) -> dict[str, Any]:
        """The object that ``--json`` prints."""
        return self._answer() | {"notes": [note.to_json() for note in self.notes]}
