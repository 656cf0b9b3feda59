"""A batch of five jobs whose names are markup of every kind, and its history."""

import datetime as dt

import numpy as np

HOSTILE = "</script><b>x[red]"
MATHS = r"$$x^2$$ \(y\) @name"

BATCH = {
    "name": "five jobs",
    "timezone": "Europe/London",
    "opens": "18:30",
    "processes": {MATHS: {"sla": {"end_by": "23:30"}}},
    "jobs": {
        "extract": {"runtime": "45m", "start": "19:00", "levers": [{"cut": 0.5, "cost": 300}]},
        HOSTILE: {
            "runtime": {"dist": "lognorm", "s": 0.3, "scale": 7200},
            "after": ["extract"],
            "sla": {"end_by": "22:00"},
            "restartable": True,
            "levers": [{"cut": 0.3, "cost": 1000}, {"cut": 0.9, "cost": 2500}],
        },
        "feed": {"runtime": "1h"},
        MATHS: {"runtime": "50m", "after": [{"any": ["feed", "extract"]}], "process": MATHS},
        "report": {"runtime": "30m", "after": [MATHS, HOSTILE], "process": MATHS},
    },
}


def history(nights=150):
    """The hostile job straggles on one night in eight, and `feed` doubles halfway."""
    random, lines = np.random.default_rng(1), ["job,start,end"]
    after = {HOSTILE: ["extract"], MATHS: ["feed"], "report": [HOSTILE, MATHS]}
    for night in range(nights):
        usual = {"extract": 2700, HOSTILE: 7200, "feed": 1800, MATHS: 3000, "report": 1800}
        usual[HOSTILE] *= 8 if random.random() < 1 / 8 else 1
        usual["feed"] *= 2 if night >= nights / 2 else 1
        opening, ends = dt.datetime(2026, 4, 1, 19) + dt.timedelta(night), {}
        for job, seconds in usual.items():
            start = max((ends[it] for it in after.get(job, ())), default=opening)
            ends[job] = start + dt.timedelta(seconds=round(seconds * random.lognormal(0, 0.05)))
            lines.append(f"{job},{start},{ends[job]}")
    return "\n".join(lines) + "\n"
