"""Which jobs may have to wait for which hosts, and in what order they get a slot."""

from collections.abc import Mapping

import numpy as np

from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Edges, Flags, Floats
from restart_dask.model.instances import Instances
from restart_dask.model.overlay import Host
from restart_dask.schedule.queues import Slots


def slots_of(
    instances: Instances,
    hosts: Mapping[str, Host],
    day: Day,
    *,
    to_run: Flags,
    running: Flags,
    urgencies: Mapping[str, Floats],
) -> Slots:
    """The needs of the nodes `to_run`, on the hosts that can be full or down.

    `urgencies` rank the jobs of the hosts that have each `order`, the least first.
    """
    needs, amounts = instances.needs
    node, host = needs.owners(), needs.nodes
    demand = np.bincount(host, amounts * to_run[node], len(hosts))
    capacity = np.array(
        [it.slots or total for it, total in zip(hosts.values(), demand, strict=True)], np.float64
    )
    spans = [_outages(name, each, day) for name, each in hosts.items()]
    can_block = (demand > capacity) | np.array(list(map(bool, spans)), np.bool_)
    kept = to_run[node] & can_block[host]

    urgency = np.zeros(len(to_run))
    for order, values in urgencies.items():
        by_urgency = node[np.array([it.order == order for it in hosts.values()])[host]]
        urgency[by_urgency] = values[by_urgency]
    first_span = np.cumsum([0, *map(len, spans)], dtype=np.int32)
    return Slots(
        needs.only(kept),
        np.minimum(amounts, capacity[host])[kept],
        np.argsort(np.lexsort((instances.rank(urgency), ~running))).astype(np.int32),
        running,
        capacity,
        Edges(first_span, np.arange(first_span[-1], dtype=np.int32)),
        np.array([span for own in spans for span in own], np.float64).reshape(-1, 2),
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
