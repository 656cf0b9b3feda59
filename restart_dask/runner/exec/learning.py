"""`exec` with a journal, from which it can learn its policy."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from restart_dask.formats.attempts import Attempt
from restart_dask.formats.journal import AS_HISTORY
from restart_dask.model.sample import Sample
from restart_dask.restarting.policy import Policy
from restart_dask.runner import journal as journals

LATEST_TRIES = 1000
"""How many to learn from, so that a command that has changed is not judged by its past for ever."""


def policy_from(state: Path, job: str, *, fresh_tries: bool = False) -> Policy:
    """The limits that the job's tries in the journal bear out: none, if it cannot be read."""
    with _only_warning("no limits were learned"), journals.writing(state) as journal:
        return _learned(journal.attempts_of(_storable(job))[-LATEST_TRIES:], fresh_tries)
    return Policy()


def record(state: Path, job: str, attempts: Sequence[Attempt]) -> None:
    with _only_warning("the tries were not recorded"), journals.writing(state) as journal:
        entry = journal.begin(None)
        for attempt in attempts:
            journal.record(entry, _storable(job), attempt)
        journal.set_finished(entry, finished=True)
        journal.commit()


@contextmanager
def _only_warning(consequence: str) -> Iterator[None]:
    """The exit status is the command's. A failure of ours would have its scheduler run it again."""
    try:
        yield
    except Exception as error:
        with suppress(OSError):
            print(f"restart-dask: {consequence}: {error}", file=sys.stderr)


def _storable(job: str) -> str:
    """A command line need not be valid UTF-8."""
    return job.encode(errors="backslashreplace").decode()


def _learned(past: Sequence[Attempt], fresh_tries: bool) -> Policy:
    ended = [(attempt, attempt.end - attempt.start) for attempt in past if attempt.end]
    if not ended:
        return Policy()
    from restart_dask.restarting.advice import advise
    from restart_dask.restarting.question import RestartQuestion

    tries, seconds = zip(*ended, strict=True)
    statuses = [AS_HISTORY[attempt.status] for attempt in tries]
    follows_restart = [False, *(attempt.status == "restarted" for attempt in tries[:-1])]
    sample = Sample.of(seconds, statuses, retry=follows_restart)
    return advise(sample, RestartQuestion(fresh_tries=fresh_tries), nightly=True).policy
