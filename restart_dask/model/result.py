"""What every command returns.

Like a pandas frame's `plot`, the methods that show a result load `views` when they are first
called. They are the package's only imports from a higher layer.
"""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restart_dask.model.notes import Note
from restart_dask.model.settings import Settings

if TYPE_CHECKING:
    import pandas as pd
    from bokeh.models import LayoutDOM

    from restart_dask.views.document import Document


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(ABC):
    """A frozen answer. Its times are elapsed seconds since the batch day opens."""

    notes: tuple[Note, ...] = ()
    inputs: tuple[str, ...] = ()
    """The files and URLs that were read, without passwords."""
    batch_name: str | None = None
    settings: Settings | None = None
    """The answer as another system's settings, where those were asked for."""

    @abstractmethod
    def _answer(self) -> dict[str, Any]:
        """The keys of `to_json` that are particular to this kind of result."""

    @abstractmethod
    def to_pandas(self) -> "pd.DataFrame":
        """The result's main table.

        Returns
        -------
        pandas.DataFrame
        """

    def to_json(self) -> dict[str, Any]:
        """The result as plain data.

        Returns
        -------
        dict
            The object that ``--json`` prints.
        """
        settings = {"settings": self.settings.to_json()} if self.settings else {}
        return self._answer() | settings | {"notes": [note.to_json() for note in self.notes]}

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write the HTML file that ``--report`` does.

        Parameters
        ----------
        path
            Where to write it. Neither an input nor a file that is not HTML is replaced.
        """
        from restart_dask.views.report.html import write

        write(self._document(), Path(path))

    def figures(self) -> "dict[str, LayoutDOM]":
        """Draw the report's charts.

        Returns
        -------
        dict
            New Bokeh figures, by title.
        """
        return self._document().figures()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._document().headline}>"

    def _repr_html_(self) -> str:
        from restart_dask.views.report.html import framed

        return framed(self._document())

    def _live_page(self, navigation: str) -> str:
        from restart_dask.views.report.html import live_page

        return live_page(self._document(), navigation, is_last=False)

    def _document(self) -> "Document":
        from restart_dask.views.commands import document_of

        return document_of(self)
