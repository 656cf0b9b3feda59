"""gRPC: a service config with a retry or a hedging policy for each method."""

import json
from typing import Any

from restart_dask.targets.draft import Draft

_MOST_RETRIES = 4
_BACKOFF = "0.001s"
"""It must be above 0."""


def write(draft: Draft) -> str:
    policies: dict[str, dict[str, Any]] = {}
    for name, timeout in draft.choose_timeouts(_MOST_RETRIES).items():
        retry = {
            "maxAttempts": timeout.retries + 1,
            "perAttemptRecvTimeout": _duration(timeout.timeout),
            "initialBackoff": _BACKOFF,
            "maxBackoff": _BACKOFF,
            "backoffMultiplier": 1,
            "retryableStatusCodes": ["DEADLINE_EXCEEDED"],
        }
        policies[name] = {"retryPolicy": retry}
    if policies:
        draft.say(
            "",
            "`perAttemptRecvTimeout` is experimental. Python and C++ honour it only with the "
            "channel option grpc.experimental.enable_hedging=1, and other clients may ignore it.",
        )
    for name, advice in draft.wanted.hedges.items():
        delays = advice.hedge_after
        hedging = {"maxAttempts": len(delays) + 1, "hedgingDelay": _duration(delays[0])}
        policies[name] = {"hedgingPolicy": hedging}
        draft.say(name, f"this adds {advice.comparison['advice'].extra_load:.1%} more calls.")
    if draft.wanted.hedges:
        draft.say("", "gRPC for Python and C++ ignores `hedgingPolicy`: in Python, use `hedged`.")
    draft.by_hand()
    if "" in policies:
        draft.say("", "this covers every method: narrow `name` to those that are safe to repeat.")
    methods = [{"name": [_method(name)], **policy} for name, policy in policies.items()]
    return json.dumps({"methodConfig": methods}, indent=2) + "\n"


def _method(name: str) -> dict[str, str]:
    """``/package.Service/Method`` or a service alone. No name stands for all methods."""
    service, _, method = name.removeprefix("/").partition("/")
    return {"service": service or name} | ({"method": method} if method else {}) if name else {}


def _duration(seconds: float) -> str:
    return f"{seconds:.6f}s"
