"""Control-M exports, in either format and with their calendars, as a batch."""

import re
from collections import Counter
from collections.abc import Callable, Container, Sequence

from restart_dask.formats.controlm import api_json, xml_export
from restart_dask.formats.controlm.events import link
from restart_dask.formats.controlm.jobs import ControlMJob, Export
from restart_dask.formats.controlm.when import Schedules
from restart_dask.formats.estate.commands import check_variables
from restart_dask.formats.estate.conversion import to_source
from restart_dask.formats.estate.dates import NO_DAY
from restart_dask.formats.estate.definitions import Estate
from restart_dask.formats.estate.pools import add_lock
from restart_dask.formats.files import reporting
from restart_dask.formats.readers import head_of
from restart_dask.formats.source import ReadContext, Source
from restart_dask.model.errors import InputError
from restart_dask.model.grouping import grouped

_CONSTRUCTS = {"folder": "folders", "wait": "file watchers", "milestone": "dummy and SLA jobs"}
_VARIABLE = re.compile(r"%%(\w+)\b(?!\.)")
"""A dot after a variable joins it to what follows, by rules that are not followed here."""
_LONGEST_VALUE = 4000
"""Characters, as in Control-M. It also bounds variables that double each other."""


def read(paths: Sequence[str], context: ReadContext, past: Sequence[str] = ()) -> Source:
    estate = Estate(context, order_dates=True)
    export = _merged(paths, estate)
    if all(job.is_container for job in export.jobs):
        raise InputError("this defines no job; give it with the export of the jobs", file=paths[-1])
    _name_uniquely(export.jobs)
    forced, schedules = link(export.jobs, estate.log), Schedules(export.calendars)
    for name, holders in grouped((name, job) for job in export.jobs for name in job.locks).items():
        if exclusive := [job for job in holders if job.locks[name]]:
            add_lock(estate, name, exclusive, [job for job in holders if not job.locks[name]])
    for job in export.jobs:
        estate.jobs[job.name] = job
        estate.log.modelled(_CONSTRUCTS.get(job.kind, "jobs"))
        _fill_in_variables(job)
        _add_days(job, schedules, export, forced)
        if job.is_container and job.pools:
            job.unsupported("the pools and locks of a folder are ignored")
        if job.retries and not job.reruns_failures:
            job.approximated("the most reruns allowed are taken as retries after a failure")
            job.unrunnable.append("a limit of reruns without a rule that reruns any failure")
        if job.hold:
            fix = "`hold: false` in an overlay gives it"
            job.assumed(f"jobs wait for an operator's confirmation; {fix}")
    return to_source(estate)


def _merged(paths: Sequence[str], estate: Estate) -> Export:
    """A later file's folder replaces the earlier one, as deploying it would."""
    whole = Export([], {}, {})
    for path in paths:
        with reporting(path):
            jobs, calendars, rules = (api_json if head_of(path).is_json else xml_export).read(path)
        folders = {(job.server, job.title) for job in jobs if not job.parent}
        for job in whole.jobs:
            if not job.parent and (job.server, job.title) in folders:
                estate.log.skipped("folders that a later file replaces", job.place, job.title)
        kept = [job for job in whole.jobs if (job.server, job.lineage[-1].title) not in folders]
        whole = Export(kept + jobs, whole.calendars | calendars, whole.rules | rules)
    return whole


def _name_uniquely(jobs: Sequence[ControlMJob]) -> None:
    """The shortest of name, path and server with path that tells a job from the others."""
    has_servers = len({job.server for job in jobs}) > 1
    spellings: list[Callable[[ControlMJob], str]] = [
        lambda job: job.title,
        lambda job: job.path,
        lambda job: f"{job.server}/{job.path}" if has_servers else job.path,
    ]
    taken, seen = {""}, Counter[str]()
    for is_folder in (False, True):
        unnamed = [job for job in jobs if job.is_container == is_folder]
        for spell in spellings:
            counts = Counter(names := [*map(spell, unnamed)])
            for job, name in zip(unnamed, names, strict=True):
                job.name = name if counts[name] == 1 and name not in taken else ""
                taken.add(job.name)
            unnamed = [job for job in unnamed if not job.name]
        for job in unnamed:
            while job.name in taken:
                seen[name := spellings[-1](job)] += 1
                job.name = f"{name}#{seen[name]}"
            taken.add(job.name)


def _fill_in_variables(job: ControlMJob) -> None:
    """Put into the command those of its ``%%`` variables that the export settles."""

    def substituted(text: str) -> str:
        return _VARIABLE.sub(lambda variable: values.get(variable[1], variable[0]), text)

    if job.kind != "work" or not job.command:
        return
    values = {"JOBNAME": job.title}
    for name, value in [pair for each in job.lineage[::-1] for pair in each.variables.items()]:
        if len(filled := substituted(value)) <= _LONGEST_VALUE:
            values[name] = filled
    if "%%" in job.command:
        job.command = substituted(job.command)
        unsettled = dict.fromkeys(re.findall(r"%%[^\s'\"/]*", job.command))
        job.unrunnable += [f"the variable {name:.60}" for name in unsettled]
    job.unrunnable += [f"%%{name}" for name in ("PRECMD", "POSTCMD") if values.get(name)]
    check_variables(job)


def _add_days(
    job: ControlMJob, schedules: Schedules, export: Export, forced: Container[ControlMJob]
) -> None:
    rules = export.rules
    for each in reversed(job.lineage) if job.when.rules else ():
        rules = rules | each.rules
    job.days, problems = schedules.days(job.when, rules)
    for problem in problems:
        job.unsupported(problem)
    if any(map(str.isdigit, job.when.weekdays)):
        job.assumed("weekday 1 is Monday, though a site may count otherwise")
    if forced and any(each in forced for each in job.lineage):
        return
    if job.is_unscheduled:
        job.days = NO_DAY
    elif job.is_manual:
        job.assumed("folders without automatic ordering are ordered on the days of their jobs")
        job.unrunnable.append(f"the folder '{job.title}' is ordered by hand")
    elif not job.is_dated and not job.is_container:
        job.assumed("jobs without scheduling criteria run every day")
        job.unrunnable += ["it has no scheduling criteria"] * job.lacks_days
