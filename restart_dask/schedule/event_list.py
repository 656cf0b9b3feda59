"""The event list of the discrete-event simulation: a tournament tree.

Each key is a time whose lowest bits are replaced by its leaf's number. So the tree is kept up
without a branch, unlike a binary heap. Times that differ only in those bits, which is by less than
a microsecond in a night of 10,000 jobs, are one instant.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import index, inlined, wide
from restart_dask.model.graph import Floats

_LARGEST, _SMALLEST = 1e300, 1e-300
"""They stand in for infinity and zero, whose bits could not hold a leaf's number."""


class EventTree(NamedTuple):
    keys: Floats
    leaves: NDArray[np.void]
    """Each one's `event`. From `Agenda.events` on, the column `spare` lists the free leaves."""

    @classmethod
    def of(cls, most_events: int) -> "EventTree":
        leaves = np.zeros(1 << most_events.bit_length(), [("event", "u4"), ("spare", "u4")])
        leaves["spare"] = np.arange(len(leaves))
        return cls(np.full(2 * len(leaves), np.inf), leaves)


class Agenda(NamedTuple):
    """The tree's scalars. They are passed by value, which keeps them in registers."""

    events: int
    root: int
    """Of the part of the tree that has been needed so far."""
    next_key: float
    last_key: float
    """That of the event which was last taken out."""


@inlined
def empty_agenda(tree: EventTree) -> Agenda:
    return Agenda(wide(0), len(tree.leaves), np.inf, -_LARGEST)


@inlined
def has_more_at_this_instant(tree: EventTree, agenda: Agenda) -> bool:
    return (_bits(agenda.next_key) ^ _bits(agenda.last_key)) & -len(tree.leaves) == 0


@inlined
def schedule(tree: EventTree, agenda: Agenda, time: float, event: int) -> Agenda:
    leaves, leaf = len(tree.leaves), tree.leaves[index(agenda.events)].spare
    tree.leaves[leaf].event = event
    root = agenda.root >> (agenda.events * agenda.root >= leaves)
    bits = _bits(max(min(_LARGEST, time + _SMALLEST), -_LARGEST))
    key = float(np.int64(bits & -leaves | leaf).view(np.float64))
    _replay(tree.keys, leaves + leaf, root, key)
    return Agenda(agenda.events + 1, root, min(agenda.next_key, key), agenda.last_key)


@inlined
def next_event(tree: EventTree, agenda: Agenda) -> tuple[int, Agenda]:
    leaves, left = len(tree.leaves), agenda.events - 1
    leaf = tree.leaves[index(left)].spare = _bits(agenda.next_key) & (leaves - 1)
    key = _replay(tree.keys, leaves + leaf, agenda.root, np.inf)
    return tree.leaves[index(leaf)].event, Agenda(left, agenda.root, key, agenda.next_key)


@inlined
def peek(tree: EventTree, agenda: Agenda) -> int:
    """The event that is next as things stand. If there is none, an earlier one."""
    return wide(tree.leaves[index(_bits(agenda.next_key) & (len(tree.leaves) - 1))].event)


@inlined
def reset(tree: EventTree, agenda: Agenda) -> None:
    """Put the leaves back in order, so that no night's ties depend on the night before."""
    for leaf in range(len(tree.leaves) // agenda.root):
        tree.leaves[leaf].spare = leaf


@inlined
def _bits(key: float) -> int:
    return wide(np.float64(key).view(np.int64))


@inlined
def _replay(keys: Floats, place: int, root: int, key: float) -> float:
    """Put a key at a leaf, and settle the matches from there to the root. Return the winner."""
    keys[index(place)] = key
    while place > root:
        key = min(key, keys[index(place ^ 1)])
        place >>= 1
        keys[index(place)] = key
    return key
