"""Columns that say how a try ended, in the words of the usual schedulers and protocols."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.tables.cells import MISSING, CellError, Coded
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status

Statuses = NDArray[np.int8]

NOT_RUN = -1
"""The job still waits, or never will start."""
UNSTATED = -2
_ENDED = -3
"""A success, unless another column says otherwise."""
_UNKNOWN = -4

_MEANINGS = {
    word.replace("_", ""): int(status)
    for status, words in {
        Status.SUCCESS: "success successful succeeded ok pass passed su ended_ok",
        _ENDED: "done complete completed finished ended",
        Status.FAILED: "failed failure fail error errored fa ended_not_ok not_ok abend abended "
        "crashed up_for_retry",
        Status.KILLED: "killed terminated te timeout timed_out cancelled canceled aborted "
        "stopped restarted censored interrupted",
        Status.RUNNING: "running ru executing in_progress started active",
        Status.SKIPPED: "skipped",
        NOT_RUN: "not_run upstream_failed removed queued pending scheduled waiting inactive "
        "on_hold on_ice",
    }.items()
    for word in words.split()
}
_TOLD = {status.name.lower(): int(status) for status in Status} | {"skipped": NOT_RUN}
_CUT_OFF = re.compile(r"timeout|timedout|deadline|timelimit|^cancell?edby")
_CUT_OFF_EXITS = {124, 137, 143, -9, -15}
"""That of `timeout`, and those of KILL and TERM as shells and Python give them."""
_CUT_OFF_HTTP = {408, 499, 504, 524}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

HEAP_WIDTH = 1.02
"""Failures whose run times are within this ratio are at the same duration."""
_SMALLEST_HEAP = 3
_NEAR_HEAP = 1.2


def read_statuses(column: Coded, title: str, told: Mapping[str, str]) -> Statuses:
    """The column that is the status. Pass the result through `refined`."""
    meanings = _meanings(column, title, told)
    if _UNKNOWN in meanings:
        code = meanings.index(_UNKNOWN)
        raise CellError(
            column.first_row(code),
            "is not a known status: say what it means, "
            f"as with --status '{column.values[code]:.60}=failed', "
            "or success, killed, running or skipped",
        )
    return np.array(meanings, np.int8)[column.codes]


def refined(
    status: Statuses, others: Sequence[tuple[str, Coded]], told: Mapping[str, str]
) -> Statuses:
    """Other columns may say how a completed try ended, or that a failed one was cut off."""
    for title, column in others:
        meanings = _flags(column, title) or _meanings(column, title, told)
        said = np.array(meanings, np.int8)[column.codes]
        is_open = (status == _ENDED) | ((status == UNSTATED) & is_flag(title))
        is_said = (said >= NOT_RUN) & ~((said == Status.SUCCESS) & is_flag(title))
        is_worse = (said == Status.KILLED) & ((status == Status.FAILED) | is_flag(title))
        is_worse |= (said == Status.FAILED) & (status == Status.SUCCESS) & is_flag(title)
        status = np.where((is_open & is_said) | is_worse, said, status)
    return np.where(status == _ENDED, np.int8(Status.SUCCESS), status)


def is_flag(title: str) -> bool:
    """Whether a header is itself a status, as ``success`` and ``timed_out`` are."""
    return _MEANINGS.get(_word(title)) in (Status.SUCCESS, Status.FAILED, Status.KILLED)


def _flags(column: Coded, title: str) -> list[int]:
    """What a column of true and false says under such a header."""
    if not is_flag(title):
        return []
    meaning = _MEANINGS[_word(title)]
    otherwise = Status.FAILED if meaning == Status.SUCCESS else Status.SUCCESS
    flags = [_BOOLEANS.get(value.casefold()) for value in column.values]
    if any(flag is None and value for flag, value in zip(flags, column.values, strict=True)):
        return [UNSTATED] * len(flags)
    return [UNSTATED if flag is None else meaning if flag else otherwise for flag in flags]


def _word(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def _meanings(column: Coded, title: str, told: Mapping[str, str]) -> list[int]:
    given = {}
    for value, meaning in told.items():
        if _word(meaning) not in _TOLD:
            raise InputError(f"--status: '{meaning}' is none of {', '.join(_TOLD)}")
        given[str(value).strip().casefold()] = _TOLD[_word(meaning)]
    are_exit_codes = re.search("exit|return", title, re.I) is not None
    return [given.get(value.casefold(), _meaning(value, are_exit_codes)) for value in column.values]


def _meaning(written: str, are_exit_codes: bool) -> int:
    text = unicodedata.normalize("NFKC", written).casefold()
    if text in MISSING:
        return UNSTATED
    if not (number := re.fullmatch(r"(-?\d{1,10})(?:\.0|:(\d{1,3}))?", text)):
        return _MEANINGS.get(
            _word(text), Status.KILLED if _CUT_OFF.search(_word(text)) else _UNKNOWN
        )
    # Slurm writes the signal after a colon.
    code = -int(number[2] or 0) or int(number[1])
    if are_exit_codes:
        return (
            Status.KILLED if code in _CUT_OFF_EXITS else Status.FAILED if code else Status.SUCCESS
        )
    if not 200 <= code < 600:
        return _UNKNOWN  # A bare 0 or 1 could mean either outcome.
    return (
        Status.KILLED if code in _CUT_OFF_HTTP else Status.FAILED if code >= 400 else Status.SUCCESS
    )


def heaped_failures(runtime: Floats, status: Statuses, job: Indices) -> Flags:
    """The failures that a time limit evidently caused.

    They are at one duration, which almost no success of the job passes, and most stay well under.
    """
    heaped = np.zeros(len(job), np.bool_)
    failed = np.flatnonzero((status == Status.FAILED) & (runtime > 0))
    if len(failed) < _SMALLEST_HEAP:
        return heaped
    failed = failed[np.lexsort((runtime[failed], job[failed]))]
    lowest, highest = failed[: 1 - _SMALLEST_HEAP], failed[_SMALLEST_HEAP - 1 :]
    is_heap = (job[lowest] == job[highest]) & (runtime[highest] <= HEAP_WIDTH * runtime[lowest])
    limit = np.full(job.max() + 1, np.nan)
    np.fmax.at(limit, job[lowest[is_heap]], runtime[lowest[is_heap]])
    rows = np.flatnonzero(~np.isnan(limit)[job])
    own, ratio = job[rows], runtime[rows] / limit[job[rows]]
    is_success, is_failure = status[rows] == Status.SUCCESS, status[rows] == Status.FAILED
    in_heap = is_failure & (ratio * HEAP_WIDTH >= 1) & (ratio <= HEAP_WIDTH)

    def count(flags: Flags) -> NDArray[np.intp]:
        return np.bincount(own[flags], minlength=len(limit))

    is_limit = (
        (count(is_success & (ratio > HEAP_WIDTH)) <= 0.01 * count(is_success))
        & (2 * count(is_success & (ratio * _NEAR_HEAP > 1)) < count(is_success))
        & (2 * count(in_heap) >= count(is_failure & (ratio * _NEAR_HEAP > 1)))
    )
    heaped[rows] = in_heap & is_limit[own]
    return heaped
