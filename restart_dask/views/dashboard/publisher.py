"""Sending pages to a scheduler, without ever holding up the work that they show."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal
from urllib.parse import urljoin, urlsplit
from weakref import WeakKeyDictionary

from restart_dask.parallel import dashboard
from restart_dask.views.document import Document
from restart_dask.views.report.html import live_page

if TYPE_CHECKING:
    from distributed import Client

INTERVAL = 1.0
"""Seconds between pages that are quick to make."""
CPU_SHARE = 0.1
"""Of one core, that pages and live forecasts may each take from the work."""
LONGEST_PAUSE = dashboard.SILENT_AFTER / 2
PATIENCE = 3.0
"""Seconds that the work waits for the page as it begins, and again as it ends."""

logger = logging.getLogger(__name__)

_prefixes: "WeakKeyDictionary[Client, str]" = WeakKeyDictionary()
"""Each dashboard's ``--dashboard-prefix``, which Dask leaves out of its link unless told of it."""


def address(client: "Client", page: str) -> str:
    link = client.dashboard_link
    is_bare = urlsplit(link).path == "/status"
    return urljoin(link, f"{_prefixes.get(client, '')}/{page}" if is_bare else page)


def pause_after(cpu_seconds: float) -> float:
    """How long to wait before doing again what took so long."""
    return min(max(INTERVAL, cpu_seconds / CPU_SHARE), LONGEST_PAUSE)


class Publisher:
    """`describe` is told whether to go into detail, and whether this page is the last."""

    def __init__(
        self,
        client: "Client",
        page: Literal["batch", "search"],
        title: str,
        describe: Callable[[bool, bool], Document],
    ) -> None:
        self.is_served = False
        self._client, self._describe = client, describe
        self._identity = {"page": page, "token": uuid.uuid4().hex, "title": title}
        self._is_mounted = False
        self._tried, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._publish, name=f"{page} page", daemon=True)
        self._thread.start()
        self._tried.wait(PATIENCE)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(PATIENCE)

    def _publish(self) -> None:
        is_watched, pause = self._send(in_detail=False, is_last=False), INTERVAL
        self._tried.set()
        while not self._closing.wait(pause):
            began = time.thread_time()
            is_watched = self._send(in_detail=is_watched, is_last=False)
            pause = pause_after(time.thread_time() - began)
        # The outcome goes first, as the work may not wait for the detail.
        is_watched = self._send(in_detail=False, is_last=True)
        # A scheduler that was reached by its address outlives the work, and so does its page.
        if self.is_served and (is_watched or self._client.cluster is None):
            self._send(in_detail=True, is_last=True)
        # A local cluster is about to close: let open pages fetch the last one.
        time.sleep(INTERVAL * is_watched)

    def _send(self, *, in_detail: bool, is_last: bool) -> bool:
        """Returns whether anyone is looking."""
        client = self._client
        try:
            if not self._is_mounted:
                prefix = client.run_on_scheduler(dashboard.mount)
                _prefixes[client], self.is_served = prefix or "", prefix is not None
                self._is_mounted = True
            # Sent even where it is not served, as a run's page keeps the dashboard restricted.
            html = self._html(in_detail, is_last) if self.is_served else ""
            message = self._identity | {"html": html, "client": None if is_last else client.id}
            post = getattr(client.scheduler, dashboard.HANDLER)
            return bool(client.sync(post, callback_timeout=PATIENCE, **message))
        except Exception:
            logger.debug("a dashboard page cannot be sent", exc_info=True)
            # The scheduler may have been replaced.
            self._is_mounted = False
            return False

    def _html(self, in_detail: bool, is_last: bool) -> str:
        try:
            return live_page(
                self._describe(in_detail, is_last), dashboard.NAVIGATION, is_last=is_last
            )
        except Exception as error:
            logger.debug("a dashboard page cannot be made", exc_info=True)
            excuse = Document(answer="This page cannot be shown.", remarks=[repr(error)])
            return live_page(excuse, dashboard.NAVIGATION, is_last=is_last)
