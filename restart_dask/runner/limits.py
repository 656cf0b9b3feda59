"""The restart policy that each job instance has tonight."""

from collections.abc import Mapping
from typing import NamedTuple

from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.job import Sla
from restart_dask.model.notes import Note
from restart_dask.restarting.policy import Policy
from restart_dask.runner.refusals import may_be_killed


class TonightsLimits(NamedTuple):
    by_job: Mapping[str, Policy]
    by_instance: Mapping[tuple[str, int], Policy]
    """Learned policies, without the kills that would lower an SLA's chance."""
    notes: tuple[Note, ...]

    @classmethod
    def of(cls, day: BatchDay) -> "TonightsLimits":
        batch = day.scheduled
        if not any(job.restart_after for job in batch.jobs.values()):
            return cls({}, {}, ())
        from restart_dask.runtimes.medians import Medians
        from restart_dask.runtimes.restart_advice import tonights_policies

        policies = tonights_policies(day, Medians.of(day, strict=False))
        notes = _notes(batch, policies)
        is_learned = any(batch.jobs[name].restart_after == "auto" for name in policies)
        try:
            return cls(policies, _spared(day) if is_learned and written_slas(batch) else {}, notes)
        except InputError as error:
            text = f"automatic limits ignore SLAs, for want of a forecast: {error.cause}"
            return cls(policies, {}, (*notes, Note("assumed", text, tonight=True)))

    def policy(self, job: str, instance: int) -> Policy:
        return self.by_instance.get((job, instance), self.by_job.get(job, Policy()))


def written_slas(batch: Batch) -> list[Sla]:
    of_jobs = [job.sla for job in batch.jobs.values()]
    return [*filter(None, of_jobs + [process.sla for process in batch.processes.values()])]


def _spared(day: BatchDay) -> dict[tuple[str, int], Policy]:
    from restart_dask.simulate.simulation import Simulation

    simulation = Simulation.of(day)
    instances = simulation.problem.instances
    return {
        (instances.graph.names[node], int(instances.number[node])): policy
        for node, policy in simulation.policies.items()
        if policy.spared
    }


def _notes(batch: Batch, policies: Mapping[str, Policy]) -> tuple[Note, ...]:
    limited = {name: job for name, job in batch.jobs.items() if job.restart_after}
    unkillable = tuple(name for name, job in limited.items() if not may_be_killed(job))
    unlearned = tuple(
        name for name, job in limited.items() if may_be_killed(job) and name not in policies
    )
    ignored = f"`restart_after` of {some_of(unkillable)}: only a restartable job is ever killed"
    unlimited = f"no restarts for {some_of(unlearned)}: earlier nights show no gain from any"
    notes = Note("skipped", ignored, jobs=unkillable), Note("assumed", unlimited, jobs=unlearned)
    return tuple(note for note in notes if note.jobs)
