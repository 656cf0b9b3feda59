"""Batches to and from networkx."""

from typing import TYPE_CHECKING, Any

from restart_dask.model.dependencies import names_in
from restart_dask.model.errors import InputError
from restart_dask.model.job import Job
from restart_dask.model.merging import present
from restart_dask.model.overlay import Overlay

if TYPE_CHECKING:
    import networkx as nx


def to_networkx(overlay: Overlay) -> "nx.DiGraph[str]":
    """Edges run from a job to those that wait for it.

    Edges cannot say "any of these", so a job with such a group keeps it as its `after`, and the
    edges of the group are marked ``any=True``.
    """
    import networkx as nx

    document = overlay.model_dump(exclude_unset=True)
    keys_of = document.pop("jobs", {})
    graph: nx.DiGraph[str] = nx.DiGraph(**document)
    for name, keys in keys_of.items():
        groups = [wait for wait in keys.pop("after", ()) if not isinstance(wait, str)]
        graph.add_node(name, **keys, **({"after": groups} if groups else {}))
    for name, job in present(overlay.jobs).items():
        for before in names_in(job.after):
            graph.add_edge(before, name, **({} if before in job.after else {"any": True}))
    return graph


def from_networkx(graph: "nx.DiGraph[Any]", runtime: str) -> Overlay:
    """Attributes that are no keys of the batch file, such as a colour, stay behind."""
    if not graph.is_directed():
        raise InputError("the graph is undirected, so it does not say which job waits for which")
    jobs = {}
    for node, attributes in graph.nodes(data=True):
        keys = {key: value for key, value in attributes.items() if key in Job.model_fields}
        if runtime in attributes:
            keys["runtime"] = attributes[runtime]
        edges = graph.in_edges(node, data=True)
        plain = [str(before) for before, _, edge in edges if not edge.get("any")]
        jobs[str(node)] = keys | {"after": [*plain, *keys.get("after", ())]}
    if len(jobs) < len(graph):
        raise InputError("two nodes of the graph have the same name once written as text")
    shared = {key: value for key, value in graph.graph.items() if key in Overlay.model_fields}
    return Overlay.from_dict(shared | {"jobs": jobs})
