import itertools
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import numpy as np
import pytest
import threadpoolctl
from dask.callbacks import Callback
from dask.utils import key_split
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.model.errors import InputError
from restart_dask.parallel import Executor, connect, fork
from tests.parallel.work import described, leave_mark, meet, refuse_negative, until


@pytest.fixture(params=["threads", "cluster"])
def place(request):
    return request.getfixturevalue("client") if request.param == "cluster" else None


@contextmanager
def task_names(client):
    """Gathers the dashboard's label of each task that runs."""
    names = []
    if client is None:
        with Callback(pretask=lambda key, *_: names.append(key_split(key))):
            yield names
    else:
        log = client.cluster.scheduler.transition_log
        log.clear()
        yield names
        names += [
            key_split(e.key) for e in list(log) if (e.start, e.finish) == ("processing", "memory")
        ]


@settings(max_examples=15)
@given(
    items=st.lists(st.integers() | st.text(max_size=3) | st.tuples(st.just(abs), st.none())),
    grain=st.none() | st.integers(1, 5),
    seconds_each=st.sampled_from([0, 1e-3, 1]),
)
def test_map_equals_a_loop(place, items, grain, seconds_each):
    shared = [(len, "a tuple that looks like a task")]
    found = Executor(place, grain).map(
        described, shared, items, name="x", seconds_each=seconds_each
    )
    assert found == [described(shared, item) for item in items]


@pytest.mark.parametrize(("grain", "tasks"), [(1, 30), (7, 5)])
def test_grain_is_the_number_of_items_in_a_task(place, grain, tasks):
    with task_names(place) as names:
        Executor(place, grain).map(pow, 2, range(30), name="restart-time", seconds_each=1e-6)
    assert names.count("restart-time") == tasks


def test_small_items_are_fused(place):
    with task_names(place) as names:
        Executor(place).map(max, 2, range(1000), name="candidate", seconds_each=1e-4)
    assert names.count("candidate") == (20 if place is None else 2)


def nested(_, item):
    return Executor().map(pow, 2, [item], name="inner", seconds_each=1), fork(abs, -item).join()


def test_a_task_maps_in_a_loop_and_may_fork(place):
    with task_names(place) as names:
        assert Executor(place).map(nested, None, [3], name="outer", seconds_each=1) == [([8], 3)]
    assert set(names) - {"shared-data"} == ({"outer", "abs"} if place else {"outer"})


def blas_threads(*_):
    found = threadpoolctl.threadpool_info()
    return min(it["num_threads"] for it in found if it["user_api"] == "blas")


def test_blas_has_one_thread_in_a_task_and_its_own_again_afterwards(place):
    with threadpoolctl.threadpool_limits(2):
        assert Executor(place).map(blas_threads, None, [0, 1], name="x", seconds_each=1) == [1, 1]
        assert blas_threads() == 2


def test_shared_data_is_sent_once_and_again_when_it_changes(client):
    executor, data = Executor(client, grain=1), np.arange(5)
    with task_names(client) as names:
        for _ in range(3):
            assert executor.map(np.take, data, [1, 4], name="take", seconds_each=1) == [1, 4]
        data *= 2
        assert executor.map(np.take, data, [1, 4], name="take", seconds_each=1) == [2, 8]
    assert names.count("shared-data") == 2


def test_two_items_run_on_two_workers(client, tmp_path):
    assert len(set(Executor(client).map(meet, tmp_path, [0, 1], name="meet", seconds_each=1))) == 2


def test_the_earliest_items_error_arrives_whole(place):
    with pytest.raises(InputError) as caught:
        Executor(place, 1).map(refuse_negative, {-1: 0.2}, [5, -1, -2], name="x", seconds_each=1)
    assert str(caught.value) == "batch.yaml, line 3, jobs.a: -1 is negative"


def test_a_stream_draws_only_what_is_in_flight(place):
    items = itertools.count()
    stream = Executor(place, 1).stream(
        pow, 2, items, name="power", seconds_each=1, ordered=True, in_flight=4
    )
    assert list(itertools.islice(stream, 10)) == [(n, 2**n) for n in range(10)]
    assert next(items) <= 10 + 4


def test_an_unordered_stream_yields_every_item_with_its_index(place):
    stream = Executor(place, 3).stream(pow, 2, range(50), name="power", seconds_each=1, in_flight=2)
    assert sorted(stream) == [(n, 2**n) for n in range(50)]


def test_closing_a_stream_cancels_what_has_not_begun(place, tmp_path):
    executor = Executor(place, 1)
    quick = 2 * executor.threads  # Dask gives a thread two tasks at once, in either order.
    items = range(1 - quick, 20)
    with closing(
        executor.stream(leave_mark, tmp_path, items, name="mark", seconds_each=1)
    ) as stream:
        assert next(stream)[1] <= 0
    if place:
        until(lambda: "mark" not in map(key_split, list(place.cluster.scheduler.tasks)))
    (tmp_path / "go").touch()
    executor.map(max, 0, items, name="drain", seconds_each=1)
    assert len(list(tmp_path.glob("began-*"))) <= quick + 2 * executor.threads


def test_a_stream_times_out_while_tasks_run(place, tmp_path):
    stream = Executor(place).stream(
        leave_mark, tmp_path, [1], name="x", seconds_each=1, timeout=0.1
    )
    with pytest.raises(TimeoutError):
        next(stream)
    (tmp_path / "go").touch()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:0"}, "either scheduler or workers"),
        ({"workers": 0}, "--workers: must be from 1"),
        ({"workers": 10**6}, "--workers: must be from 1"),
        ({"grain": 0}, "--grain: must be at least 1"),
        ({"tls": "folder"}, "--tls is for"),
    ],
)
def test_contradictory_options_are_refused(where, message):
    with pytest.raises(InputError, match=message), connect(**where):
        pass


@pytest.mark.parametrize("where", ["", "workers=1"])
def test_ctrl_c_does_not_wait_for_running_tasks(where, tmp_path):
    """The script has no `if __name__` guard, and its task would take an hour."""
    script = tmp_path / "script.py"
    script.write_text(f"""
import pathlib, signal, time
from restart_dask.parallel import connect
signal.signal(signal.SIGINT, signal.default_int_handler)
def hang(mark, _):
    print("a stray line" * {bool(where)}, end="")
    mark.touch()
    time.sleep(3600)
try:
    with connect({where}) as executor:
        executor.map(hang, pathlib.Path("began"), [0], name="hang", seconds_each=1)
except KeyboardInterrupt:
    print("interrupted")
""")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, **pipes) as process:
        try:
            until((tmp_path / "began").exists)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == (
                "interrupted\n",
                "a stray line" * bool(where),
            )
        finally:
            process.kill()
