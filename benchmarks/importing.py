"""Reading large inputs beside release 0.1.0, importing estates, and replaying real dbt builds."""

import argparse
import datetime as dt
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import SHARED, baseline, command, table, target

JOBS_IN_A_BOX = 50
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


class Box(NamedTuple):
    name: str
    hour: int
    jobs: dict[str, list[str]]


def estate(size: int) -> Iterator[Box]:
    """Synthetic boxes, whose jobs wait for up to three others, one in twenty in an earlier box."""
    chance = random.Random(size)
    for first in range(0, size, JOBS_IN_A_BOX):
        jobs = {}
        for number in range(first, min(first + JOBS_IN_A_BOX, size)):
            earlier = range(first if chance.random() < 0.95 else 0, number)
            before = chance.sample(earlier, min(len(earlier), chance.randint(1, 3)))
            jobs[f"PRD_JOB_{number:06}"] = [f"PRD_JOB_{other:06}" for other in before]
        yield Box(f"PRD_BOX_{first:06}", 19 + 4 * first // size, jobs)


def as_jil(boxes: Iterator[Box]) -> Iterator[str]:
    """In the layout of `autorep -q`."""
    for box in boxes:
        yield (
            f"insert_job: {box.name}   job_type: BOX\ndate_conditions: 1\n"
            f'days_of_week: mo,tu,we,th,fr\nstart_times: "{box.hour}:00"\n'
            'must_complete_times: "30:00"\n\n'
        )
        for name, before in box.jobs.items():
            yield (
                f"/* ----------------- {name} ----------------- */\n\n"
                f"insert_job: {name}   job_type: CMD\nbox_name: {box.name}\n"
                f"command: /opt/batch/{name}.sh /in/*.csv\nmachine: app{box.hour}\n"
                "owner: batch@prod\npermission: gx,ge\ndate_conditions: 0\n"
                f"condition: {' & '.join(f's({other})' for other in before)}\n"
                f'description: "Step: {name}"\nn_retrys: 1\nmax_run_alarm: 60\nalarm_if_fail: 1\n'
                f'std_out_file: "/logs/{name}.out"\nstd_err_file: "/logs/{name}.err"\n\n'
            )


def as_xml(boxes: Iterator[Box]) -> Iterator[str]:
    """With most of the attributes that `exportdeffolder` writes."""
    usual = " ".join(f'{month}="1"' for month in MONTHS) + (
        ' APPLICATION="BANK" RUN_AS="batch" CRITICAL="0" TASKTYPE="Command" CYCLIC="0" CONFIRM="0"'
        ' RETRO="0" MAXWAIT="3" MAXRERUN="0" AUTOARCH="1" MAXDAYS="0" MAXRUNS="0" DAYS_AND_OR="O"'
        ' SHIFT="Ignore Job" SHIFTNUM="+00" SYSDB="1" IND_CYCLIC="S" CREATION_USER="em"'
        ' CREATION_DATE="20250101" APPL_TYPE="OS" CYCLIC_TYPE="C" WEEKDAYS="1,2,3,4,5"'
    )
    yield "<DEFTABLE>\n"
    for box in boxes:
        yield (
            f'<SMART_FOLDER FOLDER_NAME="{box.name}" DATACENTER="dc" TIMEFROM="{box.hour}00" '
            'FOLDER_ORDER_METHOD="SYSTEM">\n<SHOUT WHEN="LATETIME" TIME="0600"/>\n'
        )
        for name, before in box.jobs.items():
            yield f'<JOB JOBNAME="{name}" CMDLINE="/opt/batch/{name}.sh" NODEID="app" {usual}>\n'
            yield from (f'<INCOND NAME="{job}-OK" ODATE="ODAT" AND_OR="A"/>\n' for job in before)
            yield f'<OUTCOND NAME="{name}-OK" ODATE="ODAT" SIGN="+"/>\n</JOB>\n'
        yield "</SMART_FOLDER>\n"
    yield "</DEFTABLE>\n"


def imports(folder: Path, sizes: tuple[int, ...]) -> Iterator[tuple[str, int, float, float, float]]:
    for suffix, written in (("jil", as_jil), ("xml", as_xml)):
        for size in sizes:
            source = folder / f"estate.{suffix}"
            source.write_text("".join(written(estate(size))))
            options = ("--opens", "18:00", "--timezone", "Europe/London")
            done = command("import", source, *options, "-o", folder / "night.yaml")
            if done.status:
                raise SystemExit(f"the import of {size} jobs from {suffix} failed")
            yield suffix.upper(), size, source.stat().st_size / 1e6, done.seconds, done.megabytes


def history(jobs: int, nights: int) -> Iterator[str]:
    """Synthetic, in the form that `import` writes."""
    chance, first = random.Random(jobs), dt.datetime(2026, 1, 1, 20)
    yield "job,date,start,end,runtime,status,try\n"
    for night in (first + dt.timedelta(day) for day in range(nights)):
        for job in range(jobs):
            start, runtime = night + dt.timedelta(seconds=job), chance.randrange(60, 3600)
            times = (f"{it.isoformat()}Z" for it in (start, start + dt.timedelta(seconds=runtime)))
            yield f"PRD_JOB_{job:06},{night.date()},{','.join(times)},{runtime},success,1\n"


_READ = """
import sys, time
import restart_dask.api.inputs
from restart_dask import load
from restart_dask.formats import history_table, source
path, context = sys.argv[1], getattr(source, "ReadContext", None) or source.Known
began, cpu = time.perf_counter(), time.process_time()
if path.endswith(".csv"):
    history_table.read(path, context())
else:
    load(path, opens="18:00", timezone="America/New_York")
peak = next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)
print(time.perf_counter() - began, time.process_time() - cpu, int(peak) / 1024)
"""


def inputs(folder: Path) -> Iterator[tuple[str, Path]]:
    command("example", folder, "--regions", 40, "--nights", 1)
    yield "Batch file, 10,800 jobs", folder / "bank.yaml"
    for name, file, lines in (
        ("JIL, 10,000 jobs", "estate.jil", as_jil(estate(10_000))),
        ("Control-M XML, 10,000 jobs", "estate.xml", as_xml(estate(10_000))),
        ("CSV with comments, 200,000 tries", "commented.csv", commented(history(2000, 100))),
        ("Clean CSV, 985,500 tries", "clean.csv", history(2700, 365)),
    ):
        with (folder / file).open("w") as opened:
            opened.writelines(lines)
        yield name, folder / file


def commented(lines: Iterator[str]) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        yield line + "# the next night\n" * (number % 2000 == 0)


def readings(path: Path) -> list[float]:
    """Seconds, CPU seconds and peak MB, each for 0.1.0 and for this release. The best of three."""
    runs = {baseline(): [], sys.executable: []}
    for python in [*runs] * 3:
        figures = subprocess.check_output([python, "-P", "-c", _READ, path])
        runs[python].append([*map(float, figures.split())])
    return [min(run[at] for run in own) for at in range(3) for own in runs.values()]


def replays() -> Iterator[tuple[str, float, float, float]]:
    for path in sorted(SHARED.glob("data/dbt/*/*/run_results.json")):
        recorded = json.loads(path.read_text())
        if recorded["args"]["which"] == "build":
            moments = [
                dt.datetime.fromisoformat(phase[key])
                for result in recorded["results"]
                for phase in result["timing"]
                for key in ("started_at", "completed_at")
            ]
            span, date = (max(moments) - min(moments)).total_seconds(), min(moments).date()
            done = command("forecast", path.parent, "--date", date, "--replay", "--json")
            end = json.loads(done.stdout)["end"]
            yield "/".join(path.parts[-3:-1]), span, end, 100 * (end / span - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="import 100,000 jobs too")
    sizes = (270, 10_000, 100_000)[: 3 if parser.parse_args().full else 2]
    with tempfile.TemporaryDirectory() as folder:
        read = [(name, *readings(path)) for name, path in inputs(Path(folder))]
        rows = list(imports(Path(folder), sizes))
    measures = (f"{what}, {it}" for what in ("Seconds", "CPU", "MB") for it in ("0.1.0", "now"))
    table("Reading, in a fresh process", ("Input", *measures), read)
    for name, old, new, *_ in read:
        target(f"{name}: at most 1.05 of 0.1.0's time: {new / old:.2f}", new <= 1.05 * old)
    table(
        "`import` to YAML, whole process", ("From", "Jobs", "MB read", "Seconds", "Peak MB"), rows
    )
    target(f"{sizes[-1]:,} jobs import in under 30 s", all(row[3] < 30 for row in rows))
    if builds := list(replays()):
        table(
            "Replaying real dbt builds", ("Build", "Recorded, s", "Replayed, s", "Error, %"), builds
        )
        target("each replay is within 10% of its span", all(abs(row[3]) < 10 for row in builds))


if __name__ == "__main__":
    main()
