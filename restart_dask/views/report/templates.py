"""The HTML of reports and of live pages. Jinja escapes all that goes into it."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from restart_dask.views.document import Chart, Facts, Paragraph
from restart_dask.views.escaping import printable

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
    environment.filters.update(printable=printable)
    environment.tests.update(
        facts=lambda part: isinstance(part, Facts),
        chart=lambda part: isinstance(part, Chart),
        paragraph=lambda part: isinstance(part, Paragraph),
    )
    return environment
