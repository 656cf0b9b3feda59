"""Score the stored runs of real schedulers, or record new ones first.

    python -m benchmarks.conformance                     # under a minute
    python -m benchmarks.conformance --record --seed 7   # about 80 minutes, mostly asleep

Recording takes each system whose `python` is named by `RESTART_DASK_AIRFLOW2`,
`RESTART_DASK_AIRFLOW3` or `RESTART_DASK_DBT`, and replaces its stored results. The last needs
`dbt-duckdb` and `numpy`; `airflow_site` says what the others need.
"""

import argparse
from statistics import mean

from benchmarks.conformance import airflow_runs, dbt_runs, switched_off
from benchmarks.conformance.airflow_site import python_of
from benchmarks.conformance.scoring import RESULTS, save, scores
from benchmarks.measure import table, target

SHARE = 0.95


def record(seed: int) -> None:
    for system in ("airflow2", "airflow3", "dbt"):
        if (python := python_of(system)) is None:
            continue
        if system == "dbt":
            sessions = {system: dbt_runs.record(python, seed)}
        else:
            sessions = {
                system: airflow_runs.record(python, seed),
                f"{system}-site": airflow_runs.record_site_limit(python, seed),
            }
        for old in RESULTS.glob(f"{system}*"):
            old.unlink()
        for name, session in sessions.items():
            save(session, RESULTS / f"{name}.json.xz")


def report() -> None:
    found = [score for path in RESULTS.iterdir() for score in scores(path)]
    errors = ("Replay", "Without lags", "What-if", "Typical what-if")
    table(
        "The model's end against the real one",
        ("System", "Estate", "Features", "Seconds", *errors, "Flagged"),
        (
            (*it[:4], *(f"{error:+.1%}" for error in it[4:8]), "yes" * it.is_flagged)
            for it in sorted(found)
        ),
    )
    for claim, hits in (
        ("the replay is within 5%", [it.is_replayed for it in found]),
        ("the what-if is within 10%", [it.is_predicted for it in found]),
    ):
        target(
            f"{claim} for {SHARE:.0%} of estates: {sum(hits)} of {len(hits)}", mean(hits) >= SHARE
        )
    flags = [it.is_flagged for it in found if not (it.is_replayed and it.is_predicted)]
    target(f"`fidelity` flags each of the rest: {sum(flags)} of {len(flags)}", all(flags))


def report_switched_off() -> None:
    found = list(switched_off.flags())
    rows = ((case, *("flagged" * it for it in both)) for case, *both in found)
    table("Whether `fidelity` flags a case", ("Case", "With the rule", "Without it"), rows)
    caught = sum(without and not with_rule for _, with_rule, without in found)
    target(f"each is flagged just without its rule: {caught} of {len(found)}", caught == len(found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    if options.record:
        record(options.seed)
    report()
    if switched_off.CASES.is_dir():
        report_switched_off()
