"""What a scheduler's dashboard serves: our own pages, and those of Dask's that cost little.

The dashboard has no login, and runs on the event loop that passes on a run's messages. Some of
Dask's pages load it heavily or start benchmarks, so a router goes in front of them. Our pages
arrive as finished HTML, so that a view costs the scheduler one copy.

This module is also a Dask preload, which restricts the dashboard for the scheduler's whole life.
Any other scheduler's is restricted only while it carries a run.
"""

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from html import escape
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from tornado import web
from tornado.httputil import HTTPServerRequest

if TYPE_CHECKING:
    from distributed import Scheduler

HANDLER = "restart_dask_page"
"""The scheduler's message handler that takes a page."""
NAVIGATION = "<!-- navigation -->"
"""Where the scheduler puts its links into a page."""
DASK_PAGES = ("status", "workers", "system")
DASK_PLOTS = ("individual-progress", "individual-task-stream")
CHEAP_HANDLERS = {"HealthHandler", "PrometheusHandler", "RedirectHandler", "StaticFileHandler"}
MOST_SESSIONS = 4
"""Open views of Dask's pages. Each redraws on the event loop up to ten times a second."""
SESSION_LIFE = 15.0
"""Seconds for which Bokeh keeps a view that nobody has open."""
KEPT = 10
"""Runs, and searches. The oldest is forgotten."""
WATCHED_FOR = 5.0
"""Seconds after a view for which a page is still made in detail."""
SILENT_AFTER = 30.0
"""Seconds without a post, after which a page says that its sender may be gone."""

logger = logging.getLogger(__name__)


@dataclass
class Post:
    """The latest page of one run or search."""

    title: str
    html: str | Callable[[], str]
    """Or what makes it, for a page that the scheduler itself describes."""
    client: str | None
    """The id of the client that sends it, until it has sent its last."""
    sent: float = field(default_factory=time.monotonic)


class Router(web.Application):
    """Takes each request first, and passes on to Dask's own application those that are allowed."""

    def __init__(self, scheduler: "Scheduler") -> None:
        super().__init__(log_function=lambda _: None)
        self.is_always_restricted = False
        self._scheduler = scheduler
        self._dask: Any = scheduler.http_server.request_callback
        self._posts: dict[str, dict[str, Post]] = {}
        self._viewed: dict[str, float] = {}
        self._admitted: deque[float] = deque(maxlen=2 * MOST_SESSIONS)
        self._bokeh: Any = None
        self._menus: list[tuple[list[Any], list[Any]]] = []
        self.prefix: str | None = None
        """The dashboard's ``--dashboard-prefix``; None where no page is served."""
        try:
            self._find_dashboard()
        except Exception:
            logger.debug("this Dask's dashboard is not understood", exc_info=True)

    def _find_dashboard(self) -> None:
        for application in self._dask.applications:
            if hasattr(application, "get_sessions"):
                from distributed.dashboard.scheduler import template_variables

                menus = [template_variables(self._scheduler)[key] for key in ("pages", "plots")]
                self._menus = [(menu, [*menu]) for menu in menus]
                self._bokeh, self.prefix = application, application.prefix

    def post(
        self, page: str, token: str, title: str, html: str | Callable[[], str], client: str | None
    ) -> bool:
        """Keep a page, and return whether anyone is looking at it."""
        posts = self._posts.setdefault(page, {})
        posts[token] = Post(title, html, client)
        if len(posts) > KEPT:
            oldest = min(posts, key=lambda each: posts[each].sent)
            del posts[oldest]
            self._viewed.pop(oldest, None)
        return time.monotonic() - self._viewed.get(token, -WATCHED_FOR) < WATCHED_FOR

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        page = self._page_at(request.path)
        if page in self._posts:
            return self._reply(request, HTTPStatus.OK, *self._view(page, request))
        handler = self._dask.find_handler(request, **kwargs)
        self._write_menus()
        kinds = {kind.__name__ for kind in getattr(handler, "handler_class", object).__mro__}
        if kinds & CHEAP_HANDLERS or not self._is_restricted:
            return handler
        if page.removesuffix("/ws") not in (*DASK_PAGES, *DASK_PLOTS):
            return self._reply(request, HTTPStatus.NOT_FOUND, "This page is not served.")
        if not self._admits(is_socket=page.endswith("/ws")):
            text = "Too many views of Dask's pages are open. Close one, and try again shortly."
            return self._reply(request, HTTPStatus.SERVICE_UNAVAILABLE, text)
        return handler

    def _page_at(self, path: str) -> str:
        is_ours = self.prefix is not None and path.startswith(f"{self.prefix}/")
        return path.removeprefix(f"{self.prefix}/") if is_ours else ""

    @property
    def _is_restricted(self) -> bool:
        runs = self._posts.get("batch", {}).values()
        clients = self._scheduler.clients
        return self.is_always_restricted or any(run.client in clients for run in runs)

    def _admits(self, *, is_socket: bool) -> bool:
        """A view is a page and then a socket. Sessions lag a burst, so the rate counts too."""
        now, admitted = time.monotonic(), self._admitted
        if len(admitted) == admitted.maxlen and now - admitted[0] < SESSION_LIFE:
            return False
        sessions = (it for path in self._bokeh.app_paths for it in self._bokeh.get_sessions(path))
        if (
            sum(max(1, session.connection_count) for session in sessions)
            >= MOST_SESSIONS + is_socket
        ):
            return False
        admitted.append(now)
        return True

    def _write_menus(self) -> None:
        """Dask's pages share these lists, and read them whenever one is opened."""
        if not self._menus:
            return
        (pages, all_pages), (plots, all_plots) = self._menus
        if self._is_restricted:
            all_pages, all_plots = (
                [*DASK_PAGES],
                [it for it in all_plots if it["url"] in DASK_PLOTS],
            )
        pages[:], plots[:] = [*self._posts, *all_pages], all_plots

    def _view(self, page: str, request: HTTPServerRequest) -> tuple[str, str]:
        """The HTML and links of the post that ``of`` names, or else of the one that began last."""
        posts, now = self._posts[page], time.monotonic()
        token = request.query.removeprefix("of=")
        token = token if token in posts else next(reversed(posts))
        post, self._viewed[token] = posts[token], now
        links = {name: name.capitalize() for name in (*self._posts, *DASK_PAGES)}
        links |= {f"?of={key}": it.title for key, it in posts.items() if key != token}
        anchors = " ".join(f'<a href="{escape(to)}">{escape(it)}</a>' for to, it in links.items())
        is_gone = post.client not in self._scheduler.clients or now - post.sent > SILENT_AFTER
        silent = " data-silent" if post.client and is_gone else ""
        html = post.html() if callable(post.html) else post.html
        return html, f"<nav{silent}>{anchors}</nav>"

    def _reply(self, request: HTTPServerRequest, status: int, html: str, links: str = "") -> Any:
        return self.get_handler_delegate(request, _Reply, {"page": (status, html, links)})


class _Reply(web.RequestHandler):
    def initialize(self, page: tuple[int, str, str]) -> None:
        self._page = page

    def get(self) -> None:
        status, html, links = self._page
        self.set_status(status)
        self.set_header("Cache-Control", "no-store")
        # A string keeps its hash, so an open page that asks for news costs next to nothing.
        self.set_header("Etag", f'"{hash(self._page)}"')
        if self.check_etag_header():
            self.set_status(HTTPStatus.NOT_MODIFIED)
        else:
            self.write(html.replace(NAVIGATION, links, 1))


def mount(dask_scheduler: "Scheduler") -> str | None:
    """Make a scheduler take pages. Returns its dashboard's prefix; None if it serves no page."""
    return _router(dask_scheduler).prefix


def serve(scheduler: "Scheduler", page: str, make: Callable[[], str]) -> None:
    """Add a page that is made when it is viewed, at most once a second."""
    of_second = lru_cache(maxsize=1)(lambda _: make())
    _router(scheduler).post(page, page, page, lambda: of_second(int(time.monotonic())), None)


def dask_setup(scheduler: "Scheduler") -> None:
    """Restrict the dashboard for good, or failing that stop serving it."""
    try:
        _router(scheduler).is_always_restricted = True
    except Exception:
        logger.warning("The dashboard cannot be restricted, so it is not served.", exc_info=True)
        scheduler.services["dashboard"].stop()


def _router(scheduler: "Scheduler") -> Router:
    router = scheduler.http_server.request_callback
    if not isinstance(router, Router):
        router = scheduler.http_server.request_callback = Router(scheduler)
        scheduler.handlers[HANDLER] = router.post
    return router
