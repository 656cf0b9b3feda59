"""A document as one file that needs no other.

Figures and the rows of long tables travel as compressed JSON, so no text of a user's is ever
inside a script. The rest is escaped by Jinja, and the page's policy forbids any request.
Bokeh is imported only for a page that has a chart.
"""

import base64
import gzip
import json
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from restart_dask import __version__
from restart_dask.formats.files import collector_paused, write_text
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Graph
from restart_dask.model.notes import Note
from restart_dask.views.document import Chart, Document, ReportPart, Table
from restart_dask.views.escaping import printable
from restart_dask.views.report.destination import check_destination

SHORT_TABLE = 20
"""Rows. A longer table scrolls, and has a search box."""
ROWS_AT_ONCE = 300


def write(document: Document, path: Path) -> None:
    check_destination(path, [*map(Path, document.inputs)])
    with collector_paused():
        write_text(path, page(document))


def page(document: Document) -> str:
    parts = [*document.report_parts(), _notes(document.notes)]
    charts = [part for part in parts if isinstance(part, Chart)]
    return _render("page.html", document, parts, scripts=_bokeh_scripts(charts) if charts else [])


def live_page(document: Document, navigation: str, *, is_last: bool) -> str:
    """A page for the dashboard, which keeps itself up to date and takes Bokeh from there."""
    values = {"navigation": navigation, "is_last": is_last, "now": time.strftime("%H:%M:%S %Z")}
    return _render("live.html", document, [*document.report_parts()], **values)


def framed(document: Document) -> str:
    """For a notebook, whose own styles and scripts must not mix with the page's."""
    return _templates().get_template("frame.html").render(page=page(document))


def _render(name: str, document: Document, parts: Sequence[ReportPart], **values: object) -> str:
    values["has_jobs"] = any(isinstance(part, Table) and part.graph for part in parts)
    return _templates().get_template(name).render(document=document, parts=parts, **values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(short_table=SHORT_TABLE, at_once=ROWS_AT_ONCE, version=__version__)
    templates.filters.update(printable=printable, packed_figure=_figure, packed_rows=_rows)
    return templates


def _bokeh_scripts(charts: Sequence[Chart]) -> list[str]:
    from bokeh.models.widgets.widget import Widget
    from bokeh.resources import Resources

    has_widgets = any(any(chart.figure.select({"type": Widget})) for chart in charts)
    components: list[Any] = ["bokeh", "bokeh-widgets"] if has_widgets else ["bokeh"]
    return Resources("inline", components=components, log_level="warn").js_raw


def _notes(notes: Sequence[Note]) -> Table:
    """All but those about tonight, which open the page."""
    rows = [
        (note.kind.capitalize(), note.text, note.place, some_of(note.slas, 3))
        for note in notes
        if not note.tonight
    ]
    return Table("Notes", ("kind", "note", "where", "could affect the SLAs of"), rows)


def _figure(chart: Chart) -> str:
    from bokeh.embed import json_item

    return _packed(json_item(chart.figure))


def _rows(table: Table) -> str:
    """By column, which compresses better."""
    cells = [[*map(printable, column)] for column in zip(*table.rows, strict=True)]
    graph = table.graph and _graph(table.graph, [row[0] for row in table.rows])
    return _packed(
        {"headers": table.headers, "columns": cells, "spans": table.spans, "graph": graph}
    )


def _graph(graph: Graph, names: Sequence[str]) -> dict[str, list[int]]:
    """The row of each node (-1 at a gate), and the nodes that each waits for."""
    row = {name: at for at, name in enumerate(names)}
    return {
        "rows": [row.get(name, -1) for name in graph.names],
        "first": graph.predecessors.first.tolist(),
        "before": graph.predecessors.nodes.tolist(),
        "any": graph.waits_for_first.nonzero()[0].tolist(),
    }


def _packed(value: object) -> str:
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
