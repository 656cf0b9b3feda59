"""dbt: the number of threads, which is all that it lets one set."""

import shlex

from restart_dask.formats.dbt.project import HOST
from restart_dask.targets.changes import ChangeSet


def write(changes: ChangeSet) -> str:
    for name in changes.restarts:
        # A node is named like model.PROJECT.NAME.
        node = shlex.quote(name.split(".", 2)[-1] or "MODEL")
        command = f"{changes.wrapped(name).partition(' -- ')[0]} -- dbt build --select {node}"
        changes.say(name, f"dbt has no timeout or retry for a node. Build it alone: {command}")
    for host in changes.slots.keys() - {HOST}:
        changes.say(host, f"give it {changes.slots[host]} slots; dbt has no setting for it.")
    changes.by_hand(slots=False)
    if HOST not in changes.slots:
        return changes.commented()
    changes.say("", "put this in the target of profiles.yml, or give it as --threads.")
    return changes.commented(f"threads: {changes.slots[HOST]}")
