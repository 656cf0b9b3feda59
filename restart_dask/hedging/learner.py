"""When each call of one function gets another try.

The learner starts nothing and reads no clock, so threads, coroutines, processes and simulations
all drive the same code. A call is the list of its tries.
"""

import logging
import threading
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restart_dask.hedging import delays
from restart_dask.hedging.delays import SHORTEST_DELAY, UNSEEN_TAIL, Delay
from restart_dask.hedging.throttles import (
    OUTAGE_CHANCE,
    PROBE_GROWTH,
    SUSPECT_CHANCE,
    Budget,
    Credit,
    OutageDetector,
)
from restart_dask.hedging.tries import CallCounts, CallTry, FunctionRecord, Outcome, TryRow
from restart_dask.model.units import format_duration
from restart_dask.restarting.kaplan_meier import FEWEST_WITHIN_LIMIT

WINDOW = 1000
"""The latest tries, from which the delay is learned."""
BLIND = Delay(first=1.0, late=0.0, longest=0.0)
"""Until a try has completed, nothing says how long one should take."""
BLIND_BACKUPS = 2
"""Backups before any try has completed. More would only add load to work that is long."""
PROMPT_WITHIN = 2.0
"""Delays within which a further try that wins is no straggler itself."""
_SETTLED = 20
"""Completions until which a waiting call keeps looking for a better delay."""

logger = logging.getLogger("restart_dask.hedging")

Call = list[CallTry]


class HedgeSettings(NamedTuple):
    """What a wrapper carries with it to find its learner in any process."""

    token: str
    name: str
    budget: float
    kills: bool = False
    """Whether a further try replaces the one before, rather than running beside it."""


class Learner:
    """The delay, throttles and counts of one function, in one process or worker."""

    def __init__(self, settings: HedgeSettings) -> None:
        self.settings = settings
        self.lock = threading.RLock()
        self.budget = Budget(settings.budget)
        self.open_calls = 0
        self.was_due = False
        """Whether a call has asked for another try since this was last reset."""
        self.rows: deque[TryRow] = deque(maxlen=WINDOW)
        self._counts, self._others = CallCounts(), CallCounts()
        self._credit = Credit()
        self._here, self._elsewhere = OutageDetector(), OutageDetector()
        self._window: deque[CallTry] = deque(maxlen=WINDOW)
        self._delay = BLIND
        self._completions = self._unfitted = 0
        self._longest_vain_kill = 0.0
        """Since the last win."""
        self._losers: dict[CallTry, tuple[float, bool]] = {}
        """Those that run on: when each one's call returned, and whether it was the first try."""

    def begin(self, now: float) -> Call:
        """Note a new call, whose first try starts now."""
        first = CallTry(now)
        with self.lock:
            self.open_calls += 1
            self._counts.calls += 1
            self.budget.earn()
            self._credit.note_call()
            self._window.append(first)
        return [first]

    def pause(self, call: Call, now: float) -> float:
        """Seconds to wait before asking for `another` try."""
        with self.lock:
            left = call[-1].start + self._current(now).after(len(call)) - now
        shortly = max((now - call[-1].start) / 4, SHORTEST_DELAY)
        return (
            shortly if left <= 0 else left if self._completions >= _SETTLED else min(left, shortly)
        )

    def is_due(self, call: Call, now: float) -> bool:
        """Whether the call has lasted long enough for another try."""
        with self.lock:
            delay = self._current(now)
            for each in call:
                if (
                    each.status == "running"
                    and not each.is_late
                    and now - each.start >= delay.first
                ):
                    each.is_late = True
                    self._detector(each.is_remote).note_late(each.start)
            return now - call[-1].start >= delay.after(len(call))

    @property
    def has_news(self) -> bool:
        """Whether a call is open, or there are tries or tokens for the other workers."""
        return bool(self.open_calls or self.rows or self.budget.tokens > 0)

    @property
    def needs_others(self) -> bool:
        """Whether the other workers' tries, wins and tokens matter now."""
        return self.has_news and (self.was_due or self._completions < _SETTLED)

    @property
    def is_out_here(self) -> bool:
        """Whether every recent try in this process or worker has been late."""
        return self._here.chance(self._delay.late) < OUTAGE_CHANCE

    @property
    def is_suspect_here(self) -> bool:
        """Whether a backup would have a better chance on another worker."""
        return self._here.chance(self._delay.late) < SUSPECT_CHANCE or not self.has_learned

    @property
    def has_learned(self) -> bool:
        """Whether any try has completed, here or on another worker."""
        return self._completions > 0

    def another(self, call: Call, now: float, *, is_remote: bool = False) -> CallTry | None:
        """Add a try to a call that `is_due` one, unless a throttle refuses it."""
        with self.lock:
            delay, credit, kills = self._delay, self._credit, self.settings.kills
            self.was_due = True
            if kills and self._completions < FEWEST_WITHIN_LIMIT:
                return None
            if not self.has_learned and self.budget.spent >= BLIND_BACKUPS:
                return None
            age = now - call[-1 if kills else 0].start
            is_probe = (
                not self.has_learned
                or credit.backups < 1
                or self._detector(is_remote).chance(delay.late) < OUTAGE_CHANCE
            )
            if is_probe and (age < credit.probe_at or (kills and self._is_dear_to_kill(age))):
                return None
            if not self.budget.spend((now - call[-1].start) / delay.first):
                return None
            if is_probe:
                credit.note_probe(age)
            else:
                credit.note(backups=1)
            self._longest_vain_kill = max(self._longest_vain_kill, age * kills)
            return self.add(call, CallTry(now, is_remote=is_remote, after=age))

    def add(self, call: Call, further: CallTry) -> CallTry:
        """Count and log a backup or a restart."""
        with self.lock:
            self._window.append(further)
            self._counts.restarts += self.settings.kills
            self._counts.backups += not self.settings.kills
        call.append(further)
        logger.info(
            "%s: %s %d after %s%s",
            self.settings.name,
            "restart" if self.settings.kills else "backup",
            len(call) - 1,
            format_duration(round(further.start - call[0].start, 3)),
            ", meant for another worker" * further.is_remote,
        )
        return further

    def end(self, ended: CallTry, status: Outcome, now: float) -> None:
        """Note that a try is over, whether or not its call still waits for it."""
        with self.lock:
            ended.end, ended.status = now, status
            self._unfitted += 1
            if status == "success":
                self._completions += 1
                if now - ended.start <= self._delay.first:
                    self._detector(ended.is_remote).note_prompt(ended.start)
            if ended in self._losers:
                _count_loser(self._counts, *self._losers.pop(ended), now)

    def settle(self, call: Call, winner: CallTry | None, now: float) -> None:
        """Note that a call has returned the result of `winner`, or has raised."""
        with self.lock:
            self.open_calls -= 1
            # Backups are left out: how long one is watched depends on its first try.
            for number, each in enumerate(call if self.settings.kills else call[:1], start=1):
                status = "killed" if each.status == "running" else each.status
                self.rows.append(TryRow(number, each.runtime(now), status))
            if len(call) > 1:
                self._judge(call, winner, now)

    def learn(self, rows: list[TryRow], elsewhere: CallCounts) -> None:
        """Take in the other workers' new tries, and their totals."""
        with self.lock:
            before, self._others = self._others, elsewhere
            backups, wins = elsewhere.further - before.further, elsewhere.wins - before.wins
            self._credit.note(backups=backups, wins=wins)
            self.budget.spent_elsewhere = elsewhere.further
            for row in rows:
                is_complete = row.status == "success"
                self._window.append(
                    CallTry(0.0, row.runtime, "success" if is_complete else "killed")
                )
                self._completions += is_complete
            self._unfitted += len(rows)

    def record(self, now: float) -> FunctionRecord:
        with self.lock:
            counts = replace(self._counts)
            for returned, is_first in self._losers.values():
                _count_loser(counts, returned, is_first, now)
            delay = self._current(now).first if self.has_learned and self.budget.share else None
            return FunctionRecord(self.settings.name, delay, counts, [*self.rows])

    def _is_dear_to_kill(self, age: float) -> bool:
        """A probe that kills loses work, so it comes early, or once a try is unlike any other."""
        longest = max(self._delay.longest, PROBE_GROWTH * self._longest_vain_kill)
        return 2 * self._delay.first < age < PROBE_GROWTH * longest

    def _judge(self, call: Call, winner: CallTry | None, now: float) -> None:
        first, counts = call[0], self._counts
        has_won = winner is not None and winner is not first and self._is_clear(call, winner, now)
        for each in call:
            counts.moved += each.is_remote
            if each is not winner:
                counts.extra_time += each.runtime(now)
                if each.status == "running":
                    self._losers[each] = (now, winner is not None and each is first)
        if winner and has_won:
            counts.wins += 1
            self._longest_vain_kill = 0.0
            self._credit.note(wins=1)
            if winner.runtime(now) <= self._delay.first:
                self._credit.note_prompt_win(winner.after)
        if winner and first.status == "killed":
            seen = first.runtime(now)
            alone = UNSEEN_TAIL * seen if has_won else max(seen, winner.runtime(now))
            counts.time_saved += first.start + alone - now

    def _is_clear(self, call: Call, winner: CallTry, now: float) -> bool:
        """A further try that is only a little quicker than a late one is the same slow work."""
        longest = max(each.runtime(now) for each in call if each is not winner)
        prompt = min(longest, PROMPT_WITHIN * self._delay.first)
        return winner.runtime(now) < max(prompt, longest / UNSEEN_TAIL)

    def _detector(self, is_remote: bool) -> OutageDetector:
        return self._elsewhere if is_remote else self._here

    def _current(self, now: float) -> Delay:
        """The delay, fitted again whenever a quarter of its evidence is new."""
        if self._unfitted > min(self._completions, WINDOW) / 4:
            self._unfitted = 0
            censored = np.array([each.status != "success" for each in self._window])
            if not censored.all():
                runtime = np.array([each.runtime(now) for each in self._window])
                *_, budget, kills = self.settings
                self._delay = delays.fit(runtime, censored, budget, kills=kills)
        return self._delay


def _count_loser(counts: CallCounts, returned: float, is_first: bool, now: float) -> None:
    """Without its backup, a call would have lasted as long as its first try."""
    counts.extra_time += now - returned
    counts.time_saved += (now - returned) * is_first
