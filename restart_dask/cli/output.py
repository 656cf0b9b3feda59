"""Showing a result as the options ask."""

import json
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import TypeVar

from rich.console import RenderableType

from restart_dask.cli.options import OutputFlags, SharedFlags
from restart_dask.model.result import Result
from restart_dask.views.report.destination import check_destination
from restart_dask.views.terminal import layout

_R = TypeVar("_R", bound=Result)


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


def show(
    result: _R,
    render: Callable[[_R], RenderableType],
    output: OutputFlags,
    *,
    with_notes: bool = True,
) -> None:
    """Print the answer and write the report. The failure of either does not lose the other."""
    try:
        if output.json:
            print(json.dumps(result.to_json(), allow_nan=False))
        else:
            layout.console().print(render(result), layout.notes(result.notes if with_notes else ()))
    finally:
        if output.report:
            result.write_report(output.report)
