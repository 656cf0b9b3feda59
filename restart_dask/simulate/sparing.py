"""When an automatic limit must not kill a try, because that would lower the chance of an SLA.

A restart that is best for the mean can be worst for a deadline: close to it, the running try may
still finish in time where a new one cannot. So for each job and SLA, the job's latest end comes
from a backward pass over some simulated nights, and its time over all tries is simulated with its
first 0, 1, 2, ... limits. For each start, limits end before the kill that makes lateness likelier.
`run` and the simulator both follow the resulting windows.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from restart_dask.model.graph import Floats, Indices
from restart_dask.restarting.policy import Policy, SparedWindow
from restart_dask.schedule.kernel import Times, backward_pass
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import SlaConstraint
from restart_dask.simulate.draws import drawn
from restart_dask.simulate.sampler import SamplerTables
from restart_dask.simulate.sampler_tables import with_limits

_FIRST_NIGHT = 2**24
"""Far from the nights of any forecast, which would otherwise judge the rule that they chose."""
_JOB_NIGHTS = range(_FIRST_NIGHT, _FIRST_NIGHT + 4096)
"""A job that is killed on 2% of nights is then seen killed 80 times."""
_BATCH_NIGHTS = 32
_MOST_EDGE_VISITS = 200_000_000
"""Of all backward passes. A larger batch makes do with fewer nights."""
_TOLERANCE = 0.02
"""Of the nights with a kill, the share that it may make late, on balance: the sampling error."""
_QUANTILES = np.linspace(0, 1, 49)


def spared_policies(
    problem: Problem, tables: SamplerTables, learned: dict[int, Policy]
) -> dict[int, Policy]:
    """The `learned` policies of the nodes that are yet to end, each with its `spared` windows."""
    policies = {
        node: it for node, it in learned.items() if it and np.isnan(problem.progress.end[node])
    }
    if not policies or not problem.slas:
        return {}
    nodes = np.array(list(policies))
    totals = _totals(problem, tables, policies)
    windows: dict[int, list[SparedWindow]] = defaultdict(list)
    for place, latest in _latest_ends(problem, tables, nodes):
        node = int(nodes[place])
        windows[node] += _windows(policies[node], totals[node], latest)
    for sla in problem.slas:
        if sla.owner == "job" and sla.kind == "max_run":
            for node in policies.keys() & sla.nodes.tolist():
                late = (totals[node] > sla.limit).mean(axis=1, keepdims=True)
                [kept] = _limits_kept(totals[node], late).tolist()
                windows[node].append(SparedWindow(kept + 1, -np.inf, np.inf))
    return {node: replace(policies[node], spared=_merged(own)) for node, own in windows.items()}


def _totals(
    problem: Problem, tables: SamplerTables, policies: dict[int, Policy]
) -> dict[int, Floats]:
    """``[count, night]`` for each node: its time over all tries, with its first so many limits."""
    totals: dict[int, list[Floats]] = defaultdict(list)
    for count in range(max(len(policy.limits) for policy in policies.values()) + 1):
        cut = {
            node: replace(policy, limits=policy.limits[:count])
            for node, policy in policies.items()
            if count <= len(policy.limits)
        }
        limited = with_limits(tables, cut, problem.progress.kills)
        draws = drawn(problem, limited, _JOB_NIGHTS, np.array(list(cut)))
        for node, runtime in zip(cut, draws.runtime, strict=True):
            totals[node].append(runtime)
    return {node: np.array(rows) for node, rows in totals.items()}


def _latest_ends(
    problem: Problem, tables: SamplerTables, nodes: Indices
) -> Iterator[tuple[int, Floats]]:
    """For each of the nodes and each SLA behind it: its place, and its latest end on each night.

    Waits for slots count as they fell on that night.
    """
    edges = problem.graph.predecessors
    affordable = _MOST_EDGE_VISITS // (len(problem.slas) * (len(edges.nodes) + len(problem.graph)))
    nights = _JOB_NIGHTS[: max(min(affordable, _BATCH_NIGHTS), 1)]
    times = problem.lanes(*drawn(problem, tables, nights))
    ready, waiter = problem.ready(times), edges.owners()
    length = np.where(np.isnan(problem.waits_from), (times.end - ready).T, 0.0).copy(order="C")
    # Of jobs of which any one will do, only the first to end is waited for.
    first = (times.end[edges.nodes] <= times.end[waiter]).T
    binding = np.ascontiguousarray(first | ~problem.graph.waits_for_first[waiter])
    for sla in problem.slas:
        if sla.is_alarm_of_a_job or sla.kind == "min_run":
            continue
        latest = _deadlines(sla, times)
        for night in range(len(nights)):
            backward_pass(edges, binding[night], length[night], latest[night])
        if sla.kind == "start_by":
            latest[:, sla.nodes] = np.inf
        own, ends = latest[:, nodes].T, times.end[nodes]
        # A night that is lost whatever this job does gives no reason to spare it.
        matters = (abs(own) < UNFINISHED / 2) & ((sla.late_by(times) <= 0) | (ends > own))
        for place in np.flatnonzero(matters.any(axis=1)).tolist():
            yield place, own[place, matters[place]]


def _deadlines(sla: SlaConstraint, times: Times) -> Floats:
    """``[night, node]``: by when the SLA's own nodes must end."""
    latest = np.full(times.end.shape[::-1], np.inf)
    start, end = times.start[sla.nodes].T, times.end[sla.nodes].T
    first_start = start.min(axis=1, keepdims=True)
    if sla.kind == "start_by":
        latest[:, sla.nodes] = np.where(start == first_start, sla.limit + end - start, np.inf)
    else:
        latest[:, sla.nodes] = sla.limit + (first_start if sla.kind == "max_run" else 0)
    return latest


def _windows(policy: Policy, totals: Floats, latest: Floats) -> Iterator[SparedWindow]:
    """The starts at which one of the kills makes ending by `latest` less likely."""
    killed = totals[:, (totals != totals[0]).any(axis=0) & (totals < UNFINISHED).all(axis=0)]
    if not killed.size:
        return
    # The balance can change only where the time left equals the length of a night with a kill.
    lengths = np.quantile(killed, _QUANTILES, axis=1).ravel()
    starts = np.unique(np.quantile(latest, [0, 0.5, 1])[:, None] - lengths)
    left = latest - starts[:, None]
    in_time = np.array([np.sort(row).searchsorted(left, "right").mean(axis=1) for row in killed])
    kept = _limits_kept(totals, -in_time / totals.shape[1])
    for at in np.flatnonzero(kept < len(policy.limits)).tolist():
        count, around = int(kept[at]), starts[max(at - 1, 0) : at + 2]
        earliest, last = (around[[0, -1]] + starts[at]) / 2 + policy.starts[count]
        yield SparedWindow(count + 1, float(earliest), float(last))


def _limits_kept(totals: Floats, late: Floats) -> Indices:
    """For each column of ``late[count, start]``, the most limits that beat any fewer."""
    kills = (totals[1:] != totals[:-1]).sum(axis=1, keepdims=True)
    tolerance = np.maximum(_TOLERANCE * kills, 1.5) / totals.shape[1]
    harmless = late[1:] <= np.minimum.accumulate(late[:-1] + tolerance)
    return np.asarray((harmless * np.arange(1, len(late))[:, None]).max(axis=0))


def _merged(windows: list[SparedWindow]) -> tuple[SparedWindow, ...]:
    merged: list[SparedWindow] = []
    for window in sorted(windows):
        last = merged[-1] if merged else None
        if last and last.number == window.number and window.earliest <= last.latest:
            merged[-1] = last._replace(latest=max(last.latest, window.latest))
        else:
            merged.append(window)
    return tuple(merged)
