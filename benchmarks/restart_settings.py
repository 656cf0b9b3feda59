"""The settings of ``--for``, loaded by the real systems, against what was predicted of them.

Each system runs in an environment of its own, whose `python` is named by `RESTART_DASK_AIRFLOW2`,
`RESTART_DASK_AIRFLOW3`, `RESTART_DASK_DBT` or `RESTART_DASK_GRPCIO`. `RESTART_DASK_GRPC_JS` names
a `node_modules` folder with `@grpc/grpc-js`. A system without its variable is skipped.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import namedtuple
from functools import partial
from pathlib import Path

import numpy as np

import restart_dask as rd
from benchmarks.conformance.airflow_site import airflow_site, python_of
from benchmarks.measure import target
from restart_dask.targets.airflow import LATENCY

Row = namedtuple("Row", "task_id try_number state start_date end_date")

_DAG = """
import datetime as dt, time
from airflow import DAG
from airflow.operators.python import PythonOperator

def work(hangs, ti):
    time.sleep(600 if ti.try_number <= hangs else 0)

with DAG("night", schedule="@once", start_date=dt.datetime(2020, 1, 1)):
    for name, hangs in (("recovers", 1), ("runs_out", 99)):
        PythonOperator(task_id=name, python_callable=work, op_args=[hangs])
with DAG("queue", schedule="@once", start_date=dt.datetime(2020, 1, 1)):
    for name in ("a", "b", "z"):
        PythonOperator(task_id=name, python_callable=work, op_args=[0], pool="db")
"""

_GRPCIO = """
import concurrent.futures, sys, time, grpc

served, server = [], grpc.server(concurrent.futures.ThreadPoolExecutor(8))
slow = grpc.unary_unary_rpc_method_handler(lambda *_: served.append(time.sleep(2)) or b"")
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("shop.Stock", {"Get": slow})])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
options = [("grpc.service_config", sys.argv[1]), ("grpc.enable_http_proxy", 0)]
grpc.insecure_channel(f"127.0.0.1:{port}", options).unary_unary("/shop.Stock/Get")(b"", timeout=30)
server.stop(5).wait()
print(len(served))
"""

_GRPC_JS = """
const grpc = require("@grpc/grpc-js"), same = (it) => it, [config, times] = process.argv.slice(1)
const Get = {path: "/shop.Stock/Get", requestSerialize: same, requestDeserialize: same,
             responseSerialize: same, responseDeserialize: same}
const server = new grpc.Server(), seconds = JSON.parse(times), calls = seconds.length / 2
let served = 0
server.addService({Get}, {Get: (call, done) =>
    setTimeout(() => done(null, call.request), 1000 * seconds[served++])})
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), async (_, port) => {
    const client = new (grpc.makeGenericClientConstructor({Get}))(`127.0.0.1:${port}`,
        grpc.credentials.createInsecure(),
        {"grpc.service_config": config, "grpc.enable_http_proxy": 0})
    let spent = 0
    await Promise.all(Array.from({length: 50}, async () => {
        for (let call = 0; call < calls / 50; call++) {
            const began = performance.now()
            await new Promise((ok, no) => client.Get(Buffer.alloc(1), (it) => it ? no(it) : ok()))
            spent += performance.now() - began
        }
    }))
    console.log(spent / 1000 / calls, served / calls - 1)
    process.exit()
})
"""


def queue_plan(names: list[str], host: str, lever: dict, system: str) -> rd.IfWhat:
    """The plan for three jobs on one slot, of which only the last has a long successor."""
    jobs = {name: {"runtime": "10m", "host": host} for name in names}
    jobs["report"] = {"runtime": "1h", "after": names[-1]}
    hosts = {host: {"slots": 1, "levers": [lever | {"cost": 1}]}}
    return rd.if_what({"hosts": hosts, "jobs": jobs}, shorten="20m", target=system)


def airflow(name: str, python: Path) -> None:
    random = np.random.default_rng(0)
    seconds = np.where(random.random(2000) < 0.02, 600, random.uniform(8, 9, 2000))
    advice = rd.restarts(seconds, fresh_tries=True, target="airflow").settings
    plan = queue_plan(["queue.a", "queue.b", "queue.z"], "db", {"order": "critical"}, "airflow")
    both = "\nTASKS |= dict.fromkeys(['night.recovers', 'night.runs_out'], default_args)\n"
    [predicted] = advice.timeouts.values()
    with airflow_site(python) as site:
        (site.home / "config").mkdir(exist_ok=True)
        policy = advice.text + plan.settings.text + both
        (site.home / "config" / "airflow_local_settings.py").write_text(policy)
        site.deploy({"night.py": _DAG}, pools={"db": 1})
        site.start()
        ended = "SELECT 1 FROM dag_run WHERE state IN ('success', 'failed')"
        site.wait_until(lambda: len(site.query(ended)) == 2, 900)
        columns = f"SELECT {', '.join(Row._fields)} FROM"
        tries = site.query(f"{columns} task_instance")
        if site.query("SELECT 1 FROM pg_tables WHERE tablename = 'task_instance_history'"):
            tries += site.query(f"{columns} task_instance_history")
    of = {task: sorted(Row(*it) for it in tries if it[0] == task) for task, *_ in tries}
    states = {task: [it.state for it in own] for task, own in of.items()}
    target(f"{name} retries a try that hangs", states["recovers"] == ["failed", "success"])
    most = predicted["retries"] + 1
    target(f"{name} fails the task after {most} tries", states["runs_out"] == ["failed"] * most)
    first, second = of["recovers"]
    lost = (second.start_date - first.start_date).total_seconds() - predicted["timeout"]
    target(f"{name} loses {lost:.1f} s a retry, {LATENCY:g} s assumed", 0 <= lost < 3 * LATENCY)
    target(
        f"{name} starts the critical task first",
        min("abz", key=lambda it: of[it][0].start_date) == "z",
    )


def dbt(python: Path) -> None:
    text = queue_plan(["a", "b", "z"], "dbt", {"slots": 3}, "dbt").settings.text
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "models").mkdir()
        (home / "models" / "one.sql").write_text("select 1 as id")
        (home / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
        output = "".join(f"      {line}\n" for line in ["type: duckdb", *text.splitlines()])
        (home / "profiles.yml").write_text(f"shop:\n  target: t\n  outputs:\n    t:\n{output}")
        env = os.environ | {"DO_NOT_TRACK": "1"}
        said = subprocess.check_output(
            [python.with_name("dbt"), "run"], cwd=home, env=env, text=True
        )
    target("dbt runs with the plan's 3 threads", "3 threads" in said)


def stalling(count: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return np.where(random.random(count) < 0.07, 30, random.uniform(0.4, 1.2, count))


def grpcio(python: Path) -> None:
    config = rd.restarts(stalling(2000, 0), target="grpc").settings.text
    served = int(subprocess.check_output([python, "-c", _GRPCIO, config], timeout=60))
    target("grpcio loads the service config and, as its remark says, sends no backup", served == 1)


def grpc_js(modules: Path) -> None:
    advice = rd.restarts(stalling(2000, 0), target="grpc")
    command = [
        "node",
        "-e",
        _GRPC_JS,
        advice.settings.text,
        json.dumps([*stalling(1500, 1).round(3)]),
    ]
    printed = subprocess.check_output(command, env=os.environ | {"NODE_PATH": modules}, timeout=90)
    (mean, load), advised = map(float, printed.split()), advice.comparison["advice"]
    ours, plain = advised.outcome.mean, advice.comparison["no backup"].outcome.mean
    figures = f"a mean of {mean:.3f} s ({ours:.3f} predicted, {plain:.3f} without backups)"
    target(f"grpc-js hedges: {figures}", mean < 1.25 * ours)
    figures = f"{load:.1%} more calls ({advised.extra_load:.1%} predicted)"
    target(f"grpc-js sends {figures}", abs(load - advised.extra_load) < 0.04)


def main() -> None:
    checks = {"grpcio": grpcio, "grpc_js": grpc_js, "dbt": dbt}
    for name in sys.argv[1:] or (*checks, "airflow2", "airflow3"):
        if (path := python_of(name)) is None:
            print(f"\nSkipped: {name} has no environment.")
        else:
            checks.get(name, partial(airflow, name))(path)


if __name__ == "__main__":
    main()
