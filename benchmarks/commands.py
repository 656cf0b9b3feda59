"""Every command and its function, at the usual size.

``--full`` adds a tenth of that size, ten times it, and the first run with nothing compiled.
Inputs come from a fresh seed each time, which is printed; pass it to repeat a run.
"""

import secrets
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import restart_dask as rd
from benchmarks.measure import command, table, target, timed
from restart_dask.examples.bank import bank_batch, bank_prices
from restart_dask.examples.latencies import latencies
from restart_dask.examples.past_nights import LAST_NIGHT, past_nights
from restart_dask.formats import history_table, native

SIZES = (27, 270, 2700)
USUAL = 270
REPEATS = 3
"""Of a quick command under ``--full``, which is then given its median."""
SAMPLES_FOR_EACH_JOB = 10
PAPER = "lognorm:s=0.97,scale=0.0993"


class Case(NamedTuple):
    label: str
    line: str
    function: Callable[[], Any]
    seconds_allowed: float | None = 2.0
    is_exact_search: bool = False


class Figures(NamedTuple):
    seconds: float
    megabytes: float
    api_seconds: float


def cases() -> Iterator[Case]:
    past, priced = {"history": "history.csv"}, ["bank.yaml", "prices.yaml"]
    known = "bank.yaml --history history.csv"
    yield Case("forecast, known times", "forecast bank.yaml", lambda: rd.forecast("bank.yaml"))
    yield Case("forecast", f"forecast {known}", lambda: rd.forecast("bank.yaml", **past))
    yield Case(
        "what-if",
        f"what-if {known} --workload 1.2",
        lambda: rd.what_if("bank.yaml", workload=1.2, **past),
    )
    yield Case(
        "if-what, exact",
        "if-what bank.yaml --shorten 10% --cut 50%",
        lambda: rd.if_what("bank.yaml", shorten="10%", cut="50%"),
        is_exact_search=True,
    )
    yield Case(
        "if-what, 95%",
        "if-what bank.yaml prices.yaml --history history.csv --meet-slas",
        lambda: rd.if_what(priced, meet_slas=True, **past),
        seconds_allowed=5.0,
    )
    yield Case("restarts --dist", f"restarts --dist {PAPER}", lambda: rd.restarts(dist=PAPER))
    yield Case("restarts SAMPLE", "restarts sample.csv", lambda: rd.restarts("sample.csv"))
    yield Case("restarts BATCH", f"restarts {known}", lambda: rd.restarts("bank.yaml", **past))
    yield Case("profile", f"profile {known}", lambda: rd.profile("bank.yaml", **past))
    yield Case(
        "explain",
        f"explain {known} --date {LAST_NIGHT}",
        lambda: rd.explain("bank.yaml", date=LAST_NIGHT, **past),
    )
    yield Case(
        "backtest, 10 nights",
        f"backtest {known} --last 10",
        lambda: rd.backtest("bank.yaml", last=10, **past),
    )
    yield Case(
        "import",
        "import bank.yaml prices.yaml -o whole.json",
        lambda: rd.import_batch(priced, "whole.json"),
    )
    yield Case(
        "run",
        "run bank.yaml true.yaml --now --again --quiet --state state",
        lambda: rd.run(["bank.yaml", "true.yaml"], now=True, again=True, state="state"),
        seconds_allowed=None,
    )


def write_inputs(jobs: int, seed: int) -> None:
    batch = bank_batch(regions=max(1, jobs // USUAL), seed=seed)
    kept = list(batch.jobs)[:jobs]
    prices = bank_prices(batch, seed=seed).prices
    batch = batch.overlaid({"jobs": dict.fromkeys(batch.jobs.keys() - kept)})
    processes = {None, *(job.process for job in batch.jobs.values())}
    native.write(batch.to_overlay(), Path("bank.yaml"))
    offered = [price for price in prices if price.process in processes]
    native.write(rd.Overlay(prices=offered), Path("prices.yaml"))
    native.write(rd.Overlay(jobs=dict.fromkeys(kept, rd.Job(command="true"))), Path("true.yaml"))
    history_table.write(Path("history.csv"), past_nights(batch, seed=seed))
    sample = latencies(count=SAMPLES_FOR_EACH_JOB * jobs, seed=seed)
    Path("sample.csv").write_text("\n".join(["runtime", *map(str, sample)]))


def measure(case: Case, *, warm_up: bool, repeats: int) -> Figures:
    api = timed(case.function, repeats=1, warm_up=warm_up)
    runs = [command(*shlex.split(case.line), "--json")]
    while len(runs) < repeats and runs[0].seconds < 2.5:
        runs.append(command(*shlex.split(case.line), "--json"))
    middle = sorted(runs)[len(runs) // 2]
    if middle.status > 1:
        raise RuntimeError(f"restart-dask {case.line} failed")
    return Figures(middle.seconds, middle.megabytes, api.seconds)


def first_runs() -> Iterator[tuple[str, float]]:
    """Each with nothing compiled."""
    for case in cases():
        with tempfile.TemporaryDirectory() as cache:
            finished = command(*shlex.split(case.line), "--json", env={"NUMBA_CACHE_DIR": cache})
        yield case.label, finished.seconds


def main() -> None:
    seed = next((int(it) for it in sys.argv[1:] if it.isdigit()), secrets.randbelow(10**6))
    is_full = "--full" in sys.argv
    sizes, repeats = (SIZES, REPEATS) if is_full else ((USUAL,), 1)
    figures: dict[tuple[str, int], Figures] = {}
    first: dict[str, float] = {}
    for jobs in sizes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_inputs(jobs, seed)
            for case in cases():
                figures[case.label, jobs] = measure(case, warm_up=jobs == sizes[0], repeats=repeats)
                print(jobs, case.label, cell(figures[case.label, jobs]), file=sys.stderr)
            if is_full and jobs == USUAL:
                first = dict(first_runs())
    table(
        f"Seconds for the command / for the function, and the command's peak MB (seed {seed})",
        ["", *(f"{jobs:,} jobs" for jobs in sizes)],
        ([case.label, *(cell(figures[case.label, jobs]) for jobs in sizes)] for case in cases()),
    )
    if first:
        table(f"The first ever run, at {USUAL} jobs", ["", "Seconds"], first.items())
    judge(figures, first)


def cell(figures: Figures) -> str:
    return f"{figures.seconds:.2f} / {figures.api_seconds:.3f}, {figures.megabytes:.0f} MB"


def judge(figures: dict[tuple[str, int], Figures], first: dict[str, float]) -> None:
    helping = timed(lambda: command("--help"), repeats=5).seconds
    wrapping = timed(lambda: command("exec", "--restart-after", "1m", "--", "true")).seconds
    target(f"--help under 0.3 s ({helping:.2f} s; exec takes {wrapping:.2f} s)", helping < 0.3)
    slow = [
        case.label
        for case in cases()
        if case.seconds_allowed and figures[case.label, USUAL].seconds > case.seconds_allowed
    ]
    claims = {"analysis of 270 jobs under 2 s, and a 95% plan under 5 s": slow}
    if first:
        claims["the first ever run under 20 s"] = [it for it in first if first[it] > 20]
        claims["ten times the input costs at most twelve times the time and memory"] = [
            case.label
            for case in cases()
            if not case.is_exact_search
            if _is_steep(*(figures[case.label, jobs] for jobs in SIZES[1:]))
        ]
    for claim, misses in claims.items():
        target(claim + (f" (not {'; '.join(misses)})" if misses else ""), not misses)


def _is_steep(usual: Figures, large: Figures) -> bool:
    return any(b > 12 * a for a, b in zip(usual, large, strict=True))


if __name__ == "__main__":
    main()
