"""Run the searches night after night, and watch them learn when to restart: `learn.py [NIGHTS]`."""

import datetime as dt
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from restart_dask.api.run import run
from restart_dask.parallel.clusters import local_cluster

HERE = Path(__file__).parent.absolute()


def main(nights: int = 60) -> None:
    print("night   took  restarts  first limit of each search")
    with (
        TemporaryDirectory() as state,
        local_cluster(1, resources={"cores": 1}, dashboard=False, processes=False) as client,
    ):
        for night in range(nights):
            date = dt.date(2026, 1, 1) + dt.timedelta(night)
            result = run(HERE / "batch.yaml", date=date, state=state, directory=HERE, client=client)
            if not result.succeeded:
                sys.exit(f"a job failed: {result.to_pandas()}")
            restarts = sum(len(job.attempts) - 1 for job in result.jobs.values())
            policies = (step.rules.policy for step in result.plan.jobs.values() if step.queue)
            limits = (f"{policy.limit(1):5.2f}s" if policy else "     -" for policy in policies)
            print(f"{night + 1:5} {result.end - result.start:5.2f}s {restarts:9}", *limits)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
