"""gRPC: a service config with a hedging policy for each method.

gRPC has no standard limit for one try of a call. The experimental `perAttemptRecvTimeout` is not
written, since with it calls of grpcio can hang for good.
"""

import json

from restart_dask.targets.changes import ChangeSet


def write(changes: ChangeSet) -> str:
    methods, hedges = [], changes.hedges
    for name in changes.restarts:
        changes.say(
            name, f"gRPC cannot kill and restart a try. Instead, use: {changes.wrapped(name)}"
        )
    if hedges:
        changes.say(
            "", "gRPC cannot kill one try of a call, so this sends backups beside slow ones."
        )
    for name, advice in hedges.items():
        delays, advised = advice.hedge_after, advice.comparison["advice"]
        policy = {"maxAttempts": len(delays) + 1, "hedgingDelay": f"{delays[0]:.6f}s"}
        methods.append({"name": [_method(name)], "hedgingPolicy": policy})
        changes.say(
            name,
            f"if tries are fresh, backups gain {advice.gain:.0%} for {advised.extra_load:.1%} "
            f"more calls; if slow stays slow, nothing for {advised.load_if_slow_stays_slow:.1%}.",
        )
    if hedges:
        changes.say(
            "",
            "no try is killed, so no call runs out of retries. Clients built on gRPC's C core, "
            "such as Python's, ignore `hedgingPolicy`: in Python, use `hedged`.",
        )
    if "" in hedges:
        changes.say("", "this covers every method: narrow `name` to those that are safe to repeat.")
    changes.by_hand()
    return json.dumps({"methodConfig": methods}, indent=2) + "\n"


def _method(name: str) -> dict[str, str]:
    """``/package.Service/Method`` or a service alone. No name stands for all methods."""
    service, _, method = name.removeprefix("/").partition("/")
    if service and method:
        return {"service": service, "method": method}
    return {"service": service or name} if name else {}
