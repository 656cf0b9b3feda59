"""Seeded faults against `watch`, and as root against `run` in network namespaces under TLS."""

import json
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import measure
from benchmarks.faults import network, watch
from benchmarks.faults.promises import PROMISES
from benchmarks.faults.scenario import KINDS, Outcome, play
from benchmarks.faults.site import ROOT, site

QUESTION = ("if-what", ROOT / "pipelines/bank.yaml", "--shorten", "1h", "--cut", "50%", "--json")
PLAN = ("status", "cost", "bound", "actions", "end_before", "end_after")


def main(
    *, first: int = 0, nights: int = 6 * len(KINDS), side_by_side: int = 10, short: bool = False
) -> None:
    """Run the nights with seeds from `first` on. The logs of one that fails are kept.

    The `short` form has one night for each kind of fault.
    """
    nights = len(KINDS) if short else nights
    watch.main(kills=4 if short else 12)
    if not network.is_allowed():
        print("Skipped: the rest needs the right to make network namespaces, and iproute2.")
        return
    with ThreadPoolExecutor(side_by_side) as pool:
        outcomes = list(pool.map(_night, range(first, first + nights)))
    struck = Counter(fault.kind for outcome in outcomes for fault in outcome.faults)
    broken = Counter(breach.promise for outcome in outcomes for breach in outcome.breaches)
    tries = sum(outcome.tries for outcome in outcomes)
    measure.table(
        f"Faults in {nights} nights of {tries:,} tries",
        ["Fault", "Struck"],
        [(kind, struck[kind]) for kind in KINDS],
    )
    measure.table(
        "Promises", ["Promise", "Breaches"], [(text, broken[key]) for key, text in PROMISES.items()]
    )
    least = len(KINDS) if short else 200
    measure.target(f"every kind strikes ({len(struck)} of {len(KINDS)})", len(struck) == len(KINDS))
    claim = f"at least {least} faults ({struck.total()}) break no promise"
    measure.target(claim, struck.total() >= least and not broken)
    if short:
        return
    with tempfile.TemporaryDirectory() as folder:
        there, here = plans(Path(folder))
    measure.target("if-what gives the same plan there as in process", there == here)


def plans(folder: Path) -> list[dict[str, object]]:
    """The answer to one question across namespaces, and in process."""
    with site(folder) as machines:
        status, there, errors = machines.command(*QUESTION, "--grain", 1)
    assert status == 0, errors
    answers = map(json.loads, (there, measure.command(*QUESTION).stdout))
    return [{key: answer[key] for key in PLAN} for answer in answers]


def _night(seed: int) -> Outcome:
    folder = Path(tempfile.mkdtemp(prefix=f"faults-{seed}-"))
    outcome = play(seed, folder)
    if outcome.breaches:
        print(
            f"Seed {seed}, in {folder}: {outcome.faults}", *outcome.breaches, sep="\n  ", flush=True
        )
    else:
        shutil.rmtree(folder)
    return outcome
