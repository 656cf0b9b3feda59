"""A short version of the fault benchmark, and proof that its judge can convict."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from benchmarks.faults import network, plans, witness
from benchmarks.faults.promises import Evidence, Marked, Recorded, breaches
from benchmarks.faults.scenario import play
from benchmarks.faults.witness import Entry
from tests.parallel.work import until


def test_faults_across_namespaces_break_no_promise(tmp_path):
    if not network.is_allowed():
        pytest.skip("this user cannot make network namespaces")
    with ThreadPoolExecutor() as pool:
        nights = [pool.submit(play, seed, tmp_path / str(seed)) for seed in (1, 5, 6)]
        there, here = plans(tmp_path / "if-what")
    outcomes = [night.result() for night in nights]
    assert [outcome.breaches for outcome in outcomes] == [[], [], []]
    struck = {fault.kind.split()[0] for outcome in outcomes for fault in outcome.faults}
    assert struck == {"kill", "freeze", "retire", "partition", "restart"}
    assert there == here
    assert there["actions"]


@pytest.mark.skipif(sys.platform != "linux", reason="the jobs need flock and setsid")
def test_a_job_bears_witness_to_a_daemon_of_an_earlier_try(tmp_path):
    command = witness.PREAMBLE + "timeout 100 sh -c 'until [ -e go ]; do sleep 0.05; done' &"
    environment = os.environ | {"RESTART_DASK_JOB": "a", "RESTART_DASK_HOSTS": "worker1"}
    for _ in range(2):
        subprocess.run(["sh", "-c", command], cwd=tmp_path, env=environment, check=True)
    trace = witness.trace(tmp_path)
    assert [entry.event for entry in trace] == ["begin", "overlap", "begin"]
    assert witness.has_processes(tmp_path, trace[0])
    (tmp_path / "go").touch()
    until(lambda: not witness.has_processes(tmp_path, trace[0]))


def trace(text):
    return [Entry(*each.split(), "1", "w", at) for at, each in enumerate(text.split(","))]


GOOD_NIGHT = Evidence(
    jobs={"load": {"restartable": True}, "pay": {"restartable": False, "after": ["load"]}},
    trace=trace("begin load, end load, begin pay, end pay"),
    recorded={},
    answer={job: {"status": "success", "attempts": []} for job in ("load", "pay")},
    crashed=frozenset(),
    marks=[],
    is_harmless=False,
)


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        ({}, set()),
        ({"trace": trace("overlap load, begin load, end load, begin pay, end pay")}, {"once"}),
        ({"trace": trace("begin load, end load, begin pay, end pay, begin load")}, {"once"}),
        ({"trace": trace("begin load, end load, begin pay, begin pay, end pay")}, {"spared"}),
        ({"trace": trace("begin load, end load, begin pay")}, {"spared", "finish"}),
        ({"marks": [Marked("pay", "hold", 1)]}, {"obeyed"}),
        ({"marks": [Marked("pay", "hold", 0), Marked("pay", "release", 1)]}, set()),
        ({"marks": [Marked("pay", "rerun", 1)]}, {"obeyed"}),
        ({"recorded": {Recorded("load", 1, "restarted"): 0}}, {"kept"}),
        ({"recorded": {Recorded("pay", 1, "success"): 1}}, {"kept", "once"}),
        (
            {"answer": GOOD_NIGHT.answer | {"pay": {"status": "unknown", "attempts": []}}},
            {"finish"},
        ),
    ],
)
def test_the_judge_names_the_broken_promise(change, broken):
    assert {breach.promise for breach in breaches(replace(GOOD_NIGHT, **change))} == broken
