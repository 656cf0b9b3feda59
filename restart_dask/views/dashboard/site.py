"""The pages' place on the scheduler. Dask has no hook for new pages, so this uses its internals."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, get_args

from restart_dask.views.dashboard.view import PageName

if TYPE_CHECKING:
    from bokeh.server.tornado import BokehTornado
    from distributed import Scheduler

HANDLER = "restart_dask_view"
KEPT = 10
"""Runs, and searches. The oldest is forgotten."""
_WATCHED_FOR = 5.0


@dataclass
class Post:
    """The latest of one run or search."""

    title: str
    view: bytes
    """Pickled, so that nothing is imported until someone looks."""
    seen: float = -_WATCHED_FOR
    sent: float = field(default_factory=time.monotonic)


class Site:
    def __init__(self) -> None:
        self.posts: dict[str, dict[str, Post]] = {page: {} for page in get_args(PageName)}

    def post(self, page: PageName, token: str, title: str, view: bytes) -> bool:
        """Returns whether anyone is looking."""
        posts = self.posts[page]
        post = posts.setdefault(token, Post(title, view))
        post.view, post.sent = view, time.monotonic()
        if len(posts) > KEPT:
            del posts[min(posts, key=lambda each: posts[each].sent)]
        return post.sent - post.seen < _WATCHED_FOR


def mount(dask_scheduler: "Scheduler") -> str | None:
    """Add the pages, once. Returns the dashboard's prefix, or None where there is no dashboard."""
    applications = dask_scheduler.http_application.applications
    own = next((it for it in applications if hasattr(it, "websocket_origins")), None)
    if own is not None and HANDLER not in dask_scheduler.handlers:
        _add_pages(dask_scheduler, own)
    return own and own.prefix


def _add_pages(dask_scheduler: "Scheduler", own: "BokehTornado") -> None:
    from distributed.dashboard.core import BokehApplication
    from distributed.dashboard.scheduler import template_variables
    from tornado.ioloop import IOLoop

    from restart_dask.views.dashboard.page import opener

    site, variables = Site(), template_variables(dask_scheduler)
    pages = {f"/{page}": opener(page, posts) for page, posts in site.posts.items()}
    application = BokehApplication(pages, dask_scheduler, own.prefix, variables)
    application.websocket_origins.clear()
    application.websocket_origins.update(own.websocket_origins)
    dask_scheduler.http_application.add_application(application)
    application.initialize(IOLoop.current())
    application.start()
    variables["pages"][1:1] = site.posts
    dask_scheduler.handlers[HANDLER] = site.post
