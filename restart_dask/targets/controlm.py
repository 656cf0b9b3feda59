"""Control-M: a deploy descriptor, since deploying part of a folder would delete its other jobs."""

import json
import re
import shlex

from restart_dask.targets.changes import ChangeSet

_CLOCK = re.compile(r"\d\d:\d\d")


def write(changes: ChangeSet) -> str:
    edits = [(name, "Command", it) for name, it in changes.wrapped_commands().items()]
    for name, start in changes.starts.items():
        if _CLOCK.fullmatch(start):
            edits.append((name, "$.When.FromTime", start.replace(":", "")))
        else:
            changes.say(name, f"start it at {start}, by its own `FromTime` or its folder's.")
    for pool, slots in changes.slots.items():
        changes.say(
            "", f"resize a pool: ctm run resource::update SERVER {shlex.quote(pool)} {slots}"
        )
    changes.by_hand(slots=False, starts=False)
    rules = []
    for name, key, value in edits:
        # The reader puts the folder before a name that several jobs have.
        if "/" in name:
            changes.say(name, f"other jobs have this name, so set `{key}` by hand to: {value}")
        else:
            only = {"@": f"^{re.escape(name)}$", "Type": "Job:.*"}
            rules.append({"ApplyOn": only, "Property": key, "Assign": value})
    if rules:
        changes.say(
            "",
            "apply this with `ctm deploy transform JOBS.json THIS.json`, and check the result: "
            "it changes only properties that a job has already.",
        )
    return json.dumps({"DeployDescriptor": rules}, indent=2) + "\n"
