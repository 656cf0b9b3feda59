"""A plan as the settings of the scheduler that runs the batch."""

import numpy as np

from restart_dask.ifwhat.answer import IfWhat
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.settings import Settings, Target
from restart_dask.runtimes.restart_advice import advise_job
from restart_dask.schedule.build import build_problem
from restart_dask.targets import settings_for
from restart_dask.targets.changes import ChangeSet

_WRITTEN = ("restarts", "slots", "order", "start_earlier")
"""The kinds of lever that some target has a setting for."""


def plan_settings(answer: IfWhat, target: Target) -> Settings:
    """The plan, or the best effort, in the target's words; and what must be done by hand."""
    actions, planned = answer.proposal.actions, answer.day.with_scenario(answer.overlay)
    restarts = {
        it.name: advise_job(answer.day, answer.candidates.medians, it.name, it.lever.restarts)
        for it in actions
        if it.lever.restarts
    }
    remarks = [
        f"{it.name}: {it.action.describe()}. No setting does this, so do it by hand."
        for it in actions
        if it.action.kind not in _WRITTEN
    ]
    if not answer.reached:
        why = "Ask without --for to see what stands in the way."
        remarks.insert(0, f"This is the best effort: the plan does not reach its goal. {why}")
    elif not actions:
        remarks.append("There is nothing to set: the goal is met as things are.")
    if restarts:
        remarks.append(
            "The plan's chance holds for limits under `exec`, which spares the last try."
        )
    jobs = planned.batch.jobs
    changes = ChangeSet(
        jobs=jobs,
        restarts=restarts,
        slots={it.name: it.lever.slots for it in actions if it.lever.slots},
        queues={it.name: _queue(answer, planned, it.name) for it in actions if it.lever.order},
        starts={it.name: jobs[it.name].start or "" for it in actions if it.lever.start_earlier},
        remarks=remarks,
    )
    return settings_for(target, changes)


def _queue(answer: IfWhat, planned: BatchDay, host: str) -> list[str]:
    """The jobs that need a slot of the host, in the order in which the plan serves them."""
    problem, jobs = build_problem(planned, answer.candidates.medians.model), planned.batch.jobs
    names = (problem.graph.names[node] for node in np.argsort(problem.slots.rank, kind="stable"))
    return [name for name in dict.fromkeys(names) if name and host in jobs[name].needs]
