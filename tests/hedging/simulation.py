"""A stage of sleeping tasks on a simulated clock, which drives the real learner."""

import heapq
import itertools
import random

from restart_dask.hedging.learner import HedgeSettings, Learner


class Stage:
    """`draw(rng, key, now)` is a try's time. Losers "run on", or are "cancelled" or "killed"."""

    def __init__(self, draw, tasks, threads=32, budget=0.1, losers="run on", seed=0):
        self._draw, self._losers, self._seed = draw, losers, seed
        self._learner = Learner(HedgeSettings("", "task", budget, kills=losers == "killed"))
        self._events, self._order, self._keys = [], itertools.count(), iter(range(tasks))
        self._calls, self.latencies, self.backups_at = {}, [], []
        for thread in range(threads):
            self._begin(thread * 1e-6)
        while self._calls:
            now, _, key, ended = heapq.heappop(self._events)
            if ended and ended.status == "running":
                self._end(key, ended, now)
            elif not ended and key in self._calls:
                self._wake(key, now)
        self.seconds, self.extra = now, len(self.backups_at) / tasks

    def _begin(self, now):
        if (key := next(self._keys, None)) is not None:
            self._calls[key] = self._learner.begin(now)
            self._launch(key, now)
            self._sleep(key, now)

    def _launch(self, key, now):
        call = self._calls[key]
        seconds = self._draw(random.Random(f"{self._seed} {key} {len(call)}"), key, now)
        heapq.heappush(self._events, (now + seconds, next(self._order), key, call[-1]))

    def _sleep(self, key, now):
        until = now + self._learner.pause(self._calls[key], now) + 1e-9
        heapq.heappush(self._events, (until, next(self._order), key, None))

    def _wake(self, key, now):
        learner, call = self._learner, self._calls[key]
        if learner.is_due(call, now) and learner.another(call, now):
            if self._losers == "killed":
                learner.end(call[-2], "killed", now)
            self.backups_at.append(now)
            self._launch(key, now)
        self._sleep(key, now)

    def _end(self, key, ended, now):
        self._learner.end(ended, "success", now)
        if call := self._calls.pop(key, None):
            for loser in call:
                if loser.status == "running" and self._losers == "cancelled":
                    self._learner.end(loser, "killed", now)
            self._learner.settle(call, ended, now)
            self.latencies.append(now - call[0].start)
            self._begin(now)
