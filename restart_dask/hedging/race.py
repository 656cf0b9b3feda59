"""What a race between threads and one between coroutines have in common."""

from time import monotonic
from typing import Any, NamedTuple

from restart_dask.hedging.invocation import Invocation
from restart_dask.hedging.learner import BLIND, Settings
from restart_dask.hedging.link import learner_here
from restart_dask.hedging.tries import CallTry


class Ending(NamedTuple):
    """How a try ended: with a value, or with an error."""

    of: CallTry
    value: Any = None
    error: BaseException | None = None


class Race:
    """One call and its backups. The first success wins, and only the first try's error counts."""

    def __init__(self, settings: Settings, invocation: Invocation) -> None:
        self._learner, self._link = learner_here(settings)
        self._invocation = invocation
        self._call = self._learner.begin(monotonic())
        self._result: Ending | None = None
        self._unheard = 1
        """Tries whose ending has not been taken yet."""
        self._deadline = 0.0
        """For the backups, once the first try has failed."""
        self._may_move = self._link is not None

    def _pause(self) -> float:
        now = monotonic()
        return (
            max(self._deadline - now, 0) if self._result else self._learner.pause(self._call, now)
        )

    def _take(self, ending: Ending) -> None:
        self._unheard -= 1
        if ending.error is None:
            self._result = ending
        elif ending.of is self._call[0]:
            # Backups may yet succeed. But they may hang, and the call alone would have ended now.
            now = monotonic()
            self._result, self._deadline = ending, now + max(now - ending.of.start, BLIND.first)
        elif ending.of.is_remote:
            self._may_move = False

    @property
    def _is_over(self) -> bool:
        result = self._result
        return bool(result and (not result.error or not self._unheard or not self._pause()))

    def _is_due(self) -> bool:
        is_late = not self._result and self._learner.is_due(self._call, monotonic())
        return is_late and self._invocation.is_repeatable

    def _should_move(self) -> bool:
        """A worker is suspect where all its recent tries are late, or none has completed."""
        learner, link = self._learner, self._link
        is_suspect = learner.is_out_here or not learner.has_learned
        return bool(self._may_move and is_suspect and link and link.can_move(learner))

    def _another(self, *, is_remote: bool) -> CallTry | None:
        backup = self._learner.another(self._call, monotonic(), is_remote=is_remote)
        self._unheard += backup is not None
        return backup

    def _settle(self) -> None:
        winner = self._result.of if self._result and not self._result.error else None
        self._learner.settle(self._call, winner, monotonic())

    def _value(self) -> Any:
        assert self._result
        if self._result.error:
            raise self._result.error
        return self._result.value
