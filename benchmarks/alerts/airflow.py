"""A task stalls under a real Airflow scheduler, while `watch` reads its database."""

import datetime as dt
import json
import subprocess
import sys
import time

from benchmarks.conformance.airflow_site import airflow_site, python_of
from benchmarks.measure import target
from tests.watching.webhook import Webhook

DEADLINE = 150
"""Seconds after the DAG's start time. Its tasks usually take 20 and 60."""

_DAG = """
import datetime as dt, time
from airflow import DAG
from airflow.operators.python import PythonOperator

def nap(seconds):
    time.sleep(seconds)

first = dt.datetime.fromisoformat("{1}")
with DAG("night", schedule="{0:%M %H} * * *", start_date=first, catchup=False):
    load = PythonOperator(task_id="load", python_callable=nap, op_args=[600])
    load >> PythonOperator(task_id="report", python_callable=nap, op_args=[60])
"""


def stall(python):
    with airflow_site(python) as site, Webhook() as webhook:
        site.start()
        start = (dt.datetime.now(dt.UTC) + dt.timedelta(seconds=80)).replace(
            second=0, microsecond=0
        )
        # Airflow 2 runs an interval at its end, and Airflow 3 at its start.
        first = start - dt.timedelta(days=not site.is_airflow3, minutes=1)
        site.deploy({"night.py": _DAG.format(start, first.isoformat())})
        report = {"runtime": 60, "sla": {"end_by": f"+{DEADLINE}s"}}
        known = {
            "opens": f"{start:%H:%M}",
            "jobs": {"night.load": {"runtime": 20}, "night.report": report},
        }
        (site.home / "known.json").write_text(json.dumps(known))
        time.sleep(max(start.timestamp() - time.time(), 0))
        arguments = [site.url, site.home / "known.json", "--every=2s", "--notify", webhook.url]
        with subprocess.Popen([sys.executable, "-m", "restart_dask", "watch", *arguments]) as watch:
            time.sleep(DEADLINE + 10)
            watch.kill()
    return start + dt.timedelta(seconds=DEADLINE), webhook.alerts


def main():
    for system in ("airflow2", "airflow3"):
        if python := python_of(system):
            deadline, alerts = stall(python)
            risks = [it for it in alerts if it["event"] == "at_risk"]
            early = [
                (deadline - dt.datetime.fromisoformat(it["time"])).total_seconds() for it in risks
            ]
            events = ", ".join(it["event"] for it in alerts)
            met = len(risks) == 1 and early[0] > 0 and "night.load" in risks[0]["jobs"]
            target(f"{system}: one alert for the SLA, in time ({events}; {early} s before)", met)
