"""`exec` with a journal, from which it can learn its policy."""

import sys
from collections.abc import Sequence
from pathlib import Path

from restart_dask.formats import journal as journals
from restart_dask.formats.attempts import Attempt
from restart_dask.model.errors import InputError
from restart_dask.model.sample import Sample
from restart_dask.restarting.policy import Policy
from restart_dask.runner.exec.command import Execution, wrap
from restart_dask.runner.rules import Rules

LATEST_TRIES = 1000
"""How many to learn from, so that a command that has changed is not judged by its past for ever."""


def wrap_with_journal(
    job: str, arguments: Sequence[str], rules: Rules, state: Path, *, learns: bool
) -> Execution:
    with journals.writing(state) as journal:
        past = journal.attempts_of(job)[-LATEST_TRIES:] if learns else []
    execution = wrap(job, arguments, rules._replace(policy=_learned(past)) if learns else rules)
    try:
        with journals.writing(state) as journal:
            entry = journal.begin(None)
            for attempt in execution.attempts:
                journal.record(entry, job, attempt, journals.Setting())
            journal.set_finished(entry, finished=True)
            journal.commit()
    except InputError as error:
        # The command has run. To report a failure now would have its scheduler run it again.
        print(f"restart-dask: the tries were not recorded: {error}", file=sys.stderr)
    return execution


def _learned(past: Sequence[Attempt]) -> Policy:
    ended = [(attempt, attempt.end - attempt.start) for attempt in past if attempt.end]
    if not ended:
        return Policy()
    from restart_dask.restarting.advice import advise
    from restart_dask.restarting.question import Question

    tries, seconds = zip(*ended, strict=True)
    statuses = [journals.AS_HISTORY[attempt.status] for attempt in tries]
    follows_restart = [False, *(attempt.status == "restarted" for attempt in tries[:-1])]
    return advise(Sample.of(seconds, statuses, retry=follows_restart), Question()).policy
