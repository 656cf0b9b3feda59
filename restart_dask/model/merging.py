"""How the entries of a later file change those of an earlier one."""

from collections.abc import Mapping, Set
from typing import TypeVar

from restart_dask.model.dependencies import Bypass, names_in
from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.job import Job
from restart_dask.model.part import Part

_P = TypeVar("_P", bound=Part)


def present(entries: Mapping[str, _P | None]) -> dict[str, _P]:
    return {name: entry for name, entry in entries.items() if entry is not None}


def _merged(earlier: Mapping[str, _P], later: Mapping[str, _P]) -> dict[str, _P]:
    changed = {name: earlier[name].merged(later[name]) for name in earlier.keys() & later.keys()}
    return {**earlier, **later, **changed}


def merged_groups(
    earlier: Mapping[str, _P], later: Mapping[str, _P | None], plain: _P
) -> dict[str, _P]:
    """Hosts or processes. Null leaves a `plain` one, since jobs may still name it."""
    nulls = {name: plain for name, entry in later.items() if entry is None}
    return _merged(earlier, present(later)) | nulls


def merged_jobs(earlier: Mapping[str, Job], later: Mapping[str, Job | None]) -> dict[str, Job]:
    removed = [name for name, job in later.items() if job is None]
    for name in (name for name in removed if name not in earlier):
        hint = did_you_mean(name, earlier) or "; write {} for a job with no keys"
        cause = f"null removes a job, but no earlier file has '{name}'{hint}"
        raise InputError(cause, keys=("jobs", name))
    jobs = _merged(earlier, present(later))
    return without(jobs, set(removed)) if removed else jobs


def without(jobs: Mapping[str, Job], names: Set[str]) -> dict[str, Job]:
    """The other jobs, each waiting for what its lost predecessors waited for."""
    bypass = Bypass({name: jobs[name].after for name in names})

    def rewired(job: Job) -> Job:
        if job.repeat and not names.isdisjoint(job.repeat.after):
            last = tuple(names_in(bypass(job.repeat.after)))
            job = job.model_copy(update={"repeat": job.repeat.model_copy(update={"after": last})})
        if names.isdisjoint(names_in(job.after)):
            return job
        changes: dict[str, object] = {"after": bypass(job.after)}
        if job.levers:
            changes["levers"] = tuple(lever for lever in job.levers if lever.drop not in names)
        return job.model_copy(update=changes)

    return {name: rewired(job) for name, job in jobs.items() if name not in names}
