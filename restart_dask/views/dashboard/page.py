"""One open page, on the scheduler. Whatever is slow is kept off the scheduler's event loop."""

import asyncio
import pickle
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from bokeh.document import Document
from bokeh.models import Column, LayoutDOM
from bokeh.models.widgets.markups import Div
from distributed.dashboard.components.scheduler import env

from restart_dask.views.dashboard.site import Post
from restart_dask.views.dashboard.view import LiveChart, View
from restart_dask.views.report.templates import templates

REFRESH = 400
"""Milliseconds."""
SILENT_AFTER = 30.0

_STYLES: dict[str, str | None] = {"max-width": "1120px", "margin": "16px auto"}
_CARD: dict[str, str | None] = {
    "background": "white",
    "border": "1px solid #e1e5ea",
    "border-radius": "8px",
    "margin-bottom": "16px",
    "padding": "12px 20px",
}


class LiveFigure(Protocol):
    @property
    def figure(self) -> LayoutDOM: ...
    def show(self, data: Any, /) -> None: ...


def opener(
    name: str, posts: Mapping[str, Post]
) -> Callable[[object, dict[str, Any], Document], None]:
    def open_page(_: object, variables: dict[str, Any], document: Document) -> None:
        session: Any = document.session_context
        wanted = session.request.arguments.get("of", [b""])[0]
        page = LivePage(name, posts, wanted.decode(errors="replace"))
        document.title = f"Dask: {name.capitalize()}"
        document.template = env.get_template("simple.html")
        document.template_variables.update(variables)
        document.add_root(page.root)
        refresh: Callable[[], Any] = page.refresh  # Bokeh awaits it, whatever its stubs say.
        document.add_periodic_callback(refresh, REFRESH)

    return open_page


class LivePage:
    """Shows the run or search with the `wanted` token, or else the one that began last."""

    def __init__(self, name: str, posts: Mapping[str, Post], wanted: str) -> None:
        self._posts, self._wanted = posts, wanted
        self._shown: tuple[str, bytes, bool] = ("", b"", False)
        self._cards: dict[str, tuple[LiveFigure, Column]] = {}
        self._top, self._bottom = _text(), _text()
        self._charts = Column(sizing_mode="stretch_width")
        parts = [self._top, self._charts, self._bottom]
        self.root = Column(children=[*parts], sizing_mode="stretch_width", styles=_STYLES)
        self._write(View(f"No {name} has run on this scheduler yet."), {})

    async def refresh(self) -> None:
        token = self._wanted if self._wanted in self._posts else next(reversed([*self._posts]), "")
        if (post := self._posts.get(token)) is None:
            return
        post.seen = time.monotonic()
        is_silent = post.seen - post.sent > SILENT_AFTER
        if (token, post.view, is_silent) == self._shown:
            return
        if token != self._shown[0]:
            self._cards.clear()
        self._shown = token, post.view, is_silent
        view: View = await asyncio.to_thread(pickle.loads, post.view)
        if is_silent and not view.is_last:
            view = view._replace(headline=f"No longer heard from. The last news: {view.headline}")
        self._write(view, {key: it.title for key, it in self._posts.items() if key != token})
        self._charts.children = [await self._card(chart) for chart in view.charts]

    def _write(self, view: View, others: Mapping[str, str]) -> None:
        live = templates().get_template("live.html")
        self._top.text = live.render(part="top", view=view, others=others)
        self._bottom.text = live.render(part="bottom", view=view)

    async def _card(self, chart: LiveChart) -> Column:
        if chart.title in self._cards:
            self._cards[chart.title][0].show(chart.data)
        else:
            drawn = await asyncio.to_thread(_figure, chart)
            title = _text(f"<h2>{chart.title}</h2>")
            card = Column(children=[title, drawn.figure], sizing_mode="stretch_width", styles=_CARD)
            self._cards[chart.title] = drawn, card
        return self._cards[chart.title][1]


def _figure(chart: LiveChart) -> LiveFigure:
    from restart_dask.views.figures.gantt import Gantt
    from restart_dask.views.figures.search import SearchCurves
    from restart_dask.views.figures.slas import SlaBars

    if chart.kind == "chances":
        return SlaBars(chart.data, of_chances=True)
    return Gantt(chart.data) if chart.kind == "schedule" else SearchCurves(chart.data)


def _text(html: str = "") -> Div:
    styles = [templates().get_template("page.css").render(), ":host > div { width: 100% }"]
    return Div(
        text=html, disable_math=True, stylesheets=[*styles], sizing_mode="stretch_width", margin=0
    )
