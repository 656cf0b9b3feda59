import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.model.batch import Batch
from restart_dask.model.dependencies import AllOf, AnyOf
from restart_dask.model.errors import InputError


def batch_of(**jobs):
    return Batch.from_dict({"jobs": jobs})


@st.composite
def networks(draw):
    """Any directed graph, cycles included."""
    nodes = list("abcdefg")[: draw(st.integers(1, 7))]
    edges = draw(st.lists(st.tuples(*[st.sampled_from(nodes)] * 2), max_size=9))
    graph = nx.DiGraph()
    graph.add_nodes_from(draw(st.permutations(nodes)))
    graph.add_edges_from(edges)
    return graph


@given(networks())
def test_the_order_is_topological_or_a_true_cycle_is_printed(network):
    if nx.is_directed_acyclic_graph(network):
        graph = Batch.from_networkx(network).graph
        assert all(graph.node[before] < graph.node[after] for before, after in network.edges)
        assert [graph.names[node] for node in graph.job_nodes] == list(network)
        for name, node in graph.node.items():
            assert {graph.names[n] for n in graph.successors.of(node)} == set(network[name])
    else:
        with pytest.raises(InputError) as caught:
            Batch.from_networkx(network)
        cycle = caught.value.cause.split(": ")[1].split(" -> ")
        assert cycle[0] == cycle[-1]
        assert nx.is_path(network, cycle)


@given(networks().filter(nx.is_directed_acyclic_graph), st.data())
def test_removing_jobs_keeps_the_order_of_the_rest(network, data):
    removed = data.draw(st.sets(st.sampled_from(list(network))))
    after = Batch.from_networkx(network).overlaid({"jobs": dict.fromkeys(removed)}).to_networkx()
    for name in network.nodes - removed:
        assert nx.ancestors(after, name) == nx.ancestors(network, name) - removed


def test_a_removed_job_leaves_its_any_group():
    batch = batch_of(
        r={}, s={}, a={"after": ["r", "s"]}, b={"after": "r"}, c={"after": {"any": ["a", "b"]}}
    )
    assert batch.overlaid({"jobs": {"a": None}}).jobs["c"].after == ("b",)
    both = batch.overlaid({"jobs": {"a": None, "b": None}})
    assert both.jobs["c"].after == (AnyOf(any=(AllOf(all=("r", "s")), "r")),)


def test_a_later_file_replaces_keys_and_may_complete_an_earlier_one():
    batch = Batch().overlaid(
        {"jobs": {"b": {"after": "a", "runtime": "1m", "start": "19:00", "retries": 2}}},
        {"opens": "18:00", "jobs": {"a": {}, "b": {"runtime": "2m", "retries": None}}},
    )
    job = batch.jobs["b"]
    assert (job.after, job.runtime, job.start, job.retries) == (("a",), 120, "19:00", 0)


def test_prices_reach_the_jobs_without_levers_of_their_own():
    cut, cheaper, cpus = ({"cut": 0.5, "cost": 9}, {"cut": 0.5, "cost": 7}, {"cpus": 4, "cost": 1})
    batch = Batch().overlaid(
        {
            "jobs": {"load[eu]": {"host": "db"}, "load_us": {}, "load_x": {"levers": []}, "z": {}},
            "prices": [{"jobs": "load*", "levers": cut}, {"host": "db", "levers": cpus}],
        },
        {"prices": [{"jobs": "load*", "levers": cheaper}]},
    )
    assert [lever.to_json() for lever in batch.levers_of("load[eu]")] == [cpus, cheaper]
    assert [lever.to_json() for lever in batch.levers_of("load_us")] == [cheaper]
    assert (batch.levers_of("load_x"), batch.levers_of("z")) == ((), None)


def test_networkx_keeps_everything_both_ways():
    batch = Batch.from_dict(
        {
            "opens": "18:00",
            "hosts": {"db": {"slots": 2}},
            "jobs": {
                "a": {"runtime": "1m", "host": "db", "sla": {"end_by": "19:00"}},
                "b": {"runtime": {"dist": "lognorm", "s": 0.3, "scale": "45m"}},
                "c": {"after": ["a", {"any": ["a", "b"]}]},
            },
        }
    )
    network = batch.to_networkx()
    assert dict(network.edges) == {("a", "c"): {}, ("b", "c"): {"any": True}}
    assert Batch.from_networkx(network) == batch


def test_parallel_edges_and_foreign_attributes_of_a_network_change_nothing():
    network = nx.MultiDiGraph([(1, 2), (1, 2)])
    nx.set_node_attributes(network, {1: {"weight": 5, "colour": "red"}})
    batch = Batch.from_networkx(network, runtime="weight")
    assert (batch.jobs["1"].runtime, batch.jobs["2"].runtime) == (5, None)
    assert len(batch.graph.predecessors.nodes) == 1


def test_a_long_chain_written_backwards_needs_no_recursion():
    length = 100_000
    jobs = {f"j{n}": {"after": f"j{n - 1}"} for n in range(length - 1, 0, -1)} | {"j0": {}}
    batch = batch_of(**jobs)
    assert batch.graph.names[-1] == f"j{length - 1}"
    ends_only = batch.overlaid({"jobs": {f"j{n}": None for n in range(1, length - 1)}})
    assert ends_only.jobs[f"j{length - 1}"].after == ("j0",)


def test_more_jobs_than_fit_in_memory_are_refused_before_they_are_checked():
    with pytest.raises(InputError, match="limit of 500,000"):
        Batch().overlaid({"jobs": dict.fromkeys(range(500_001))})
