"""`watch` is killed again and again while jobs fail and its webhook comes and goes."""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.measure import target
from tests.watching.webhook import Webhook

NIGHT = ["--date=2026-03-02", "--as-of=+1h", "--every=0.05s", "--state=state"]


def main(kills: int = 12) -> None:
    chance, rows = random.Random(0), ["job,start,end,status"]
    jobs = {f"j{at}": {"runtime": "9h", "sla": {"end_by": "+20h"}} for at in range(3 * kills)}
    with tempfile.TemporaryDirectory() as name, Webhook() as webhook:
        folder = Path(name)
        (folder / "b.json").write_text(json.dumps({"jobs": jobs}))
        command = [
            sys.executable,
            "-m",
            "restart_dask",
            "watch",
            "b.json",
            "--history=h.csv",
            *NIGHT,
        ]
        command += ["--notify", webhook.url]

        def fail(count: int) -> None:
            states = ["2026-03-02 00:30,failed"] * count + [",running"] * (len(jobs) - count)
            lines = [f"{job},2026-03-02 00:00,{it}" for job, it in zip(jobs, states, strict=True)]
            (folder / "new").write_text("\n".join(rows + lines))
            (folder / "new").replace(folder / "h.csv")

        fail(0)
        for kill in range(kills):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            with subprocess.Popen(command, cwd=folder, **pipes) as watch:
                webhook.status = chance.choice([200, 503])
                fail(3 * kill + 3)
                # The first channel has had an alert, and the webhook is next.
                watch.stdout.readline()
                time.sleep(chance.expovariate(100))
                watch.kill()
        webhook.status = 200
        subprocess.run([*command, "--once"], cwd=folder, capture_output=True, check=True)
    heard = Counter(it["job"] for it in webhook.alerts if it["event"] == "blocked")
    twice = heard.total() - len(heard)
    claim = f"{kills} kills of `watch` lose none of {len(jobs)} alerts ({twice} came twice)"
    target(claim, heard.keys() == jobs.keys() and twice <= kills)


if __name__ == "__main__":
    main()
