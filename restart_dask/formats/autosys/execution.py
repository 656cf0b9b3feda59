"""How a job runs: its account, environment, files and exit codes, and the resources it needs."""

import re
import shlex

from restart_dask.formats.autosys.attributes import NOT_RUNNABLE
from restart_dask.formats.autosys.database import JilDatabase
from restart_dask.formats.autosys.jil import Statement, whole_number
from restart_dask.formats.estate.commands import EXIT_CODES, check_variables
from restart_dask.formats.estate.definitions import Estate, JobDefinition
from restart_dask.model.errors import InputError

_GLOBAL = re.compile(r"\$\$\{?\w+\}?")
_RANGE = re.compile(r"(-?\d{1,10})\s*(?:-\s*(-?\d{1,10}))?")
_REDIRECTIONS = {"std_in_file": "<", "std_out_file": ">>", "std_err_file": "2>>"}
_RESOURCE = re.compile(
    r"(?i)\(\s*([^\s,()]+)\s*,\s*quantity\s*=\s*([0-9]{1,9}|all)\s*(?:,\s*free\s*=\s*(\w)\s*)?\)"
)


def add_execution(job: JobDefinition, jil: Statement) -> None:
    """What `run` cannot follow goes into `unrunnable`, as it is written."""
    for key in sorted(NOT_RUNNABLE.intersection(jil.attributes)):
        if jil.get(key).lower() not in ("", "0", "n", "no", "false"):
            job.unrunnable.append(f"{key}: {jil.get(key):.80}")
    if job.kind != "work":
        return
    job.user = jil.get("owner").partition("@")[0] or None
    if failing := jil.parsed("fail_codes", _codes):
        job.success_codes = tuple(code for code in EXIT_CODES if code not in failing)
    else:
        highest = jil.parsed("max_exit_success", whole_number) or 0
        job.success_codes = jil.parsed("success_codes", _codes) or tuple(EXIT_CODES[: highest + 1])
    for text, pairs in jil.each("envvars", _assignments):
        job.env |= {name: value for name, equals, value in pairs if name and equals}
        if any("$" in value or not equals for _, equals, value in pairs):
            job.unrunnable.append(f"envvars: {text:.80}")
    if command := jil.get("command"):
        job.command = _redirections(job, jil) + command
        job.env |= {"AUTO_JOB_NAME": job.name} if "AUTO_JOB_NAME" in job.command else {}
        job.unrunnable += [f"the global {name}" for name in _GLOBAL.findall(job.command)]
        if not jil.get("profile"):
            check_variables(job)


def _codes(text: str) -> tuple[int, ...]:
    """Such as ``1,3,20-30``."""
    ranges = [_RANGE.fullmatch(part.strip()) for part in text.split(",")]
    if not all(ranges):
        raise InputError(f"'{text:.40}' is not a list of exit codes, such as 0,4-8")
    bounds = [(int(each[1]), int(each[2] or each[1])) for each in ranges if each]
    return tuple(code for code in EXIT_CODES if any(low <= code <= high for low, high in bounds))


def _assignments(text: str) -> tuple[str, list[tuple[str, str, str]]]:
    """The text, and each ``NAME=VALUE`` in it, cut at the sign."""
    words = shlex.shlex(text, posix=True)
    words.whitespace, words.whitespace_split, words.commenters, words.escape = ",", True, "", ""
    try:
        return text, [word.strip().partition("=") for word in words]
    except ValueError:
        raise InputError("a quote is not closed") from None


def _redirections(job: JobDefinition, jil: Statement) -> str:
    """A line of shell that opens the job's files. Output is appended, unless ``>`` precedes it."""
    parts = []
    for key, operator in _REDIRECTIONS.items():
        if '"' in (written := jil.get(key)) or "\\" in written:
            job.unrunnable.append(f"{key}: {written:.80}")
        elif written and key == "std_err_file" and written == jil.get("std_out_file"):
            parts.append("2>&1")
        elif written:
            overwrites = written[0] == ">" and written[1:2] not in ("", ">")
            parts.append(f'{operator[:-1] if overwrites else operator}"{written.lstrip("<> ")}"')
    return f"exec {' '.join(parts)}; " if parts else ""


def add_load(job: JobDefinition, jil: Statement, database: JilDatabase, estate: Estate) -> None:
    """What it needs of its machine and of resources, and its place in their queues."""
    job.queue_priority = -(jil.parsed("priority", whole_number) or 0)
    if jil.get("resources"):
        _add_needs(job, jil, database, estate)
    load = jil.parsed("job_load", whole_number)
    if load and job.machine and job.queue_priority:
        # A pool of its own, since the machine's jobs without a load take none of it.
        is_sized = job.machine in estate.context.sized_hosts
        pool = job.machine if is_sized else f"load:{job.machine}"
        machine = database.capacities.get(("machine", job.machine, ""))
        # A virtual machine has a limit for each of its members.
        if machine and (limit := sum(machine.each("max_load", _load_limit))):
            estate.pool_sizes[pool] = limit
        if not machine or limit or is_sized:
            job.pools[pool] = load
    elif load:
        job.assumed("`job_load` without `priority` holds no job back", jil.at("job_load"))


def _load_limit(text: str) -> int:
    return whole_number(text) if text.strip("- ") else 0


def _add_needs(job: JobDefinition, jil: Statement, database: JilDatabase, estate: Estate) -> None:
    written, place = jil.get("resources"), jil.at("resources")
    requests = [] if job.is_container else _RESOURCE.findall(written)
    if len(requests) < max(written.count("("), 1):
        job.unsupported(f"`resources: {written:.60}` of a box, or in this form, is ignored", place)
    for name, quantity, free in requests:
        local = database.capacities.get(("resource", name, job.machine or ""))
        resource = local or database.capacities.get(("resource", name, ""))
        pool = f"{name}@{job.machine}" if local and job.machine else name
        size = resource.parsed("amount", whole_number) if resource else None
        kind = resource.get("res_type").upper() if resource else "R"
        amount = int(quantity) if quantity.isdecimal() else size
        if kind == "D" or free.upper() == "N" or amount is None:
            why = "is used up, kept or of unknown size"
            job.unsupported(f"the resource '{name}' {why}, and holds no job back", place)
        elif kind == "T":
            # A threshold is only compared with: jobs take none of it.
            estate.log.modelled("thresholds")
            job.hold |= amount > (size or 0)
        elif amount:
            job.pools[pool] = amount
            estate.pool_sizes |= {} if size is None else {pool: size}
