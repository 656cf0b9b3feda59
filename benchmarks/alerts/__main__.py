"""Name the parts to run, by default all: replay, cost, airflow."""

import sys

from benchmarks.alerts import airflow, cost, replay

parts = {"replay": replay.main, "cost": cost.main, "airflow": airflow.main}
for name in sys.argv[1:] or parts:
    parts[name]()
