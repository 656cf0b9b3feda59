import asyncio
import contextvars
import functools
import inspect
import logging
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

from restart_dask.api.hedging import hedged, stragglers
from restart_dask.api.restarts import restarts
from restart_dask.hedging.pool import pool
from restart_dask.model.errors import InputError
from tests.hedging.rig import HANG, Script


@pytest.fixture(params=["plain", "async"])
def learned(request):
    """Hedge a script as either kind of function, and teach it that a call takes 10 ms."""
    scripts = []

    def learned(**steps):
        scripts.append(script := Script(**steps))

        async def coroutine(key):
            number, seconds, error = script.step(key)
            await asyncio.sleep(seconds)
            if error is not None:
                raise error
            return number

        wrapper = hedged(script if request.param == "plain" else coroutine, budget=1)
        call = wrapper if request.param == "plain" else lambda key: asyncio.run(wrapper(key))
        for key in range(5):
            call(key)
        return call

    yield learned
    for script in scripts:
        script.over.set()


def test_further_backups_follow_until_one_wins(learned):
    assert learned(a=["hang", "hang"])("a") >= 3


def test_a_backups_error_never_fails_the_call(learned):
    assert learned(a=[0.4, *[(0, KeyError())] * 9])("a") == 1


def test_a_backup_can_succeed_after_the_first_try_has_failed(learned):
    assert learned(a=[(0.4, KeyError()), 0.5, *["hang"] * 9])("a") == 2


def test_the_first_tries_error_is_raised_even_if_backups_hang(learned):
    with pytest.raises(KeyError):
        learned(a=[(0.3, KeyError()), (0, ValueError()), *["hang"] * 9])("a")


def test_the_very_first_call_is_protected():
    assert hedged(Script(a=["hang"]))("a") == 2


def test_losing_coroutines_are_cancelled_and_so_are_all_with_their_caller():
    script, cancelled = Script(a=["hang"], b=["hang"] * 9), []

    @hedged(budget=1)
    async def fetch(key):
        try:
            await asyncio.sleep(script.step(key)[1])
        except asyncio.CancelledError:
            cancelled.append(key)
            raise

    async def main():
        await asyncio.gather(*map(fetch, range(9)))
        await fetch("a")
        assert "a" in cancelled
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(fetch("b"), 0.3)
        await asyncio.sleep(0)
        assert cancelled.count("b") == script.tries["b"] > 1

    assert inspect.iscoroutinefunction(fetch)
    asyncio.run(main())


def test_losing_threads_are_bounded(monkeypatch):
    monkeypatch.setattr(pool, "extra", threading.Semaphore(2))
    script = Script(a=["hang"], b=["hang"], c=[0.3])
    call = hedged(script, budget=1)
    script.steps[0] = [0.05]
    assert [call(key) > 1 for key in (0, *"abc")] == [False, True, True, False]
    script.over.set()
    assert pool.extra.acquire(timeout=10)
    assert pool.extra.acquire(timeout=10)


def test_a_loser_never_blocks_exit_and_no_heavy_library_is_imported():
    code = f"""
import sys, time
from restart_dask import hedged, restart_after
sleeps = iter([0.01, {HANG}, 0, 0, 0])
sleep = hedged(lambda: time.sleep(next(sleeps)))
sleep(), sleep(), restart_after("auto")(abs)(1)
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "pandas", "pydantic", "scipy", "dask"} & set(modules)


def test_every_try_sees_the_callers_context_variables():
    user, script = contextvars.ContextVar("user"), Script(a=["hang"])
    call = hedged(lambda key: (script(key) > 1, user.get()))
    user.set("ada")
    assert [call(0), call("a")] == [(False, "ada"), (True, "ada")]


def test_an_iterator_is_never_shared_between_tries():
    @hedged(budget=1)
    def total(numbers):
        return sum(time.sleep(0.02) or it for it in numbers)

    total([1])
    assert total(iter(range(15))) == 105


def test_a_try_that_computes_gets_no_backup():
    @hedged(budget=1)
    def spin(seconds):
        until = time.thread_time() + seconds
        while time.thread_time() < until:
            pass

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(spin, [0.002] * 8 + [0.1] * 4))
    assert stragglers().functions[0].counts.backups <= 2  # A starved one looks stalled.


def test_copies_and_new_wrappings_share_one_learner():
    def local(x):
        return x

    copy = pickle.loads(cloudpickle.dumps(hedged(local)))
    assert [copy(1), hedged(local)(2), hedged(local)(3)] == [1, 2, 3]
    assert [it.counts.calls for it in stragglers().functions] == [3]


def test_lambdas_and_partials_made_for_each_call_share_one_learner():
    for key in range(3):
        hedged(lambda key=key: key)()
        hedged(functools.partial(round, key))()
    assert [it.counts.calls for it in stragglers().functions] == [3, 3]


def test_an_error_that_is_false_is_still_raised(learned):
    class NoFindingsError(Exception):
        def __len__(self):
            return 0

    with pytest.raises(NoFindingsError):
        learned(a=[(0, NoFindingsError())] * 9)("a")


def test_a_method_keeps_its_name_and_signature():
    class Store:
        @hedged
        def get(self, key, *, default=None):
            return self, key, default

    store = Store()
    assert store.get(1, default=2) == (store, 1, 2)
    assert (Store.get.__name__, [*inspect.signature(store.get).parameters]) == (
        "get",
        ["key", "default"],
    )


def test_backups_are_logged_and_counted_and_restarts_reads_the_tries(caplog):
    script = Script(a=["hang"])
    call = hedged(script)
    with caplog.at_level(logging.INFO, "restart_dask.hedging"):
        for key in (*range(30), "a"):
            call(key)
    time.sleep(0.2)
    report = stragglers()
    (function,) = report.to_json()["functions"]
    assert function["backups"] == script.tries.total() - 31 == len(caplog.messages)
    assert caplog.messages[-1].startswith("Script: backup ")
    assert function["extra_time"] > function["time_saved"] >= 0.2
    assert function["delay"] >= 0.01
    assert "in 31 calls saved about" in repr(report)
    table = report.to_pandas()
    assert table.status.iloc[-1] == "killed"
    assert restarts(table).tries == 31


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((abs, -0.1), InputError, "budget"),
        ((abs, "often"), InputError, "budget"),
        ((0.2,), TypeError, "not a float"),
        ((lambda: (yield),), TypeError, "generator"),
    ],
)
def test_misuse_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        hedged(*arguments)
