"""A page as one file that needs no other.

Figures and the rows of long tables travel as compressed JSON, so no text of a user's is ever
inside a script. The rest is escaped by Jinja, and the page's policy forbids any request.
"""

import base64
import gzip
import json

from bokeh.embed import json_item
from bokeh.models.widgets.widget import Widget
from bokeh.resources import Resources

from restart_dask import __version__
from restart_dask.views.escaping import printable
from restart_dask.views.report.page import Page
from restart_dask.views.report.parts import Chart, Table
from restart_dask.views.report.templates import templates


def document(page: Page) -> str:
    figures = [part.figure for part in page.parts if isinstance(part, Chart)]
    has_widgets = any(any(figure.select({"type": Widget})) for figure in figures)
    bokeh = Resources(
        "inline",
        components=["bokeh", "bokeh-widgets"] if has_widgets else ["bokeh"],
        log_level="warn",
    )
    scripts = bokeh.js_raw if figures else []
    values = {"scripts": scripts, "figure": _figure, "rows": _rows, "version": __version__}
    return templates().get_template("page.html").render(page=page, **values)


def framed(page: Page) -> str:
    """For a notebook, whose own styles and scripts must not mix with the page's."""
    return templates().get_template("frame.html").render(document=document(page))


def _figure(chart: Chart) -> str:
    return _packed(json_item(chart.figure))


def _rows(table: Table) -> str:
    """By column, which compresses better."""
    cells = [[*map(printable, column)] for column in zip(*table.rows, strict=True)]
    return _packed({"columns": cells, "spans": table.spans})


def _packed(value: object) -> str:
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
