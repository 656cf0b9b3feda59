"""What a live page shows at one moment."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from restart_dask.views.document import Fact, Table

PageName = Literal["batch", "search"]


class LiveChart(NamedTuple):
    title: str
    kind: Literal["schedule", "chances", "search"]
    data: Any
    """What the `show` of that kind's figure takes."""


class View(NamedTuple):
    headline: str
    remarks: Sequence[str] = ()
    facts: Sequence[Fact] = ()
    charts: Sequence[LiveChart] = ()
    tables: Sequence[Table] = ()
    is_last: bool = False
