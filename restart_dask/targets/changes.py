"""The changes that every target's writer is given, and the steps that the writers share."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from restart_dask.model.job import Job
from restart_dask.model.units import format_duration
from restart_dask.restarting.answer import Advice
from restart_dask.restarting.hedging import HedgeAdvice
from restart_dask.restarting.robust import MOST_LOSS
from restart_dask.restarting.timeouts import Timeout, best_timeout

_SIMPLE_COMMAND = re.compile(r"(?!(cd|\.|source|exec)\s|\S*=)[^;&|<>()`\n]+")
"""One program with its arguments, which a wrapper can simply be put before."""


@dataclass(kw_only=True)
class ChangeSet:
    """Changes to make, by the name of the job, host or group. A lone sample's name is empty."""

    jobs: Mapping[str, Job] = field(default_factory=dict)
    """The batch's jobs, if there is a batch."""
    restarts: Mapping[str, Advice] = field(default_factory=dict)
    hedges: Mapping[str, HedgeAdvice] = field(default_factory=dict)
    slots: Mapping[str, int] = field(default_factory=dict)
    queues: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each host, its jobs in the order in which they should get a slot."""
    starts: Mapping[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    """What there is to say of the changes. A writer adds to them, and to `timeouts`."""
    timeouts: dict[str, Timeout] = field(default_factory=dict)

    @classmethod
    def of(cls, each: Mapping[str, Advice | HedgeAdvice], jobs: Mapping[str, Job]) -> "ChangeSet":
        """The changes that some advice calls for."""
        restarts = {name: it for name, it in each.items() if isinstance(it, Advice) and it.policy}
        hedges = {n: it for n, it in each.items() if isinstance(it, HedgeAdvice) and it.hedge_after}
        remarks = []
        if not (restarts or hedges):
            reasons = {f"{it.why} {it.next_step}" for it in each.values()}
            ask = "Ask without --for to see why."
            if jobs and not any(job.restartable for job in jobs.values()):
                ask = "No job is `restartable`: mark those that are safe to kill, in an overlay."
            remarks = [f"There is nothing to set. {reasons.pop() if len(reasons) == 1 else ask}"]
        return cls(jobs=jobs, restarts=restarts, hedges=hedges, remarks=remarks)

    def say(self, name: str, remark: str) -> None:
        sentence = remark if remark.startswith("gRPC") else remark[0].upper() + remark[1:]
        self.remarks.append(f"{name}: {remark}" if name else sentence)

    def commented(self, *code: str) -> str:
        """A file with the remarks as ``#`` lines, which no name can break out of, and the code."""
        spelt = (
            "".join(c if c.isprintable() else repr(c)[1:-1] for c in it) for it in self.remarks
        )
        return "\n".join([*(f"# {line}" for line in spelt), *code, ""])

    def job(self, name: str) -> Job:
        return self.jobs.get(name, Job())

    def choose_timeouts(self, most_retries: int, latency: float = 0.0) -> dict[str, Timeout]:
        """For each job that restarts help, the best single timeout, if there is a safe one."""
        for name, advice in self.restarts.items():
            waits = {"retry_delay": self.job(name).retry_delay, "latency": latency}
            found = best_timeout(advice, most_retries=most_retries, **waits)
            if found is None:
                why = "no timeout for every try, the last included, is both safe and a gain"
                why += " without --fresh-tries" * (not advice.retries.trusted)
                self.say(name, f"{why}. Instead, use: {self.wrapped(name)}")
                continue
            self.timeouts[name] = found
            means = " to ".join(map(format_duration, (advice.baseline.mean, found.mean)))
            said = (
                f"if a new try is a fresh draw, the mean goes from {means}, "
                f"and {100 * found.runs_out:.2g}% of runs use up their retries and fail."
            )
            if not advice.retries.trusted:
                said += (
                    f" {advice.retries} If slow stays slow, "
                    f"{found.runs_out_if_slow_stays_slow:.1%} of runs FAIL that now end late. "
                    f"This leaves the last try unlimited instead: {self.wrapped(name)}"
                )
            self.say(name, said)
        return self.timeouts

    def wrapped_commands(self) -> dict[str, str]:
        """For each job that restarts help and whose command is known, that command in `exec`."""
        commands = {}
        for name in self.restarts:
            if self.job(name).command:
                commands[name] = self.wrapped(name)
            else:
                self.say(name, f"change the command by hand to: {self.wrapped(name)}")
        if self.restarts:
            self.say("", "under `exec` the last try has no limit, so no run uses up its retries.")
        if not all(advice.retries.trusted for advice in self.restarts.values()):
            risk = f"if slow stays slow, no mean rises by more than {MOST_LOSS:.0%}"
            self.say("", f"the gain assumes that a new try is a fresh draw; {risk}.")
        return commands

    def wrapped(self, name: str) -> str:
        """The job's command under `exec`, with the advised limits."""
        command = self.job(name).command or "COMMAND"
        if not _SIMPLE_COMMAND.fullmatch(command):
            command = f"sh -c {shlex.quote(command)}"
        limits = ",".join(map(format_duration, self.restarts[name].restart_after))
        return f"restart-dask exec --restart-after {limits} -- {command}"

    def by_hand(self, *, slots: bool = True, queues: bool = True, starts: bool = True) -> None:
        """Name the changes of these kinds as having no setting in the file."""
        missing = "this file has no setting for it"
        for host, count in self.slots.items() if slots else ():
            self.say(host, f"give it {count} slots; {missing}.")
        for host in self.queues if queues else ():
            self.say(host, f"start its most critical jobs first; {missing}, but `run` does it.")
        for job, start in self.starts.items() if starts else ():
            self.say(job, f"start it at {start}; {missing}.")
