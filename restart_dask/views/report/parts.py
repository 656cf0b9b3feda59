"""What a report is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from bokeh.models import LayoutDOM


class Tile(NamedTuple):
    """A figure that is read at a glance."""

    label: str
    value: str
    remark: str = ""
    is_warning: bool = False


@dataclass(frozen=True)
class Tiles:
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: "LayoutDOM"


@dataclass(frozen=True)
class Table:
    """A long one is searched by its first column, which is a name, and by any other text."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    spans: Sequence[tuple[int, int] | None] | None = None
    """Where each row lies in the night, in thousandths. It is drawn as a bar."""


Part = Tiles | Chart | Table
