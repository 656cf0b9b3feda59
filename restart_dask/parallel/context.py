"""Where the running code stands: in which task, and in which `fork_join` block."""

from contextvars import ContextVar
from typing import Any

FORKS_IN_FLIGHT = 32
"""Of one process by default. Each open join holds a thread."""

in_task: ContextVar[bool] = ContextVar("in_task", default=False)
"""Whether this code runs in a task, whose thread is already one of those that share the work."""

current_frame: ContextVar[Any] = ContextVar("current_frame", default=None)
"""The `frames.Frame` in which forks are made, or None where they are plain calls."""
