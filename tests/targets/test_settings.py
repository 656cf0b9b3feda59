import datetime as dt
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import restart_dask as rd

STRAGGLES = {"dist": "lognorm", "s": 1.5, "scale": "10m"}
AWKWARD = "a\n'\"\\ */ update_job: b $(x) {y}"
SECONDS = [600.0 + row % 7 if row % 10 else 12_000.0 for row in range(200)]


def batch(name="dag.load", **keys):
    return {"jobs": {name: {"runtime": STRAGGLES, "restartable": True, **keys}}}


def loaded(text):
    exec(text, names := {})
    return names


def test_an_airflow_timeout_does_what_is_predicted_with_its_retry_delay():
    settings = rd.restarts(batch(retry_delay="5m"), target="airflow").settings
    task = SimpleNamespace(dag_id="dag", task_id="load")
    loaded(settings.text)["task_policy"](task)
    assert task.retry_delay == dt.timedelta(minutes=5)
    draws = 600 * np.random.default_rng(0).lognormal(0, 1.5, (200_000, task.retries + 2))
    limit = task.execution_timeout.total_seconds()
    killed = (draws[:, :-1] > limit).cumprod(1).sum(1)
    ends = killed * (limit + 300 + 30 + 3) + draws[np.arange(len(draws)), killed]
    predicted = settings.timeouts["dag.load"]
    assert predicted["runs_out"] == pytest.approx((killed > task.retries).mean(), abs=3e-4)
    assert predicted["runs_out"] <= 1e-3
    assert predicted["mean"] == pytest.approx(ends.mean(), rel=0.01)
    assert limit > 1.5 * rd.restarts(batch()).jobs["dag.load"].restart_after[0]


def test_in_doubt_the_file_says_how_many_runs_could_fail():
    settings = rd.restarts(SECONDS, target="airflow").settings
    assert 606 < loaded(settings.text)["default_args"]["execution_timeout"].seconds < 700
    assert "If slow stays slow, 10.0% of runs FAIL" in settings.text


def test_in_doubt_no_timeout_kills_ordinary_tries():
    seconds = np.random.default_rng(0).lognormal(6, 1.5, 2000)
    assert rd.restarts(seconds).restart_after[0] < np.median(seconds)
    timeouts = rd.restarts(seconds, target="airflow").settings.timeouts
    assert all(it["runs_out_if_slow_stays_slow"] <= 0.2 for it in timeouts.values())


@pytest.mark.parametrize("command", ["load.sh --at 01:00 $DAY", "cd /tmp && load.sh > 'a b'"])
def test_jil_puts_the_command_under_exec_and_is_read_back(command, write):
    text = rd.restarts(batch("load", command=command), target="autosys").settings.text
    assert "\nterm_run_time" not in text
    jil = write("jobs.jil", f"insert_job: load\njob_type: c\ncommand: old\n{text}")
    wrapped = rd.load(jil).jobs["load"].command
    assert wrapped.startswith("restart-dask exec --restart-after ")
    assert wrapped.endswith(f"-- {command}") != ("-- sh -c" in wrapped)


def test_a_wrapped_command_does_what_the_plain_one_did(tmp_path):
    job = batch("load", command="X='a b'; echo \"$X\" | tr a c")
    text = rd.restarts(job, target="control-m").settings.text
    [rule] = json.loads(text)["DeployDescriptor"]
    env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    assert subprocess.check_output(rule["Assign"], shell=True, text=True, env=env) == "c b\n"


def test_names_stay_text():
    def text(target):
        return rd.restarts(batch(AWKWARD, command="true"), target=target).settings.text

    assert [*loaded(text("airflow"))["TASKS"]] == [AWKWARD]
    assert all(line.startswith("#") for line in text("autosys").splitlines())
    assert yaml.safe_load(text("dbt")) is None
    assert json.loads(text("grpc")) == {"methodConfig": []}
    settings = rd.restarts(batch("a.*", command="true"), target="control-m").settings
    pattern = json.loads(settings.text)["DeployDescriptor"][0]["ApplyOn"]["@"]
    assert re.search(pattern, "a.*") and not re.search(pattern, "ab")


def test_grpc_gets_one_delay_and_at_most_five_tries(cli):
    asked = "restarts", "--dist", "lognorm:s=1.5,scale=20ms", "--for", "grpc"
    [method] = json.loads(cli(*asked, "--hedge").stdout)["methodConfig"]
    delays = cli(*asked, "--hedge", "--json").json["hedge_after"]
    delay = float(method["hedgingPolicy"]["hedgingDelay"].removesuffix("s"))
    assert delays == pytest.approx(delay * np.arange(1, len(delays) + 1), abs=1e-5)
    assert method["hedgingPolicy"]["maxAttempts"] == len(delays) + 1 <= 5
    assert json.loads(cli(*asked).stdout)["methodConfig"] == [method]


def test_without_advice_there_is_nothing_to_set():
    settings = rd.restarts(dist="expon", target="airflow").settings
    assert settings.text.startswith("# There is nothing to set. A try that has run long")


def plan(target, host="db", lever=None, **goal):
    """a, b and z share one slot. A long report waits for z."""
    jobs = {name: {"runtime": "1h", "host": host} for name in ("dag.a", "dag.b", "dag.z")}
    jobs["dag.report"] = {"runtime": "5h", "after": "dag.z"}
    hosts = {host: {"slots": 1, "levers": [(lever or {"slots": 3}) | {"cost": 1}]}}
    return rd.if_what({"hosts": hosts, "jobs": jobs}, target=target, **{"shorten": "2h"} | goal)


@pytest.mark.parametrize(
    ("target", "host", "written"),
    [
        ("airflow", "my db", "airflow pools set -- 'my db' 3"),
        ("airflow", "dag:dag", "MAX_ACTIVE_TASKS = {'dag': 3}"),
        ("autosys", "db", "\nupdate_machine: db\nmax_load: 3\n"),
        ("dbt", "dbt", "\nthreads: 3\n"),
    ],
)
def test_a_plan_for_more_slots(target, host, written):
    assert written in plan(target, host).settings.text


def test_a_plan_for_another_order():
    critical = {"order": "critical"}
    tasks = loaded(plan("airflow", lever=critical).settings.text)["TASKS"]
    assert max(tasks, key=lambda name: tasks[name]["priority_weight"]) == "dag.z"
    assert "update_job: dag.z\npriority: 1\n" in plan("autosys", lever=critical).settings.text
    assert "no setting for it" in plan("dbt", lever=critical).settings.text


def test_a_plan_says_what_has_no_setting_and_when_it_falls_short(cli, write):
    levers = [{"start_earlier": "1h", "cost": 1}, {"cut": 0.5, "cost": 1}]
    job = {"runtime": "2h", "start": "22:00", "levers": levers}
    asked = "if-what", write("batch.yaml", {"opens": "18:00", "jobs": {"load": job}}), "--for"
    shown = cli(*asked, "control-m", "--shorten", "2h")
    assert json.loads(shown.stdout)["DeployDescriptor"][0]["Assign"] == "2100"
    assert "No setting does this" in shown.stderr
    short = cli(*asked, "autosys", "--shorten", "3h")
    assert (short.status, 'start_times: "21:00"' in short.stdout) == (1, True)
    assert short.stdout.startswith("# This is the best effort")


def test_a_plan_for_restarts():
    jobs = batch("load", levers=[{"restarts": 3, "cost": 0}], command="load.sh")
    answer = rd.if_what(jobs, finish_by="+90m", confidence="95%", target="autosys")
    assert "command: restart-dask exec --restart-after " in answer.settings.text


def test_a_start_time_is_the_whole_minute_before_the_plan_s():
    job = {"runtime": "2h", "start": "22:00", "levers": [{"start_earlier": "1h", "cost": 1}]}
    answer = rd.if_what({"opens": "18:00", "jobs": {"load": job}}, shorten=630, target="autosys")
    assert 'start_times: "21:49"' in answer.settings.text
