"""As much of a dependency graph as can be read: its jobs, or else its processes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from restart_dask.model.graph import Graph, Indices
from restart_dask.views.charts.night import NightChart
from restart_dask.views.charts.rows import CRITICAL, NOT_RUN, BarStyle, Row
from restart_dask.views.colours import MUTED, SKY

MOST_NODES = 40
_GATE = BarStyle("Group of dependencies", MUTED)
_PROCESS = BarStyle("Other process", SKY)

Edge = tuple[int, int]


class Dependencies(NamedTuple):
    """Edges join places in `rows`, from what is waited for. Only processes can form a cycle."""

    rows: Sequence[Row]
    styles: Sequence[BarStyle]
    edges: Sequence[Edge]
    critical: Sequence[Edge]
    of: str
    """``job`` or ``process``."""
    is_whole: bool


def dependencies(chart: NightChart) -> Dependencies:
    """By job where they all fit, or where no process waits for another."""
    graph, nodes = chart.graph, [chart.graph.node[name] for name in chart.path]
    if len(graph) > MOST_NODES and (whole := _by_process(chart, nodes)).edges:
        return whole
    shown, edges, critical = _excerpt(graph, np.arange(len(graph), dtype=np.int32), nodes)

    def row(node: int) -> tuple[Row, BarStyle]:
        if not graph.names[node]:
            return Row("any of" if graph.waits_for_first[node] else "all of"), _GATE
        own = chart.job(graph.names[node])
        return own, own.bars[-1].style if own.bars else NOT_RUN

    labels, styles = zip(*map(row, shown), strict=True)
    return Dependencies(labels, styles, edges, critical, "job", len(shown) == len(graph))


def _by_process(chart: NightChart, path: Sequence[int]) -> Dependencies:
    graph, processes = chart.graph, [*chart.members]
    place = {job: at for at, it in enumerate(processes) for job in chart.members[it]}
    group = np.array([place.get(name, 0) for name in graph.names], np.int32)
    for gate in np.flatnonzero(~graph.is_job)[::-1].tolist():
        group[gate] = group[graph.successors.of(gate)].max(initial=0)
    shown, edges, critical = _excerpt(graph, group, path)
    on_path = set(group[path].tolist())
    labels = [chart.process(processes[it]) for it in shown]
    styles = [CRITICAL if it in on_path else _PROCESS for it in shown]
    return Dependencies(labels, styles, edges, critical, "process", len(shown) == len(processes))


def _excerpt(
    graph: Graph, group: Indices, path: Sequence[int]
) -> tuple[list[int], list[Edge], list[Edge]]:
    """The groups of nodes to show, in order, with the edges and the critical edges among them.

    Where not all fit, the end of the `path` comes first, and then its neighbours.
    """
    ends = group[np.stack([graph.predecessors.nodes, graph.predecessors.owners()], axis=1)]
    pairs = ends[ends[:, 0] != ends[:, 1]]
    steps = group[path].tolist()
    spine = [*dict.fromkeys(steps[::-1])][: MOST_NODES * 2 // 3]
    near = pairs[np.isin(pairs, spine).any(axis=1)][::-1].ravel().tolist()
    rest = range(group.max() + 1) if group.max() < MOST_NODES else near or pairs.ravel().tolist()
    kept = sorted([*dict.fromkeys([*spine, *rest])][:MOST_NODES])
    among = np.searchsorted(kept, np.unique(pairs[np.isin(pairs, kept).all(axis=1)], axis=0))

    # Whatever waits for a node has more ancestors than it has, unless they are in one cycle.
    reaches = np.eye(len(kept), dtype=np.bool_)
    reaches[among[:, 0], among[:, 1]] = True
    for via in range(len(kept)):
        reaches |= np.outer(reaches[:, via], reaches[via])
    shown = [kept[it] for it in np.argsort(reaches.sum(axis=0), kind="stable")]
    row = {node: at for at, node in enumerate(shown)}
    edges = [(row[kept[a]], row[kept[b]]) for a, b in among.tolist()]
    critical = [(row[a], row[b]) for a, b in pairwise(steps) if a != b and a in row and b in row]
    return shown, edges, critical
