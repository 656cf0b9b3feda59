"""Three reasons to refuse a try that is due: the budget, an outage, and backups that do not win."""

import math
from dataclasses import dataclass

FIRST_BACKUPS = 3
"""Lent to a function before its calls have earned them, so that small stages are protected."""
MOST_TOKENS = 100.0
"""So that a long quiet spell does not save up for a flood."""
RESERVE = 10.0
"""Tokens that a small budget keeps for the calls that are most overdue."""

OUTAGE_CHANCE, SUSPECT_CHANCE = 1e-3, 0.02
"""A row of late tries this unlikely stops backups, or sends them to another worker."""
_LEAST_LATE = 0.03
"""Two late tries in a row may be an outage, however rare one is."""

FIRST_CREDIT, CREDIT_FOR_WIN, MOST_CREDIT = 4.0, 4.0, 64.0
"""In backups. They go on as long as one in four wins."""
PROBE_GROWTH = 4.0
"""Each probe waits for a call this many times as old as the one before."""
PROBE_DECAY = 0.99
"""For each call, which comes to a probe in about 140 calls."""


@dataclass
class Budget:
    """A token bucket: each call earns `share` of a token, and each further try costs one."""

    share: float
    tokens: float = 0.0
    spent: int = 0
    spent_elsewhere: int = 0
    """By the cluster's other workers."""
    _was_refused: bool = False

    def earn(self) -> None:
        self.tokens = min(self.tokens + self.share, MOST_TOKENS)

    def spend(self, overdue: float) -> bool:
        """Take a token, if there is one for a call whose last try has lasted `overdue` delays."""
        is_lent = self.share > 0 and self.spent + self.spent_elsewhere < FIRST_BACKUPS
        reserve = RESERVE * (1 - self.share) / overdue**2
        self._was_refused = not is_lent and self.tokens < max(1, reserve)
        if not self._was_refused:
            self.tokens -= 1
            self.spent += 1
        return not self._was_refused

    def trade(self, *, is_idle: bool) -> float:
        """Give up the tokens that others need more, or ask for some (a negative number)."""
        self._was_refused &= not is_idle
        if self._was_refused:
            return min(self.tokens - RESERVE, 0)
        given = max(self.tokens - (0 if is_idle else min(1 + self.spent, 2 * RESERVE)), 0)
        self.tokens -= given
        return given


@dataclass
class OutageDetector:
    """Counts the late tries in a row, in the order of their starts, in one place.

    Stragglers are scattered among prompt tries. In an outage no try is prompt.
    """

    latest_prompt: float = -math.inf
    late_since: int = 0

    def note_prompt(self, start: float) -> None:
        if start > self.latest_prompt:
            self.latest_prompt, self.late_since = start, 0

    def note_late(self, start: float) -> None:
        self.late_since += start > self.latest_prompt

    def chance(self, late: float) -> float:
        """Of so long a row, where a share `late` of tries are late."""
        return max(late, _LEAST_LATE) ** self.late_since


@dataclass
class Credit:
    """Backups earn the right to further ones by winning, as in gRPC's retry throttling.

    Without credit there are only probes, ever rarer, which find out when backups win again.
    """

    backups: float = FIRST_CREDIT
    probe_at: float = 0.0
    """Seconds that a call must have lasted to get a probe."""

    def note_call(self) -> None:
        self.probe_at *= PROBE_DECAY

    def note(self, *, backups: int = 0, wins: int = 0) -> None:
        self.backups = min(max(self.backups - backups + CREDIT_FOR_WIN * wins, 0), MOST_CREDIT)

    def note_probe(self, age: float) -> None:
        self.probe_at = age * PROBE_GROWTH

    def note_prompt_win(self, age: float) -> None:
        """A late win may be chance in an outage. A prompt one shows that probes are worth it."""
        self.probe_at = min(self.probe_at, age)
