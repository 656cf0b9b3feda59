"""A batch of five jobs whose names are markup of every kind, and its history."""

import datetime as dt

import numpy as np

HOSTILE = "</script><b>x[red]"
MATHS = r"$$x^2$$ \(y\) @name"

BATCH = {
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
    random, lines = np.random.default_rng(1), ["job,date,runtime"]
    for night in range(nights):
        usual = {"extract": 2700, HOSTILE: 7200, "feed": 1800, MATHS: 3000, "report": 1800}
        usual[HOSTILE] *= 8 if random.random() < 1 / 8 else 1
        usual["feed"] *= 2 if night >= nights / 2 else 1
        date = dt.date(2026, 4, 1) + dt.timedelta(night)
        lines += [f"{job},{date},{it * random.lognormal(0, 0.05):.0f}" for job, it in usual.items()]
    return "\n".join(lines) + "\n"
