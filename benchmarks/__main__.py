"""Run every benchmark, each in a process of its own. Nothing else should run meanwhile."""

import subprocess
import sys

NAMES = (
    "against_release",
    "commands",
    "calibration",
    "midbatch",
    "conformance",
    "simulation",
    "profiling",
    "if_what_exact",
    "if_what_dense",
    "if_what_confidence",
    "if_what_large",
    "restart_times",
    "restart_advice",
    "restart_doubt",
    "restart_settings",
    "hedging_stages",
    "hedging_calls",
    "alerts",
    "running",
    "faults",
    "fork_join",
    "importing",
    "size_limits",
    "reports",
)

for name in NAMES:
    print(f"\n## python -m benchmarks.{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False)
