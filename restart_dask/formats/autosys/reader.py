"""JIL files, with the calendars that they name and the reports of past runs, as a batch."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse

from restart_dask.formats.autosys.attributes import KNOWN, is_known
from restart_dask.formats.autosys.autorep import Reports
from restart_dask.formats.autosys.calendars import read_calendars
from restart_dask.formats.autosys.conditions import Linker
from restart_dask.formats.autosys.database import JilDatabase
from restart_dask.formats.autosys.execution import add_execution, add_load
from restart_dask.formats.autosys.jil import Statement, statements, whole_number
from restart_dask.formats.autosys.schedule import add_schedule
from restart_dask.formats.estate.conversion import to_source
from restart_dask.formats.estate.dates import NO_DAY
from restart_dask.formats.estate.definitions import Estate, JobDefinition, Kind
from restart_dask.formats.estate.times import BatchClock
from restart_dask.formats.files import read_text, reporting
from restart_dask.formats.source import ReadContext, Source
from restart_dask.model.errors import InputError

_KINDS: dict[str, Kind] = {"b": "box", "box": "box"}
_KINDS |= dict.fromkeys(("f", "fw", "ft", "omtf", "dbtrig", "dbmon"), "wait")
_CONSTRUCTS = {"box": "boxes", "wait": "file watchers", "work": "jobs"}
_NOT_FOLLOWED = {
    "box_failure": "a box fails when one of its jobs does",
    "box_terminator": "a failure kills no other job",
    "job_terminator": "a failure kills no other job",
    "continuous": "the watcher ends at its first event",
}
_UNREMARKABLE = KNOWN.difference(_NOT_FOLLOWED)


def read(paths: Sequence[str], context: ReadContext, past: Sequence[str] = ()) -> Source:
    """Only the reports in `past` tell which jobs an operator has put on ice or on hold."""
    estate = Estate(context)
    jils = _add_jobs(estate, paths)
    clock = BatchClock.of(estate)
    reports = Reports(past, replace(context, timezone=clock.zone), estate.log)
    states = {name: jil.get("status").upper() for name, jil in jils.items()}
    for name, (state, place) in reports.states().items():
        if states.get(name, state) != state:
            states[name] = state
            estate.jobs[name].assumed(f"jobs stay {state}, as last reported", place)
    for name, state in states.items():
        _add_state(estate.jobs[name], state, estate)
    Linker(jils, {name for name in states if states[name] == "ON_ICE"}, estate).link()
    del jils  # They take a third of the memory.
    history = reports.history()
    return replace(to_source(estate, clock), history=history)


def _add_jobs(estate: Estate, paths: Sequence[str]) -> dict[str, Statement]:
    """All of each job but its condition and state. Returns the statements that define them."""
    database = JilDatabase(estate.log)
    for path in paths:
        with reporting(path):
            database.apply(statements(read_text(path), path))
    if not database.jobs:
        raise InputError("this defines no job; give it with the JIL of the jobs", file=paths[-1])
    calendars = read_calendars(database.calendars, estate.context.date_order)
    estate.jobs = {name: _definition(jil) for name, jil in database.jobs.items()}
    for job, jil in zip(estate.jobs.values(), database.jobs.values(), strict=True):
        estate.log.modelled(_CONSTRUCTS[job.kind])
        job.parent = estate.jobs.get(box := jil.get("box_name"))
        if box and not job.parent:
            what = f"the box '{box}' is not in the export, so nothing holds its jobs back"
            job.unsupported(what, jil.at("box_name"))
        elif job.parent and not job.parent.is_container:
            raise jil.at("box_name").error(f"'{box}' is not a box")
        add_schedule(job, jil, calendars, estate.log)
        add_load(job, jil, database, estate)
        add_execution(job, jil)
    for statement in database.ignored:
        what = f"`{statement.verb}` is ignored"
        estate.log.unsupported(what, statement.place, statement.name)
        if statement.name in estate.jobs:
            estate.jobs[statement.name].unrunnable.append(what)
    return database.jobs


def _definition(jil: Statement) -> JobDefinition:
    job = JobDefinition(jil.name, jil.place, _KINDS.get(jil.get("job_type").lower(), "work"))
    job.machine, job.hold = jil.get("machine") or None, jil.is_on("auto_hold")
    if job.hold:
        remark = "jobs with `auto_hold` wait for an operator; `hold: false` in an overlay frees one"
        job.assumed(remark, jil.at("auto_hold"))
    job.retries = jil.parsed("n_retrys", whole_number) or 0
    job.runtime = jil.parsed("avg_runtime", _minutes)
    job.max_run = jil.parsed("max_run_alarm", _minutes)
    job.min_run = jil.parsed("min_run_alarm", _minutes)
    job.timeout = jil.parsed("term_run_time", _minutes) or None
    if job.timeout and job.is_container:
        job.unsupported("`term_run_time` of a box kills nothing", jil.at("term_run_time"))
    # `n_retrys` covers failures, and a job that is terminated has not failed.
    job.retry_timeouts = not (job.timeout and job.retries)
    for key in filterfalse(_UNREMARKABLE.__contains__, jil.attributes):
        if not is_known(key):
            job.unsupported(f"unknown attribute `{key}`", jil.at(key))
        elif key in _NOT_FOLLOWED and (jil.get(key) if key == "box_failure" else jil.is_on(key)):
            job.approximated(f"`{key}` is ignored: {_NOT_FOLLOWED[key]}", jil.at(key))
            job.unrunnable.append(f"{key}: {jil.get(key):.80}")
    return job


def _minutes(text: str) -> float:
    """In seconds."""
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text):
        raise InputError(f"'{text:.40}' is not a number of minutes")
    return 60 * float(text)


def _add_state(job: JobDefinition, state: str, estate: Estate) -> None:
    if state == "ON_ICE":
        job.days = NO_DAY
    elif state == "ON_HOLD":
        job.hold = True
    elif state == "ON_NOEXEC":
        for each in (job, *map(estate.jobs.__getitem__, estate.inside(job.name))):
            each.bypassed, each.unrunnable = True, []
            each.kind = each.kind if each.is_container else "milestone"
    elif state not in ("", "INACTIVE"):
        job.unsupported(f"`status: {state}` is ignored")
