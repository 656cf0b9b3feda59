"""Jacobi iteration: each inner cell of a grid becomes the mean of its four neighbours, repeatedly.

The grid is split once into bands of rows, which stay on the workers. A round trip through the
scheduler costs more than a sweep, so bands swap several rows at once, and can then make as many
sweeps alone: a stale edge spoils only one more row with each sweep.

Run it as `python pipelines/fork_join/jacobi.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.parallel import Tree, fork_join

Grid = NDArray[np.float64]


class Band(NamedTuple):
    top: int
    rows: Grid

    @property
    def bottom(self) -> int:
        return self.top + len(self.rows)


class Report(NamedTuple):
    change: float
    """The most that a cell changed in the last sweep."""
    above: dict[int, Grid]
    """The rows just above each cut between bands, by the cut's row."""
    below: dict[int, Grid]


def jacobi(
    grid: Grid, *, steps: int, sweeps: int = 16, tolerance: float = 0, threshold: int = 512
) -> Grid:
    """Up to `steps` steps of `sweeps` sweeps, in bands of at most `threshold` rows."""
    if threshold < 2 * sweeps:
        raise ValueError("a band must have as many rows as it makes sweeps in a step")
    tree = Tree(Band(0, grid), size=lambda band: len(band.rows), threshold=threshold, split=halves)
    report = tree.step(introduce, sweeps, combine=gathered)
    for _ in range(steps):
        report = tree.step(relax, (report, sweeps), combine=gathered)
        if report.change <= tolerance:
            break
    return np.vstack([band.rows for band in tree.leaves()])


def halves(band: Band) -> list[Band]:
    upper, lower = np.array_split(band.rows, 2)
    return [Band(band.top, upper), Band(band.top + len(upper), lower)]


def introduce(band: Band, sweeps: int, change: float = np.inf) -> tuple[Band, Report]:
    return band, Report(change, {band.bottom: band.rows[-sweeps:]}, {band.top: band.rows[:sweeps]})


def relax(band: Band, message: tuple[Report, int]) -> tuple[Band, Report]:
    edges, sweeps = message
    above = edges.above.get(band.top, band.rows[:0])
    new = np.vstack([above, band.rows, edges.below.get(band.bottom, band.rows[:0])])
    old = new.copy()
    for _ in range(sweeps):
        old, new = new, old
        sweep(old, new)
    own = slice(len(above), len(above) + len(band.rows))
    return introduce(Band(band.top, new[own]), sweeps, float(np.abs(new[own] - old[own]).max()))


def sweep(old: Grid, new: Grid) -> None:
    inner = new[1:-1, 1:-1]
    np.add(old[:-2, 1:-1], old[2:, 1:-1], out=inner)
    inner += old[1:-1, :-2]
    inner += old[1:-1, 2:]
    inner *= 0.25


def gathered(reports: list[Report]) -> Report:
    return Report(
        max(report.change for report in reports),
        {cut: rows for report in reports for cut, rows in report.above.items()},
        {cut: rows for report in reports for cut, rows in report.below.items()},
    )


if __name__ == "__main__":
    plate = np.zeros((1024, 1024))
    plate[0] = 100
    with fork_join() as cluster:
        print(f"Dashboard: {cluster.dashboard}")
        plate = jacobi(plate, steps=10)
    print(f"Ten rows from the hot edge, the plate has reached {plate[10, 512]:.1f} degrees.")
