"""A restart policy for one command, or for one Python function."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ParamSpec, TypeVar

from restart_dask.model.errors import InputError
from restart_dask.model.units import DurationLike, parse_duration
from restart_dask.restarting.policy import Policy
from restart_dask.runner.exec.command import Execution, wrap
from restart_dask.runner.rules import GRACE, Rules
from restart_dask.runner.worker.processes import require_linux

_P = ParamSpec("_P")
_R = TypeVar("_R")

Limits = Policy | DurationLike | Sequence[DurationLike]


def execute(
    command: Sequence[str],
    *,
    restart_after: Limits = (),
    retries: int = 0,
    grace: DurationLike = GRACE,
    state: str | os.PathLike[str] | None = None,
    job: str | None = None,
) -> Execution:
    """Run a command on this process's standard streams, and restart it when it is slow.

    With `state` its tries are journalled there as those of `job`, by default the command line.
    ``restart_after="auto"`` learns the limits from them.
    """
    require_linux()
    if not command:
        raise InputError("there is no command: write it after --, as in `exec -- ./price.sh`")
    arguments = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    job = job or shlex.join(arguments)
    learns = isinstance(restart_after, str) and restart_after.strip().casefold() == "auto"
    rules = _rules(() if learns else restart_after, retries, grace)
    if state is None:
        if learns:
            raise InputError("--restart-after auto learns from a journal, so it needs --state")
        return wrap(job, arguments, rules)
    from restart_dask.runner.exec.learning import wrap_with_journal

    return wrap_with_journal(job, arguments, rules, Path(state), learns=learns)


def restart_after(
    *limits: Limits, retries: int = 0, grace: DurationLike = GRACE
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Decorate a function so that a call is killed and made again at each limit in turn.

    Each try is a process of its own, so this works even where the function hangs in C. It must be
    safe to repeat, and its arguments and result must pickle. The last try has no limit.

    >>> @restart_after("2s", "4s")
    ... def double(x):
    ...     return 2 * x
    >>> double(21)
    42
    """
    from restart_dask.runner.exec.function import with_rules

    if any(map(callable, limits)):
        raise TypeError('restart_after needs its limits, as in @restart_after("2s")')
    policies = [_policy(given) for given in limits]
    joined = Policy(tuple(limit for policy in policies for limit in policy.limits))
    rules = _rules(policies[0] if len(policies) == 1 else joined, retries, grace)
    return lambda function: with_rules(function, rules)


def _rules(limits: Limits, retries: int, grace: DurationLike) -> Rules:
    if retries < 0:
        raise InputError(f"--retries: cannot be negative, but is {retries}")
    return Rules(True, _policy(limits), retries, _seconds("grace", grace))


def _policy(given: Limits) -> Policy:
    if isinstance(given, Policy):
        return given
    if isinstance(given, str):
        given = given.split(",") if given.strip() else ()
    each = given if isinstance(given, Sequence) else [given]
    limits = tuple(_seconds("restart-after", limit) for limit in each)
    if 0 in limits:
        raise InputError("--restart-after: a limit must be above 0")
    return Policy(limits)


def _seconds(name: str, given: object) -> float:
    try:
        return parse_duration(given)
    except InputError as error:
        raise InputError(f"--{name}: {error.cause}") from None
