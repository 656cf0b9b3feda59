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

from benchmarks.faults import actions, witness
from benchmarks.faults.promises import Breach, Evidence, Marked, Recorded, breaches
from benchmarks.faults.site import WORKERS, Site, site

KINDS = (
    *(f"{how} {whom}" for how in ("kill", "freeze", "partition") for whom in ("worker", "client")),
    "retire worker",
    "crash worker",
    "interrupt client",
    "restart scheduler",
    "freeze scheduler",
    "partition scheduler",
    "busy dashboard",
    *(f"{action} job" for action in actions.ACTIONS),
)
HARMLESS = KINDS[-1 - len(actions.ACTIONS) :]
"""These must cost no try, but for the one that is killed."""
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


def drawn_faults(seed: int, rng: random.Random) -> list[Fault]:
    """Seeds take the kinds in turn, each with another at random.

    They may overlap. Half outlast a lease, and half do not. A busy dashboard always does, and
    comes with nothing else that could cost a try.
    """
    first = KINDS[seed % len(KINDS)]
    is_busy = first == "busy dashboard"
    others = [it for it in (HARMLESS if is_busy else KINDS) if it not in (first, "busy dashboard")]
    spans = [(GONE_WITHIN, 13)] if is_busy else [(0.2, 6), (GONE_WITHIN, 13)]
    kinds = rng.sample([first, rng.choice(others)], 2)
    return [
        Fault(
            kind,
            rng.choice(WORKERS) if kind.endswith("worker") else kind.split()[1],
            round(rng.uniform(0, latest), 2),
            round(rng.uniform(*rng.choice(spans)), 2),
        )
        for kind, latest in zip(kinds, (3, 8), strict=True)
    ]


def play(seed: int, folder: Path) -> Outcome:
    rng = random.Random(seed)
    faults = drawn_faults(seed, rng)
    with site(folder, dashboard=any(it.machine == "dashboard" for it in faults)) as machines:
        night = Night(machines, witness.batch(rng), rng)
        night.weather(faults)
        return Outcome(seed, night.struck, night.judged(), len(night.tries()))


class Night:
    def __init__(self, machines: Site, jobs: dict[str, dict[str, Any]], rng: random.Random) -> None:
        self.struck: list[Fault] = []
        self._site, self._folder, self._jobs = machines, machines.folder, jobs
        self._breaches: list[Breach] = []
        self._recorded: dict[Recorded, float] = {}
        self._answer: dict[str, Any] = {}
        self._is_calm = False
        self._rng, self._state = rng, self._folder / "state"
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
                fcntl.flock(storm, fcntl.LOCK_UN)
            if any(fault.kind == "hold job" for fault in faults):
                time.sleep(3)  # By now it would have started.
                actions.release(self._state)
        operator.result()

    def tries(self) -> list[witness.Entry]:
        return [entry for entry in witness.trace(self._folder) if entry.event == "begin"]

    def judged(self) -> list[Breach]:
        self._expect_gone(self.tries(), "the run")
        crashed = frozenset(f.machine for f in self.struck if f.kind == "crash worker")
        trace = witness.trace(self._folder)
        marks = list(map(Marked._make, self._query("SELECT job, mark, made FROM marks")))
        is_harmless = all(fault.kind in HARMLESS for fault in self.struck)
        evidence = Evidence(
            self._jobs, trace, self._recorded, self._answer, crashed, marks, is_harmless
        )
        return self._breaches + breaches(evidence)

    def _operate(self) -> None:
        state, sessions_in_calm = self._state, 0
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
        machine = fault.machine
        time.sleep(fault.at)
        if machine == "job":
            actions.act(fault.kind.split()[0], self._state, [*self._jobs], fault.lasts, self._rng)
            self.struck.append(fault)
        elif machine == "dashboard":
            self.struck += [fault] if self._site.browse(fault.lasts) else []
        else:
            self._strike_machine(fault)

    def _strike_machine(self, fault: Fault) -> None:
        machines, machine = self._site, fault.machine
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
        over = "SELECT job, number, status FROM tries WHERE status IN ('success', 'restarted')"
        with suppress(sqlite3.Error):
            for row in self._query(over):
                self._recorded.setdefault(Recorded(*row), time.time())

    def _query(self, query: str) -> list[Any]:
        journal = f"{(self._state / 'journal.sqlite').as_uri()}?mode=ro"
        with closing(sqlite3.connect(journal, 0.2, uri=True)) as database:
            return database.execute(query).fetchall()
