"""Limits on slots, laid out for the discrete-event simulation in `queue_kernel`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Edges, Flags, Floats, Graph, Indices

NEVER = 1e12
"""Seconds that stand for the run time of a job that fails for good."""

UNFINISHED = NEVER / 1000
"""Any later time follows from `NEVER`, even after a lever has cut that."""

_Integers = NDArray[np.int64]


class Slots(NamedTuple):
    """The hosts on which a job may have to wait, numbered as in `Instances.hosts`."""

    needs: Edges
    """The hosts of each node."""
    amounts: Floats
    """For each edge of `needs`."""
    rank: Indices
    """For each node, a different number. The lowest is the first to be tried."""
    running: Flags
    """The nodes that have their slots already."""
    capacity: Floats
    outages: Edges
    """For each host, its rows of `spans`, in order."""
    spans: Floats
    """``[outage, from or to]``."""

    def holders(self, host: int) -> Indices:
        return np.compress(self.needs.nodes == host, self.needs.owners())


_NONE = Edges.from_rows([])
NO_SLOTS = Slots(
    _NONE, np.zeros(0), _NONE.nodes, np.zeros(0, np.bool_), np.zeros(0), _NONE, np.zeros((0, 2))
)

_NODE = np.dtype(
    [(key, "f8") for key in ("release", "lag", "runtime", "waits_from", "start", "end")]
    + [
        ("first_need", "u4"),
        ("last_need", "u4"),
        ("blocker", "i4"),
        ("running", "?"),
        ("holds", "?"),
    ],
    align=True,
)
"""All that is known of a node on the night in play, side by side for the cache's sake."""

_NEED = np.dtype([("amount", "f8"), ("host", "u4"), ("bit", "u4")])


class Queues(NamedTuple):
    """A graph with its hosts.

    Each host has a row of bits, one for each of its jobs by rank, and a last that is always set.
    """

    segments: _Integers
    """The first node of each, and then the number of nodes."""
    earlier: Edges
    """The predecessors in earlier segments; all of them in one without hosts."""
    waits_for_first: Flags
    waits_from: Floats
    first_successor: NDArray[np.uint32]
    successors: NDArray[np.uint32]
    """Within the node's segment."""
    awaited: Indices
    """How many of a node's predecessors in its segment must end before it is ready."""
    nodes: NDArray[np.void]
    needs: NDArray[np.void]
    slots: Slots
    last_bit: _Integers
    node_at: Indices
    """For each bit, as is `rank_at`."""
    rank_at: Indices
    outage_host: Indices
    first_holder: _Integers
    """For each host."""
    largest_amount: float
    entangled: bool
    """Whether a job needs several hosts, so that they cannot be served one by one."""

    @classmethod
    def of(cls, graph: Graph, waits_from: Floats, slots: Slots) -> "Queues":
        node, host = slots.needs.owners(), slots.needs.nodes
        last_bit = np.cumsum(np.bincount(host, minlength=len(slots.capacity)) + 1) - 1
        needs = np.zeros(len(host), _NEED)
        needs["amount"], needs["host"] = slots.amounts, host
        needs["bit"] = np.argsort(np.lexsort((slots.rank[node], host))) + host
        node_at, rank_at = np.full((2, last_bit[-1] + 1), -1, np.int32)
        node_at[needs["bit"]], rank_at[needs["bit"]] = node, slots.rank[node]
        nodes = np.zeros(len(graph), _NODE)
        nodes["waits_from"], nodes["running"] = waits_from, slots.running
        nodes["first_need"], nodes["last_need"] = slots.needs.first[:-1], slots.needs.first[1:]
        first_holder = np.full(len(last_bit), len(graph))
        np.minimum.at(first_holder, host, node)
        segments = _segments(graph, slots, first_holder)
        segment = np.repeat(np.arange(len(segments) - 1), np.diff(segments))
        edges, has_hosts = graph.predecessors, np.diff(slots.needs.first[segments]) > 0
        waiter = segment[edges.owners()]
        is_inner = (waiter == segment[edges.nodes]) & has_hosts[waiter]
        inner = edges.only(is_inner)
        successors = inner.reversed()
        return cls(
            segments,
            edges.only(~is_inner),
            graph.waits_for_first,
            waits_from,
            successors.first.astype(np.uint32),
            successors.nodes.astype(np.uint32),
            np.where(graph.waits_for_first, 1, np.diff(inner.first)).astype(np.int32),
            nodes,
            needs,
            slots,
            last_bit,
            node_at,
            rank_at,
            slots.outages.owners(),
            first_holder,
            float(slots.amounts.max()),
            bool(np.diff(slots.needs.first).max() > 1),
        )


def _segments(graph: Graph, slots: Slots, first_holder: _Integers) -> _Integers:
    """Cut the order of the nodes wherever no host's jobs and no `any` group reach across."""
    edges, reach = graph.predecessors, np.arange(len(graph))
    np.minimum.at(reach, slots.needs.owners(), first_holder[slots.needs.nodes])
    in_a_race = graph.waits_for_first[edges.owners()]
    np.minimum.at(reach, edges.owners()[in_a_race], edges.nodes[in_a_race])
    cuts = np.flatnonzero(np.minimum.accumulate(reach[::-1])[::-1] == np.arange(len(graph)))
    return np.append(cuts, len(graph))
