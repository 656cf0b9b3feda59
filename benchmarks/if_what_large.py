"""95% plans for large batches: their cost beside release 0.1.0's, and whether they hold.

Plans without slots are judged by the independent simulator of `if_what_confidence`. That with
slots is judged by a forecast with another seed. The last table times the limit and Ctrl-C.
"""

import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import estates
from benchmarks.if_what_confidence import Nights, ask
from benchmarks.measure import baseline, command, table, target

FRESH_NIGHTS = 40_000


def compared(jobs: int, seed: int) -> tuple:
    """The deadline is 30% before the end that 95% of nights reach now."""
    document = estates.uncertain(jobs, seed)
    fresh = Nights(document, FRESH_NIGHTS, 2)
    deadline = round(0.7 * float(np.quantile(fresh.ends(set()).max(axis=0), 0.95)))
    row: list[object] = [jobs]
    for python in (sys.executable, baseline()):
        seconds, cost, cut = ask(document, deadline, python)
        row += seconds, cost, 100 * fresh.chance({fresh.number[job] for job in cut}, deadline)
    return tuple(row)


def with_slots(batch: Path) -> tuple:
    plan = batch.with_name("plan.yaml")
    finished = command("if-what", batch, "--shorten", "15%", "--save-plan", plan, "--json")
    answer = json.loads(finished.stdout)
    sla = {"sla": {"end_by": f"+{answer['deadline']}s"}}
    goal = batch.with_name("goal.json")
    goal.write_text(json.dumps({"processes": dict.fromkeys(_processes(batch), sla)}))
    options = "--nights", 20_000, "--seed", 1, "--json"
    held = json.loads(command("forecast", batch, plan, goal, *options).stdout)
    figures = finished.seconds, finished.megabytes, len(answer["actions"])
    return answer["status"], *figures, 100 * held["all_slas_probability"]


def _processes(batch: Path) -> set[str]:
    return {job["process"] for job in json.loads(batch.read_text())["jobs"].values()}


def overrun(batch: Path, *options: str, limit: float = 3.0) -> tuple[str, float, float]:
    """Seconds past the limit, less those that reading takes; and seconds from Ctrl-C to the end."""
    question = ["if-what", str(batch), "--shorten", "15%", *options]
    reading = command("if-what", batch, "--finish-by", "+99h", "--typical").seconds
    late = command(*question, "--time-limit", f"{limit}s").seconds - reading - limit
    arguments = [sys.executable, "-m", "restart_dask", *question]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        time.sleep(reading + limit)
        pressed = time.perf_counter()
        process.send_signal(signal.SIGINT)
    return " ".join(options), late, time.perf_counter() - pressed


def main() -> None:
    compared(90, 0)  # The first run ever compiles the kernels.
    rows = [compared(jobs, seed) for jobs, seed in [(1530, 13), (1530, 15), (2700, 11)]]
    headers = ["Seconds", "Cost", "On time, %"]
    table("Beside 0.1.0", ["Jobs", *headers, *(f"0.1.0: {it}" for it in headers)], rows)
    with tempfile.TemporaryDirectory() as folder:
        batch = Path(folder, "batch.json")
        batch.write_text(json.dumps(estates.with_slots(estates.uncertain(10_080, 11), 11, slots=3)))
        status, seconds, *_, held = big = with_slots(batch)
        table("10,080 jobs with slots", ["Status", "Seconds", "MB", "Actions", "On time, %"], [big])
        stops = [
            overrun(batch, "--confidence", "99%", "--frontier"),
            overrun(batch, "--typical", "--frontier"),
        ]
    table("Stopping that search", ["Options", "Past the limit, s", "After Ctrl-C, s"], stops)
    share = statistics.geometric_mean(row[2] / row[5] for row in rows)
    least, latest = min(held, *(row[3] for row in rows)), max(max(row[1:]) for row in stops)
    target(f"from 1,500 jobs, plans cost at most 0.92 of 0.1.0's: {share:.2f}", share <= 0.92)
    target(f"plans hold on 94.8% of independent nights: {least:.2f}% at worst", least >= 94.8)
    confirmed = status == "feasible" and seconds <= 60
    target(f"10,000 jobs with slots are confirmed within a minute: {seconds:.0f} s", confirmed)
    target(f"the limit and Ctrl-C hold within 2 s: {latest:.1f} s at worst", latest <= 2)


if __name__ == "__main__":
    main()
