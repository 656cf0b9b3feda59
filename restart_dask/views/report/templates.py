"""The HTML of reports and of live pages. Jinja escapes all that goes into it."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from restart_dask.views.escaping import printable
from restart_dask.views.report.parts import Chart, Table, Tiles

SHORT_TABLE = 20
"""Rows. A longer table scrolls, and has a search box."""
ROWS_AT_ONCE = 300


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(short_table=SHORT_TABLE, rows_at_once=ROWS_AT_ONCE)
    environment.filters.update(printable=printable, prose=_prose)
    environment.tests.update(
        tiles=lambda part: isinstance(part, Tiles), chart=lambda part: isinstance(part, Chart)
    )
    return environment


def _prose(table: Table) -> list[bool]:
    """Which columns hold words rather than figures, and so are set to the left and may wrap."""
    sample = zip(*table.rows[:ROWS_AT_ONCE], strict=True)
    return [
        at == 0 or header in ("process", "host", "status", "change") or max(map(len, cells)) > 24
        for at, (header, cells) in enumerate(zip(table.headers, sample, strict=True))
    ]
