"""The changes that a plan of `if-what` calls for."""

from collections.abc import Iterable, Mapping, Sequence

from restart_dask.model.batch import Batch
from restart_dask.model.levers import Lever
from restart_dask.model.units import format_duration
from restart_dask.restarting.answer import Advice
from restart_dask.targets.draft import Wanted


def wanted_by_plan(
    levers: Iterable[tuple[str, Lever]],
    planned: Batch,
    restarts: Mapping[str, Advice],
    queues: Mapping[str, Sequence[str]],
    *,
    reached: bool,
) -> Wanted:
    """`levers` come with the name of their job or host, and `planned` is the batch under them.

    `restarts` has the advice behind each lever of that kind, and `queues` the new order of each
    host that gets one.
    """
    levers = list(levers)
    remarks = [] if reached else ["This is the best effort: the plan does not reach its goal."]
    if reached and not levers:
        remarks.append("There is nothing to set: the goal is met as things are.")
    remarks += [f"{name}: {said}." for name, lever in levers if (said := _by_hand(lever))]
    if restarts:
        remarks.append(
            "The plan's chance holds for limits under `exec`, which spares the last try."
        )
    return Wanted(
        jobs=planned.jobs,
        restarts=restarts,
        slots={name: lever.slots for name, lever in levers if lever.slots},
        queues=queues,
        starts={name: planned.jobs[name].start or "" for name, it in levers if it.start_earlier},
        remarks=remarks,
    )


def _by_hand(lever: Lever) -> str:
    """What to do about a change that no system has a setting for."""
    if lever.cut is not None:
        return f"make it {lever.cut:.0%} shorter, which no setting does"
    if lever.runtime is not None:
        return f"make it take {format_duration(lever.runtime)}, which no setting does"
    if lever.cpus is not None:
        return f"give it {lever.cpus:g} CPUs, which no scheduler's setting does"
    return f"remove its dependency on {lever.drop} by hand" if lever.drop else ""
