"""Profiling: its speed from the CSV, and the changes that it finds."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import SHARED, command, table, target, timed
from benchmarks.series import STATIONARY, change_points
from restart_dask.api.example import example
from restart_dask.formats import history_table
from restart_dask.formats.source import ReadContext

SERIES = 1000
PLANTED = {"quality_control_1": [144], "quality_control_2": [97], "quality_control_5": []}


def main():
    speed()
    false_changes()
    found_changes()


def speed():
    seconds = {}

    def row(regions):
        with tempfile.TemporaryDirectory() as folder:
            example(Path(folder), regions=regions, seed=7)
            batch, history = Path(folder, "bank.yaml"), Path(folder, "history.csv")
            if regions == 1:
                command("profile", batch, "--history", history)  # Compiles.
            done = command("profile", batch, "--history", history, "--json")
            explained = command("explain", batch, "--history", history, "--json")
            assert (done.status, explained.status) == (0, 0)
            read = timed(
                lambda: history_table.read(history, ReadContext()), repeats=1, warm_up=regions == 1
            )
        jobs = len(json.loads(done.stdout)["jobs"])
        seconds[jobs] = done.seconds
        return (
            jobs,
            len(read.value.history),
            read.seconds,
            done.seconds,
            done.megabytes,
            explained.seconds,
        )

    headers = ("Jobs", "Tries", "Reading, s", "`profile`, s", "Peak MB", "`explain`, s")
    table("Whole commands on 365 nights, from the CSV", headers, map(row, (1, 4, 38)))
    target("10,000 jobs by 365 nights in under 30 s", seconds[max(seconds)] < 30)
    target("270 jobs by 365 nights in under 2 s", seconds[270] < 2)


def false_changes():
    rng, lengths = np.random.default_rng(7), (30, 100, 365)
    shares = {
        name: [_changes(draw(rng, (SERIES, nights))).any(axis=1).mean() for nights in lengths]
        for name, draw in STATIONARY.items()
    }
    table(
        f"Stationary series that get a change point, of {SERIES:,}",
        ("Run times", *(f"{nights} nights" for nights in lengths)),
        ((name, *(f"{share:.1%}" for share in own)) for name, own in shares.items()),
    )
    target("under 5% of each kind get a change point", max(map(max, shares.values())) < 0.05)


def found_changes():
    rng, lengths = np.random.default_rng(7), (30, 100, 365)

    def found(size, nights):
        at = int(0.6 * nights)
        steps = rng.normal(size=(SERIES, nights)) + size * (np.arange(nights) >= at)
        changes = _changes(600 * np.exp(0.1 * steps))
        return (
            f"{np.mean(changes[:, at - 5 : at + 6].any(axis=1) & (changes.sum(axis=1) == 1)):.0%}"
        )

    table(
        "Planted shifts that are found within five nights, and alone",
        ("Standard deviations", *(f"{nights} nights" for nights in lengths)),
        ((size, *(found(size, nights) for nights in lengths)) for size in (1, 2, 4)),
    )
    if SHARED.is_dir():
        public_series()


def public_series():
    series = json.loads((SHARED / "data/change_points/series.json").read_text())
    found = {}
    for name, each in series.items():
        values = np.array(each["values"])
        standard = (values - values.mean()) / values.std()
        found[name] = np.flatnonzero(_changes(1000 + 100 * standard[None])).tolist()
    table("The Turing Change Point Dataset", ("Series", "Found at"), found.items())
    target(
        "the planted changes are found, and no others",
        all(
            len(found[n]) == len(at) and np.allclose(found[n], at, atol=2)
            for n, at in PLANTED.items()
        ),
    )


def _changes(runtimes):
    changed = np.zeros(runtimes.shape, bool)
    for own, nights in zip(changed, change_points(runtimes), strict=True):
        own[nights] = True
    return changed


if __name__ == "__main__":
    main()
