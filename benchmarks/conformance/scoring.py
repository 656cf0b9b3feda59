"""How well the model that is read from a real run reproduces it, and predicts the changed one."""

import datetime as dt
import json
import lzma
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import restart_dask as rd

RESULTS = Path(__file__).with_name("results")
REPLAY_WITHIN = 0.05
WHAT_IF_WITHIN = 0.10


class Score(NamedTuple):
    """Errors are shares of the real length, and positive where the model is later."""

    system: str
    estate: str
    features: str
    seconds: float
    replay: float
    replay_without_lags: float
    """What `fidelity` finds, which no learned lag can hide."""
    what_if: float
    """With the recorded night's run times."""
    typical_what_if: float
    """With the typical night's, learned from that one night."""
    is_flagged: bool

    @property
    def is_replayed(self) -> bool:
        return max(abs(self.replay), abs(self.replay_without_lags)) <= REPLAY_WITHIN

    @property
    def is_predicted(self) -> bool:
        return abs(self.what_if) <= WHAT_IF_WITHIN


def save(session: dict[str, Any], path: Path) -> None:
    path.write_bytes(lzma.compress(json.dumps(session).encode()))


def scores(path: Path, step: int = 1) -> Iterator[Score]:
    """For every `step`th estate of one stored session, whose file is named after its system."""
    session = json.loads(lzma.decompress(path.read_bytes()))
    system = path.name.partition(".")[0].partition("-")[0]
    for estate in session["estates"][::step]:
        with tempfile.TemporaryDirectory() as folder:
            yield _score(system, estate, restore(session, estate, Path(folder)))


def restore(session: dict[str, Any], estate: dict[str, Any], folder: Path) -> Path:
    """Write what the scheduler wrote of one estate, and nothing of the others."""
    if "artifacts" in estate:
        for name, artifact in estate["artifacts"].items():
            (folder / name).write_text(json.dumps(artifact))
        return folder
    with closing(sqlite3.connect(folder / "airflow.db")) as database, database:
        database.executescript(session["database"])
        database.execute(
            "DELETE FROM serialized_dag WHERE dag_id NOT GLOB ?", [f"{estate['name']}_*"]
        )
    return folder / "airflow.db"


def _score(system: str, estate: dict[str, Any], source: Path) -> Score:
    start = dt.datetime.fromtimestamp(int(estate["start"]), dt.UTC)
    night = {"opens": f"{start:%H:%M:%S}", "timezone": "UTC", "default_runtime": "10m"}
    same = rd.what_if(source, estate["change"], date=start.date(), replay=True, **night).to_json()
    tomorrow = start.date() + dt.timedelta(1)
    typical = rd.what_if(source, estate["change"], date=tomorrow, nights=1, **night).to_json()
    fidelity, early = same["before"]["fidelity"], estate["start"] % 1
    return Score(
        system,
        estate["name"],
        ", ".join(estate["features"]),
        estate["seconds"],
        (same["before"]["end"] - early) / estate["seconds"] - 1,
        fidelity["seconds"] / estate["seconds"],
        (same["after"]["end"] - early) / estate["changed_seconds"] - 1,
        (typical["after"]["end"] - early) / estate["changed_seconds"] - 1,
        not fidelity["reliable"],
    )
