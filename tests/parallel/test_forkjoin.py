import os
import threading
import time
from concurrent.futures import CancelledError
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from dask.utils import key_split
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.fork_join.fibonacci import fibonacci
from pipelines.fork_join.jacobi import jacobi
from pipelines.fork_join.matrix_multiply import multiply
from pipelines.fork_join.merge_sort import merge_sort
from restart_dask.model.errors import InputError
from restart_dask.parallel import Tree, fork, fork_join, invoke_all, local_cluster, residents
from tests.parallel.work import leave_mark, refuse_negative, until


@pytest.fixture(params=["serial", "cluster"])
def anywhere(request):
    serial = request.param == "serial"
    with nullcontext() if serial else fork_join(client=request.getfixturevalue("client")):
        yield


def live_tasks(client):
    return [key_split(key) for key in list(client.cluster.scheduler.tasks)]


def test_fibonacci(anywhere):
    assert fork(fibonacci, 16, 9).join() == 987


@settings(max_examples=8)
@given(st.lists(st.integers(), max_size=40))
def test_merge_sort_equals_sorted(anywhere, values):
    assert merge_sort(values, threshold=8) == sorted(values)


def test_matrix_multiply_equals_numpy(anywhere):
    numbers = np.random.default_rng(0)
    left, right = numbers.integers(-99, 99, (13, 5)), numbers.integers(-99, 99, (5, 9))
    assert np.array_equal(multiply(left, right, threshold=4), left @ right)


def test_jacobi_equals_sweeping_the_whole_grid(anywhere, monkeypatch):
    monkeypatch.setattr(residents, "LONGEST_CHAIN", 2)
    grid = np.random.default_rng(0).random((27, 6))
    expected = grid.copy()
    for _ in range(4 * 3):
        old = expected.copy()
        expected[1:-1, 1:-1] = (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]) / 4
    assert np.array_equal(jacobi(grid, steps=4, sweeps=3, threshold=8), expected)


def test_a_failed_step_leaves_the_tree_as_it_was(anywhere):
    tree = Tree([1, 0], size=len, threshold=1, split=lambda pair: [pair[:1], pair[1:]])
    with pytest.raises(ZeroDivisionError):
        tree.step(lambda leaf, top: ([top / leaf[0]], 0), 5, combine=sum)
    assert tree.leaves() == [[1], [0]]


@pytest.mark.parametrize("in_flight", [1, 32])
def test_recursion_cannot_deadlock_on_one_thread(one_worker, in_flight):
    def descend(depth):
        if depth == 0:
            return 0
        return 1 + fork(descend, depth - 1).join()

    with fork_join(client=one_worker, in_flight=in_flight):
        assert fork(descend, 12).join() == 12
        assert fork(fibonacci, 9, 1).join() == 34


@pytest.fixture(scope="module")
def one_worker():
    with local_cluster(1, dashboard=False) as client:
        yield client


def test_an_error_reaches_the_joiner_through_every_level(anywhere):
    def descend(depth):
        return refuse_negative({}, -7) if depth == 0 else fork(descend, depth - 1).join()

    failing = fork(descend, 3)
    with pytest.raises(InputError, match=r"jobs\.a: -7 is negative"):
        failing.join()
    assert failing.done()


def test_joining_a_cancelled_fork_raises(anywhere):
    def join_cancelled():
        forked = fork(time.sleep, 0.01)
        forked.cancel()
        return forked.join()

    with pytest.raises(CancelledError):
        fork(join_cancelled).join()


def test_an_error_cancels_the_other_calls(client, tmp_path):
    marks = [partial(leave_mark, tmp_path, item) for item in range(1, 20)]
    with fork_join(client=client):
        with pytest.raises(InputError):
            invoke_all(partial(refuse_negative, {}, -1), *marks)
        until(lambda: "leave_mark" not in live_tasks(client))
        (tmp_path / "go").touch()
    assert len(list(tmp_path.glob("began-*"))) <= 2


def test_cancelling_unwinds_a_whole_subtree(client, tmp_path):
    def branch(depth):
        if depth == 0:
            return leave_mark(tmp_path, 1)
        try:
            return fork(branch, depth - 1).join()
        finally:
            (tmp_path / f"unwound-{depth}").touch()

    with fork_join(client=client):
        root = fork(branch, 3)
        until((tmp_path / "began-1").exists)
        root.cancel()
        until(lambda: "branch" not in live_tasks(client))
        (tmp_path / "go").touch()
        until(lambda: len(list(tmp_path.glob("unwound-*"))) == 3)


def test_the_block_waits_when_too_many_forks_are_in_flight(client, tmp_path):
    opener = threading.Timer(0.3, (tmp_path / "go").touch)
    with fork_join(client=client, in_flight=2):
        forks = [fork(leave_mark, tmp_path, item) for item in (1, 2)]
        opener.start()
        fork(abs, 0)
        assert any(forked.done() for forked in forks)


def test_a_task_makes_the_call_itself_when_too_many_are_in_flight(client, tmp_path):
    def parent():
        blocker = fork(leave_mark, tmp_path, 1)
        same_thread = fork(threading.get_ident).join() == threading.get_ident()
        (tmp_path / "go").touch()
        return same_thread, blocker.join()

    with fork_join(client=client, in_flight=1):
        assert fork(parent).join() == (True, 1)


def test_an_idle_worker_steals_from_an_unbalanced_tree(client, tmp_path):
    """The root forks four children, which Dask deals out evenly before any has run:

        one worker:    heavy, light
        the other:     light, light

    The heavy one ends only after all the light ones, so the one behind it has to be stolen.
    """

    def heavy():
        (tmp_path / "heavy").touch()
        until(lambda: len(list(tmp_path.glob("light-*"))) == 3)
        return os.getpid()

    def light(number):
        until((tmp_path / "dealt").exists)
        (tmp_path / f"light-{number}").touch()
        return os.getpid()

    def steals():
        return [event for _, event in client.get_events("stealing") if event[0] == "confirm"]

    until(lambda: not any(client.processing().values()))
    before = len(steals())
    with fork_join(client=client):
        big = fork(heavy)
        until((tmp_path / "heavy").exists)
        small = [fork(light, number) for number in range(3)]
        until(lambda: sorted(map(len, client.processing().values())) == [2, 2])
        (tmp_path / "dealt").touch()
        assert big.join() not in {forked.join() for forked in small}
    assert [key_split(event[1]) for event in steals()[before:]] == ["light"]
