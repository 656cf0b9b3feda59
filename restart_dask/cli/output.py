"""Showing a result as the options ask."""

import json
from collections.abc import Callable
from typing import TypeVar

from rich.console import RenderableType

from restart_dask.cli.options import OutputFlags
from restart_dask.model.result import Result
from restart_dask.views.terminal import layout

_R = TypeVar("_R", bound=Result)


def show(result: _R, render: Callable[[_R], RenderableType], output: OutputFlags) -> None:
    if output.json:
        print(json.dumps(result.to_json(), allow_nan=False))
    else:
        layout.console().print(render(result), layout.notes(result.notes))
