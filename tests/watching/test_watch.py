"""
22:00 extract (1h) -> price (2h) -> report (1h), due by 04:00: two hours to spare.
"""

import datetime as dt
import json
import os
import re
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from functools import partial
from pathlib import Path

import pytest

import restart_dask as rd
from restart_dask.api.inputs import InputOptions, reading
from restart_dask.watching import server
from restart_dask.watching.alert import stale_alert
from restart_dask.watching.assessment import NightWatch
from restart_dask.watching.incidents import Trouble
from restart_dask.watching.outbox import Outbox
from restart_dask.watching.watcher import Snapshot, Watcher
from tests.parallel.work import until

HOUR = 3600
BATCH = {
    "opens": "22:00",
    "jobs": {
        "extract": {"runtime": "1h"},
        "price": {"runtime": "2h", "after": "extract"},
        "report": {"runtime": "1h", "after": "price", "sla": {"end_by": "04:00"}},
    },
}
HEAD = "job,start,end,status"
EXTRACTED = "extract,2026-03-02 22:00,2026-03-02 23:00,success"
PRICING = "price,2026-03-02 23:00,,running"
FAILED = "price,2026-03-02 23:00,2026-03-02 23:30,failed"


@pytest.fixture
def look(cli, write):
    def look(as_of, *rows, options=(), batch=BATCH, date="2026-03-02", head=HEAD):
        history = write("tonight.csv", "\n".join([head, *rows]))
        night = ["--history", history, "--date", date, "--as-of", as_of]
        done = cli(
            "watch", write("b.yaml", batch), *night, "--once", "--state=st", "--json", *options
        )
        assert done.status == 0, done.stderr
        look.stderr = done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return look


def events(alerts):
    return [(alert["event"], alert.get("job")) for alert in alerts]


def test_a_healthy_night_is_silent(look):
    assert look("23:30", EXTRACTED, PRICING) == []


def test_a_failure_is_one_alert_with_the_last_moment_and_then_a_recovery(look):
    [alert] = look("23:31", EXTRACTED, FAILED)
    assert (alert["event"], alert["job"], alert["probability"]) == ("blocked", "report", 0)
    assert (alert["jobs"], alert["act_by"]) == (["price"], 3 * HOUR)
    assert "By Tue 01:00, rerun price." in alert["advice"]
    assert look("23:50", EXTRACTED, FAILED) == []
    rerun = "price,2026-03-03 00:00,,running"
    assert events(look("00:05", EXTRACTED, FAILED, rerun)) == [("recovered", "report")]


def test_a_slow_job_is_overdue_before_it_is_a_risk(look):
    slow = "extract,2026-03-02 22:00,,running"
    assert look("23:10", slow) == []
    [alert] = look("23:40", slow, options=["--confidence=50%"])
    assert (alert["event"], alert["job"], alert["act_by"]) == ("overdue", "extract", 2 * HOUR)
    [alert] = look("01:10", slow)
    assert (alert["event"], alert["jobs"]) == ("at_risk", ["extract"])
    assert "extract has run for 3h10m, and usually takes 1h" in alert["cause"]
    assert look("01:30", slow) == []


def test_a_job_that_does_not_start_is_overdue(look):
    [alert] = look("23:10", EXTRACTED)
    assert (alert["event"], alert["job"]) == ("overdue", "price")
    assert "could have started at Mon 23:00" in alert["cause"]
    assert events(look("23:20", EXTRACTED, "price,2026-03-02 23:15,,running")) == [
        ("recovered", "price")
    ]


def watching(write):
    """Looks of one watch, each at some hours into the night, at a table written `age` ago."""
    state = {}

    def read(_):
        with reading(InputOptions(history=state["file"], date="2026-03-02")) as inputs:
            return Snapshot(inputs.batch_day(BATCH), state["renewed"])

    options = {"confidence": 0.95, "every": 60, "stale_after": 600, "clock": lambda: state["now"]}
    state["now"] = opening = dt.datetime(2026, 3, 2, 22, tzinfo=dt.UTC).timestamp()
    watcher = Watcher(read, Outbox({}), **options)

    def look(hours, *rows, age=1):
        state["file"] = write("tonight.csv", "\n".join([HEAD, *rows]))
        state["now"] = opening + hours * HOUR
        state["renewed"] = state["now"] - age
        return watcher.look()

    return look


def test_a_table_of_finished_runs_is_found_out_and_then_followed(write):
    look = watching(write)
    [alert] = look(0.5)
    assert "unless the source lists finished runs only" in alert.cause
    assert [it.event for it in look(1.1, EXTRACTED)] == ["recovered"]
    assert look(2, EXTRACTED) == look(2.99, EXTRACTED) == []
    [alert] = look(4.5, EXTRACTED)
    assert (alert.event, "price has run for 3h30m" in alert.cause) == ("at_risk", True)


def test_an_export_that_is_some_minutes_old_makes_no_job_late(write):
    look, extracting = watching(write), "extract,2026-03-02 22:00,,running"
    assert look(0.5, extracting) == look(1.08, EXTRACTED, age=280) == []
    [alert] = look(1.1, EXTRACTED)
    assert alert.cause == "price could have started at Mon 23:00, and has not."


def test_an_input_is_late_by_the_time_that_it_usually_comes(look):
    past = [f"feed,2026-02-{it} 22:00,2026-02-{it} 23:{it},success" for it in range(10, 29)]
    night = {"batch": {"opens": "22:00", "jobs": {"feed": {"external": True}}}}
    assert look("23:25", *past, **night) == []
    [alert] = look("01:30", *past, **night)
    assert re.fullmatch(
        r"feed still waits for its input, which was due at Mon 23:2.\.", alert["cause"]
    )


def test_no_job_is_late_to_start_from_before_its_scheduler_ran():
    with reading(InputOptions(date="2026-03-02")) as inputs:
        day = inputs.batch_day(BATCH, as_of="23:00")
    late = [NightWatch(day, 0.95, 60, since).look(day)[0].is_overdue.any() for since in (0, 3590)]
    assert late == [True, False]


def test_a_job_that_waits_for_a_slot_is_not_overdue(look):
    jobs = {name: {"runtime": "1h", "host": "db"} for name in ("extract", "other")}
    batch = {"opens": "22:00", "hosts": {"db": {"slots": 1}}, "jobs": jobs}
    assert look("22:50", "extract,2026-03-02 22:00,,running", batch=batch) == []
    assert look("23:00:30", EXTRACTED, batch=batch) == []


def test_a_milestone_needs_no_record(look):
    jobs = {"extract": {"runtime": "1h"}, "done": {"runtime": 0, "after": "extract"}}
    assert look("23:30", EXTRACTED, batch={"opens": "22:00", "jobs": jobs}) == []


def test_a_rerun_that_fails_is_news_where_no_sla_needs_it(look):
    batch = BATCH | {"jobs": {name: BATCH["jobs"][name] for name in ("extract", "price")}}
    rows = EXTRACTED, FAILED, "price,2026-03-02 23:40,2026-03-02 23:50,failed"
    seen = [events(look(at, *rows, batch=batch)) for at in ("23:31", "23:45", "23:51")]
    assert seen == [[("blocked", "price")], [("recovered", "price")], [("blocked", "price")]]


def test_a_report_of_the_last_try_alone_shows_that_no_retry_is_left(look):
    price = BATCH["jobs"]["price"] | {"retries": 2}
    night = {"batch": BATCH | {"jobs": BATCH["jobs"] | {"price": price}}, "head": f"{HEAD},try"}
    assert look("23:31", f"{EXTRACTED},1", f"{FAILED},2", **night) == []
    [alert] = look("23:31", f"{EXTRACTED},1", f"{FAILED},3", **night)
    assert alert["event"] == "blocked"


def test_a_night_past_midnight_is_followed_and_is_not_taken_for_a_lost_one(look):
    jobs = {
        "extract": {"runtime": "1h", "start": "+22h"},
        "price": {"runtime": "2h", "after": "extract", "sla": {"max_run": "3h"}},
    }
    night = {"batch": {"jobs": jobs}, "date": "2026-03-03"}
    assert look("+20m", EXTRACTED, PRICING, **night) == []
    [alert] = look("+31m", EXTRACTED, "price,2026-03-02 23:00,2026-03-03 00:30,failed", **night)
    assert (alert["event"], alert["date"]) == ("blocked", "2026-03-02")


def spread(sigma, **more):
    price = {"after": "extract", "runtime": {"dist": "lognorm", "s": sigma, "scale": "2h"}}
    return BATCH | {"jobs": BATCH["jobs"] | {"price": price | more}}


def test_a_chance_near_the_threshold_does_not_flap(look):
    # The chance of under 4h is Φ(ln 2 / σ): 93%, 97%, 93% and then 99.9%.
    seen = [events(look("23:01", EXTRACTED, PRICING, batch=spread(it))) for it in (0.47, 0.37) * 2]
    assert seen == [[("at_risk", "report")], [], [], []]
    assert events(look("23:01", EXTRACTED, PRICING, batch=spread(0.2))) == [("recovered", "report")]


def test_the_risk_of_any_night_does_not_hide_tonights(look):
    times = ("23:01", "00:30", "02:50", "02:55")
    seen = [len(look(at, EXTRACTED, PRICING, batch=spread(0.6))) for at in times]
    assert seen == [1, 0, 1, 0]


def test_the_advice_is_a_restart_where_that_helps(look):
    tail = {"dist": "lognorm", "s": 1.5, "scale": "20m"}
    batch = spread(0, runtime=tail, restartable=True, fresh_tries=True)
    [alert] = look("01:30", EXTRACTED, PRICING, batch=batch)
    assert re.search(r"price: (restart now|wait until)", alert["advice"])


def test_a_source_that_cannot_be_read_is_one_alert(look):
    [alert] = look("23:30", "price,yesterday,,running")
    assert (alert["event"], "tonight.csv" in alert["cause"]) == ("stale", True)
    assert look("23:31", "price,yesterday,,running") == []
    assert events(look("23:32", EXTRACTED, PRICING)) == [("recovered", None)]


def test_a_refresh_that_fails_is_an_alert(look):
    refresh = f"echo noise; echo {HEAD} > tonight.csv; exit 3"
    [alert] = look("03:00", EXTRACTED, PRICING, options=["--refresh", refresh])
    assert (alert["event"], "status 3" in alert["cause"]) == ("stale", True)


def test_an_alert_that_a_webhook_refused_is_sent_again_and_its_url_is_kept_secret(
    look, webhook, monkeypatch
):
    monkeypatch.setattr("restart_dask.watching.outbox.RETRY_PAUSES", ())
    monkeypatch.setenv("RESTART_DASK_NOTIFY", webhook.url)
    webhook.status, command = 503, ["--on-alert", "cat >> heard; env >> environment"]
    assert len(look("23:31", EXTRACTED, FAILED, options=command)) == 1
    kept = Path("st/alerts.json").read_text() + Path("environment").read_text()
    assert "SECRET" not in look.stderr + kept
    webhook.status = 200
    for _ in range(2):
        assert look("23:32", EXTRACTED, FAILED, options=command) == []
    assert events(webhook.alerts) == events([json.loads(Path("heard").read_text())])


def test_alerts_go_through_apprise(look, webhook):
    look("23:31", EXTRACTED, FAILED, options=["--notify", webhook.url.replace("http", "json")])
    assert [it["title"] for it in webhook.alerts] == ["Blocked: report: end by Tue 04:00"]


def test_a_url_that_is_no_use_is_refused_unseen(cli, write):
    error = cli("watch", write("b.yaml", BATCH), "--once", "--notify", "slack://SECRET").error
    assert ("--notify" in error, "SECRET" in error) == (True, False)


@pytest.mark.parametrize("place", [0, 1])
def test_a_url_that_lacks_its_option_is_kept_secret(cli, write, webhook, place):
    arguments = ["--once"]
    arguments.insert(place, webhook.url)
    done = cli("watch", write("b.yaml", BATCH), *arguments)
    assert ("http://***" in (said := done.stdout + done.stderr), "SECRET" in said) == (True, False)


def test_a_watch_without_a_source_of_runs_says_so():
    [alert] = rd.watch(BATCH, date="2026-03-02", as_of="22:00", once=True)
    assert (alert.event, "--history" in alert.cause) == ("stale", True)


def test_an_export_that_is_caught_empty_repeats_no_alert(write):
    def day_of(*rows):
        history = write("tonight.csv", "\n".join([HEAD, *rows]))
        with reading(InputOptions(history=history, date="2026-03-02")) as inputs:
            return inputs.batch_day(BATCH, as_of="01:30")

    days = [whole := day_of(EXTRACTED, FAILED), day_of(), whole]
    settings = {"confidence": 0.95, "every": 60, "stale_after": 600}
    watcher = Watcher(lambda _: Snapshot(days.pop(0)), Outbox({}), **settings)
    assert [len(watcher.look()) for _ in range(3)] == [1, 0, 0]


def test_it_goes_on_to_the_next_night_and_fits_once_for_each(write, monkeypatch):
    history = write("tonight.csv", "\n".join(["job,start,end,status", EXTRACTED, FAILED]))
    with reading(InputOptions(history=history, date="2026-03-02")) as inputs:
        day = inputs.batch_day(BATCH)
    fits, fit = [], rd.watching.assessment.RuntimeModel.of
    monkeypatch.setattr(
        rd.watching.assessment.RuntimeModel, "of", lambda it: fits.append(it.date) or fit(it)
    )
    now = [day.clock.opening]
    settings = {"confidence": 0.95, "every": 60, "stale_after": 600, "clock": lambda: now[0]}
    watcher, seen = Watcher(lambda _: Snapshot(day), Outbox({}), **settings), []
    for hours in (2, 3, 7, 24.5, 24.6):
        now[0] = day.clock.opening + hours * HOUR
        seen += [(it.date, it.event, it.job) for it in watcher.look()]
    # The second night has learned from the first, which never ended.
    assert seen == [("2026-03-02", "blocked", "report"), ("2026-03-03", "at_risk", "report")]
    assert [str(date) for date in fits] == ["2026-03-02", "2026-03-03"]


def test_a_live_watch_serves_its_page_and_sees_that_files_are_not_renewed(write, webhook):
    began = dt.datetime.now(dt.UTC) - dt.timedelta(minutes=10)
    batch = write(
        "b.yaml",
        {**BATCH, "opens": f"{began:%H:%M}"}
        | {"jobs": {"<b>": {"runtime": "1h", "sla": {"end_by": "+5h"}}}},
    )
    history = write("tonight.csv", f"job,start,end,status\n<b>,{began.isoformat()},,running")
    os.utime(history, (0, time.time() - 300))
    options = ["--history", history, "--every=0.2s", "--stale-after=1m", "--notify", webhook.url]
    command = [sys.executable, "-m", "restart_dask", "watch", batch, *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            address = process.stderr.readline().split()[-1].decode()

            def get(path, **headers):
                with urllib.request.urlopen(
                    urllib.request.Request(address + path, None, headers)
                ) as reply:
                    return reply.read().decode()

            until(lambda: webhook.alerts)
            assert "This page is out of date" in get("")
            history.touch()
            until(lambda: len(webhook.alerts) > 1)
            assert events(webhook.alerts) == [("stale", None), ("recovered", None)]
            assert 'sla_probability{name="<b>",owner="job",sla="end_by"} 1.0' in get("metrics")
            assert "<b>:" not in get("")
            with pytest.raises(urllib.error.HTTPError, match="404"):
                get("", Host="elsewhere.invalid")
        finally:
            process.kill()


@pytest.mark.parametrize("known", [{"runtime": "1s"}, {}])
def test_a_run_raises_the_same_alerts(webhook, monkeypatch, known):
    monkeypatch.setenv("RESTART_DASK_NOTIFY", webhook.url)
    jobs = {
        "load": {"command": "env > environment; exit 1", **known},
        "report": {"command": "true", "after": "load", "sla": {"end_by": "+48h"}, **known},
    }
    rd.run({"jobs": jobs}, state="state", now=True)
    assert [(it["event"], it["jobs"]) for it in webhook.alerts] == [("blocked", ["load"])]
    assert "SECRET" not in Path("environment").read_text()


def test_a_run_that_stops_early_raises_an_alert(webhook, monkeypatch):
    monkeypatch.setattr("restart_dask.runner.worker.launcher.ForkServer.fork", None)
    rd.run({"jobs": {"load": {"command": "true"}}}, state="state", now=True, notify=webhook.url)
    [alert] = webhook.alerts
    assert (alert["event"], "has stopped" in alert["cause"]) == ("stale", True)


def test_an_alert_is_sent_before_the_next_is_made_and_a_dead_channel_is_tried_once():
    now, events = dt.datetime.now(dt.UTC), []

    def made(cause):
        events.append(f"made {cause}")
        return stale_alert(cause, now)

    def dead(_):
        events.append("refused")
        raise OSError

    outbox = Outbox({"pager": lambda alert: events.append(f"sent {alert.cause}"), "dead": dead})
    outbox.report({it: Trouble("stale", partial(made, it)) for it in "ab"}, now)
    assert events == ["made a", "sent a", "refused", "made b", "sent b"]
    assert len(outbox.undelivered) == 2


def test_an_open_page_is_answered_while_the_next_is_drawn(monkeypatch):
    may_end = threading.Event()
    watcher = Watcher(None, Outbox({}), confidence=0.95, every=60, stale_after=600)
    monkeypatch.setattr(server, "_PATIENCE", 0.05)
    with server.serving(watcher, 0, tuple) as url:
        with urllib.request.urlopen(url) as reply:
            again = urllib.request.Request(url, headers={"If-None-Match": reply.headers["ETag"]})
        monkeypatch.setattr(server, "_page", lambda *_: may_end.wait(30) and b"newer")
        with pytest.raises(urllib.error.HTTPError, match="304") as unchanged:
            urllib.request.urlopen(again)
        unchanged.value.close()
        may_end.set()
        with urllib.request.urlopen(url) as reply:
            assert reply.read() == b"newer"
