"""What more work or other CPUs do to a run time, and what is assumed where history cannot tell."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Floats
from restart_dask.model.job import Job
from restart_dask.model.notes import Note
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.responses import LARGEST_ERROR
from restart_dask.runtimes.waits import versions

PROPORTIONAL = "run time is taken to be proportional to workload"
MORE_CPUS = "run time is taken to fall with the square root of the CPUs: 4 times as many halve it"
FEWER_CPUS = "run time is taken to grow in proportion as CPUs are taken away"
UNKNOWN_CPUS = "CPUs are taken to have no effect until `cpus` says how many there are now"


class Effect(NamedTuple):
    """A multiplier on a run time, and the assumption behind it, if it rests on one."""

    factor: float
    note: Note | None = None


@dataclass(frozen=True, eq=False)
class Effects:
    """The effects of `workload`, `cpus` and `scale` on the jobs of one night."""

    day: BatchDay
    model: RuntimeModel

    def tonight(self) -> tuple[Floats, list[Note]]:
        """Each job's multiplier, in the order of the file, and what had to be assumed."""
        batch, factors = self.day.scheduled, []
        assumed: dict[str | None, list[str]] = {}
        cpus_may_differ = self._cpus_may_differ()
        for name, job in batch.jobs.items():
            factor = job.scale
            if job.workload != 1 and not job.external:
                by_workload, assumption = self._by_workload(name, job.workload)
                assumed.setdefault(assumption, []).append(name)
                factor *= by_workload
            if cpus_may_differ and not job.external and (cpus := self._cpus_tonight(name)):
                by_cpus, assumption = self._by_cpus(name, cpus)
                assumed.setdefault(assumption, []).append(name)
                factor *= by_cpus
            factors.append(factor)
        return np.array(factors), [_note(text, jobs) for text, jobs in assumed.items() if text]

    def of_cpus(self, name: str, own: float | None, of_host: float | None) -> Effect:
        """The further multiplier if a job, its host or both had other CPUs than tonight's."""
        present, cpus = self._cpus_tonight(name), self._cpus_tonight(name, own, of_host)
        if cpus is None or cpus == present:
            return Effect(1.0)
        factor, assumption = self._by_cpus(name, cpus)
        factor /= self._by_cpus(name, present)[0] if present else 1
        return Effect(factor, _note(assumption, [name]) if assumption else None)

    def _cpus_may_differ(self) -> bool:
        """From those behind the known run times: by history, by a scenario or by a later file."""
        files = sum(bool(layer.jobs or layer.hosts) for layer in self.day.layers)
        return bool(self.day.usual or files > 1 or (self.model.cpus.usual > 0).any())

    def _cpus_tonight(
        self, name: str, own: float | None = None, of_host: float | None = None
    ) -> float | None:
        """A job's own outrank its host's, unless a later file or a scenario has lowered those."""
        job = self.day.batch.jobs[name]
        host = self.day.batch.hosts.get(job.host or "")
        own, of_host = own or job.cpus, of_host or (host.cpus if host else None)
        if host and own and of_host and of_host < own:
            usual = (self.day.usual or self.day.batch).hosts.get(job.host or "", host)
            earlier = [usual.cpus, *self._versions[1].get(job.host or "", ())]
            return of_host if of_host < max(filter(None, earlier), default=0) else own
        return own or (of_host and self._share_of_host(name, of_host))

    def _share_of_host(self, name: str, of_host: float) -> float:
        """All of its host's CPUs, unless history shows that the job only ever gets a part."""
        row, recorded = self.model.row.get(name), self.model.cpus
        if row is None or not recorded.usual[row] > 0:
            return of_host
        written = self._written_cpus(name, of_host) or of_host
        has_all = recorded.most[row] >= written
        return of_host if has_all else float(recorded.usual[row]) * (of_host / written)

    def _by_workload(self, name: str, workload: float) -> tuple[float, str | None]:
        row, response = self.model.row.get(name), self.model.workload
        if row is not None and response.error[row] < LARGEST_ERROR:
            return workload ** float(response.exponent[row]), None
        return workload, PROPORTIONAL

    def _by_cpus(self, name: str, cpus: float) -> tuple[float, str | None]:
        """The assumptions err on the slow side in both directions."""
        row, recorded, usual = (
            self.model.row.get(name),
            self.model.cpus,
            self._written_cpus(name, cpus),
        )
        if row is not None and recorded.usual[row] > 0:
            usual = float(recorded.usual[row])
            if recorded.response.error[row] < LARGEST_ERROR:
                return recorded.factor(row, cpus), None
        if usual is None or cpus == usual:
            return 1.0, None if usual else UNKNOWN_CPUS
        return (usual / cpus, FEWER_CPUS) if cpus < usual else ((usual / cpus) ** 0.5, MORE_CPUS)

    def _written_cpus(self, name: str, cpus: float) -> float | None:
        """The CPUs behind a job's written run time: the first that the files give it."""
        batch = self.day.usual or self.day.batch
        if name not in batch.jobs:
            return cpus
        of_jobs, of_hosts = self._versions
        own, hosts = of_jobs.get(name, [None]), of_hosts.get(batch.jobs[name].host or "", [None])
        if own[0] or not hosts[0]:
            return next(filter(None, [*own, *hosts]), _cpus_of(batch.jobs[name], batch))
        return hosts[0]

    @cached_property
    def _versions(self) -> list[dict[str, list[float | None]]]:
        layers = self.day.layers
        return [
            versions((layer.jobs for layer in layers), "cpus"),
            versions((layer.hosts for layer in layers), "cpus"),
        ]


def _cpus_of(job: Job, batch: Batch) -> float | None:
    host = batch.hosts.get(job.host or "")
    return job.cpus or (host.cpus if host else None)


def _note(assumption: str, jobs: list[str]) -> Note:
    text = f"history cannot tell for {some_of(jobs, 3)}, so {assumption}"
    return Note("assumed", text, jobs=tuple(jobs))
