"""The time of one look at 10,000 jobs, and the memory of a watch over 30 nights."""

import datetime as dt
import gc
from dataclasses import replace

import psutil

from benchmarks.measure import target, timed
from restart_dask.examples.bank import bank_batch
from restart_dask.examples.past_nights import LAST_NIGHT, past_nights
from restart_dask.history.clean import clean
from restart_dask.model.batch_day import BatchDay
from restart_dask.watching.assessment import NightWatch
from restart_dask.watching.outbox import Outbox
from restart_dask.watching.watcher import Snapshot, Watcher

HOUR = 3600.0


def bank(regions, nights):
    batch = bank_batch(regions=regions, seed=3)
    return BatchDay(batch, LAST_NIGHT, clean(past_nights(batch, nights=nights, seed=3), batch)[0])


def main():
    day = bank(37, 90)
    watch = NightWatch(day, 0.95, 60)
    seconds = timed(lambda: watch.look(replace(day, as_of=4 * HOUR))).seconds
    target(f"a look at {len(day.batch.jobs):,} jobs under 2 s ({seconds:.2f} s)", seconds < 2)

    day = replace(bank(1, 120), date=LAST_NIGHT - dt.timedelta(29))
    now, megabytes, alerts = [0.0], [], 0
    settings = {"confidence": 0.95, "every": 60, "stale_after": 600, "clock": lambda: now[0]}
    watcher = Watcher(lambda _: Snapshot(day), Outbox({}), **settings)
    for night in range(30):
        for hour in range(0, 12, 2):
            now[0] = day.clock.opening + (24 * night + hour + 1.1) * HOUR
            alerts += len(watcher.look())
        gc.collect()
        megabytes.append(psutil.Process().memory_info().rss / 2**20)
    early, late = max(megabytes[:10]), max(megabytes[20:])
    claim = f"flat memory over 30 nights ({early:.0f} MB, then {late:.0f} MB; {alerts} alerts)"
    target(claim, late < 1.05 * early)
