"""What a race between threads and one between coroutines have in common."""

from time import monotonic
from typing import Any, NamedTuple

from restart_dask.hedging.bound_call import BoundCall
from restart_dask.hedging.learner import BLIND, HedgeSettings
from restart_dask.hedging.link import learner_here
from restart_dask.hedging.tries import CallTry, Outcome


class TryEnding(NamedTuple):
    """How a try ended: with a value, or with an error."""

    of: CallTry
    value: Any = None
    error: BaseException | None = None

    @property
    def status(self) -> Outcome:
        return "success" if self.error is None else "failed"


class Race:
    """One call and its backups. The first success wins, and only the first try's error counts."""

    def __init__(self, settings: HedgeSettings, bound: BoundCall) -> None:
        self._learner, self._link = learner_here(settings)
        self._bound = bound
        self._call = self._learner.begin(monotonic())
        self._result: TryEnding | None = None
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

    def _take(self, ending: TryEnding) -> None:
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
        return bool(result and (result.error is None or not self._unheard or not self._pause()))

    def _is_due(self) -> bool:
        is_late = not self._result and self._learner.is_due(self._call, monotonic())
        return is_late and self._bound.is_repeatable

    def _should_move(self) -> bool:
        learner, link = self._learner, self._link
        return bool(self._may_move and learner.is_suspect_here and link and link.can_move(learner))

    def _another(self, *, is_remote: bool) -> CallTry | None:
        backup = self._learner.another(self._call, monotonic(), is_remote=is_remote)
        self._unheard += backup is not None
        return backup

    def _stay(self, backup: CallTry) -> None:
        """Note that no other worker can take this call."""
        backup.is_remote = self._may_move = False

    def _settle(self) -> None:
        winner = self._result.of if self._result and self._result.error is None else None
        self._learner.settle(self._call, winner, monotonic())

    def _value(self) -> Any:
        assert self._result
        if self._result.error is not None:
            raise self._result.error
        return self._result.value
