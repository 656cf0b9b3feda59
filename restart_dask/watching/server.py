"""The live page and the Prometheus metrics of a watch, on the loopback interface."""

import datetime as dt
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from restart_dask.model.errors import InputError
from restart_dask.views.commands import forecast
from restart_dask.views.document import Document, Listing
from restart_dask.views.report.html import live_page
from restart_dask.watching.alert import Alert
from restart_dask.watching.diagnosis import Diagnosis
from restart_dask.watching.incidents import SOURCE
from restart_dask.watching.watcher import Watcher

LOOPBACK = "127.0.0.1"
_BOKEH = "/static/js/bokeh.min.js"
"""Where a live page looks for it, as Dask's dashboard has it there."""
_PATIENCE = 3.0
"""Seconds that an open page waits for a newer one. After ten it would report the watch as dead."""


@contextmanager
def serving(watcher: Watcher, port: int, inputs: Callable[[], tuple[str, ...]]) -> Iterator[str]:
    """Gives the address. The page, which names the `inputs`, is at its root; then /metrics."""
    registry = CollectorRegistry()
    registry.register(_Metrics(watcher))
    application = partial(_respond, _LatestPage(watcher, inputs), make_wsgi_app(registry))
    try:
        server = make_server(LOOPBACK, port, application, ThreadingWSGIServer, _QuietHandler)
    except (OSError, OverflowError) as error:
        raise InputError(f"--port: cannot listen on {port}: {error}") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/"
        finally:
            server.shutdown()


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


class _LatestPage:
    """Drawn on a thread of its own, since that takes many seconds for a large batch."""

    def __init__(self, watcher: Watcher, inputs: Callable[[], tuple[str, ...]]) -> None:
        self._watcher, self._inputs = watcher, inputs
        self._thread = ThreadPoolExecutor(1, "watch page")
        self._drawing: Future[None] | None = None
        self._page: bytes | None = None

    def __call__(self, patience: float | None) -> bytes:
        """The present page, or the last one if `patience` seconds are not enough to draw it."""
        if not (patience and self._drawing and not self._drawing.done()):
            self._drawing = self._thread.submit(self._draw)
        for drawn in wait([self._drawing], patience if self._page else None).done:
            drawn.result()
        assert self._page
        return self._page

    def _draw(self) -> None:
        alerts = {key: it.alert for key, it in dict(self._watcher.outbox.incidents).items()}
        night = next(iter(self._watcher.nights), None)
        self._page = _page(night, alerts.get(SOURCE), (*alerts.values(),), self._inputs())


def _respond(
    latest: _LatestPage, metrics: Any, request: dict[str, Any], start: StartResponse
) -> Any:
    # Another site can point a name of its own at this address, and so read the page.
    is_local = urlsplit(f"//{request.get('HTTP_HOST')}").hostname in (LOOPBACK, "localhost", "::1")
    if not is_local or request["PATH_INFO"] not in ("/", "/metrics", _BOKEH):
        start("404 Not Found", [])
        return []
    if request["PATH_INFO"] == "/metrics":
        return metrics(request, start)
    if request["PATH_INFO"] == _BOKEH:
        start("200 OK", [("Content-Type", "text/javascript")])
        return [(files("bokeh") / f"server{_BOKEH}").read_bytes()]
    shown = request.get("HTTP_IF_NONE_MATCH")
    page = latest(_PATIENCE if shown else None)
    if shown == (version := f'"{hash(page)}"'):
        start("304 Not Modified", [])
        return []
    start("200 OK", [("Content-Type", "text/html; charset=utf-8"), ("ETag", version)])
    return [page]


@lru_cache(maxsize=1)
def _page(
    night: Diagnosis | None, stale: Alert | None, alerts: tuple[Alert, ...], inputs: tuple[str, ...]
) -> bytes:
    document = forecast.document(night.forecast) if night else Document(answer="No forecast yet.")
    zone = night.day.batch.clock.zone if night else None

    def lines(alert: Alert) -> list[str]:
        raised = dt.datetime.fromisoformat(alert.time).astimezone(zone)
        return [alert.cause, alert.advice, f"Raised at {raised:%a %H:%M:%S}."]

    incidents = Listing("Open alerts", [(it.title, lines(it)) for it in alerts])
    batch = night.forecast.batch.name if night else None
    document = replace(document, parts=[incidents, *document.parts], batch=batch, inputs=inputs)
    if stale:
        document = replace(document, answer="This page is out of date.", caveats=[stale.cause])
    return live_page(document, "<nav hidden></nav>", is_last=False).encode()


class _Metrics(Collector):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def collect(self) -> Iterator[GaugeMetricFamily]:
        watcher = self._watcher
        chances = GaugeMetricFamily(
            "restart_dask_sla_probability",
            "The chance that an SLA is met if nobody acts.",
            labels=("owner", "name", "sla"),
        )
        ends = GaugeMetricFamily("restart_dask_end_timestamp_seconds", "The typical night's end.")
        for night in watcher.nights[:1]:
            ends.add_metric((), night.day.clock.opening + night.forecast.end)
            for sla, met in zip(night.forecast.slas, night.forecast.chances, strict=True):
                chances.add_metric((sla.owner, sla.name, sla.kind), met)
        events = [it.alert.event for it in list(watcher.outbox.incidents.values())]
        incidents = GaugeMetricFamily("restart_dask_incidents", "Those open.", labels=["event"])
        for event in ("at_risk", "blocked", "overdue", "stale"):
            incidents.add_metric([event], events.count(event))
        yield from (chances, ends, incidents)
        yield GaugeMetricFamily(
            "restart_dask_undelivered_alerts",
            "Alerts that some channel has not taken.",
            len(watcher.outbox.undelivered),
        )
        yield GaugeMetricFamily(
            "restart_dask_last_forecast_timestamp_seconds",
            "When the source was last read and forecast.",
            watcher.looked_at or 0,
        )
