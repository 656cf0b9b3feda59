"""Limits on slots, laid out for the discrete-event simulation in `queue_kernel`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Edges, Flags, Floats, Graph, Indices

NEVER = 1e12
"""Seconds that stand for the run time of a job that fails for good."""

UNFINISHED = NEVER / 1000
"""Any later time follows from `NEVER`, even after a lever has cut that."""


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

_UNITS_A_SLOT = 2**30
"""Amounts are whole numbers of these, rounded down, so that their sums are exact."""

FANOUT = 3
"""Successors in a row. Most nodes need one row, and so take no branch that depends on how many."""

_NEED = np.dtype(
    [
        ("amount", "i8"),
        ("time", "f8"),
        *((key, "u4") for key in ("host", "bit", "next", "awaited")),
    ],
    align=True,
)
_SUCCESSORS = np.dtype([("nodes", "u4", FANOUT), ("next", "u4")], align=True)
_HOST = np.dtype(
    [
        *((key, "i8") for key in ("free", "least_amount")),
        *((key, "u4") for key in ("head", "last_bit", "first_outage", "last_outage", "freed_by")),
        ("woken", "?"),
    ],
    align=True,
)


class Queues(NamedTuple):
    """A graph with its hosts, cut into segments that share none.

    Row n of `needs` and of `successors` starts a linked list for node n, which ends where `next`
    is 0. The start and the end of an outage are like the ends of jobs, and follow the nodes.
    """

    segments: NDArray[np.int64]
    """The first node of each, and then the number of nodes."""
    has_hosts: Flags
    """For each segment."""
    outages: Edges
    """The rows of the outages in each segment."""
    earlier: Edges
    """The predecessors in earlier segments; all of them in one without hosts."""
    waits_for_first: Flags
    running: Flags
    needs: NDArray[np.void]
    """With a node's `waits_from` as `time`, and how many ends in its segment are `awaited`."""
    successors: NDArray[np.void]
    """Within the node's segment. Rows are padded with numbers past the last node."""
    hosts: NDArray[np.void]
    """Each has a bit for each of its jobs, by rank, and a last. The `head` is the first set."""
    parked: NDArray[np.int64]
    """The bits. Before the night only each host's last is set."""
    node_at: NDArray[np.uint32]
    """For each bit."""
    rank: Indices
    largest_amount: int
    several_hosts: bool
    """Whether a job needs several hosts, so that they cannot be served one by one."""

    @classmethod
    def of(cls, graph: Graph, waits_from: Floats, slots: Slots) -> "Queues":
        nodes, holder, host = len(graph), slots.needs.owners(), slots.needs.nodes
        first_holder = np.full(len(slots.capacity), nodes)
        np.minimum.at(first_holder, host, holder)
        segments = _segments(graph, slots, first_holder)
        segment = np.repeat(np.arange(len(segments)), np.diff(segments, append=nodes + 1))
        edges, has_hosts = graph.predecessors, np.diff(slots.needs.first[segments]) > 0
        waiter = segment[edges.owners()]
        is_inner = (waiter == segment[edges.nodes]) & has_hosts[waiter]
        inner = edges.only(is_inner)

        hosts, events = np.zeros(len(slots.capacity), _HOST), nodes + slots.spans.size
        hosts["free"] = hosts["least_amount"] = np.minimum(slots.capacity, 2**32) * _UNITS_A_SLOT
        last_bit = np.cumsum(np.bincount(host, minlength=len(hosts)) + 1) - 1
        hosts["head"] = hosts["last_bit"] = last_bit
        first_outage = nodes + 2 * slots.outages.first
        hosts["first_outage"], hosts["last_outage"] = first_outage[:-1], first_outage[1:]
        parked = np.zeros(last_bit[-1] // 64 + 1, np.int64)
        np.bitwise_or.at(parked, last_bit >> 6, 1 << (last_bit & 63))

        needs, row, _ = _linked(slots.needs, events, 1, _NEED)
        bit = np.argsort(np.lexsort((slots.rank[holder], host))) + host
        needs["amount"][row] = amounts = np.maximum(slots.amounts * _UNITS_A_SLOT, 1).astype("i8")
        needs["host"][row], needs["bit"][row] = host, bit
        needs["time"][:events] = np.append(waits_from, slots.spans)
        needs["awaited"][:nodes] = np.where(graph.waits_for_first, 1, np.diff(inner.first))
        needs["host"][nodes:events] = down = slots.outages.owners().repeat(2)
        needs["amount"][nodes:events] = hosts["free"][down] * np.resize([-1, 1], len(down))
        np.minimum.at(hosts["least_amount"], host, amounts)
        node_at = np.zeros(last_bit[-1] + 1, np.uint32)
        node_at[bit] = holder

        after = inner.reversed()
        successors, row, column = _linked(after, events, FANOUT, _SUCCESSORS)
        successors["nodes"] = nodes + np.arange(FANOUT)
        successors["nodes"][row, column] = after.nodes
        played_in = segment[first_holder[down]]
        order = np.argsort(played_in, kind="stable")
        first = played_in[order].searchsorted(np.arange(len(segments)))
        return cls(
            segments,
            has_hosts,
            Edges(first.astype(np.int32), (nodes + order).astype(np.int32)),
            edges.only(~is_inner),
            graph.waits_for_first,
            slots.running,
            needs,
            successors,
            hosts,
            parked,
            node_at,
            slots.rank,
            int(amounts.max()),
            bool(np.diff(slots.needs.first).max() > 1),
        )


def _linked(
    edges: Edges, lists: int, width: int, dtype: np.dtype[np.void]
) -> tuple[NDArray[np.void], NDArray[np.intp], NDArray[np.intp]]:
    """Empty linked lists with room for `width` edges in a row, and each edge's row and column."""
    owner = edges.owners()
    depth, column = np.divmod(np.arange(len(owner)) - edges.first[owner], width)
    links = (depth > 0) & (column == 0)
    row = np.where(depth > 0, lists - 1 + np.cumsum(links), owner)
    rows = np.zeros(lists + links.sum(), dtype)
    rows["next"][row[np.flatnonzero(links) - 1]] = row[links]
    return rows, row, column


def _segments(graph: Graph, slots: Slots, first_holder: NDArray[np.int64]) -> NDArray[np.int64]:
    """Cut the order of the nodes wherever no host's jobs and no `any` group reach across."""
    edges, reach = graph.predecessors, np.arange(len(graph))
    np.minimum.at(reach, slots.needs.owners(), first_holder[slots.needs.nodes])
    in_a_race = graph.waits_for_first[edges.owners()]
    np.minimum.at(reach, edges.owners()[in_a_race], edges.nodes[in_a_race])
    cuts = np.flatnonzero(np.minimum.accumulate(reach[::-1])[::-1] == np.arange(len(graph)))
    return np.append(cuts, len(graph))
