import ctypes
import importlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from restart_dask.api.exec import restart_after
from restart_dask.api.hedging import stragglers
from tests.hedging.rig import HANG
from tests.runner.rig import until


def is_first_try():
    return os.environ["RESTART_DASK_TRY"] == "1"


def test_auto_learns_a_limit_and_counts_its_restarts():
    @restart_after("auto")
    def fetch(key):
        if key == "stalls" and is_first_try():
            ctypes.PyDLL(None).sleep(HANG)
        return key

    keys = [*range(10), "stalls"]
    assert [*map(fetch, keys)] == keys
    report = stragglers()
    assert report.functions[0].counts.restarts >= 1
    assert "killed" in set(report.to_pandas().query("`try` == 1").status)


def test_imports_are_paid_once_and_count_against_no_limit(tmp_path, monkeypatch):
    slow_import = "import time; time.sleep(0.6); open(__file__ + '.imports', 'a').write('x')"
    (tmp_path / "inner.py").write_text(slow_import)
    (tmp_path / "outer.py").write_text(f"""{slow_import}
import os, restart_dask
@restart_dask.restart_after("0.5s")
def call(hangs):
    import inner
    if hangs and os.environ["RESTART_DASK_TRY"] == "1":
        time.sleep({HANG})
    return int(os.environ["RESTART_DASK_TRY"])
""")
    monkeypatch.syspath_prepend(tmp_path)
    with ThreadPoolExecutor(3) as threads:
        tries = threads.map(importlib.import_module("outer").call, [0, 1, 0, 0, 1])
        assert [*tries] == [1, 2, 1, 1, 2]
    imports = [(tmp_path / f"{name}.py.imports").read_text() for name in ("outer", "inner")]
    assert imports == ["xx", "x"]  # The caller imports the outer one too.


def test_a_warm_process_follows_its_callers_folder_variables_and_output(
    tmp_path, monkeypatch, capfd
):
    @restart_after("1m")
    def look():
        print("seen")
        return os.getpid(), Path.cwd(), os.environ.get("COLOUR")

    monkeypatch.setenv("COLOUR", "red")
    pid, _, colour = look()
    monkeypatch.delenv("COLOUR")
    monkeypatch.chdir(tmp_path)
    assert (colour, look()) == ("red", (pid, tmp_path, None))
    assert capfd.readouterr().out == "seen\n" * 2


def test_an_idle_process_that_has_died_costs_no_try():
    call = restart_after("1m")(lambda: (os.getpid(), is_first_try()))
    pid, _ = call()
    os.kill(pid, signal.SIGKILL)
    assert call()[1]


def test_no_process_outlives_its_try():
    @restart_after("1m")
    def daemonise():
        return int(subprocess.check_output(f"setsid sleep {HANG} >&- & echo $!", shell=True))

    assert not psutil.pid_exists(daemonise())


def test_a_try_that_ignores_term_is_killed_after_its_grace():
    @restart_after("0.3s", grace="0.4s")
    def stubborn():
        if is_first_try():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(HANG)

    began = time.monotonic()
    stubborn()
    assert time.monotonic() - began > 0.7


def test_a_try_is_stopped_when_its_caller_dies():
    code = f"""
import os, time, restart_dask
restart_dask.restart_after("5m")(lambda: print(os.getpid(), flush=True) or time.sleep({HANG}))()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as caller:
        pid = int(caller.stdout.readline())
        caller.kill()
    until(lambda: not psutil.pid_exists(pid))


def test_what_cannot_be_sent_is_named():
    with pytest.raises(TypeError, match=r"runs print in another process.* its argument file"):
        restart_after("auto")(print)(1, file=threading.Lock())
