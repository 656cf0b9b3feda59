"""The size of a forecast's report, the time to write it, and the time until it can be used."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import restart_dask
from benchmarks.measure import table, target, timed

SIZES = (270, 10_000, 100_000)


def large_batch(size: int) -> dict[str, Any]:
    """Processes of 250 jobs with an SLA each. Names hold random digits, which do not compress."""
    random = np.random.default_rng(size)
    names = [
        f"{('load', 'check', 'price', 'publish')[n % 4]}_{it:012x}"
        for n, it in enumerate(random.integers(2**48, size=size))
    ]
    jobs = {}
    for number, (name, scale) in enumerate(
        zip(names, random.lognormal(5.8, 0.9, size).tolist(), strict=True)
    ):
        place = number % 250
        earlier = random.integers(max(place - 40, 0), place, 2) if place > 4 else []
        jobs[name] = {
            "runtime": {"dist": "lognorm", "s": 0.25, "scale": round(scale, 1)},
            "after": [names[number - place + it] for it in earlier],
            "process": f"desk_{number // 250}",
        }
    processes = {job["process"]: {"sla": {"end_by": "01:00"}} for job in jobs.values()}
    return {"opens": "18:00", "processes": processes, "jobs": jobs}


def measured(browser: Any, size: int, file: Path) -> tuple[int, float, float, float, float]:
    from tests.views.browser import Visit

    batch = large_batch(size)
    forecast = restart_dask.forecast(batch, nights=1_000)
    writing = timed(lambda: forecast.write_report(file), repeats=1).seconds
    name, loads, searches = list(batch["jobs"])[size // 2], [], []
    for _ in range(3):
        began = time.perf_counter()
        seen = Visit(browser, file.as_uri()).until_ready()
        loads.append(time.perf_counter() - began)
        search = timed(lambda seen=seen: seen.find(name), repeats=1, warm_up=False)
        assert search.value[0] == name
        searches.append(search.seconds)
        seen.page.context.close()
    return (
        size,
        file.stat().st_size / 1e6,
        writing,
        float(np.median(loads)),
        float(np.median(searches)),
    )


def main() -> None:
    from tests.views.browser import CHROMIUM, chromium

    if CHROMIUM is None:
        raise SystemExit("This benchmark needs chromium on PATH.")
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        rows = [measured(browser, size, Path(folder, "report.html")) for size in SIZES]
    headers = [
        "Jobs",
        "Size, MB",
        "Written in, s",
        "All drawn and searchable, s",
        "First search, s",
    ]
    table("A forecast's report, in headless Chromium without a GPU", headers, rows)
    _, megabytes, _, load, search = rows[-1]
    target("a report of 100,000 jobs is under 10 MB", megabytes < 10)
    target("it has drawn every figure and found a job by name within 3 s", load + search < 3)


if __name__ == "__main__":
    main()
