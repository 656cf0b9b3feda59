"""One seeded night: a batch runs, two faults strike, and an operator resumes until it is done."""

import fcntl
import json
import random
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.faults import witness
from benchmarks.faults.promises import Breach, Evidence, Recorded, breaches
from benchmarks.faults.site import WORKERS, Site, site

KINDS = (
    *(f"{how} {whom}" for how in ("kill", "freeze", "partition") for whom in ("worker", "client")),
    "retire worker",
    "crash worker",
    "interrupt client",
    "restart scheduler",
    "freeze scheduler",
    "partition scheduler",
)
GONE_WITHIN = 10
"""Seconds that a restartable try may outlast its client or worker."""
MOST_SESSIONS = 4
"""After the last fault has healed."""


class Fault(NamedTuple):
    kind: str
    machine: str
    at: float
    """Seconds after the first job begins."""
    lasts: float


class Outcome(NamedTuple):
    seed: int
    faults: list[Fault]
    breaches: list[Breach]
    tries: int


def drawn_faults(rng: random.Random) -> list[Fault]:
    """They may overlap. Half outlast a lease, and half do not."""
    return [
        Fault(
            kind,
            rng.choice(WORKERS) if kind.endswith("worker") else kind.split()[1],
            round(rng.uniform(0, latest), 2),
            round(rng.uniform(*rng.choice([(0.2, 6), (GONE_WITHIN, 13)])), 2),
        )
        for kind, latest in zip(rng.sample(KINDS, 2), (3, 8), strict=True)
    ]


def play(seed: int, folder: Path) -> Outcome:
    rng = random.Random(seed)
    faults = drawn_faults(rng)
    with site(folder) as machines:
        night = Night(machines, witness.batch(rng))
        night.weather(faults)
        return Outcome(seed, night.struck, night.judged(), len(night.tries()))


class Night:
    def __init__(self, machines: Site, jobs: dict[str, dict[str, Any]]) -> None:
        self.struck: list[Fault] = []
        self._site, self._folder, self._jobs = machines, machines.folder, jobs
        self._breaches: list[Breach] = []
        self._recorded: dict[Recorded, float] = {}
        self._answer: dict[str, Any] = {}
        self._is_calm = False
        (self._folder / "batch.json").write_text(json.dumps({"version": 1, "jobs": jobs}))

    def weather(self, faults: list[Fault]) -> None:
        with ThreadPoolExecutor() as aside, (self._folder / "storm.lock").open("w") as storm:
            fcntl.flock(storm, fcntl.LOCK_EX)  # Some jobs last as long as this is held.
            try:
                operator = aside.submit(self._operate)
                deadline = time.time() + 60
                while not self.tries() and not operator.done() and time.time() < deadline:
                    time.sleep(0.05)
                list(aside.map(self._strike, faults))
            finally:
                self._is_calm = True
        operator.result()

    def tries(self) -> list[witness.Entry]:
        return [entry for entry in witness.trace(self._folder) if entry.event == "begin"]

    def judged(self) -> list[Breach]:
        self._expect_gone(self.tries(), "the run")
        crashed = frozenset(f.machine for f in self.struck if f.kind == "crash worker")
        trace = witness.trace(self._folder)
        evidence = Evidence(self._jobs, trace, self._recorded, self._answer, crashed)
        return self._breaches + breaches(evidence)

    def _operate(self) -> None:
        state, sessions_in_calm = self._folder / "state", 0
        while sessions_in_calm < MOST_SESSIONS:
            sessions_in_calm += self._is_calm
            resume = ["--resume"] if self.tries() else ["--again"]
            options = ["--state", state, "--patience", "5s", "--grace", "0.2s", "--json", *resume]
            status, stdout, stderr = self._site.command("run", "batch.json", *options)
            self._read_journal()
            if status is None or "Traceback" in stderr:
                self._breaches.append(Breach("finish", f"exit status {status}: {stderr[-400:]}"))
            with suppress(json.JSONDecodeError):
                self._answer = json.loads(stdout)["jobs"]
            if status in (0, None):
                return
            time.sleep(1)

    def _strike(self, fault: Fault) -> None:
        machines, machine = self._site, fault.machine
        time.sleep(fault.at)
        deadline = time.time() + 30
        while not machines.is_up(machine):
            if time.time() > deadline:
                return
            time.sleep(0.1)
        self._read_journal()
        self.struck.append(fault)
        how, victims = fault.kind.split()[0], self.tries()
        if how not in ("freeze", "partition"):
            machines.down_until[machine] = time.time() + fault.lasts
        self._begin(how, machine)
        time.sleep(min(fault.lasts, GONE_WITHIN))
        # A client that is back sooner may take over its tries.
        if fault.lasts >= GONE_WITHIN and how in ("kill", "interrupt"):
            self._expect_gone([t for t in victims if machine in ("client", t.machine)], fault.kind)
        time.sleep(max(0, fault.lasts - GONE_WITHIN))
        if how == "freeze":
            machines.send(machine, signal.SIGCONT)
        elif how == "partition":
            machines.net.plug_in(machine)

    def _begin(self, how: str, machine: str) -> None:
        match how:
            case "kill" | "restart":
                self._site.send(machine, signal.SIGKILL)
            case "interrupt":
                self._site.send(machine, signal.SIGINT)
            case "freeze":
                self._site.send(machine, signal.SIGSTOP)
            case "partition":
                self._site.net.unplug(machine)
            case "retire":
                self._site.retire(machine)
            case "crash":
                self._site.net.kill_everything_on(machine)

    def _expect_gone(self, tries: list[witness.Entry], after: str) -> None:
        self._breaches += [
            Breach("clean", f"a try of {each.job} on {each.machine} has processes after {after}")
            for each in tries
            if self._jobs[each.job]["restartable"] and witness.has_processes(self._folder, each)
        ]

    def _read_journal(self) -> None:
        """Note what it holds now. A frozen client may have it locked."""
        journal = f"{(self._folder / 'state/journal.sqlite').as_uri()}?mode=ro"
        over = "SELECT job, number, status FROM tries WHERE status IN ('success', 'restarted')"
        with suppress(sqlite3.Error), closing(sqlite3.connect(journal, 0.2, uri=True)) as database:
            for row in database.execute(over).fetchall():
                self._recorded.setdefault(Recorded(*row), time.time())
