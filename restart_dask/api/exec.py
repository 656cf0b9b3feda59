"""A restart policy for one command, or for one Python function."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import field
from pathlib import Path
from typing import Literal, ParamSpec, TypeVar

from restart_dask.model.errors import InputError
from restart_dask.model.options import Parsed, Seconds, option_group, parsed, takes
from restart_dask.model.units import DurationLike, parse_duration
from restart_dask.restarting.policy import Policy
from restart_dask.runner.exec.command import Execution, wrap
from restart_dask.runner.rules import GRACE, Rules
from restart_dask.runner.worker.processes import require_linux

_P = ParamSpec("_P")
_R = TypeVar("_R")

Limits = Policy | DurationLike | Sequence[DurationLike]


def _policy(given: Limits) -> Policy:
    if isinstance(given, Policy):
        return given
    each = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    parts = [it for one in each for it in (one.split(",") if isinstance(one, str) else [one])]
    limits = tuple(parse_duration(part) for part in parts if str(part).strip())
    if 0 in limits:
        raise InputError("a limit must be above 0")
    return Policy(limits)


def _policy_or_auto(given: Limits) -> Policy | Literal["auto"]:
    only = given[0] if isinstance(given, list | tuple) and len(given) == 1 else given
    return "auto" if str(only).strip().casefold() == "auto" else _policy(given)


@option_group
class ExecOptions:
    """The policy.

    Parameters
    ----------
    command
        The command and its arguments, after --. It must be safe to kill and run again.
    restart_after
        The limit of each try but the last, as 70m,80m; or auto, to learn them from --state.
    fresh_tries
        With auto, vouch that a new try is a fresh draw of the run time.
    retries
        How often to try again after a failure.
    grace
        The time from TERM to KILL.
    state
        The folder of a journal in which to record the tries.
    job
        The command's name in the journal. By default the whole command line.
    stream
        Pass on standard output at once, even that of a try that may yet be killed.
    """

    command: Sequence[str] = field(default=(), kw_only=False)
    restart_after: Parsed[Limits, Policy | Literal["auto"]] = Parsed(_policy_or_auto, ())
    fresh_tries: bool = False
    retries: int = 0
    grace: Seconds = Parsed(parse_duration, GRACE)
    state: str | os.PathLike[str] | None = None
    job: str | None = None
    stream: bool = False


@takes(ExecOptions)
def execute(options: ExecOptions) -> Execution:
    """Run one command under a restart policy, and pass on its output, signals and exit status.

    Returns
    -------
    Execution
        Its tries and its exit status.
    """
    require_linux()
    if not (command := options.command):
        raise InputError("there is no command: write it after --, as in `exec -- ./price.sh`")
    arguments = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    job, policy, state = options.job or shlex.join(arguments), options.restart_after, options.state
    if state is not None:
        from restart_dask.runner.exec import learning
    if policy == "auto":
        if state is None:
            raise InputError("--restart-after auto learns from a journal, so it needs --state")
        policy = learning.policy_from(Path(state), job, fresh_tries=options.fresh_tries)
    elif options.fresh_tries:
        raise InputError("--fresh-tries bears on learned limits: give --restart-after auto")
    rules = _rules(policy, options.retries, options.grace)
    execution = wrap(job, arguments, rules, stream=options.stream)
    if state is not None:
        learning.record(Path(state), job, execution.attempts)
    return execution


def restart_after(
    *limits: Limits, retries: int = 0, grace: DurationLike = GRACE
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Decorate a function so that a call is killed and made again at each limit in turn.

    Each try runs in another process, so this works even where the function hangs in C. It must be
    safe to repeat, and its arguments and result must pickle.

    Parameters
    ----------
    *limits
        The limit of each try but the last, or a `Policy`; or "auto", to learn them from the calls.
    retries
        How often to try again after a failure.
    grace
        The time from TERM to KILL.

    Returns
    -------
    The decorator.

    Examples
    --------
    >>> @restart_after("2s", "4s")
    ... def double(x):
    ...     return 2 * x
    >>> double(21)
    42
    """
    from restart_dask.runner.exec.function import with_restarts

    if any(map(callable, limits)):
        raise TypeError('restart_after needs its limits, as in @restart_after("2s") or ("auto")')
    policy = _policy_or_auto(limits[0]) if len(limits) == 1 else _joined(limits)
    rules = _rules(Policy(), retries, grace)
    fixed = None if policy == "auto" else policy
    return lambda function: with_restarts(function, fixed, rules.retries, rules.grace)


def _joined(limits: Sequence[Limits]) -> Policy:
    return Policy(tuple(limit for given in limits for limit in _policy(given).limits))


def _rules(policy: Policy, retries: int, grace: DurationLike) -> Rules:
    if retries < 0:
        raise InputError(f"--retries: cannot be negative, but is {retries}")
    return Rules(True, policy, retries, parsed("grace", parse_duration, grace) or 0.0)
