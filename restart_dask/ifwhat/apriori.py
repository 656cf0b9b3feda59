"""The pruning and the start-time rule of Batthala, Hubballi, Natu and Sadaphal.

Their search through subsets is in `subsets`.
"""

import numpy as np

from restart_dask.ifwhat.actions import NOTHING, Plan
from restart_dask.ifwhat.candidates import Candidates, Offers
from restart_dask.ifwhat.overruns import Overruns
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.schedule.slas import ON_TIME_WITHIN


def search_space(trial: ScenarioSet, menu: Candidates) -> Offers:
    """The offers of the jobs that are late, and of all that they wait for.

    With queues or alarms any job may matter.
    """
    if not trial.monotone:
        return menu.everything()
    times, graph = trial.run(NOTHING).times, trial.timeline.graph
    upstream = np.zeros(len(graph), np.bool_)
    for target in trial.targets:
        time = times.start if target.kind == "start_by" else times.end
        upstream[target.nodes] |= time[target.nodes, 0] > target.limit + ON_TIME_WITHIN
    for node in reversed(range(len(graph))):
        if upstream[node]:
            upstream[graph.predecessors.of(node)] = True
    return menu.of(np.flatnonzero(upstream).tolist())


def by_start_times(trial: ScenarioSet, offers: Offers) -> Plan | None:
    """The plan of the reverse-topological rule, where start times are all that can change.

    A job must end sooner by the most that any successor must, less the slack between them. Each
    job that its own start time then holds back has to move, so nothing cheaper will do.
    """
    one_way = trial.plain and trial.monotone and not trial.timeline.graph.waits_for_first.any()
    if not one_way or not all(offer.shift for offer in offers):
        return None
    run = trial.run(NOTHING)
    overruns = Overruns(run)
    needed = (overruns.through + run.release - overruns.began)[:, 0] - ON_TIME_WITHIN
    plan = frozenset(
        min(enough, key=lambda offer: offer.cost)
        for node, own in offers.jobs.items()
        if (enough := [offer for offer in own if 0 < needed[node] <= offer.shift])
    )
    return plan if trial.meets(plan) else None
