"""What each node waits for within one invocation.

Under `dbt build` a node also waits for each test of which all parents lie upstream of it, and a
model's unit tests run one after another before it, in its thread. The manifest shows neither.
"""

from collections.abc import Set
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from operator import and_, or_

from restart_dask.formats.dbt.artifacts import Manifest
from restart_dask.model.errors import InputError
from restart_dask.model.grouping import grouped

Parents = dict[str, list[str]]


def waits(manifest: Manifest, jobs: Set[str], *, is_build: bool) -> Parents:
    """For each of `jobs`. They are in the order in which dbt queues nodes that are ready at once:
    by depth, then by name."""
    parents = {name: list(dict.fromkeys(before)) for name, before in manifest.parent_map.items()}
    parents = {name: [] for name in jobs} | parents
    if is_build:
        _add_data_tests(parents, sorted(name for name in jobs if name.startswith("test.")))
    nearest: Parents = {}
    depth: dict[str, int] = {}
    for name in _sorted(parents):
        before = parents.get(name, [])
        through = ([parent] if parent in jobs else nearest[parent] for parent in before)
        nearest[name] = list(dict.fromkeys(job for way in through for job in way))
        # An ephemeral model is in dbt's queue, though it has no result. A source is not.
        is_queued = name in jobs or (name in manifest.nodes and manifest.nodes[name].is_ephemeral)
        depth[name] = is_queued + max((depth[parent] for parent in before), default=0)
    units = unit_tests_of(manifest, jobs) if is_build else {}
    in_a_thread = {test for tests in units.values() for test in tests}
    found: Parents = {}
    for name in sorted(jobs - in_a_thread, key=lambda name: (depth[name], name)):
        chain = [*units.get(name, ()), name]
        found |= {chain[0]: nearest[name]} | {later: [one] for one, later in pairwise(chain)}
    return found


def unit_tests_of(manifest: Manifest, jobs: Set[str]) -> Parents:
    """For each model among `jobs` that has some there."""
    tests = sorted(manifest.unit_tests.keys() & jobs)
    tested = ((model, test) for test in tests for model in manifest.parent_map.get(test, [])[:1])
    return grouped((model, test) for model, test in tested if model in jobs)


def _sorted(parents: Parents) -> list[str]:
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise InputError(f"dependencies form a cycle: {' -> '.join(error.args[1][:50])}") from None


def _add_data_tests(parents: Parents, tests: list[str]) -> None:
    """Only the first nodes behind a test get an edge. Those behind them wait anyway."""
    models = (name for name in parents if not name.startswith(("test.", "unit_test.")))
    children = grouped((parent, name) for name in models for parent in parents[name])
    order = _sorted(parents)
    number = {name: at for at, name in enumerate(order)}
    behind: dict[str, int] = {}
    for name in reversed(order):
        bits = (behind[child] | 1 << number[child] for child in children.get(name, ()))
        behind[name] = reduce(or_, bits, 0)
    for test in filter(parents.get, tests):
        gated = reduce(and_, (behind[parent] for parent in parents[test]))
        while gated:
            lowest = gated & -gated
            first = order[lowest.bit_length() - 1]
            parents[first].append(test)
            gated &= ~(lowest | behind[first])
