"""`run` does what the batch says, or nothing, and no batch day runs twice."""

import datetime as dt
import os
import time
from pathlib import Path

import pytest
import yaml

from restart_dask import InputError, Job, status, to_delayed
from restart_dask import run as run_batch
from restart_dask.formats import journal
from restart_dask.formats.source import ReadContext
from restart_dask.views.charts.slas import sla_row
from restart_dask.views.dashboard import night
from restart_dask.views.dashboard.state import RunState
from tests.runner.rig import (
    COUNT,
    LEAVES_A_CHILD,
    OUTCOMES,
    SETTINGS,
    alive,
    first_try,
    journalled,
    lines,
    ran,
    statuses,
    until,
)


def test_environment_user_and_exit_codes_are_honoured(run):
    result = run(SETTINGS)
    assert (statuses(result), lines("seen")) == (OUTCOMES, ["$HOME/tmp"])
    assert result.jobs["silent"].reason == "exit status 0"


def test_all_that_cannot_be_honoured_is_named_with_the_overlay_that_settles_it():
    jobs = {
        "ok": {"command": COUNT},
        "pay: eu": {
            "command": "true",
            "unsupported": ["v(RECON)", "profile: /etc/x"],
            "timeout": 9,
        },
        "sunday": {"command": "true", "branch": {"of": "day", "side": "sun", "chance": 0.1}},
        "theirs": {"command": "true", "user": "no-such-user"},
    }
    with pytest.raises(InputError) as refusal:
        run_batch({"jobs": jobs}, state="state")
    causes, _, overlay = str(refusal.value).partition("jobs:\n")
    for cause in ("v(RECON)", "profile: /etc/x", "timeout", "choice 'day'", "as no-such-user"):
        assert cause in causes
    assert (ran("ok"), Path("state").exists()) == ([], False)
    settled = run_batch([{"jobs": jobs}, {"jobs": yaml.safe_load(overlay)}], dry_run=True)
    assert len(settled.would_run) == 4
    with pytest.raises(InputError, match=r"v\(RECON\)"):
        to_delayed({"jobs": jobs})


def test_every_key_of_a_job_is_honoured_refused_or_only_for_forecasts():
    """A new key must be put in one of these groups, or `run` would ignore it."""
    honoured = """after start days external host pools queue_priority repeat copies hold command env
        user success_codes restartable fresh_tries restart_after retries retry_delay timeout
        retry_timeouts process sla"""
    refused = "unsupported branch copy_chances"
    for_forecasts = "runtime set_runtime workload cpus scale priority levers"
    assert set(Job.model_fields) == set(f"{honoured} {refused} {for_forecasts}".split())


def test_a_user_that_no_worker_of_a_cluster_has_is_refused(run):
    with pytest.raises(InputError, match="must run as no-such-user"):
        run({"ok": {"command": COUNT}, "x": {"command": COUNT, "user": "no-such-user"}})
    assert ran("ok") == []


def test_a_timeout_is_a_failure_and_a_retry_waits_for_its_delay(run):
    job = {"restartable": True, "timeout": 0.3, "retries": 1, "retry_delay": 0.4}
    result = run({"x": job | {"command": "sleep 600"}, "y": job | {"command": first_try("false")}})
    assert (journalled("x"), result.jobs["x"].reason) == (["timeout"] * 2, "timed out after 300ms")
    assert journalled("y") == ["failed", "success"]
    for failed, retry in (job.attempts for job in result.jobs.values()):
        assert retry.start - failed.end >= 0.4 - 1e-3


def test_a_timeout_may_end_the_job_at_once(run):
    job = {"restartable": True, "timeout": 0.1, "retries": 3, "retry_timeouts": False}
    assert statuses(run({"x": job | {"command": "sleep 600"}})) == {"x": "failed"}
    assert journalled("x") == ["timeout"]


def test_each_instance_runs_once_and_is_history_of_its_job(run):
    sign = 'echo "$RESTART_DASK_JOB$RESTART_DASK_INSTANCE" >> order'
    jobs = {
        "load": {"command": sign, "host": "db", "repeat": {"at": ["+1s"]}},
        "part": {"command": f"{sign}; test -e mended -o $RESTART_DASK_INSTANCE = 1", "copies": 2}
        | {"pools": {"db": 1}, "queue_priority": 1},
    }
    hosts = {"hosts": {"db": {"slots": 1}}}
    assert statuses(run(jobs, batch=hosts, now=True))["part#2"] == "failed"
    Path("mended").touch()
    assert run(jobs, batch=hosts, resume=True, mark={"part#2": "rerun"}).succeeded
    assert lines("order") == ["part1", "part2", "load1", "load2", "part2"]
    history = journal.read(Path("state"), ReadContext()).history
    assert [history.job_names[job] for job in history.job] == [name[:-1] for name in lines("order")]
    assert history.instance.tolist() == [1, 2, 1, 2, 2]


def test_the_summary_names_the_slas_that_are_broken_or_blocked(run):
    jobs = {
        "bad": {"command": "false"},
        "report": {"command": "true", "after": "bad", "sla": {"end_by": "+47h"}},
        "slow": {"command": "sleep 0.1", "sla": {"max_run": 0.01, "start_by": "+47h"}},
    }
    result = run(jobs)
    assert [(it["job"], it["status"], it["blocked_by"]) for it in result.to_json()["slas"]] == [
        *(("report", "blocked", ["bad"]), ("slow", "met", []), ("slow", "broken", []))
    ]
    assert "1 SLA is broken: slow. 1 SLA is blocked by bad: report." in repr(result)


def test_the_live_page_judges_slas_as_the_summary_does(run):
    """A job that was marked a success ended when it was marked, not when its try failed."""
    jobs = {"bad": {"command": "false", "sla": {"max_run": 0.2}}}
    run(jobs)
    time.sleep(0.2)
    events = []
    result = run(jobs, resume=True, mark={"bad": "success"}, observer=events.append)
    state = RunState(events[0])
    for event in events:
        state.record(event)
    (row,) = night.parts(state, None, is_last=True)[0].rows
    assert result.slas[0].status == "broken"
    assert row[1] == sla_row(result.plan.day, *result.slas[0][:2]).note


def test_no_rerun_overlaps_what_a_failed_try_left_running(run):
    jobs = {"load": LEAVES_A_CHILD}
    assert run(jobs).is_finished, "the next night is not held up"
    with pytest.raises(InputError, match="has left processes running"):
        run(jobs, resume=True, mark={"load": "rerun"})
    with pytest.raises(InputError, match="left processes running"):
        run(jobs, again=True)
    assert alive("load"), "it is not restartable, so they are not killed"
    Path("go").touch()
    until(lambda: not alive("load"))
    assert run(jobs, resume=True, mark={"load": "rerun"}).succeeded


@pytest.fixture
def from_folder(client, tmp_path, monkeypatch):
    def from_folder(folder, batch):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        return run_batch(batch, client=client, date="2026-01-01")

    return from_folder


@pytest.mark.parametrize("name", [{}, {"name": "eod"}])
def test_a_batch_has_one_default_journal_wherever_it_is_started(from_folder, write, name):
    file = write("night.yaml", {"jobs": {"pay": {"runtime": 0}}, **name})
    first = from_folder("cron", file)
    with pytest.raises(InputError, match="has already run"):
        from_folder("person", "../night.yaml")
    assert status().state == first.state


def test_batches_that_only_share_a_file_name_are_kept_apart(from_folder, tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "night.yaml").write_text("jobs: {pay: {runtime: 0}}")
        assert from_folder(folder, "night.yaml").succeeded


def test_a_journal_in_the_working_directory_is_kept_and_found_from_elsewhere(
    from_folder, write, client
):
    file = write("night.yaml", {"jobs": {"pay": {"runtime": 0}}})
    run_batch(file, client=client, date="2026-01-01", state="cron/.restart-dask/night")
    for folder in ("cron", "person"):
        with pytest.raises(InputError, match="has already run"):
            from_folder(folder, file)
    run_batch(file, client=client, state=".restart-dask/night")
    with pytest.raises(InputError, match="several journals"):
        from_folder("person", file)
    assert len([*Path(os.environ["XDG_STATE_HOME"], "restart-dask/runs").iterdir()]) == 1


@pytest.mark.parametrize(
    ("clock", "start", "day"),
    [("17:59", None, 2), ("18:01", None, 2), ("05:00", None, 1), ("17:20", "17:30", 1)],
)
def test_a_run_just_before_the_opening_is_of_the_coming_day(monkeypatch, clock, start, day):
    now = dt.datetime.fromisoformat(f"2026-03-02 {clock}Z")
    monkeypatch.setattr(time, "time", now.timestamp)
    monkeypatch.setattr("restart_dask.model.clock.Clock.day_at", at(now))
    batch = {"opens": "18:00", "jobs": {"x": {"command": "true", "start": start}}}
    assert run_batch(batch, dry_run=True).plan.day.date == dt.date(2026, 3, day)


def test_a_first_run_long_after_every_deadline_must_name_its_date(monkeypatch):
    now = dt.datetime.fromisoformat("2026-03-02 15:00Z")
    monkeypatch.setattr(time, "time", now.timestamp)
    monkeypatch.setattr("restart_dask.model.clock.Clock.day_at", at(now))
    batch = {"opens": "18:00", "jobs": {"x": {"command": COUNT, "sla": {"end_by": "06:00"}}}}
    with pytest.raises(InputError, match="--date 2026-03-02 to wait for the next"):
        run_batch(batch)


def at(now):
    return lambda clock, _: clock.day(now.date() - dt.timedelta(now.time() < clock.opens))
