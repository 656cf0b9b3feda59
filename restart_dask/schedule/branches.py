"""Choices that are made anew each night, and the jobs that they skip."""

from typing import NamedTuple

import numpy as np

from restart_dask.model.batch import Batch
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.instances import Instances
from restart_dask.model.job import ROUNDING, Branch


class Branches(NamedTuple):
    """Each night draws one uniform number for each choice, and that picks the side."""

    choices: tuple[str, ...]
    choice: Indices
    """For each node, a place in `choices`, or -1."""
    low: Floats
    """A node runs if its choice's number is at least this, and below `high`."""
    high: Floats
    skipped: Flags
    """On the typical night, which takes the likeliest side."""

    @classmethod
    def of(cls, batch: Batch, instances: Instances, taken: Flags, missed: Flags) -> "Branches":
        """Tonight's events show that the nodes `taken` run, and that those `missed` do not."""
        choice = np.full(len(taken), -1, np.int32)
        low, high, skipped = np.zeros(len(taken)), np.ones(len(taken)), np.zeros_like(taken)
        choices: dict[str, dict[Branch, list[int]]] = {}
        for index, job in enumerate(batch.jobs.values()):
            if job.branch:
                nodes = choices.setdefault(job.branch.of, {}).setdefault(job.branch, [])
                nodes += instances.by_job.of(index).tolist()
        for place, sides in enumerate(choices.values()):
            chances = _chances(sides, taken, missed)
            bounds = np.append(0, np.cumsum(chances))
            for at, nodes in enumerate(sides.values()):
                is_sure = taken[nodes].any()
                choice[nodes], skipped[nodes] = place, not is_sure and at != chances.argmax()
                low[nodes], high[nodes] = (0, 1) if is_sure else bounds[at : at + 2]
        names = list(choices)
        for index, (name, job) in enumerate(batch.jobs.items()):
            if job.copy_chances and not job.branch:
                copies = instances.by_job.of(index).reshape(-1, job.copies)
                chances = np.append(np.ones(job.copies - len(job.copy_chances)), job.copy_chances)
                # Once a run has begun, it has the copies that it does not show as skipped.
                is_known = (taken | missed)[copies].any(axis=1, keepdims=True)
                high[copies] = np.where(is_known, ~missed[copies] | (chances == 1), chances)
                choice[copies], skipped[copies] = len(names), high[copies] < 0.5
                names.append(f"copies of {name}")
        return cls(tuple(names), choice, low, high, skipped)

    @classmethod
    def as_recorded(cls, batch: Batch, instances: Instances, ran: Flags) -> "Branches":
        """Of a past night, on which a branch, repeat or copy without a try did not take place."""
        some_ran = np.isin(instances.job, instances.job[ran])
        skipped = cls.of(batch, instances, ran, ~ran).skipped | (some_ran & ~ran)
        no_choice = np.full(len(ran), -1, np.int32)
        return cls((), no_choice, np.zeros(len(ran)), np.where(skipped, 0.0, 1.0), skipped)

    @property
    def chance(self) -> Floats:
        """That each node runs."""
        return self.high - self.low

    @property
    def vary(self) -> bool:
        return bool(((self.chance > 0) & (self.chance < 1)).any())


def _chances(sides: dict[Branch, list[int]], taken: Flags, missed: Flags) -> Floats:
    """Of each side and then of none, given tonight's events."""
    written = [side.chance for side in sides]
    chances = np.array([*written, rest if (rest := 1 - sum(written)) > ROUNDING else 0])
    chances[:-1] *= [not missed[nodes].any() for nodes in sides.values()]
    if any(taken[nodes].any() for nodes in sides.values()) or not chances.any():
        chances[:-1], chances[-1] = 0, 1
    return np.asarray(chances / chances.sum())


def skip(is_root: Flags, skipped: Flags, release: Floats, lag: Floats, runtime: Floats) -> None:
    """Change the times, ``[node]`` or ``[node, night]``, so that skipped jobs take none."""
    at_once = np.where(is_root, 0.0, -np.inf)
    np.copyto(release.T, at_once, where=skipped.T)
    lag[skipped] = runtime[skipped] = 0
