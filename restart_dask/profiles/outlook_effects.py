"""What more work or other CPUs do to a run time, and what is assumed where history cannot tell."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from restart_dask.model.batch import Batch
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Floats, Indices
from restart_dask.model.job import Job
from restart_dask.model.night import Night
from restart_dask.model.notes import Note
from restart_dask.profiles.outlook_record import versions

if TYPE_CHECKING:
    from restart_dask.profiles.profiles import Profiles, Response

PROPORTIONAL = "run time is taken to be proportional to workload"
MORE_CPUS = "run time is taken to fall with the square root of the CPUs: 4 times as many halve it"
FEWER_CPUS = "run time is taken to grow in proportion as CPUs are taken away"
FROM_ONE_CPU = f"no `cpus` says how many there are now, so 1 is assumed, and {MORE_CPUS}"


class Effect(NamedTuple):
    """A multiplier on a run time, and the assumption behind it, if it rests on one."""

    factor: float
    note: Note | None = None


@dataclass(frozen=True, eq=False)
class Effects:
    """The effects of `workload`, `cpus` and `scale` on the jobs of one night."""

    night: Night
    profiles: "Profiles | None"
    row: Indices
    """Where `profiles` has each scheduled job, or -1."""

    def tonight(self) -> tuple[Floats, list[Note]]:
        """Each job's multiplier, in the order of the file, and what had to be assumed."""
        batch, factors = self.night.scheduled, []
        assumed: dict[str | None, list[str]] = {}
        for name, job in batch.jobs.items():
            factor = job.scale
            if job.workload != 1 and not job.external:
                by_workload, assumption = self._by_workload(name, job.workload)
                assumed.setdefault(assumption, []).append(name)
                factor *= by_workload
            if (job.cpus or job.host) and (cpus := _cpus_of(job, batch)) and not job.external:
                by_cpus, assumption = self._by_cpus(name, cpus)
                assumed.setdefault(assumption, []).append(name)
                factor *= by_cpus
            factors.append(factor)
        return np.array(factors), [_note(text, jobs) for text, jobs in assumed.items() if text]

    def of_cpus(self, name: str, cpus: float) -> Effect:
        """The further multiplier if a job had this many CPUs in place of tonight's."""
        present = _cpus_of(self.night.batch.jobs[name], self.night.batch)
        factor, assumption = self._by_cpus(name, cpus)
        factor /= self._by_cpus(name, present)[0] if present else 1
        return Effect(factor, _note(assumption, [name]) if assumption else None)

    def _by_workload(self, name: str, workload: float) -> tuple[float, str | None]:
        learned = self._exponent(name, self.profiles and self.profiles.workload_response)
        return (workload, PROPORTIONAL) if learned is None else (workload**learned, None)

    def _by_cpus(self, name: str, cpus: float) -> tuple[float, str | None]:
        """The assumptions err on the slow side in both directions."""
        usual = self._usual_cpus(name, cpus)
        ratio = cpus / (usual or 1)
        learned = self._exponent(name, self.profiles and self.profiles.cpus_response)
        if learned is not None or ratio == 1:
            return ratio ** (learned or 0), None
        if ratio < 1:
            return 1 / ratio, FEWER_CPUS
        return ratio**-0.5, MORE_CPUS if usual else FROM_ONE_CPU

    def _exponent(self, name: str, response: "Response | None") -> float | None:
        row = self._row_of[name]
        return (
            float(response.exponent[row]) if response and row >= 0 and response.known[row] else None
        )

    def _usual_cpus(self, name: str, cpus: float) -> float | None:
        """The CPUs behind a job's known run time: as recorded, or else as first written."""
        row = self._row_of[name]
        if self.profiles and row >= 0 and self.profiles.usual_cpus[row] > 0:
            return float(self.profiles.usual_cpus[row])
        batch = self.night.usual or self.night.batch
        if name not in batch.jobs:
            return cpus
        job, (of_jobs, of_hosts) = batch.jobs[name], self._first_written
        host = batch.hosts.get(job.host or "")
        return _within(
            of_jobs.get(name, job.cpus), of_hosts.get(job.host or "", host.cpus if host else None)
        )

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return dict(zip(self.night.scheduled.jobs, self.row.tolist(), strict=True))

    @cached_property
    def _first_written(self) -> list[dict[str, float]]:
        layers = self.night.layers
        return [
            {name: next(filter(None, values)) for name, values in found.items() if any(values)}
            for found in (
                versions((layer.jobs for layer in layers), "cpus"),
                versions((layer.hosts for layer in layers), "cpus"),
            )
        ]


def _cpus_of(job: Job, batch: Batch) -> float | None:
    host = batch.hosts.get(job.host or "")
    return _within(job.cpus, host.cpus if host else None)


def _within(own: float | None, of_host: float | None) -> float | None:
    return min(own, of_host) if own and of_host else own or of_host


def _note(assumption: str, jobs: list[str]) -> Note:
    text = f"history cannot tell for {some_of(jobs, 3)}, so {assumption}"
    return Note("assumed", text, jobs=tuple(jobs))
