"""Keeping Dask's logs off the terminal. What matters in them reaches the caller as an error."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from distributed.versions import VersionMismatchWarning

LOGGERS = (
    "distributed",
    "distributed.client",
    "bokeh",
    "tornado",
    "tornado.application",
    "asyncio",
)


@contextmanager
def silenced() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", VersionMismatchWarning)
        warnings.filterwarnings("ignore", "Sending large graph")
        for logger in map(logging.getLogger, LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield
