"""AutoSys: JIL statements that update jobs, machines and resources."""

import re

from restart_dask.targets.changes import ChangeSet

_NAME = re.compile(r"[\w.#@-]+", re.ASCII)
"""JIL has no safe way to quote any other."""
_CLOCK = re.compile(r"\d\d:\d\d")


def write(changes: ChangeSet) -> str:
    if changes.restarts:
        why = "`n_retrys` does not retry a job that `term_run_time` killed, so `exec` restarts it."
        changes.say("", why)
    jobs: dict[str, list[str]] = {}
    for name, command in changes.wrapped_commands().items():
        if command.isprintable() and "/*" not in command:
            jobs[name] = ["command: " + command.replace(":", "\\:")]
        else:
            changes.say(name, f"JIL cannot hold this command, so put it in a script: {command}")
    for name, start in changes.starts.items():
        if (box := changes.jobs[name].process) is None and _CLOCK.fullmatch(start):
            jobs.setdefault(name, []).append(f'start_times: "{start}"')
        else:
            whose = f"the job or of the box '{box}'" if box else "the job"
            changes.say(name, f"start it at {start}, by the `start_times` of {whose}.")
    for host, queue in changes.queues.items():
        changes.say(host, "`priority` orders only jobs that have a `job_load` or `resources`.")
        for rank, name in enumerate(queue, start=1):
            jobs.setdefault(name, []).append(f"priority: {rank}")
    statements = [("update_job", name, lines) for name, lines in jobs.items()]
    machines = {job.host for job in changes.jobs.values()}
    for host, slots in changes.slots.items():
        kind, size = ("machine", "max_load") if host in machines else ("resource", "amount")
        statements.append((f"update_{kind}", host, [f"{size}: {slots}"]))
    code = []
    for verb, name, lines in statements:
        if _NAME.fullmatch(name):
            code += ["", f"{verb}: {name}", *lines]
        else:
            changes.say(name, f"this is no JIL name, so set by hand: {'; '.join(lines)}")
    return changes.commented(*code)
