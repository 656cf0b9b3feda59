"""What a batch asks that `run` cannot honour. It is all refused before anything starts."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from restart_dask.model.errors import InputError, some_of
from restart_dask.model.job import Job
from restart_dask.runner.worker.identity import HOSTS_VARIABLE, Placement, WorkerIdentity


def check_jobs(jobs: Mapping[str, Job], workers: Sequence[WorkerIdentity] = ()) -> None:
    """Raise `InputError` for jobs that cannot run as meant, on `workers` if any are known yet."""
    _check_settings(jobs, workers)
    _check_commands(jobs)
    for name, job in jobs.items() if workers else ():
        if job.command and not any(it.serves(Placement(job.host)) for it in workers):
            raise InputError(
                f"no worker serves the host '{job.host}': "
                f"start one there with {HOSTS_VARIABLE}={job.host} in its environment",
                keys=("jobs", name, "host"),
            )


def may_be_killed(job: Job) -> bool:
    return job.restartable and not job.external


def _check_settings(jobs: Mapping[str, Job], workers: Sequence[WorkerIdentity]) -> None:
    affected: dict[str, list[str]] = defaultdict(list)
    overlay: dict[str, dict[str, str]] = defaultdict(dict)
    for name, job in jobs.items():
        for key, cause in _not_honoured(job, workers):
            affected[cause].append(name)
            overlay[name][key] = f"{key}: {'[]' if key == 'unsupported' else 'null'}"
    if affected:
        lines = [
            "nothing was started, because `run` cannot honour these settings:",
            *(f"  {', '.join(names)}: {cause}" for cause, names in affected.items()),
            "Deal with each in the job's own keys (`command`, `env`, `hold`), or remove the job "
            "(`NAME: null`). Then add this overlay as the last file, to drop the settings:",
            "jobs:",
            *(
                f"  {json.dumps(job)}: {{{', '.join(own.values())}}}"
                for job, own in overlay.items()
            ),
        ]
        raise InputError("\n".join(lines))


def _not_honoured(job: Job, workers: Sequence[WorkerIdentity]) -> Iterator[tuple[str, str]]:
    """Each key, with the cause."""
    for setting in job.unsupported:
        yield "unsupported", setting
    if job.branch:
        yield "branch", f"branch: `run` cannot decide the choice '{job.branch.of}'"
    if job.copy_chances:
        yield "copy_chances", "copy_chances: `run` cannot decide how many copies there are"
    if job.timeout and job.command and not may_be_killed(job):
        kind = "an `external` job" if job.external else "a job that is not `restartable`"
        yield "timeout", f"timeout: {kind} is never killed"
    on_host = [it for it in workers if it.serves(Placement(job.host))]
    if job.command and on_host and not any(it.serves(Placement(user=job.user)) for it in on_host):
        accounts = some_of(sorted({it.account[-1] for it in on_host}))
        yield "user", f"user: it must run as {job.user}, but its workers run as {accounts}"


def _check_commands(jobs: Mapping[str, Job]) -> None:
    lacking = [
        name
        for name, job in jobs.items()
        if not (job.command or "").strip() and (job.runtime != 0 or job.external)
    ]
    if lacking:
        raise InputError(
            f"there is no `command` for {some_of(lacking)}: "
            "only a milestone, with `runtime: 0`, can run without one, "
            "and an `external` job needs one that waits for its input",
            keys=("jobs", lacking[0]),
        )
    for name, job in jobs.items():
        env = job.env or {}
        if "\0" in "".join([name, job.command or "", *env, *env.values()]):
            raise InputError("no process can be given a NUL character", keys=("jobs", name))
        if any("=" in variable for variable in env):
            raise InputError("a variable's name cannot hold '='", keys=("jobs", name, "env"))
