"""The dependency graph, from the top down.

A critical path has one job in a layer at most, so its names fit in the margin of any graph.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import fast_sugiyama
from bokeh.models import Range1d
from bokeh.plotting import figure

from restart_dask.model.graph import Graph
from restart_dask.views.charts.gantt import BarStyle
from restart_dask.views.colours import GREY, INK, MUTED, RED
from restart_dask.views.escaping import printable
from restart_dask.views.figures.theme import (
    FONT,
    RowLabel,
    Style,
    add_keys,
    add_rows,
    add_tooltips,
    label,
    plot,
    source_of,
)

MOST_NODES = 400
MOST_EDGES = 1200
MOST_LAYERS = 50
_NAMED_ABREAST = 5
_ROOT = -1
"""Above every node that waits for nothing, so that the graph is laid out in one piece."""

Edge = tuple[int, int]


class Excerpt(NamedTuple):
    """As much of a graph as can be read."""

    nodes: Sequence[int]
    edges: Sequence[Edge]

    @classmethod
    def of(cls, graph: Graph, path: Sequence[str]) -> "Excerpt":
        """All of it, or else the end of `path` and the nodes that are nearest to that."""
        before = graph.predecessors
        if len(graph) <= MOST_NODES and len(before.nodes) <= MOST_EDGES:
            edges = list(zip(before.nodes.tolist(), before.owners().tolist(), strict=True))
            depth = [0] * len(graph)
            for source, target in edges:
                depth[target] = max(depth[target], depth[source] + 1)
            if max(depth, default=0) < MOST_LAYERS:
                return cls(range(len(graph)), edges)
        spine = [graph.node[name] for name in path[-MOST_LAYERS + 2 :]]
        room = MOST_NODES // (4 * len(spine) + 1)
        near = [it for node in spine for it in before.of(node)[:room].tolist()]
        near += [it for node in spine for it in graph.successors.of(node)[:room].tolist()]
        nodes = dict.fromkeys(spine + near)
        edges = [(it, node) for node in nodes for it in before.of(node).tolist() if it in nodes]
        on_spine = set(spine)
        return cls([*nodes], [edge for edge in edges if on_spine & {*edge}][:MOST_EDGES])


def dependencies(
    graph: Graph,
    excerpt: Excerpt,
    path: Sequence[str],
    describe: Callable[[str], tuple[BarStyle, str]],
) -> figure:
    """`describe` gives a job's style and the facts for its tooltip."""
    place = _layout(excerpt)
    layers = [layer for _, layer in place.values()]
    all_named = max(map(layers.count, set(layers))) <= _NAMED_ABREAST
    drawn = plot(1)
    drawn.xaxis.visible = drawn.xgrid.visible = False
    drawn.x_range = Range1d(start=-0.03, end=1.25 if all_named else 1.03)
    critical = [graph.node[name] for name in path if graph.node[name] in place]
    margin = {} if all_named else {place[node][1]: label(graph.names[node]) for node in critical}
    labels = [RowLabel(margin.get(layer, "")) for layer in range(max(layers) + 1)]
    row_height = 46 if all_named and len(labels) < 16 else 28 if len(labels) < 25 else 19
    add_rows(drawn, row_height, labels, tooltips=False)
    _curves(drawn, place, excerpt.edges, line_color=GREY)
    _curves(drawn, place, list(pairwise(critical)), line_color=RED, line_width=2.5)
    nodes = source_of(
        ("x", "y", "label", "name", "facts", "key", "colour", "marker"),
        ((*place[node], *_node(graph, node, describe)) for node in excerpt.nodes),
    )
    size = 15 if all_named else 10
    style: Style = {"size": size, "marker": "marker", "fill_color": "colour", "line_color": "white"}
    dots = drawn.scatter("x", "y", source=nodes, **style)
    add_keys(drawn, dots)
    add_tooltips(drawn, dots)
    if all_named:
        font: Style = {"text_font": {"value": FONT}, "text_font_size": "12px", "text_color": INK}
        back: Style = {
            "background_fill_color": "white",
            "background_fill_alpha": 0.85,
            "padding": 2,
        }
        drawn.text(
            "x", "y", "label", x_offset=10, anchor="center_left", source=nodes, **font, **back
        )
    return drawn


def _node(
    graph: Graph, node: int, describe: Callable[[str], tuple[BarStyle, str]]
) -> tuple[str, ...]:
    if name := graph.names[node]:
        style, facts = describe(name)
        return (
            label(name, 26),
            printable(name),
            printable(facts),
            style.meaning,
            style.colour,
            "circle",
        )
    word = "any" if graph.waits_for_first[node] else "all"
    return word, word, f"Waits for {word} of these", "Group of dependencies", MUTED, "square"


def _layout(excerpt: Excerpt) -> dict[int, tuple[float, int]]:
    """Each node's place across, from 0 to 1, and its layer."""
    waiting = {target for _, target in excerpt.edges}
    edges = [*excerpt.edges, *((_ROOT, node) for node in excerpt.nodes if node not in waiting)]
    [(places, *_)] = fast_sugiyama.from_edges(
        list(dict.fromkeys(edges)),
        dummy_vertices=False,
        ranking_type="up",
        transpose=len(edges) < 200,
    )
    found = dict(places)
    _, top = found.pop(_ROOT)
    across, down = ({*each} for each in zip(*found.values(), strict=True))
    layer = {y: at for at, y in enumerate(sorted(down, key=lambda y: abs(y - top)))}
    left, width = min(across), max(across) - min(across)
    return {
        int(node): ((x - left) / width if width else 0.5, layer[y])
        for node, (x, y) in found.items()
    }


def _curves(
    drawn: figure, place: Mapping[int, tuple[float, int]], edges: Sequence[Edge], **style: Any
) -> None:
    lines = ((*place[a], *place[b], (place[a][1] + place[b][1]) / 2) for a, b in edges)
    ends = source_of(("x0", "y0", "x1", "y1", "y"), lines)
    drawn.bezier("x0", "y0", "x1", "y1", "x0", "y", "x1", "y", source=ends, **style)
