"""The obvious twin: apply every choice of levers to the document, and walk it job by job."""

import copy
import itertools
import math
from random import Random

from hypothesis import strategies as st

RUN_TIME = ("cut", "runtime", "cpus")


def seconds(offset):
    return float(offset.removesuffix("s"))


def applied(document, actions):
    """Run time, release, dependencies and host keys once the actions are taken."""
    jobs, hosts = copy.deepcopy(document["jobs"]), copy.deepcopy(document.get("hosts", {}))
    for action in actions:
        if "host" in action:
            hosts[action["host"]] |= action
    for name, job in jobs.items():
        own = {k: v for a in actions if a.get("job") == name for k, v in a.items()}
        drops = [a["drop"] for a in actions if a.get("job") == name and "drop" in a]
        job["after"] = [each for each in job.get("after", []) if each not in drops]
        untimed = -math.inf if job["after"] else 0
        job["start"] = seconds(job["start"]) if "start" in job else untimed
        job["start"] -= own.get("start_earlier", 0)
        if "host" in job:
            cpus = own.get("cpus", hosts[job["host"]]["cpus"])
            job["runtime"] /= math.sqrt(cpus / document["hosts"][job["host"]]["cpus"])
        job["runtime"] = own.get("runtime", job["runtime"] * (1 - own.get("cut", 0)))
    return jobs, hosts


def schedule(jobs, hosts, queue=None):
    """Start and end of each job. Time moves from one start to the next, ties going by `queue`."""
    times = {}

    def ready(job):
        ends = [
            min(times.get(name, (0, math.inf))[1] for name in each["any"])
            if isinstance(each, dict)
            else times.get(each, (0, math.inf))[1]
            for each in job["after"]
        ]
        return max([job["start"], *ends])

    def needs_slot(job):
        return job["runtime"] > 0 and "slots" in hosts.get(job.get("host"), {})

    def soonest(job):
        if not needs_slot(job):
            return ready(job)
        busy = [
            times[n][1] for n in times if needs_slot(jobs[n]) and jobs[n]["host"] == job["host"]
        ]
        slots = hosts[job["host"]]["slots"]
        return max(ready(job), sorted(busy)[-slots] if len(busy) >= slots else -math.inf)

    while len(times) < len(jobs):
        waiting = [name for name in queue or jobs if name not in times]
        name = min(waiting, key=lambda name: (soonest(jobs[name]), needs_slot(jobs[name])))
        start = soonest(jobs[name])
        times[name] = (start, start + jobs[name]["runtime"])
    return times


def slas(document):
    """The owner, kind, limit and jobs of each."""
    owners = [(name, job.get("sla", {}), [name]) for name, job in document["jobs"].items()]
    for name, process in document.get("processes", {}).items():
        members = [n for n, job in document["jobs"].items() if job.get("process") == name]
        owners.append((name, process["sla"] if members else {}, members))
    for name, sla, members in owners:
        for kind, limit in sla.items():
            yield name, kind, seconds(limit) if kind.endswith("_by") else limit, members


def broken_slas(document, times):
    broken = set()
    for name, kind, limit, members in slas(document):
        start, end = min(times[n][0] for n in members), max(times[n][1] for n in members)
        measured = {"start_by": start, "end_by": end}.get(kind, end - start)
        if (limit - measured if kind == "min_run" else measured - limit) > 1e-6:
            broken.add((name, kind))
    return broken


def by_urgency(document, jobs):
    """By when each must start, with unlimited slots, to delay no SLA and not the end."""
    due = dict.fromkeys(jobs, max(end for _, end in schedule(jobs, {}).values()))
    for _, kind, limit, members in slas(document):
        for name in members if kind.endswith("_by") else ():
            due[name] = min(due[name], limit + jobs[name]["runtime"] * (kind == "start_by"))
    for name, job in reversed(jobs.items()):
        for each in job["after"]:
            for before in each["any"] if isinstance(each, dict) else [each]:
                due[before] = min(due[before], due[name] - job["runtime"])
    return sorted(jobs, key=lambda name: due[name] - jobs[name]["runtime"])


def outcome(document, actions):
    """The end of the batch, and the SLAs that break."""
    jobs, hosts = applied(document, actions)
    critical = hosts["db"].get("order") == "critical"
    times = schedule(jobs, hosts, by_urgency(document, jobs) if critical else None)
    return max(end for _, end in times.values()), broken_slas(document, times)


def plans(document):
    groups = {}
    for owner, section in (("job", "jobs"), ("host", "hosts")):
        for name, entry in document.get(section, {}).items():
            for lever in entry.get("levers", []):
                kind = next(key for key in lever if key != "cost")
                choice = "run" if owner == "job" and kind in RUN_TIME else kind
                groups.setdefault((owner, name, choice, lever.get("drop")), [None]).append(
                    {owner: name} | lever
                )
    for choice in itertools.product(*groups.values()):
        yield [action for action in choice if action]


def cost(actions):
    return sum(action["cost"] for action in actions)


def outcomes(document):
    """Cost, end and broken SLAs of every plan."""
    return [(cost(plan), *outcome(document, plan)) for plan in plans(document)]


def batches(**kinds):
    return st.integers(0, 10**9).map(lambda seed: random_batch(Random(seed), **kinds))


def random_batch(random, *, most_levers=8, slots=False, spans=False, shifts=True):
    """A small batch with every kind of lever, `any` groups, start times and SLAs."""
    names = [f"j{index}" for index in range(random.randint(2, 8))]
    jobs = {name: _job(random, names[:index], slots) for index, name in enumerate(names)}
    host = {"cpus": 4, "levers": []} | ({"slots": random.randint(1, 2)} if slots else {})
    for _ in range(random.randint(1, most_levers)):
        owner = jobs[random.choice(names)]
        price = {"cost": random.choice([0, 1, 1, 2, 3, 5, 8, 2.5])}
        plain = [each for each in owner.get("after", []) if isinstance(each, str)]
        levers = [
            *[{"cut": random.choice([0.25, 0.5, 0.5, 1.0])}] * 3,
            {"runtime": random.choice([5, 15, 30])},
            *[{"cpus": random.choice([16, 64])}] * ("host" in owner),
            *[{"start_earlier": random.choice([10, 30])}] * shifts,
            *({"drop": each} for each in plain[:2]),
        ]
        if random.random() < (0.3 if slots else 0.15):
            of_queue = [{"slots": host["slots"] + 1}, {"order": "critical"}] if slots else []
            more = random.choice([{"cpus": random.choice([16, 64])}, *of_queue])
            host["levers"].append(more | price)
        else:
            owner.setdefault("levers", []).append(random.choice(levers) | price)
    document = {"hosts": {"db": host}, "jobs": jobs}
    _add_slas(random, document, spans)
    return document


def _job(random, earlier, slots):
    job = {"runtime": 10 * random.randint(1, 8)}
    after = random.sample(earlier, min(len(earlier), random.choice([0, 1, 1, 2, 2, 3])))
    if len(after) > 1 and random.random() < 0.3:
        after[-2:] = [{"any": after[-2:]}]
    optional = {
        "after": after,
        "start": random.random() < 0.25 and f"+{10 * random.randint(0, 9)}s",
        "host": random.random() < (0.7 if slots else 0.3) and "db",
        "process": random.random() < 0.4 and "p",
    }
    return job | {key: value for key, value in optional.items() if value}


def _add_slas(random, document, spans):
    """Near what happens now, so that some hold and some do not."""
    times = schedule(*applied(document, []))

    def sla(members, alarms):
        start, end = min(times[n][0] for n in members), max(times[n][1] for n in members)
        by = random.choice([-30, -20, -10, -10, -5, 0, 10])
        limits = {"end_by": f"{end + by:+}s", "start_by": f"{max(start + by, 0):+}s"}
        if alarms:
            limits |= {"max_run": max(end - start + by, 5), "min_run": max(end - start - 10, 0)}
        kind = random.choice(["end_by", *limits])
        return {kind: limits[kind]}

    for name, job in document["jobs"].items():
        if random.random() < 0.25:
            job["sla"] = sla([name], alarms=True)
    members = [name for name, job in document["jobs"].items() if "process" in job]
    if members and random.random() < 0.6:
        document["processes"] = {"p": {"sla": sla(members, alarms=spans)}}
