"""Showing a result as the options ask."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from restart_dask.model.options import option_group
from restart_dask.model.result import Result

_R = TypeVar("_R", bound=Result)


@option_group
class Printing:
    """Output.

    Parameters
    ----------
    json
        Print one JSON object and nothing else.
    """

    json: bool = False

    def show(self, result: _R) -> _R:
        if self.json:
            print(json.dumps(result.to_json(), allow_nan=False))
        else:
            from restart_dask.views.terminal import show

            show(result)
        return result

    def check_files(self, call: "partial[Any]") -> None:
        """Before the work starts, refuse an output that could not be written when it ends."""


@option_group
class Reporting(Printing):
    """Output.

    Parameters
    ----------
    report
        Also write a report, as one HTML file.
    """

    report: str | None = None

    def show(self, result: _R) -> _R:
        """Print the answer and write the report. The failure of either does not lose the other."""
        try:
            return super().show(result)
        finally:
            if self.report:
                result.write_report(self.report)

    def check_files(self, call: "partial[Any]") -> None:
        if self.report:
            from restart_dask.views.report.destination import check_destination

            check_destination(Path(self.report), [*_paths([*call.args, *call.keywords.values()])])


def _paths(given: object) -> Iterator[Path]:
    """Every argument that could name a file."""
    if isinstance(given, str):
        yield Path(given)
    elif isinstance(given, list):
        for each in given:
            yield from _paths(each)
