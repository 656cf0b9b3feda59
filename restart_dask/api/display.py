"""How results show themselves. Nothing that draws is imported until one is shown."""

from pathlib import Path
from typing import TYPE_CHECKING

from restart_dask.model.result import Result

if TYPE_CHECKING:
    from bokeh.models import LayoutDOM

    from restart_dask.views.report.page import Page


class Views:
    """The `model.result.Display` of this package."""

    def headline(self, result: Result) -> str:
        return _page(result).headline

    def figures(self, result: Result) -> "dict[str, LayoutDOM]":
        from restart_dask.views.report.parts import Chart

        return {part.title: part.figure for part in _page(result).parts if isinstance(part, Chart)}

    def in_notebook(self, result: Result) -> str:
        from restart_dask.views.report.html import framed

        return framed(_page(result))

    def write_report(self, result: Result, path: Path) -> None:
        from restart_dask.formats.files import collector_paused, write_text
        from restart_dask.views.report.destination import check_destination
        from restart_dask.views.report.html import document

        check_destination(path)
        with collector_paused():
            write_text(path, document(_page(result)))


def _page(result: Result) -> "Page":
    from restart_dask.views.report.page import Page

    return Page(result)
