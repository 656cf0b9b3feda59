"""The event list of the discrete-event simulation: a tournament tree.

Each key is an integer: a time, with its leaf's number in the lowest bits. So the tree is kept up
without a branch, unlike a binary heap. Times that differ only in those bits, which is by
less than a microsecond in a night of 10,000 jobs, are one instant.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import index, inlined, wide

_NO_EVENT = np.iinfo(np.int64).max


class EventTree(NamedTuple):
    keys: NDArray[np.int64]
    event_at: NDArray[np.int64]
    """For each leaf."""
    spare_leaves: NDArray[np.uint32]
    """Those from `Agenda.events` on are free."""

    @classmethod
    def of(cls, most_events: int) -> "EventTree":
        leaves = 1 << most_events.bit_length()
        return cls(
            np.full(2 * leaves, _NO_EVENT), np.empty(leaves, np.int64), np.empty(leaves, np.uint32)
        )


class Agenda(NamedTuple):
    """The tree's scalars. They are passed by value, which keeps them in registers."""

    events: int
    root: int
    """Of the part of the tree that has been needed so far."""


@inlined
def empty_agenda(tree: EventTree, most_events: int) -> Agenda:
    for leaf in range(most_events):
        tree.spare_leaves[leaf] = leaf
    return Agenda(wide(0), len(tree.event_at))


@inlined
def next_instant(tree: EventTree, agenda: Agenda) -> int:
    """A number that is the same for all events of one instant."""
    return wide(tree.keys[index(agenda.root)] | (len(tree.event_at) - 1))


@inlined
def schedule(tree: EventTree, agenda: Agenda, time: float, event: int) -> Agenda:
    bits, leaves = wide(np.float64(time + 0.0).view(np.int64)), len(tree.event_at)
    in_order, leaf = bits ^ ((bits >> 63) & _NO_EVENT), tree.spare_leaves[index(agenda.events)]
    tree.event_at[leaf] = event
    root = agenda.root >> wide(agenda.events * agenda.root >= leaves)
    _replay(tree.keys, leaves + leaf, root, (in_order & -leaves) | leaf)
    return Agenda(agenda.events + 1, root)


@inlined
def next_event(tree: EventTree, agenda: Agenda) -> tuple[int, Agenda]:
    leaves = len(tree.event_at)
    leaf = tree.spare_leaves[index(agenda.events - 1)] = tree.keys[index(agenda.root)] & (
        leaves - 1
    )
    _replay(tree.keys, leaves + leaf, agenda.root, wide(_NO_EVENT))
    return tree.event_at[index(leaf)], Agenda(agenda.events - 1, agenda.root)


@inlined
def _replay(keys: NDArray[np.int64], place: int, root: int, key: int) -> None:
    """Put a key at a leaf, and settle the matches from there to the root."""
    keys[index(place)] = key
    while place > root:
        key = min(key, keys[index(place ^ 1)])
        place >>= 1
        keys[index(place)] = key
