"""What a live page shows at one moment."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from restart_dask.views.report.parts import Table, Tile

PageName = Literal["batch", "search"]


class LiveChart(NamedTuple):
    title: str
    kind: Literal["schedule", "chances", "search"]
    data: Any
    """What the `show` of that kind's figure takes."""


class View(NamedTuple):
    headline: str
    remarks: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    charts: Sequence[LiveChart] = ()
    tables: Sequence[Table] = ()
    is_last: bool = False
