"""Backups for the tasks of a Dask collection.

The graph is optimised first. A fused chain then starts from its own read in each try, and slices
and column selections still reach the reader.
"""

import functools
import re
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from dask._task_spec import DataNode, Task, TaskRef, convert_legacy_graph
from dask.base import tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.utils import funcname, key_split

from restart_dask.hedging.bound_call import SETTINGS, BoundCall
from restart_dask.hedging.learner import HedgeSettings
from restart_dask.hedging.registry import token_of
from restart_dask.hedging.threads import ThreadRace

_WRITES = re.compile(
    r"_(write|writer|store|save|savez|savetxt|dump|upload|insert|upsert|delete)_"
    r"|_to_?(csv|parquet|json|sql|hdf|orc|avro|zarr|netcdf|tiledb|textfiles|pickle|file|npy)"
)
"""Words in the names of Dask's writers, and of most others."""
_SHUFFLES = re.compile(r"distributed\.shuffle|dask\..*(shuffle|:partition$)")
"""Dask's functions that append to a shuffle's buffer, as ``module:name``."""


class HedgedTask:
    """A callable that runs a task on the values of its dependencies, with backups."""

    def __init__(self, task: Task, settings: HedgeSettings) -> None:
        self._task, self.restart_dask_settings = task, settings
        self.dependencies = tuple(task.dependencies)

    def __call__(self, *values: Any) -> Any:
        return ThreadRace(self.restart_dask_settings, BoundCall(self, values, {})).run()

    def __wrapped__(self, *values: Any) -> Any:
        return self._task(dict(zip(self.dependencies, values, strict=True)))


def with_backups(collection: Any, budget: float) -> Any:
    """The same collection, whose tasks get backups unless they write."""
    if hasattr(type(collection), "divisions"):
        from dask.dataframe import from_graph

        frame = collection.optimize()
        tasks, name = _hedged(frame.__dask_graph__(), budget), key_split(frame._name)
        return from_graph(tasks, frame._meta, frame.divisions, frame.__dask_keys__(), name)
    graph = collection.__dask_optimize__(collection.__dask_graph__(), collection.__dask_keys__())
    rebuild, arguments = collection.__dask_postpersist__()
    if not isinstance(graph, HighLevelGraph):
        return rebuild(_hedged(graph, budget), *arguments)
    # Layers of one name must be the same, and two collections may keep different parts of one.
    keys, top = graph.get_all_external_keys(), f"hedged-{tokenize(collection.__dask_keys__())}"
    layers, dependencies = {}, {}
    for name, layer in graph.layers.items():
        tasks, renamed = _hedged(layer, budget, keys), f"{name}-{top}"
        layers[renamed] = MaterializedLayer(tasks, annotations=layer.annotations)
        # Dask 2025.1 converts a future to its key, and would then release its data.
        weakref.finalize(layers[renamed], id, layer)
        dependencies[renamed] = {f"{it}-{top}" for it in graph.dependencies[name]}
    is_delayed, below = isinstance(collection, Delayed), set(layers)
    for name in [top] if is_delayed else collection.__dask_layers__():
        layers[name], dependencies[name] = MaterializedLayer({}), below
    graph = HighLevelGraph(layers, dependencies)
    if is_delayed:
        return Delayed(collection.key, graph, collection._length, layer=top)
    return rebuild(graph, *arguments)


def _hedged(graph: Mapping[Any, Any], budget: float, keys: Any = None) -> dict[Any, Any]:
    nodes: dict[Any, Any] = convert_legacy_graph(dict(graph), keys)
    for key, task in nodes.items():
        if type(task) is Task and not task.is_coro and not _is_exempt(task):
            hedged = HedgedTask(task, HedgeSettings(*_kind_of(task), budget))
            references = map(TaskRef, hedged.dependencies)
            nodes[key] = Task(key, hedged, *references, _data_producer=task.data_producer)
    return nodes


def _kind_of(task: Task) -> tuple[str, str]:
    """The token and name of tasks that are alike: a layer's blocks, or a function's calls."""
    if isinstance(task.key, tuple):
        return str(task.key[0]), key_split(task.key)
    own = (it for it in _callables(task) if not _module_of(it).startswith("dask."))
    function = next(own, task.func)
    return token_of(function), funcname(function)


def _module_of(function: Any) -> str:
    return getattr(function, "__module__", None) or ""


def _is_exempt(task: Task) -> bool:
    """Whether a task writes, feeds a shuffle, or already has further tries of its own."""
    return _names_a_write(key_split(task.key)) or any(
        hasattr(it, SETTINGS)
        or _names_a_write(name := funcname(it))
        or _SHUFFLES.match(f"{_module_of(it)}:{name}")
        for it in _callables(task)
    )


@functools.lru_cache
def _names_a_write(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return bool(_WRITES.search(f"_{'_'.join(words).lower()}_"))


def _callables(node: Any) -> Iterator[Any]:
    """All that a task holds, in its fused tasks and its arguments too."""
    children: Any = ()
    if isinstance(node, Task):
        children = (node.func, node.args, node.kwargs)
    elif isinstance(node, functools.partial):
        children = (node.func, node.args, node.keywords)
    elif isinstance(node, DataNode):
        children = [node.value] * callable(node.value)
    elif isinstance(node, dict):
        children = node.values()
    elif isinstance(node, list | tuple):
        children = node
    elif callable(node):
        yield node
    for child in children:
        yield from _callables(child)
