"""The runner's promises, judged on the jobs' own evidence."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.faults.witness import Entry

PROMISES = {
    "once": "A success never runs again, and no job has two live tries",
    "spared": "A job that is not restartable is neither killed nor started again",
    "clean": "A restartable try leaves no process behind",
    "kept": "Nothing recorded is lost",
    "obeyed": "A hold or a skip is obeyed, and no operator or dashboard costs another job a try",
    "finish": "The run ends with the right outcome, and never with a traceback",
}


class Breach(NamedTuple):
    promise: str
    evidence: str


class Recorded(NamedTuple):
    """A try that the journal was seen to hold as over."""

    job: str
    number: int
    status: str


class Marked(NamedTuple):
    """An operator's action that the run accepted."""

    job: str
    action: str
    time: float


@dataclass(frozen=True)
class Evidence:
    jobs: Mapping[str, Mapping[str, Any]]
    trace: Sequence[Entry]
    recorded: Mapping[Recorded, float]
    """With when each was first seen."""
    answer: Mapping[str, Mapping[str, Any]]
    """The jobs, as the last session reported them."""
    crashed: frozenset[str]
    """Machines that lost power, which no job can outlive."""
    marks: Sequence[Marked]
    is_harmless: bool
    """Whether no fault struck a process or the network."""

    def times(self, action: str, job: str) -> list[float]:
        return [mark.time for mark in self.marks if (mark.action, mark.job) == (action, job)]

    def entries(self, event: str, job: str) -> list[Entry]:
        return [entry for entry in self.trace if (entry.event, entry.job) == (event, job)]


def breaches(evidence: Evidence) -> list[Breach]:
    checks = (_once, _spared, _kept, _obeyed, _finish)
    return [breach for check in checks for breach in check(evidence)]


def _once(evidence: Evidence) -> Iterator[Breach]:
    for entry in evidence.trace:
        if entry.event == "overlap":
            yield Breach("once", f"{entry.job} began while an earlier try had processes")
    for (job, _, status), seen in evidence.recorded.items():
        if status == "success" and any(e.time > seen for e in evidence.entries("begin", job)):
            yield Breach("once", f"{job} began after its success was recorded")
    for job, setting in evidence.jobs.items():
        for begin in evidence.entries("begin", job):
            for earlier in setting.get("after", []):
                if evidence.times("start", job) or evidence.times("skip", earlier):
                    continue
                last = [entry for entry in evidence.trace if entry.job == earlier][-1:]
                if not last or last[0].event != "end" or last[0].time > begin.time:
                    yield Breach("once", f"{job} began before {earlier} had ended for good")


def _spared(evidence: Evidence) -> Iterator[Breach]:
    for job in (job for job, setting in evidence.jobs.items() if not setting["restartable"]):
        begins = evidence.entries("begin", job)
        if len(begins) > 1 + len(evidence.times("rerun", job)):
            yield Breach("spared", f"{job} began {len(begins)} times")
        if (
            begins
            and begins[0].machine not in evidence.crashed
            and not evidence.entries("end", job)
            and not evidence.times("kill", job)
        ):
            yield Breach("spared", f"{job} was killed")


def _kept(evidence: Evidence) -> Iterator[Breach]:
    attempts = {
        Recorded(job, attempt["number"], attempt["status"]): attempt["output"]
        for job, outcome in evidence.answer.items()
        for attempt in outcome["attempts"]
    }
    # A run that gave no answer is a breach of its own.
    for lost in evidence.recorded.keys() - attempts.keys() if evidence.answer else ():
        yield Breach("kept", f"{lost} is no longer in the journal")
    for attempt, output in attempts.items():
        if attempt.status == "success" and not Path(output).read_text().endswith("all done\n"):
            yield Breach("kept", f"the output of {attempt} is incomplete")


def _obeyed(evidence: Evidence) -> Iterator[Breach]:
    for job, action, time in evidence.marks:
        begins = [entry.time for entry in evidence.entries("begin", job)]
        until = min(evidence.times("release", job), default=math.inf)
        if action in ("hold", "skip") and any(time < begin < until for begin in begins):
            yield Breach("obeyed", f"{job} began in spite of its {action}")
        if action == "rerun" and not evidence.times("kill", job) and not evidence.crashed:
            yield Breach("obeyed", f"the rerun of {job}, which had not failed, was accepted")
    for job, outcome in evidence.answer.items() if evidence.is_harmless else ():
        statuses = {attempt["status"] for attempt in outcome["attempts"]}
        if statuses & {"stopped", "lost"} or (
            "aborted" in statuses and not evidence.times("kill", job)
        ):
            yield Breach("obeyed", f"{job} lost a try, though nothing had failed")


def _finish(evidence: Evidence) -> Iterator[Breach]:
    statuses = Counter(outcome["status"] for outcome in evidence.answer.values())
    for job, setting in evidence.jobs.items():
        status = evidence.answer.get(job, {}).get("status")
        is_right = {
            "success": bool(evidence.entries("end", job)),
            "unknown": bool(evidence.crashed) and not setting["restartable"],
            "skipped": bool(statuses["unknown"] or evidence.times("skip", job))
            and not evidence.entries("begin", job),
        }
        if not is_right.get(status, False):
            yield Breach("finish", f"{job} ended as {status}")
