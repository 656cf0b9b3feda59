"""Run every benchmark, each in a process of its own. Nothing else should run meanwhile."""

import subprocess
import sys

NAMES = (
    "commands",
)

for name in NAMES:
    print(f"\n## python -m benchmarks.{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
