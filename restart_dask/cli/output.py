"""Showing a result as the options ask."""

import json
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path

from restart_dask.cli.options import OutputFlags, SharedFlags
from restart_dask.model.result import Result
from restart_dask.views import terminal
from restart_dask.views.report.destination import check_destination


def check_report(arguments: dict[str, object]) -> None:
    """Before a command starts, refuse a ``--report`` that could not be written when it ends."""
    shared = arguments.get("shared")
    if isinstance(shared, SharedFlags) and shared.output.report:
        check_destination(shared.output.report, _paths([*arguments.values()]))


def _paths(given: object) -> Iterator[Path]:
    """Every argument that could name a file, but for the report itself."""
    if isinstance(given, str | Path):
        yield Path(given)
    elif isinstance(given, list | tuple):
        for each in given:
            yield from _paths(each)
    elif is_dataclass(given) and not isinstance(given, OutputFlags):
        yield from _paths([*vars(given).values()])


def show(result: Result, output: OutputFlags) -> None:
    """Print the answer and write the report. The failure of either does not lose the other."""
    try:
        if output.json:
            print(json.dumps(result.to_json(), allow_nan=False))
        else:
            terminal.show(result)
    finally:
        if output.report:
            result.write_report(output.report)
