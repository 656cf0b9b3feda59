"""Sending views to a scheduler, without ever holding up the work that they show."""

import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit
from weakref import WeakKeyDictionary

from restart_dask.views.dashboard import site
from restart_dask.views.dashboard.view import PageName, View

if TYPE_CHECKING:
    from distributed import Client

INTERVAL = 1.0
LONGEST_PAUSE = 3.0
"""Between views that are slow to make."""
PATIENCE = 3.0
"""Seconds that the work waits for the page as it begins, and again as it ends."""

logger = logging.getLogger(__name__)


_prefixes: "WeakKeyDictionary[Client, str]" = WeakKeyDictionary()
"""Each dashboard's ``--dashboard-prefix``, which Dask leaves out of its link unless told of it."""


def address(client: "Client", page: str) -> str:
    link = client.dashboard_link
    is_bare = urlsplit(link).path == "/status"
    return urljoin(link, f"{_prefixes.get(client, '')}/{page}" if is_bare else page)


class Publisher:
    """`describe` is told whether to make charts, and whether this view is the last."""

    def __init__(
        self, client: "Client", page: PageName, title: str, describe: Callable[[bool, bool], View]
    ) -> None:
        self.is_up = False
        self._client, self._describe = client, describe
        self._identity = {"page": page, "token": uuid.uuid4().hex, "title": title}
        self._tried, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._publish, name=f"{page} page", daemon=True)
        self._thread.start()
        self._tried.wait(PATIENCE)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(PATIENCE)

    def _publish(self) -> None:
        try:
            if (prefix := self._client.run_on_scheduler(site.mount)) is not None:
                _prefixes[self._client], self.is_up = prefix, True
        except Exception:
            logger.debug("the dashboard pages cannot be added", exc_info=True)
        self._tried.set()
        is_watched, pause = False, 0.0
        while self.is_up and not self._closing.wait(pause):
            began = time.thread_time()
            is_watched = self._send(with_charts=is_watched, is_last=False)
            pause = min(max(INTERVAL, 4 * (time.thread_time() - began)), LONGEST_PAUSE)
        if self.is_up:
            # A scheduler that was reached by its address outlives the work, and so does its page.
            self._send(with_charts=is_watched or self._client.cluster is None, is_last=True)
            # A local cluster is about to close: let open pages draw the last view first.
            time.sleep(INTERVAL * is_watched)

    def _send(self, *, with_charts: bool, is_last: bool) -> bool:
        """Returns whether anyone is looking."""
        try:
            view = self._describe(with_charts, is_last)
        except Exception as error:
            logger.debug("a dashboard page cannot be made", exc_info=True)
            view = View("This page cannot be shown. The work goes on.", [repr(error)])
        try:
            post = getattr(self._client.scheduler, site.HANDLER)
            message = self._identity | {"view": pickle.dumps(view._replace(is_last=is_last))}
            return bool(self._client.sync(post, callback_timeout=PATIENCE, **message))
        except Exception:
            logger.debug("a dashboard page cannot be sent", exc_info=True)
            return False
