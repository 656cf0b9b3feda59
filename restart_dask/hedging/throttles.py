"""Three reasons to refuse a try that is due: the budget, an outage, and backups that do not win."""

import math
from dataclasses import dataclass

FIRST_BACKUPS = 3
"""Lent to a function before its calls have earned them, so that small stages are protected."""
MOST_TOKENS = 100.0
"""So that a long quiet spell does not save up for a flood."""
RESERVE = 10.0
"""Tokens kept for the calls that are most overdue, such as the last of a stage."""

_OUTAGE_CHANCE = 1e-3
_LEAST_LATE = 0.03
"""Two late tries in a row are suspicious, however rare one is."""

FIRST_CREDIT, CREDIT_FOR_WIN, MOST_CREDIT = 2.0, 4.0, 64.0
"""In backups. They go on as long as one in four wins."""
PROBE_GROWTH = 4.0
"""Each probe waits for a call this many times as overdue as the one before."""
PROBE_DECAY = 0.99
"""For each call, which comes to a probe in about 140 calls."""


@dataclass
class Budget:
    """A token bucket: each call earns `share` of a token, and each further try costs one."""

    share: float
    tokens: float = 0.0
    earned: float = 0.0
    spent: int = 0
    spent_elsewhere: int = 0
    """By the cluster's other workers."""
    is_short: bool = False
    """Whether a try has been refused since the cluster was last asked for tokens."""

    @property
    def reserve(self) -> float:
        return min(RESERVE, self.earned / 2)

    def earn(self) -> None:
        self.earned += self.share
        self.tokens = min(self.tokens + self.share, MOST_TOKENS)

    def spend(self, overdue: float) -> bool:
        """Take a token, if there is one for a call whose last try has lasted `overdue` delays."""
        is_lent = self.share > 0 and self.spent + self.spent_elsewhere < FIRST_BACKUPS
        if not is_lent and self.tokens < 1 + self.reserve / math.sqrt(overdue):
            self.is_short = True
            return False
        self.tokens -= 1
        self.spent += 1
        return True

    def surplus(self, *, is_idle: bool) -> float:
        """Give up the tokens that other workers have more use for."""
        given = max(self.tokens - (0 if is_idle else 2 + 2 * self.reserve), 0)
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

    def is_out(self, late: float) -> bool:
        """Whether so long a row is implausible, where a share `late` of tries are late."""
        return max(late, _LEAST_LATE) ** self.late_since < _OUTAGE_CHANCE


@dataclass
class Credit:
    """Backups earn the right to further ones by winning, as in gRPC's retry throttling.

    Without credit there are only probes, ever rarer, which find out when backups win again.
    """

    backups: float = FIRST_CREDIT
    probe_at: float = 1.0
    """How many delays a call must have lasted to get a probe."""

    def note_call(self) -> None:
        self.probe_at = max(self.probe_at * PROBE_DECAY, 1.0)

    def note_backup(self) -> None:
        self.backups -= 1

    def note_probe(self, overdue: float) -> None:
        self.probe_at = overdue * PROBE_GROWTH

    def note_win(self) -> None:
        self.backups = min(self.backups + CREDIT_FOR_WIN, MOST_CREDIT)

    def note_prompt_win(self, overdue: float) -> None:
        """A late win may be chance in an outage. A prompt one shows that probes are worth it."""
        self.probe_at = min(self.probe_at, overdue)
