"""The settings of ``--for``, loaded by the real systems, against what was predicted of them.

Each system runs in an environment of its own, whose `python` is named by `RESTART_DASK_AIRFLOW2`,
`RESTART_DASK_AIRFLOW3`, `RESTART_DASK_DBT` or `RESTART_DASK_GRPC`. Those without one are skipped.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import restart_dask as rd
from benchmarks.conformance.airflow_site import airflow_site, python_of
from benchmarks.measure import target
from restart_dask.targets.airflow import LATENCY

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

_GRPC = """
import concurrent.futures, json, random, sys, threading, time, grpc

def serve(request, context):
    served.append(1)
    context.add_callback((cancelled := threading.Event()).set)
    cancelled.wait(2 if random.random() < 0.1 else 0.02)
    return b""

random.seed(0)
served, server = [], grpc.server(concurrent.futures.ThreadPoolExecutor(16))
methods = {"Get": grpc.unary_unary_rpc_method_handler(serve)}
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("shop.Stock", methods)])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
options = {"service_config": sys.argv[1], "experimental.enable_hedging": 1, "enable_http_proxy": 0}
channel = grpc.insecure_channel(f"127.0.0.1:{port}", [(f"grpc.{k}", v) for k, v in options.items()])
times, failed = [], 0
for _ in range(int(sys.argv[2])):
    began = time.perf_counter()
    try:
        channel.unary_unary("/shop.Stock/Get")(b"")
    except grpc.RpcError:
        failed += 1
    times.append(time.perf_counter() - began)
print(json.dumps({"mean": sum(times) / len(times), "failed": failed, "served": len(served)}))
server.stop(0)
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
        columns = "SELECT task_id, try_number, state, start_date, end_date FROM"
        tries = site.query(f"{columns} task_instance UNION {columns} task_instance_history")
    of = {task: sorted(it for it in tries if it.task_id == task) for task, *_ in tries}
    states = {task: [it.state for it in own] for task, own in of.items()}
    target(f"{name} retries a try that hangs", states["recovers"] == ["failed", "success"])
    most = predicted["retries"] + 1
    target(f"{name} fails the task after {most} tries", states["runs_out"] == ["failed"] * most)
    first, second = of["recovers"]
    lost = (second.start_date - first.start_date).total_seconds() - predicted["timeout"]
    target(f"{name} loses {lost:.1f} s a retry, {LATENCY:g} s assumed", 0 <= lost < 3 * LATENCY)
    target(f"{name} starts the critical task first", min("abz", key=lambda it: of[it][0][3]) == "z")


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


def grpc(python: Path, calls: int = 300) -> None:
    random = np.random.default_rng(0)
    seconds = np.where(random.random(2000) < 0.1, 2, random.uniform(0.02, 0.05, 2000))

    def served(calls: int, **options: bool) -> tuple[rd.Advice, dict]:
        advice = rd.restarts(seconds, fresh_tries=True, target="grpc", **options)
        command = [python, "-c", _GRPC, advice.settings.text, str(calls)]
        return advice, json.loads(subprocess.check_output(command))

    advice, seen = served(calls)
    [predicted] = advice.settings.timeouts.values()
    means = f"{seen['mean']:.3f} s, predicted {predicted['mean']:.3f}, plain {seconds.mean():.3f}"
    target(f"grpcio retries slow calls: a mean of {means}", seen["mean"] < 1.5 * predicted["mean"])
    failed = f"{seen['failed']} of {calls} calls ran out of retries"
    target(f"{failed}, {calls * predicted['runs_out']:.2f} predicted", seen["failed"] <= 2)
    _, seen = served(30, hedge=True)
    target("grpcio loads `hedgingPolicy` and, as the remark says, ignores it", seen["served"] == 30)


def main() -> None:
    for name in sys.argv[1:] or ("grpc", "dbt", "airflow2", "airflow3"):
        if (python := python_of(name)) is None:
            print(f"\nSkipped: {name} has no environment.")
        elif name.startswith("airflow"):
            airflow(name, python)
        else:
            {"grpc": grpc, "dbt": dbt}[name](python)


if __name__ == "__main__":
    main()
