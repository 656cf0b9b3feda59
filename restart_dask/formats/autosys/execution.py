"""How a job's command runs: its account, environment, files and exit codes."""

import re
import shlex

from restart_dask.formats.autosys.attributes import NOT_RUNNABLE
from restart_dask.formats.autosys.jil import Statement
from restart_dask.formats.autosys.schedule import parsed, whole_number
from restart_dask.formats.estate.commands import EXIT_CODES, check_variables
from restart_dask.formats.estate.entry import Entry
from restart_dask.model.errors import InputError

_GLOBAL = re.compile(r"\$\$\{?\w+\}?")
_REDIRECTIONS = {"std_in_file": "<", "std_out_file": ">>", "std_err_file": "2>>"}


def add_execution(entry: Entry, job: Statement) -> None:
    """What `run` cannot follow goes into `unsupported`, as it is written."""
    for key in sorted(NOT_RUNNABLE & job.attributes.keys()):
        if job.get(key).lower() not in ("", "0", "n", "no", "false"):
            entry.unsupported.append(f"{key}: {job.get(key):.80}")
    if entry.kind != "work":
        return
    entry.user = job.get("owner").partition("@")[0] or None
    entry.success_codes = _success_codes(job)
    _add_environment(entry, job)
    if command := job.get("command"):
        entry.command = _redirections(entry, job) + command
        if "AUTO_JOB_NAME" in entry.command:
            entry.env["AUTO_JOB_NAME"] = job.name
        entry.unsupported += (f"the global {name}" for name in _GLOBAL.findall(entry.command))
        if not job.get("profile"):
            check_variables(entry)


def _success_codes(job: Statement) -> tuple[int, ...]:
    """`fail_codes` outranks `success_codes`, and that `max_exit_success`."""
    if failing := parsed(job, "fail_codes", _codes):
        return tuple(code for code in EXIT_CODES if code not in failing)
    highest = parsed(job, "max_exit_success", whole_number) or 0
    return parsed(job, "success_codes", _codes) or tuple(EXIT_CODES[: highest + 1])


def _codes(text: str) -> tuple[int, ...]:
    """Such as ``1,3,20-30``."""
    ranges = [
        re.fullmatch(r"\s*(-?\d{1,10})\s*(?:-\s*(-?\d{1,10})\s*)?", it) for it in text.split(",")
    ]
    if not all(ranges):
        raise InputError(f"'{text:.40}' is not a list of exit codes, such as 0,4-8")
    bounds = [(int(each[1]), int(each[2] or each[1])) for each in ranges if each]
    return tuple(code for code in EXIT_CODES if any(low <= code <= high for low, high in bounds))


def _add_environment(entry: Entry, job: Statement) -> None:
    for attribute in job.every("envvars"):
        words = shlex.shlex(attribute.value, posix=True)
        words.whitespace, words.whitespace_split, words.commenters, words.escape = ",", True, "", ""
        try:
            pairs = [word.strip().partition("=") for word in words]
        except ValueError:
            raise attribute.error(f"`envvars` of '{job.name}': a quote is not closed") from None
        entry.env |= {name: value for name, equals, value in pairs if name and equals}
        if any("$" in value or not equals for _, equals, value in pairs):
            entry.unsupported.append(f"envvars: {attribute.value:.80}")


def _redirections(entry: Entry, job: Statement) -> str:
    """A line of shell that opens the job's files. Output is appended, unless ``>`` precedes it."""
    parts = []
    for key, operator in _REDIRECTIONS.items():
        written = job.get(key)
        if re.search(r'["\\]', written):
            entry.unsupported.append(f"{key}: {written:.80}")
        elif written and key == "std_err_file" and written == job.get("std_out_file"):
            parts.append("2>&1")
        elif written:
            operator = operator[:-1] if re.match(">[^>]", written) else operator
            parts.append(f'{operator}"{written.lstrip("<> ")}"')
    return f"exec {' '.join(parts)}; " if parts else ""
