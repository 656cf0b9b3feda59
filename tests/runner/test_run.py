import datetime as dt
import io
import os
import stat
import time
from pathlib import Path

import pytest
from dask.utils import key_split
from distributed.diagnostics.plugin import SchedulerPlugin

from restart_dask.api.forecast import forecast
from restart_dask.api.inputs import load
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.runner.outcomes import JobRun
from restart_dask.runner.plan import RunPlan
from restart_dask.runner.progress import Began, Ended, Settled, Tried
from restart_dask.runner.tonight import so_far
from restart_dask.schedule.build import build_problem
from restart_dask.views.terminal.commentary import Commentary
from tests.runner.rig import (
    COUNT,
    NOTE_PID,
    STRAGGLER,
    WAIT_FOR_GO,
    alive,
    first_try,
    journalled,
    lines,
    ran,
    statuses,
    until,
)

SIGN = 'echo "$RESTART_DASK_JOB" >> order'


def test_hung_try_is_restarted_and_its_successor_runs_once(run):
    """Dask has no timeout (dask/distributed#391). The wait for a slot is not on the clock."""
    hang = {"command": first_try("sleep 600"), "restartable": True, "restart_after": [1]}
    jobs = {
        "ahead": {"command": "sleep 1.2", "host": "db"},
        "hang": hang | {"host": "db"},
        "next": {"command": COUNT, "after": ["hang"]},
    }
    result = run(jobs, batch={"hosts": {"db": {"slots": 1}}})
    killed, second = result.jobs["hang"].attempts
    assert (killed.status, killed.limit, second.status, second.limit) == (
        *("restarted", 1, "success", None),
    )
    assert killed.end - killed.start >= 1 - 1e-6
    assert killed.start >= result.jobs["ahead"].end
    assert ran("next") == [1]


def test_killed_try_writes_nothing_later(run):
    """Cancelling a Dask task does not stop it (dask/distributed#2617)."""
    command = first_try("(sleep 2; touch late) & wait", "sleep 2")
    assert run({"x": {"command": command, "restartable": True, "restart_after": [0.3]}}).succeeded
    assert not Path("late").exists()


def test_daemon_that_ignores_term_is_gone_before_the_next_try(run):
    """Airflow's timeouts leave such children alive (apache/airflow#23901)."""
    killed, second = run({"x": STRAGGLER | {"restart_after": [1]}}).jobs["x"].attempts
    assert len(lines("x.pids")) == 2
    assert not alive("x")
    assert not Path("overlap").exists()
    assert second.start - killed.end >= 1 - 1e-3, "it had its grace"


def test_try_that_exits_cleanly_on_term_is_no_success(run):
    command = first_try("trap 'exit 0' TERM; sleep 600 & wait")
    run({"x": {"command": command, "restartable": True, "restart_after": [0.5]}})
    assert journalled("x") == ["restarted", "success"]


@pytest.mark.parametrize("keys", [{}, {"restartable": True, "external": True}])
def test_only_restartable_jobs_are_killed(run, keys):
    result = run({"x": {"command": "sleep 0.4", "restart_after": [0.1], **keys}})
    assert journalled("x") == ["success"]
    assert "only a restartable job is ever killed" in result.notes[0].text


def test_failures_and_restarts_are_counted_apart(run):
    command = "case $RESTART_DASK_TRY in 1|3) exit 9;; 2) sleep 600;; 4) sleep 1.2;; esac"
    run({"x": {"command": command, "restartable": True, "restart_after": [1], "retries": 2}})
    assert journalled("x") == ["failed", "restarted", "failed", "success"]


def test_retry_waits_for_what_the_failed_try_left_running(run):
    command = first_try("(sleep 0.5; touch done) & exit 1", "test -e done")
    assert run({"x": {"command": command, "retries": 1}}).succeeded


def test_job_that_is_not_restartable_may_leave_a_service_running(run):
    assert run({"x": {"command": "sleep 600 & echo $! > x.pids"}}).succeeded
    assert alive("x")


def test_failure_skips_successors_and_spares_other_branches(run):
    result = run(
        {
            "bad": {"command": "echo out; echo err >&2; exit 3", "retries": 1},
            "child": {"command": COUNT, "after": ["bad"]},
            "grandchild": {"command": COUNT, "after": ["child", "other"]},
            "other": {"command": "sleep 0.2"},
        }
    )
    assert list(statuses(result).values()) == ["failed", "skipped", "skipped", "success"]
    assert result.jobs["bad"].reason == "exit status 3"
    assert result.log("bad", 2).read_text() == "out\nerr\n"
    assert ran("child") == ran("grandchild") == []
    assert result.to_pandas()["tries"].tolist() == [2, 0, 0, 1]


def test_any_opens_on_the_first_success_and_fails_with_the_last(run):
    result = run(
        {
            "bad": {"command": "false"},
            "worse": {"command": "false"},
            "slow": {"command": f"{NOTE_PID}; {WAIT_FOR_GO}"},
            "quick": {"command": "sleep 0.2"},
            "opens": {"command": "touch go", "after": [{"any": ["bad", "slow", "quick"]}]},
            "never": {"command": "true", "after": [{"any": ["bad", "worse"]}]},
        }
    )
    assert result.jobs["quick"].end <= result.jobs["opens"].start <= result.jobs["slow"].end
    assert statuses(result)["never"] == "skipped"


@pytest.mark.parametrize(("order", "expected"), [("file", "abc"), ("critical", "cab")])
def test_slots_go_in_the_order_of_the_forecast(run, order, expected):
    """`a` frees the slot and readies `b` in the same instant."""
    jobs = {
        "a": {"command": SIGN, "host": "db", "runtime": 1},
        "b": {"command": SIGN, "host": "db", "runtime": 1, "after": ["done"]},
        "c": {"command": SIGN, "host": "db", "runtime": 9},
        "done": {"runtime": 0, "after": ["a"]},
    }
    hosts = {"hosts": {"db": {"slots": 1, "order": order}}}
    assert run(jobs, batch=hosts).succeeded
    predicted = forecast({"jobs": jobs, **hosts}).to_json()["jobs"]
    assert "".join(lines("order")) == expected
    assert "".join(sorted("abc", key=lambda job: predicted[job]["start"])) == expected


def test_threads_do_not_limit_jobs(run):
    meet = f"{SIGN}; until [ $(wc -l < order) = 40 ]; do sleep 0.2; done"
    assert run({f"j{n}": {"command": meet} for n in range(40)}).succeeded


def test_waiting_for_a_start_time_holds_no_slot(run):
    def overtakes(wait):
        start = time.time() % 86400 + wait
        jobs = {
            "timed": {"command": "true", "host": "db", "start": f"+{start}s"},
            "other": {"command": "true", "host": "db", "after": ["timed"], "start": "+0s"},
            "early": {"command": "true", "host": "db"},
        }
        result = run(jobs, batch={"hosts": {"db": {"slots": 1}}}, again=True)
        assert result.jobs["timed"].start >= start - 1e-3
        return result.jobs["early"].start < result.jobs["timed"].start

    # On a busy machine a short wait is over before the run begins.
    assert any(map(overtakes, (0.7, 3, 12)))


def test_now_ignores_start_times_and_calendars_still_hold(run):
    jobs = {
        "a": {"command": SIGN, "start": "+5h"},
        "weekend": {"command": SIGN, "after": ["a"], "days": "* * sat"},
        "b": {"command": SIGN, "after": ["weekend"]},
    }
    assert statuses(run(jobs, now=True, date="2999-01-07")) == {"a": "success", "b": "success"}
    assert lines("order") == ["a", "b"]


def test_each_job_is_a_task_and_each_dependency_an_edge(run, client):
    class Edges(SchedulerPlugin):
        def transition(self, key, start, finish, *args, **kwargs):
            if finish == "processing":
                before = client.cluster.scheduler.tasks[key].dependencies
                edges[key_split(key)] = {key_split(task.key) for task in before}

    edges = {}
    client.cluster.scheduler.add_plugin(Edges(), name="edges")
    jobs = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}
    run({name: {"command": "true", "after": after} for name, after in jobs.items()})
    client.cluster.scheduler.remove_plugin("edges")
    assert edges == {name: set(after) for name, after in jobs.items()}


@pytest.mark.parametrize("name", ["../x", "</script><b>x[red]", "$(touch owned) 'é'", "long" * 60])
def test_names_are_only_names(run, name):
    result = run({name: {"command": 'printf %s "$RESTART_DASK_JOB"'}})
    assert result.log(name, 1).read_text() == name
    assert result.log(name, 1).resolve().parent == result.output.resolve()
    assert {path.name for path in Path().iterdir()} == {"state", "spool"}


def test_large_output_arrives_whole_and_the_spool_is_cleared(run):
    result = run({"x": {"command": "seq 500000; exit 1", "retries": 1}})
    expected = "".join(f"{n}\n" for n in range(1, 500001))
    assert result.log("x", 1).read_text() == result.log("x", 2).read_text() == expected
    assert not list(Path("spool").iterdir())


def test_journal_and_output_are_private_but_a_jobs_files_are_not(run):
    run({"x": {"command": "touch made"}})
    for path in (Path("state"), *Path("state").rglob("*")):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
    Path("ours").touch()
    assert Path("made").stat().st_mode == Path("ours").stat().st_mode


def test_observer_hears_only_what_is_journalled(run):
    def observe(event):
        events.append(event)
        if isinstance(event, Tried):
            assert journalled(event.job)[-1] == event.attempt.status

    events = []
    run({"a": {"command": "false"}, "b": {"command": "true", "after": "a"}}, observer=observe)
    assert isinstance(events[0], Began)
    assert events[-4].attempt.exit_code == 1
    assert events[-3:] == [Settled("a", "failed"), Settled("b", "skipped"), Ended()]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"runtime": 5}, "jobs.x: there is no `command` for x"),
        ({"command": "true", "host": "mars"}, "jobs.x.host: no worker serves the host 'mars'"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_starts(run, job, message):
    for dry_run in (True, False):
        with pytest.raises(InputError, match=message):
            run({"ok": {"command": COUNT}, "x": job}, dry_run=dry_run)
    assert ran("ok") == []
    assert run({"ok": {"command": COUNT}}).succeeded, "and no unfinished run is in the way"


def test_worker_without_a_spool_is_refused(run, monkeypatch):
    monkeypatch.setenv("RESTART_DASK_SPOOL", os.devnull)
    with pytest.raises(InputError, match="its spool cannot be used"):
        run({"x": {"command": COUNT}})


def test_worker_of_another_system_is_refused(run, monkeypatch):
    monkeypatch.setattr("restart_dask.runner.worker.processes.PLATFORM", "darwin")
    with pytest.raises(InputError, match="only on Linux, and this is darwin"):
        run({"x": {"command": COUNT}})


def test_worker_that_cannot_start_a_supervisor_stops_the_run(run, monkeypatch):
    monkeypatch.setattr("restart_dask.runner.worker.launcher.ForkServer.fork", None)
    assert "cannot start or record jobs" in run({"x": {"command": COUNT}}).stopped


MENDABLE = {
    "first": {"command": COUNT},
    "bad": {"command": f"{COUNT}; test -e mended", "after": ["first"], "retries": 1},
    "last": {"command": COUNT, "after": ["bad"]},
}


def test_resume_leaves_a_failure_until_it_is_marked(run):
    run(MENDABLE)
    assert statuses(run(MENDABLE, resume=True))["bad"] == "failed"
    assert run(MENDABLE, resume=True, dry_run=True).would_run == ()
    dry_run = run(MENDABLE, resume=True, dry_run=True, mark={"bad": "success"})
    assert [step.job for step in dry_run.would_run] == ["last"]
    run(MENDABLE, resume=True, mark={"bad": "rerun"})
    Path("mended").touch()
    assert run(MENDABLE, resume=True, mark={"bad": "rerun"}).succeeded
    assert (ran("first"), ran("bad"), ran("last")) == ([1], [1, 2, 3, 4, 5], [1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "has already run: pass --again"),
        ({"mark": {"bad": "rerun"}}, "needs --resume"),
        ({"resume": True, "mark": {"bad": "success", "first": "rerun"}}, "recorded as a success"),
        ({"resume": True, "mark": {"baad": "rerun"}}, "did you mean 'bad'"),
        ({"resume": True, "mark": {"bad": "fine"}}, "success, failed or rerun"),
        ({"resume": True, "date": "2020-01-01"}, "none is of 2020-01-01"),
    ],
)
def test_refusals_change_nothing(run, options, message):
    run(MENDABLE)
    with pytest.raises(InputError, match=message):
        run(MENDABLE, **options)
    assert list(statuses(run(MENDABLE, resume=True)).values()) == ["success", "failed", "skipped"]
    assert ran("first") == [1]


def test_a_failed_night_does_not_block_the_next_but_an_unknown_one_does(run):
    run({"x": {"command": "false"}}, date="2026-01-01")
    lost = {"x": {"command": f"{COUNT}; kill -9 $PPID"}}
    run(lost, date="2026-01-02")
    with pytest.raises(InputError, match="the run of 2026-01-02 is unfinished"):
        run(lost, date="2026-01-03")
    with pytest.raises(InputError, match="the unfinished run is of 2026-01-02, not of 2026-01-01"):
        run(lost, resume=True, date="2026-01-01")
    assert run(lost, resume=True, abandon=True).is_finished
    assert run({"x": {"command": COUNT}}, date="2026-01-02", again=True).succeeded
    assert ran("x") == [1, 1]


def test_an_earlier_night_can_be_mended(run):
    run(MENDABLE, date="2026-01-01")
    Path("mended").touch()
    run(MENDABLE, date="2026-01-02")
    assert run(MENDABLE, date="2026-01-01", resume=True, mark={"bad": "rerun"}).succeeded
    assert (ran("first"), ran("bad")) == ([1, 1], [1, 2, 1, 3])


def test_state_may_be_named_as_history_from_the_first_night(run):
    for date in ("2026-01-01", "2026-01-02"):
        result = run({"x": {"command": "true"}}, date=date, history=["./state"])
    assert len(result.day.history) == 1


def test_outcome_survives_the_loss_of_its_output(run):
    assert run({"x": {"command": "rm spool/*/*.log"}}).succeeded


def test_machines_that_share_a_home_do_not_share_a_spool(run, monkeypatch, tmp_path):
    monkeypatch.delenv("RESTART_DASK_SPOOL")
    monkeypatch.setenv("HOME", str(tmp_path))
    for machine in ("one", "two"):
        monkeypatch.setattr("socket.gethostname", lambda name=machine: name)
        result = run({"x": {"command": "readlink /proc/$$/fd/2"}}, again=True)
        assert f"/spool/{machine}/" in result.log("x", 1).read_text()


def test_wait_for_a_start_time_is_announced(client):
    plan = RunPlan.of(
        night := BatchDay(load({"jobs": {"x": {"command": "true"}}}), dt.date(2999, 1, 7))
    )
    commentary = Commentary(stream := io.StringIO(), quiet=True)
    commentary(Began(night, plan, client, Path()))
    until(lambda: "The next start time is 2999-01-07 00:00; --now" in stream.getvalue())


def test_journal_is_history_for_forecasts_and_for_auto(run):
    jobs = {"x": {"command": "sleep 0.3", "restartable": True, "restart_after": "auto"}}
    result = run(jobs, date="2026-03-02")
    assert "no restarts for x" in result.notes[-1].text
    tomorrow = forecast({"jobs": jobs}, history="state").to_json()
    took = result.jobs["x"].end - result.jobs["x"].start
    assert tomorrow["date"] == "2026-03-03"
    assert tomorrow["jobs"]["x"]["end"] - tomorrow["jobs"]["x"]["start"] == pytest.approx(
        took, 0.01
    )
    assert run(jobs, date=dt.date(2026, 3, 3), dry_run=True).day.history.runtime == [
        pytest.approx(took, 0.01)
    ]


def test_command_line(cli, write):
    Path("work").mkdir()
    jobs = {"x[red]\x1b": {"command": "pwd"}, "bad": {"command": "exit 4"}}
    batch = write("night.yaml", {"jobs": jobs})
    dry_run = cli("run", batch, "--dry-run")
    assert dry_run.status == 0
    assert "2 jobs would run" in dry_run.stdout
    assert "no run was ever begun" in cli("run", batch, "--resume").error
    assert not Path(os.environ["XDG_STATE_HOME"]).exists()

    outcome = cli("run", batch, "--directory=work", "--json")
    first = outcome.json["jobs"]["x[red]\x1b"]
    assert outcome.status == 1
    assert (first["status"], first["tries"]) == ("success", 1)
    assert 0 <= first["start"] <= first["end"] < 86400 + 600
    assert Path(first["attempts"][0]["output"]).read_text() == f"{Path.cwd() / 'work'}\n"
    assert Path(outcome.json["state"]).name.startswith("night-")
    assert "x[red]\\x1b: try 1 succeeded" in outcome.stderr

    settled = cli("run", batch, "--resume", "--mark", "bad=success")
    assert settled.status == 0
    assert "is complete: 2 jobs succeeded" in settled.stdout


def test_result_and_live_forecast_know_the_night(run):
    jobs = {
        "a": {"command": "true", "runtime": 10},
        "b": {"command": "true", "runtime": 20, "after": "a", "sla": {"max_run": "1h"}},
    }
    events = []
    result = run(jobs, observer=events.append)
    assert (result.critical_path, len(result.slas), result.expected.end) == (("a", "b"), 1, 30)
    now = time.time()
    night = so_far(events[0], {"a": JobRun("success", settled=0)}, now)
    assert build_problem(night).times().last_end == pytest.approx(now - night.clock.opening + 20)
