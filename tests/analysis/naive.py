"""Obvious twins of the passes, on batches written as plain dictionaries, and ways to make some."""

import datetime as dt
import math
from functools import cache

from hypothesis import strategies as st

from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay

DATE = dt.date(2027, 1, 4)


def night_of(document, **more):
    return BatchDay(Batch.from_dict(document), DATE, **more)


def seconds(offset):
    return float(offset.removesuffix("s"))


def met_at(dependency, end_of):
    if isinstance(dependency, str):
        return end_of(dependency)
    ((kind, group),) = dependency.items()
    return (min if kind == "any" else max)(met_at(member, end_of) for member in group)


def ready_at(job, end_of):
    waits = [met_at(dependency, end_of) for dependency in job.get("after", [])]
    return max([*waits, seconds(job["start"])] if "start" in job else waits or [0])


def times(document, extra=None):
    """Each job's (start, end), with `extra` seconds added to some."""
    jobs, extra = document["jobs"], extra or {}
    if document.get("hosts"):
        return _queued(document, extra)

    @cache
    def end_of(name):
        return ready_at(jobs[name], end_of) + jobs[name]["runtime"] + extra.get(name, 0)

    return {name: (ready_at(job, end_of), end_of(name)) for name, job in jobs.items()}


def needs_of(job):
    own = {job["host"]: 1} if job.get("host") and not job.get("external") else {}
    return own | job.get("pools", {}) if job["runtime"] else {}


def _queued(document, extra):
    """From one instant to the next: start what needs no slot, then whatever fits, by priority."""
    jobs, hosts, known, now = document["jobs"], document["hosts"], {}, -math.inf
    in_turn = sorted(jobs, key=lambda name: -jobs[name].get("queue_priority", 0))

    def ready(name):
        return ready_at(jobs[name], lambda other: known.get(other, (0, math.inf))[1])

    def outages(name):
        downs = (it for host in needs_of(jobs[name]) for it in hosts[host].get("down", []))
        return [(seconds(it["start"]), seconds(it["end"])) for it in downs]

    def fits(name):
        running = [needs_of(jobs[other]) for other, (_, end) in known.items() if end > now]
        return not any(down <= now < up for down, up in outages(name)) and all(
            amount + sum(it.get(host, 0) for it in running) <= hosts[host]["slots"]
            for host, amount in needs_of(jobs[name]).items()
        )

    while len(known) < len(jobs):
        due = [name for name in in_turn if name not in known and ready(name) <= now]
        starting = [name for name in due if not needs_of(jobs[name])] or list(filter(fits, due))
        if starting:
            name, start = starting[0], now
            length = jobs[name]["runtime"] + extra.get(name, 0)
            while cuts := [
                up for down, up in outages(name) if start < up and start + length > down
            ]:
                start = min(cuts)
            known[name] = start, start + length
        else:
            ups = (up for name in jobs for _, up in outages(name))
            events = [*map(ready, jobs), *(end for _, end in known.values()), *ups]
            now = min(event for event in events if event > now)
    return known


def broken(document, known):
    """Seconds by which each SLA is broken, by (owner, name, kind)."""
    jobs, found = document["jobs"], {}
    owners = [("job", name, job, [name]) for name, job in jobs.items()] + [
        ("process", name, process, [key for key in jobs if jobs[key].get("process") == name])
        for name, process in document.get("processes", {}).items()
    ]
    for owner, name, entry, members in owners:
        for kind, limit in entry.get("sla", {}).items() if members else ():
            start = min(known[member][0] for member in members)
            end = max(known[member][1] for member in members)
            value = {"start_by": start, "end_by": end}.get(kind, end - start)
            by = limit - value if kind == "min_run" else value - seconds(str(limit))
            if by > 0:
                found[owner, name, kind] = by
    return found


def last_end(known):
    return max(end for _, end in known.values())


def _slas(kinds):
    times = st.integers(0, 60).map(lambda limit: f"+{limit}s")
    limits = {kind: times if kind.endswith("by") else st.integers(0, 15) for kind in kinds}
    return st.fixed_dictionaries({}, optional=limits)


@st.composite
def batches(draw, *, slots=False, slas=("start_by", "end_by"), most=9):
    """Small batches in whole seconds, with nested groups, start times and a shuffled file."""
    jobs = {}
    for number in range(draw(st.integers(1, most))):
        job = {"runtime": draw(st.integers(0, 9))}
        if jobs:
            names = st.sampled_from(list(jobs))
            inner = names | st.fixed_dictionaries({"all": st.lists(names, min_size=1, max_size=2)})
            group = st.fixed_dictionaries({"any": st.lists(inner, min_size=1, max_size=3)})
            job["after"] = draw(st.lists(names | group, max_size=3))
        optional = {
            "start": st.integers(-5, 15).map(lambda time: f"{time:+}s"),
            "process": st.just("books"),
            "external": st.sampled_from([False, False, True]),
        }
        job |= draw(st.fixed_dictionaries({}, optional=optional))
        if draw(st.integers(0, 3)) == 0:
            job["sla"] = draw(_slas(slas))
        if slots:
            job["host"] = draw(st.sampled_from(["db", "db", "app", None]))
            amounts = st.dictionaries(st.sampled_from(["db", "app"]), st.sampled_from([0.5, 1]))
            optional = {"pools": amounts, "queue_priority": st.integers(0, 2)}
            job |= draw(st.fixed_dictionaries({}, optional=optional))
        jobs[f"j{number}"] = job
    hosts = {name: {"slots": draw(st.integers(1, 2))} for name in ("db", "app") if slots}
    for host in hosts.values():
        if draw(st.integers(0, 3)) == 0:
            down = draw(st.integers(0, 15))
            host["down"] = [{"start": f"+{down}s", "end": f"+{down + draw(st.integers(1, 9))}s"}]
    return {
        "jobs": {name: jobs[name] for name in draw(st.permutations(list(jobs)))},
        "hosts": hosts,
        "processes": {"books": {"sla": draw(_slas(slas))}},
    }
