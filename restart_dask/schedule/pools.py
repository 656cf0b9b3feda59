"""Which jobs need a slot on which host, and in what order they get one."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Floats
from restart_dask.model.overlay import Host
from restart_dask.schedule.kernel import latest_ends
from restart_dask.schedule.queues import Slots

if TYPE_CHECKING:
    from restart_dask.schedule.problem import Problem


def slots_for(timeline: "Problem", hosts: Mapping[str, Host]) -> Slots:
    """The arrays of the queue pass. Hosts are numbered in the order given."""
    jobs, graph = timeline.night.scheduled.jobs, timeline.graph
    holders = {
        node: job.host or ""
        for node, job in zip(graph.job_nodes.tolist(), jobs.values() if hosts else (), strict=False)
        if job.host in hosts and not job.external
    }
    needs_none = (timeline.runtime == 0) | timeline.progress.ended
    holders = {node: host for node, host in holders.items() if not needs_none[node]}
    demand = Counter(holders.values())
    outages = [_outages(name, host, timeline.day) for name, host in hosts.items()]
    capacity = [host.slots or len(graph) for host in hosts.values()]
    can_block = {
        name: number
        for number, name in enumerate(hosts)
        if outages[number] or demand[name] > capacity[number]
    }
    host_of = np.full(len(graph), -1, np.int32)
    host_of[list(holders)] = [can_block.get(host, -1) for host in holders.values()]

    place = np.zeros(len(graph))
    place[graph.job_nodes] = np.arange(len(jobs))
    urgency = np.zeros(len(graph))
    if critical := [node for node, host in holders.items() if hosts[host].order == "critical"]:
        urgency[critical] = _latest_starts(timeline)[critical]
    rank = np.empty(len(graph), np.int32)
    rank[np.lexsort((place, urgency))] = np.arange(len(graph))
    rank[timeline.progress.running] = -1
    return Slots(
        host_of,
        rank,
        np.array(capacity, np.int32),
        np.cumsum([0, *map(len, outages)], dtype=np.int32),
        np.array([outage for own in outages for outage in own], np.float64).reshape(-1, 2),
    )


def _outages(name: str, host: Host, day: Day) -> list[tuple[float, float]]:
    spans = [(day.seconds(down.start), day.seconds(down.end)) for down in host.down]
    for index, (start, end) in enumerate(spans):
        if end <= start:
            raise InputError(
                "an outage must end after it starts; write a time of the next day as 19:00+1d",
                keys=("hosts", name, "down", index),
            )
    return sorted(spans)


def _latest_starts(timeline: "Problem") -> Floats:
    """With unlimited slots, when each job must start so as to delay no SLA and not the end."""
    graph, length = timeline.graph, timeline.lag + timeline.runtime
    deadline = np.full(len(graph), timeline.times().last_end)
    for promise in timeline.promises:
        if promise.kind in ("start_by", "end_by"):
            to_run = timeline.runtime[promise.nodes] if promise.kind == "start_by" else 0
            deadline[promise.nodes] = np.minimum(deadline[promise.nodes], promise.limit + to_run)
    every_edge = np.ones(len(graph.predecessors.nodes), np.bool_)
    latest = latest_ends(graph.predecessors, every_edge, deadline, length)
    return np.asarray(latest - length).round(6)
