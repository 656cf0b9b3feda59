"""Columns that say how a try ended, in the words of the usual schedulers."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.tables.cells import MISSING, CellError, Coded
from restart_dask.model.history import Status

NOT_RUN = -1
"""The job was skipped, or still waits."""
UNSTATED = -2

_MEANINGS = {
    word.replace("_", ""): int(status)
    for status, words in {
        Status.SUCCESS: "success successful succeeded ok done complete completed finished pass "
        "passed su ended_ok",
        Status.FAILED: "failed failure fail error errored fa ended_not_ok not_ok abend abended "
        "crashed up_for_retry",
        Status.KILLED: "killed terminated te timeout timed_out cancelled canceled aborted "
        "stopped restarted censored interrupted",
        Status.RUNNING: "running ru executing in_progress started active",
        NOT_RUN: "skipped not_run upstream_failed removed queued pending scheduled waiting "
        "inactive on_hold on_ice",
    }.items()
    for word in words.split()
}


def read_statuses(column: Coded, title: str) -> NDArray[np.int8]:
    are_exit_codes = re.search("exit|return", title, re.I) is not None
    meanings = [_meaning(value, are_exit_codes) for value in column.values]
    if None in meanings:
        raise CellError(
            column.first_row(meanings.index(None)),
            "is not a status: write success, failed, killed, running or skipped",
        )
    return np.array(meanings, np.int8)[column.codes]


def _meaning(written: str, are_exit_codes: bool) -> int | None:
    text = unicodedata.normalize("NFKC", written).strip().casefold()
    if text in MISSING:
        return UNSTATED
    if number := re.fullmatch(r"(-?\d{1,10})(\.0)?", text):
        code = int(number[1])
        if are_exit_codes:
            return Status.FAILED if code else Status.SUCCESS
        # Codes of HTTP. A bare 0 or 1 could mean either outcome.
        return None if not 200 <= code < 600 else Status.FAILED if code >= 400 else Status.SUCCESS
    return _MEANINGS.get(re.sub(r"[\W_]", "", text))
