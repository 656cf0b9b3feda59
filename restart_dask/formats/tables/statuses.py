"""Columns that say how a try ended, in the words of the usual schedulers and protocols."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.tables.cells import MISSING, Categorical, CellError
from restart_dask.formats.tables.headers import STATUS, is_titled, mentions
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
        "crashed up_for_retry ko",
        Status.KILLED: "killed terminated te timeout timed_out cancelled canceled aborted "
        "stopped restarted censored interrupted",
        Status.RUNNING: "running ru executing in_progress started active",
        Status.SKIPPED: "skipped",
        NOT_RUN: "not_run upstream_failed removed queued pending scheduled waiting inactive "
        "on_hold on_ice not_built manual",
    }.items()
    for word in words.split()
}
_TOLD = {status.name.lower(): int(status) for status in Status} | {"skipped": NOT_RUN}
_CUT_OFF = re.compile(r"timeout|timedout|deadline|timelimit|^cancell?edby")
_ERRORS = "errors?|err|exception"
_CUT_OFF_EXITS = {124, 137, 143, -9, -15}
"""That of `timeout`, and those of KILL and TERM as shells and Python give them."""
_CUT_OFF_HTTP = {408, 499, 504, 524}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

HEAP_WIDTH = 1.02
"""Failures whose run times are within this ratio are at the same duration."""
_SMALLEST_HEAP = 3
_NEAR_HEAP = 1.2
"""Run times within this ratio below a heap are its neighbours."""
_ROUND = (1, 1.2, 1.5, 2, 2.5, 3, 4, 4.5, 5, 6, 8, 9)
_USUAL_LIMITS = np.unique(np.outer(_ROUND, [0.01, 0.1, 1, 10, 100, 1000, 60, 600, 3600]))
"""The seconds that people choose for a timeout."""


def read_statuses(column: Categorical, title: str, told: Mapping[str, str]) -> Statuses:
    """The column that is the status. Pass the result through `refined`."""
    meanings = _meanings(column, title, told)
    if _UNKNOWN in meanings:
        code = meanings.index(_UNKNOWN)
        fix = f"--status '{column.values[code]:.60}=failed', or success, killed, running or skipped"
        complaint = f"is not a known status: say what it means, as with {fix}"
        raise CellError(column.first_row(code), complaint)
    return np.array(meanings, np.int8)[column.codes]


def refined(
    status: Statuses, others: Sequence[tuple[str, Categorical]], told: Mapping[str, str]
) -> Statuses:
    """Other columns may say how a completed try ended, or that a failed one was cut off."""
    for title, column in others:
        if is_reason(title) and not _flags(column, title):
            status = _explained(status, column, title)
            continue
        meanings = _flags(column, title) or _meanings(column, title, told)
        said = np.array(meanings, np.int8)[column.codes]
        is_open = (status == _ENDED) | ((status == UNSTATED) & is_flag(title))
        is_said = (said >= NOT_RUN) & ~((said == Status.SUCCESS) & is_flag(title))
        is_worse = (said == Status.KILLED) & ((status == Status.FAILED) | is_flag(title))
        is_worse |= (said == Status.FAILED) & (status == Status.SUCCESS) & is_flag(title)
        status = np.where((is_open & is_said) | is_worse, said, status)
    return np.where(status == _ENDED, np.int8(Status.SUCCESS), status)


def is_outcome(title: str) -> bool:
    """Whether a column may say how a try ended."""
    return is_titled(title, "status", *STATUS) or is_flag(title) or is_reason(title)


def is_flag(title: str) -> bool:
    """Whether a header is itself a status, as ``success`` and ``timed_out`` are."""
    return _flagged(title) in (Status.SUCCESS, Status.FAILED, Status.KILLED)


def is_reason(title: str) -> bool:
    """Whether a column may say in free text why a try failed."""
    return mentions(title, _ERRORS) or _word(title).endswith(("reason", "message", "msg"))


def is_status(column: Categorical) -> bool:
    """Whether most rows say success or 200, or some do and the rest are statuses too."""
    good = (Status.SUCCESS, _ENDED)
    says = [value == "200" or _MEANINGS.get(_word(value)) in good for value in column.values]
    if any(says) and _UNKNOWN not in _meanings(column, "", {}):
        return True
    return 2 * int(np.count_nonzero(np.array(says)[column.codes])) > len(column.codes)


def timed_out(column: Categorical) -> Flags:
    """The rows that name a time limit, as against a cancellation, which may precede the start."""
    says = [re.search("time.?out|timed.?out|deadline|^5[02]4", it, re.I) for it in column.values]
    return np.array(says, np.bool_)[column.codes]


def _explained(status: Statuses, column: Categorical, title: str) -> Statuses:
    """An error's text makes a failure of a try without a status, and a timeout's a kill."""
    texts = (it.casefold() not in MISSING and re.search("[a-zA-Z]{2}", it) for it in column.values)
    has_text = np.array(list(texts), np.bool_)
    # What most rows say, such as "none", is no error.
    has_text &= 2 * np.bincount(column.codes, minlength=len(has_text)) < len(status)
    is_open = (status == UNSTATED) & has_text[column.codes]
    cut_off = (is_open | (status == Status.FAILED)) & timed_out(column)
    status = np.where(is_open & mentions(title, _ERRORS), np.int8(Status.FAILED), status)
    return np.where(cut_off, np.int8(Status.KILLED), status)


def _flagged(title: str) -> int | None:
    return _MEANINGS.get(re.sub("^(is|was|has)", "", _word(title)))


def _flags(column: Categorical, title: str) -> list[int]:
    """What a column of true and false says under such a header."""
    if (meaning := _flagged(title)) is None or not is_flag(title):
        return []
    otherwise = Status.FAILED if meaning == Status.SUCCESS else Status.SUCCESS
    flags = [_BOOLEANS.get(value.casefold()) for value in column.values]
    if any(flag is None and value for flag, value in zip(flags, column.values, strict=True)):
        return [] if is_reason(title) else [UNSTATED] * len(flags)
    return [UNSTATED if flag is None else meaning if flag else otherwise for flag in flags]


def _word(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def _meanings(column: Categorical, title: str, told: Mapping[str, str]) -> list[int]:
    given = {}
    for value, meaning in told.items():
        if _word(meaning) not in _TOLD:
            raise InputError(f"--status: '{meaning}' is none of {', '.join(_TOLD)}")
        given[str(value).strip().casefold()] = _TOLD[_word(meaning)]
    are_exit_codes = re.search("exit|return|^rc$", title, re.I) is not None
    if "200" in column.values and not are_exit_codes:
        # What HTTP clients write where no answer came.
        given = dict.fromkeys(("0", "000"), int(Status.FAILED)) | given
    return [given.get(value.casefold(), _meaning(value, are_exit_codes)) for value in column.values]


def _meaning(written: str, are_exit_codes: bool) -> int:
    text = unicodedata.normalize("NFKC", written).casefold()
    if text in MISSING:
        return UNSTATED
    if not (number := re.fullmatch(r"(-?\d{1,10})(?:\.0|:(\d{1,3})| [a-z -]+)?", text)):
        word = _word(text)
        return _MEANINGS.get(word, Status.KILLED if _CUT_OFF.search(word) else _UNKNOWN)
    # Slurm writes the signal after a colon.
    code = -int(number[2] or 0) or int(number[1])
    if not are_exit_codes and not 200 <= code < 600:
        return _UNKNOWN  # A bare 0 or 1 could mean either outcome.
    if code in (_CUT_OFF_EXITS if are_exit_codes else _CUT_OFF_HTTP):
        return Status.KILLED
    return Status.FAILED if (code if are_exit_codes else code >= 400) else Status.SUCCESS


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


def heaped_at_the_top(runtime: Floats) -> Flags:
    """Of tries whose outcome is not known, those that a time limit evidently ended.

    They are the longest, all at one round duration, and most tries stay well under it. Rounding
    of the times does not explain the gap below them.
    """
    longest = np.max(runtime, where=np.isfinite(runtime), initial=0)
    limit = _USUAL_LIMITS[np.searchsorted(_USUAL_LIMITS, longest, "right") - 1]
    heap = (runtime * HEAP_WIDTH >= limit) & np.isfinite(runtime)
    near = ~heap & (runtime * _NEAR_HEAP > limit)
    is_round = limit <= longest <= limit * HEAP_WIDTH
    is_heap = is_round and heap.sum() >= _SMALLEST_HEAP * (1 + near.sum())
    step = np.diff(np.unique(runtime[runtime * _NEAR_HEAP <= limit])).min(initial=limit)
    is_sharp = limit + step < limit * HEAP_WIDTH
    return np.asarray(heap & (is_heap and is_sharp and 2 * heap.sum() < len(heap)))
