"""Run every benchmark, each in a process of its own. Nothing else should run meanwhile."""

import subprocess
import sys

NAMES = (
    "commands",
    "if_what_exact",
    "if_what_dense",
    "if_what_confidence",
    "if_what_large",
    "if_what_speed",
    "calibration",
    "simulation",
    "profiling",
    "restart_times",
    "restart_advice",
    "hedging_stages",
    "hedging_calls",
    "running",
    "fork_join",
    "importing",
    "reports",
    "faults",
)

for name in NAMES:
    print(f"\n## python -m benchmarks.{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False)
