"""What every command returns."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from restart_dask.model.notes import Note

if TYPE_CHECKING:
    import pandas as pd
    from bokeh.models import LayoutDOM


class Display(Protocol):
    """What a result needs from the layers above it, in order to be seen."""

    def headline(self, result: "Result") -> str: ...
    def figures(self, result: "Result") -> "dict[str, LayoutDOM]": ...
    def in_notebook(self, result: "Result") -> str: ...
    def write_report(self, result: "Result", path: Path) -> None: ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(ABC):
    """A frozen answer. Its times are elapsed seconds since the batch day opens."""

    display: ClassVar[Display]
    """Set by `restart_dask.api`, through which results are asked for."""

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

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write the file that ``--report`` does."""
        self.display.write_report(self, Path(path))

    def figures(self) -> "dict[str, LayoutDOM]":
        """The report's Bokeh figures by title, newly built."""
        return self.display.figures(self)

    def __repr__(self) -> str:
        if not hasattr(self, "display"):
            return super().__repr__()
        return f"<{type(self).__name__}: {self.display.headline(self)}>"

    def _repr_html_(self) -> str:
        return self.display.in_notebook(self)
