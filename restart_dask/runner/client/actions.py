"""What an operator may do to a job of a live run."""

from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.runner.client.dispatcher import Dispatcher
from restart_dask.runner.journal import JobAction
from restart_dask.runner.plan import RunPlan


def act(dispatcher: Dispatcher, name: str, action: JobAction) -> None:
    """Mark the job, or raise `InputError`.

    The name of a job that has several instances stands for all those that can be held or
    released, and otherwise for the only one to which the action applies.
    """
    objections = {job: _objection(dispatcher, job, action) for job in named(dispatcher.plan, name)}
    jobs = [job for job, objection in objections.items() if not objection]
    if not jobs:
        raise InputError(some_of((f"{job} {why}" for job, why in objections.items()), most=3))
    if len(jobs) > 1 and action not in ("hold", "release"):
        raise InputError(f"{name} has several instances: name one of {some_of(jobs)}")
    for job in jobs:
        dispatcher.record.mark(job, action)
    dispatcher.rebuild()


def named(plan: RunPlan, name: str) -> list[str]:
    """The instances that a user means by a name."""
    if found := [job for job, step in plan.jobs.items() if name in (job, step.instance_of)]:
        return found
    raise InputError(f"this run has no job '{name}'{did_you_mean(name, plan.jobs)}")


def _objection(dispatcher: Dispatcher, job: str, action: JobAction) -> str | None:
    record, verdict = dispatcher.record, dispatcher.verdict(job)
    launch = record.launches.get(job)
    if action == "release":
        return None if job in record.held else "is not held"
    if verdict == "success":
        return "is recorded as a success, and that stands"
    if action == "kill":
        return None if launch else "is not running"
    if not dispatcher.takes_place(dispatcher.plan.node[job]):
        return "is past its `until`"
    if launch and not verdict:
        return f"is running on {launch.machine}: wait for it, or use `job kill`"
    if action == "rerun" and launch:
        return f"has left processes on {launch.machine}: wait for them, or use `job kill`"
    if action == "rerun" and not verdict:
        return "has not failed: use `job start`, or rerun the job that it waits for"
    if action == "start" and verdict:
        return "has had its turn: use `job rerun`"
    return "was skipped" if verdict == "skipped" and action != "rerun" else None
