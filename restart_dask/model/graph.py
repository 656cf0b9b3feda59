"""A batch's dependencies as arrays, in topological order."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.dependencies import AnyOf, Dependency, members
from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.job import Job

Indices = NDArray[np.int32]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]


class Edges(NamedTuple):
    """Compressed rows: the neighbours of node n are ``nodes[first[n] : first[n + 1]]``."""

    first: Indices
    nodes: Indices

    @classmethod
    def from_rows(cls, rows: Sequence[Collection[int]]) -> "Edges":
        counts = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls(_row_starts(counts), np.fromiter(chain.from_iterable(rows), np.int32))

    def of(self, node: int) -> Indices:
        return self.nodes[self.first[node] : self.first[node + 1]]

    def owners(self) -> Indices:
        """For each edge, the node whose row holds it."""
        return np.repeat(np.arange(len(self.first) - 1, dtype=np.int32), np.diff(self.first))

    def only(self, kept: Flags) -> "Edges":
        """Without the edges that are not `kept`."""
        return Edges(_row_starts(kept)[self.first], self.nodes[kept])

    def reachable(self, nodes: Iterable[int]) -> Flags:
        """These nodes, and all to which edges lead from them."""
        reached, pending = np.zeros(len(self.first) - 1, np.bool_), list(nodes)
        while pending:
            reached[pending] = True
            pending = list({it for at in pending for it in self.of(at) if not reached[it]})
        return reached

    def reversed(self) -> "Edges":
        counts = np.bincount(self.nodes, minlength=len(self.first) - 1)
        return Edges(_row_starts(counts), self.owners()[np.argsort(self.nodes, kind="stable")])


def _row_starts(counts: NDArray[np.int64] | Flags) -> Indices:
    return np.concatenate(([0], np.cumsum(counts))).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes numbered so that each comes after all that it waits for.

    A node is a job, or a *gate*: a group of dependencies, which takes no time. So a node waits
    either for all of its predecessors or for the first, and no pass needs to know of nesting.
    """

    names: tuple[str, ...]
    """The job at each node, and ``""`` at a gate."""
    predecessors: Edges
    waits_for_first: Flags
    job_nodes: Indices
    """The nodes that are no gates, in the order of the file."""

    @classmethod
    def of(cls, jobs: Mapping[str, Job]) -> "Graph":
        """Raises `InputError` for an unknown job or a cycle."""
        waits, gates = _numbered_waits(jobs)
        return cls.in_order(list(jobs), waits, gates)[0]

    @classmethod
    def in_order(
        cls, jobs: list[str], waits: list[list[int]], gates: list[bool]
    ) -> tuple["Graph", Indices]:
        """From what each job and then each gate waits for, and which gates wait for the first.

        Also gives the node of each of them.
        """
        names = [*jobs, *[""] * len(gates)]
        order = _topological_order(waits, names)
        node_of = np.empty(len(order), np.int32)
        node_of[order] = np.arange(len(order))
        starts, numbers = Edges.from_rows([waits[number] for number in order])
        graph = cls(
            tuple(names[number] for number in order),
            Edges(starts, node_of[numbers]),
            np.array([False] * len(jobs) + gates, np.bool_)[order],
            node_of[: len(jobs)],
        )
        return graph, node_of

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def node(self) -> dict[str, int]:
        """The node of each job, or of its first instance, by name."""
        return {self.names[node]: node for node in self.job_nodes[::-1].tolist()}

    @cached_property
    def is_job(self) -> Flags:
        flags = np.zeros(len(self), np.bool_)
        flags[self.job_nodes] = True
        return flags

    @cached_property
    def successors(self) -> Edges:
        return self.predecessors.reversed()

    def only(self, kept: Flags) -> "Graph":
        """Without the dependencies that are not `kept`."""
        return self if kept.all() else replace(self, predecessors=self.predecessors.only(kept))

    def behind(self, stuck: Flags) -> Flags:
        """The nodes that cannot end unless one that is `stuck` does, those included."""
        first, after = (it.tolist() for it in self.successors) if stuck.any() else ([], [])
        ways = np.where(self.waits_for_first, np.diff(self.predecessors.first), 1)
        behind, pending = stuck.copy(), np.flatnonzero(stuck).tolist()
        while pending:
            node = pending.pop()
            for waiter in after[first[node] : first[node + 1]]:
                ways[waiter] -= 1
                if ways[waiter] == 0 and not behind[waiter]:
                    behind[waiter] = True
                    pending.append(waiter)
        return behind


def _numbered_waits(jobs: Mapping[str, Job]) -> tuple[list[list[int]], list[bool]]:
    """What each job and then each gate waits for, and which gates wait for the first."""
    number_of: dict[Dependency, int] = {name: number for number, name in enumerate(jobs)}
    gate_waits: list[list[int]] = []
    gates: list[bool] = []

    def number(dependency: Dependency) -> int:
        if isinstance(dependency, str):
            return number_of[dependency]
        gate_waits.append([number(member) for member in dict.fromkeys(members(dependency))])
        gates.append(isinstance(dependency, AnyOf))
        return len(jobs) + len(gates) - 1

    waits = []
    for name, job in jobs.items():
        try:
            waits.append([number_of.get(it) or number(it) for it in dict.fromkeys(job.after)])
        except KeyError as error:
            cause = f"unknown job '{error.args[0]}'{did_you_mean(error.args[0], jobs)}"
            raise InputError(cause, keys=("jobs", name, "after")) from None
    return waits + gate_waits, gates


def _topological_order(waits: list[list[int]], names: list[str]) -> list[int]:
    """Depth first, which keeps a job near its predecessors and a sorted file as it is."""
    placed = bytearray(len(waits))
    order = []
    for root in range(len(waits)):
        path, trail = ({}, []) if placed[root] else ({root: iter(waits[root])}, [root])
        while trail:
            for before in path[trail[-1]]:
                if before in path:
                    raise _cycle_error([names[node] for node in trail[trail.index(before) :]])
                if not placed[before]:
                    path[before] = iter(waits[before])
                    trail.append(before)
                    break
            else:
                node = trail.pop()
                del path[node]
                placed[node] = True
                order.append(node)
    return order


def _cycle_error(waiting_chain: list[str]) -> InputError:
    first, *others = filter(None, waiting_chain)
    cycle = [first, *reversed(others), first]
    if len(cycle) > 50:
        cycle[25:-25] = [f"({len(cycle) - 50:,} more)"]
    cause = f"dependencies form a cycle: {' -> '.join(cycle)}"
    return InputError(cause, keys=("jobs", first, "after"))
