"""Seeded synthetic batches for the if-what benchmarks, as documents shaped like the batch file."""

import math
from itertools import accumulate
from random import Random
from typing import Any

Document = dict[str, Any]


def _layered(random: Random, prefix: str, count: int, width: int, fan_in: int) -> Document:
    """Jobs that each wait for up to `fan_in` of the two layers before theirs."""
    jobs: Document = {}
    for index in range(count):
        layer = index // width
        earlier = range(max(0, layer - 2) * width, layer * width)
        after = random.sample(earlier, min(len(earlier), random.randint(1, fan_in)))
        jobs[f"{prefix}{index}"] = {
            "runtime": round(random.lognormvariate(math.log(480), 0.8)) + 1,
            "after": [f"{prefix}{each}" for each in after],
        }
    return jobs


def _priced(random: Random, jobs: Document) -> None:
    for job in jobs.values():
        job["levers"] = [{"cut": 0.5, "cost": 100 * random.randint(10, 200)}]


def ends(jobs: Document, scale: float = 1.0) -> dict[str, float]:
    end: dict[str, float] = {}
    for name, job in jobs.items():
        end[name] = max((end[each] for each in job["after"]), default=0) + job["runtime"] * scale
    return end


def estate(jobs: int, seed: int, *, slas: int = 200, hub: bool = False) -> Document:
    """Processes of 90 jobs, loosely coupled, some of whose SLAs break after growth of 20-60%.

    With a `hub`, every process waits for one job, which has a lever too.
    """
    random = Random(seed)
    all_jobs: Document = {"hub": {"runtime": 1200, "after": []}} if hub else {}
    processes = [f"p{number}" for number in range(max(1, jobs // 90))]
    for number, process in enumerate(processes):
        own = _layered(random, f"{process}_", 90, 9, 3)
        for job in own.values():
            job["process"] = process
            job["after"] = job["after"] or ["hub"] * hub
        if number and random.random() < 0.5:
            feed = f"p{random.randrange(number)}_{random.randrange(18)}"
            own[f"{process}_{random.randrange(18, 45)}"]["after"].append(feed)
        all_jobs |= own
    due: dict[str, float] = {}
    for name, end in ends(all_jobs).items():
        process = all_jobs[name].get("process", "")
        due[process] = max(due.get(process, 0), end)
    growth = {process: random.uniform(1.2, 1.6) for process in processes}
    for job in all_jobs.values():
        job["runtime"] = round(job["runtime"] * growth.get(job.get("process", ""), 1))
    _priced(random, all_jobs)
    watched = random.sample(processes, min(slas, len(processes)))
    limits = {name: {"sla": {"end_by": f"+{round(1.15 * due[name])}s"}} for name in watched}
    return {"processes": limits, "jobs": all_jobs}


def dense(jobs: int, seed: int, *, share: float = 0.25, width: int | None = None) -> Document:
    """One tangle with little to prune: all of it must end sooner by a `share`."""
    random = Random(seed)
    all_jobs = _layered(random, "j", jobs, width or round(math.sqrt(jobs)), 4)
    _priced(random, all_jobs)
    for job in all_jobs.values():
        job["process"] = "all"
    limit = round((1 - share) * max(ends(all_jobs).values()))
    return {"processes": {"all": {"sla": {"end_by": f"+{limit}s"}}}, "jobs": all_jobs}


def with_options(document: Document, seed: int) -> Document:
    """Two to four cuts for each job in place of one. A deeper cut costs more."""
    random = Random(seed)
    for job in document["jobs"].values():
        cuts = sorted(random.sample([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], random.randint(2, 4)))
        prices = accumulate(100 * random.randint(10, 100) for _ in cuts)
        job["levers"] = [{"cut": cut, "cost": cost} for cut, cost in zip(cuts, prices, strict=True)]
    return document


def tangle(jobs: int, seed: int, *, share: float = 0.25) -> Document:
    """A square grid of like jobs with several cuts each, where most paths are nearly critical."""
    document, random, width = with_options(dense(jobs, seed), seed), Random(seed), math.isqrt(jobs)
    for index, job in enumerate(document["jobs"].values()):
        layer = range(max(index // width - 1, 0) * width, index // width * width)
        job["runtime"] = random.randint(60, 1200)
        job["after"] = [f"j{each}" for each in random.sample(layer, min(3, len(layer)))]
    limit = round((1 - share) * max(ends(document["jobs"]).values()))
    return document | {"processes": {"all": {"sla": {"end_by": f"+{limit}s"}}}}


def with_slots(document: Document, seed: int, *, jobs_a_host: int = 60, slots: int = 4) -> Document:
    """Each job on a random host that has few slots, so that about a third of them queue."""
    random, hosts = Random(seed), max(1, len(document["jobs"]) // jobs_a_host)
    for job in document["jobs"].values():
        job["host"] = f"h{random.randrange(hosts)}"
    return document | {"hosts": {f"h{number}": {"slots": slots} for number in range(hosts)}}


def uncertain(jobs: int, seed: int) -> Document:
    """Lognormal run times, with a sigma from 0.05 to 0.6 for each job."""
    document = estate(jobs, seed, slas=0)
    random = Random(seed)
    for job in document["jobs"].values():
        sigma = round(random.uniform(0.05, 0.6), 3)
        job["runtime"] = {"dist": "lognorm", "s": sigma, "scale": job["runtime"]}
    return document
