"""Fork and join on Dask, after Doug Lea's framework for Java."""

from restart_dask.parallel.clusters import local_cluster
from restart_dask.parallel.decomposition import Decomposition
from restart_dask.parallel.errors import ClusterError
from restart_dask.parallel.executor import Executor, connect
from restart_dask.parallel.forkjoin import Fork, fork, fork_join, invoke_all
from restart_dask.parallel.trees import Tree

__all__ = [
    "ClusterError",
    "Decomposition",
    "Executor",
    "Fork",
    "Tree",
    "connect",
    "fork",
    "fork_join",
    "invoke_all",
    "local_cluster",
]
