"""An operator at another terminal, who keeps asking while the run is out of action."""

import random
import time
from pathlib import Path

from benchmarks.faults.site import WORKERS
from restart_dask import InputError, job

ACTIONS = ("hold", "skip", "start", "kill", "rerun")
_GIVES_UP_AFTER = 90
_FOR_GOOD = ("recorded as a success", "is not held", "was skipped")
"""Refusals that no waiting will change."""


def act(action: str, state: Path, jobs: list[str], lasts: float, rng: random.Random) -> None:
    """Carry out an action. A kill is followed by a rerun, and a hold by `release`."""
    if action == "rerun":  # None of these has failed, so each must be refused.
        for name in (it for it in jobs if it != "to-skip"):
            _ask("rerun", name, state, insists=False)
    elif action == "kill":
        name = f"{rng.choice(['pay', 'wait'])}-{rng.choice(WORKERS)}"
        if _ask("kill", name, state):
            time.sleep(min(lasts, 3))
            _ask("rerun", name, state)
    else:
        _ask(action, f"to-{action}", state)


def release(state: Path) -> None:
    _ask("release", "to-hold", state)


def _ask(action: str, name: str, state: Path, *, insists: bool = True) -> bool:
    """Whether the run accepted it."""
    deadline = time.time() + _GIVES_UP_AFTER
    while time.time() < deadline:
        try:
            return bool(job(action, name, state=state))
        except InputError as refusal:
            if any(words in refusal.cause for words in _FOR_GOOD) or not insists:
                return False
        time.sleep(0.3)
    return False
