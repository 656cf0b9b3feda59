"""dbt: the number of threads, which is all that it lets one set."""

import shlex

from restart_dask.formats.dbt.project import HOST
from restart_dask.targets.draft import Draft


def write(draft: Draft) -> str:
    changes = draft.changes
    for name in changes.restarts:
        # A node is named like model.PROJECT.NAME.
        node = shlex.quote(name.split(".", 2)[-1] or "MODEL")
        command = f"{draft.wrapped(name).partition(' -- ')[0]} -- dbt build --select {node}"
        draft.say(name, f"dbt has no timeout or retry for a node. Build it alone: {command}")
    for host in changes.slots.keys() - {HOST}:
        draft.say(host, f"give it {changes.slots[host]} slots; dbt has no setting for it.")
    draft.by_hand(slots=False)
    if HOST not in changes.slots:
        return "\n".join([*draft.comments(), ""])
    draft.say("", "put this in the target of profiles.yml, or give it as --threads.")
    return "\n".join([*draft.comments(), f"threads: {changes.slots[HOST]}", ""])
