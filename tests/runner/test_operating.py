"""`status` and `job`, against a run that is live in another thread."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from restart_dask import InputError, forecast, job, status, watch
from restart_dask.runner.progress import Waiting
from tests.runner.rig import (
    COUNT,
    LEAVES_A_CHILD,
    PAYMENT,
    STRAGGLER,
    alive,
    finish,
    journalled,
    pids,
    ran,
    start_run,
    statuses,
    until,
)


def standing(name):
    with suppress(InputError):
        return status(state="state").jobs[name][:2]
    return None, None


def until_it_is(name, wanted):
    until(lambda: standing(name)[0] == wanted)


def do(action, name):
    return job(action, name, state="state")


@pytest.fixture
def start(run):
    """Start a run in a thread, and see to it that it ends."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda *jobs, **options: thread.submit(run, *jobs, **options)
        with suppress(InputError):
            for name in status(state="state").jobs:
                for action in ("kill", "skip"):
                    with suppress(InputError):
                        do(action, name)


def test_a_failure_is_repaired_while_a_long_job_goes_on(start, cli):
    jobs = {
        "long": PAYMENT,
        "bad": {"command": f"{COUNT}; echo why; test -e mended"},
        "next": {"command": COUNT, "after": ["bad"]},
    }
    live = start(jobs)
    until_it_is("bad", "failed")
    seen = cli("status", "--state=state", "--json").json
    assert (seen["run"], seen["jobs"]["bad"]["reason"]) == ("live", "exit status 1")
    assert Path(seen["jobs"]["bad"]["log"]).read_text() == "why\n"
    assert standing("next") == ("skipped", "waits for bad, which failed")

    Path("mended").touch()
    do("hold", "next")
    assert "rerun of bad is on record" in cli("job", "rerun", "bad", "--state=state").stdout
    until_it_is("bad", "success")
    assert "long is running" in cli("job", "rerun", "long", "--state=state").error
    assert "recorded as a success" in cli("job", "rerun", "bad", "--state=state").error
    assert "did you mean 'bad'" in cli("job", "skip", "baad", "--state=state").error
    Path("go").touch()
    until_it_is("long", "success")
    assert (standing("next")[0], ran("next"), live.done()) == ("held", [], False)

    do("release", "next")
    assert live.result(60).succeeded
    assert (ran("long"), ran("bad"), ran("next")) == ([1], [1, 2], [1])
    ended = cli("status", "--state=state")
    assert "has ended: 3 succeeded" in ended.stdout
    assert [it.action for it in status(state="state").requests if not it.refusal] == [
        *("hold", "rerun", "release")
    ]
    assert "no run is live" in cli("job", "hold", "next", "--state=state").error


def test_each_job_says_why_it_waits_and_can_be_started_or_skipped(start):
    events = []
    jobs = {
        "long": PAYMENT | {"host": "db"},
        "queued": {"command": COUNT, "host": "db"},
        "timed": {"command": COUNT, "start": "+47h"},
        "approve": {"command": COUNT, "hold": True},
        "join": {"command": COUNT, "after": ["timed", {"any": ["long", "approve"]}]},
    }
    live = start(jobs, batch={"hosts": {"db": {"slots": 1}}}, observer=events.append)
    until_it_is("long", "running")
    assert standing("queued") == ("waiting", "waits for a slot of db")
    assert standing("timed")[1].startswith("waits for its start time, ")
    assert standing("approve")[0] == "held"
    assert standing("join") == ("waiting", "waits for timed and (long or approve)")
    assert Waiting("queued", "waiting", "waits for a slot of db") in events

    do("start", "timed")
    until(lambda: standing("join")[1] == "waits for (long or approve)")
    do("skip", "approve")
    until_it_is("join", "success")
    assert ran("queued") == []
    Path("go").touch()
    result = live.result(60)
    assert (result.succeeded, statuses(result)["approve"]) == (True, "skipped")
    assert (ran("approve"), ran("timed"), ran("queued")) == ([], [1], [1])


def test_a_skip_lets_no_successor_overtake_a_predecessor(start):
    jobs = {
        "long": PAYMENT,
        "optional": {"command": COUNT, "after": ["long"], "start": "+47h"},
        "last": {"command": COUNT, "after": ["optional"]},
    }
    live = start(jobs)
    until_it_is("long", "running")
    assert do("skip", "optional").jobs["last"].status == "waiting"
    Path("go").touch()
    result = live.result(60)
    assert (result.succeeded, ran("optional")) == (True, [])
    assert result.jobs["last"].start >= result.jobs["long"].end


@pytest.mark.parametrize("victim", [PAYMENT, STRAGGLER])
def test_kill_ends_one_job_for_good_and_spares_the_others(start, victim):
    live = start({"victim": victim | {"retries": 2}, "other": PAYMENT}, grace=0.1)
    until(lambda: pids("victim") and pids("other"))
    do("kill", "victim")
    until_it_is("victim", "failed")
    assert (alive("victim"), journalled("victim")) == ([], ["aborted"])
    assert alive("other")
    Path("go").touch()
    assert live.result(60).jobs["victim"].reason == "killed by an operator"


def test_no_rerun_meets_what_the_failed_try_left_running(start):
    live = start({"load": LEAVES_A_CHILD, "other": PAYMENT})
    until_it_is("load", "failed")
    with pytest.raises(InputError, match="has left processes"):
        do("rerun", "load")
    do("kill", "load")
    until(lambda: standing("load")[1] == "killed by an operator" and not alive("load"))

    def is_accepted():
        with suppress(InputError):
            return do("rerun", "load")

    until(is_accepted)
    Path("go").touch()
    assert live.result(60).succeeded


def test_an_action_on_a_repeated_job_names_its_instance(start):
    live = start({"x": {"command": "echo $RESTART_DASK_INSTANCE >> x.ran", "copies": 2, "hold": 1}})
    until_it_is("x#2", "held")
    with pytest.raises(InputError, match="name one of x#1, x#2"):
        do("start", "x")
    do("skip", "x#1")
    do("release", "x")
    assert statuses(live.result(60)) == {"x#1": "skipped", "x#2": "success"}
    assert ran("x") == [2]


def test_a_run_that_died_says_so_and_its_holds_survive(spawn, cli):
    jobs = {"pay": PAYMENT, "next": {"command": COUNT, "after": ["pay"]}}
    client = start_run(spawn, jobs)
    until_it_is("pay", "running")
    do("hold", "next")
    client.kill()
    client.wait()
    assert (status(state="state").run, standing("pay")[0]) == ("died", "unknown")
    assert "Nothing starts until" in cli("status", "--state=state").stdout
    Path("go").touch()
    resumed = start_run(spawn, jobs, "--resume")
    until_it_is("pay", "success")
    assert (standing("next")[0], ran("next")) == ("held", [])
    do("release", "next")
    assert finish(resumed)[0] == 0
    assert ran("pay") == ran("next") == [1]


def test_old_logs_are_pruned_and_their_tries_stay(run, monkeypatch):
    jobs, now = {"x": {"command": "true"}}, time.time
    with monkeypatch.context() as earlier:
        earlier.setattr("restart_dask.runner.journal.time.time", lambda: now() - 7200)
        old = run({"x": {"runtime": 0}}, date="2026-01-01")
    old.output.mkdir(parents=True)
    recent = run(jobs, date="2026-01-02")
    run(jobs, date="2026-01-03", keep_logs="1h")
    assert (old.output.exists(), recent.log("x", 1).exists()) == (False, True)
    assert status(state="state", date="2026-01-01").jobs["x"].status == "success"
    assert len([*Path("state/output").iterdir()]) == 2


def test_forecasts_and_alerts_know_what_an_operator_did(start):
    due = {"command": "true", "runtime": "1m", "sla": {"end_by": "+47h"}}
    jobs = {
        "long": PAYMENT | {"runtime": "1h", "retries": 3},
        "bad": due | {"command": "false"},
        "huge": {"command": "true", "runtime": "99h", "after": ["long"]},
        "last": due | {"after": ["huge"], "hold": True},
    }

    def tonight():
        night = forecast({"jobs": jobs}, history="state", as_of="now")
        return {it.job: it.reason for it in night.blocked}, night.chances.tolist()

    start(jobs)
    until_it_is("bad", "failed")
    until(lambda: journalled("long"))
    assert tonight() == ({"bad": "failed", "last": "hold"}, [0, 0])
    for action, name in [("skip", "bad"), ("skip", "huge"), ("release", "last")]:
        do(action, name)
    assert tonight() == ({}, [1, 1])
    do("kill", "long")
    until_it_is("long", "failed")
    assert tonight() == ({"long": "failed"}, [1, 0])


def test_a_watch_tells_at_once_that_the_run_has_died(spawn):
    jobs = {"long": STRAGGLER | {"runtime": "1h"}}
    process = start_run(spawn, jobs)
    until(lambda: pids("long") and journalled("long"))
    assert watch({"jobs": jobs}, history="state", once=True) == []
    process.kill()
    process.wait()
    [alert] = watch({"jobs": jobs}, history="state", once=True)
    assert (alert.event, "has died" in alert.cause) == ("stale", True)
