"""Each stated limit of size, tried just under and just over it, with memory capped.

Name the inputs to try, by default all. They are synthetic, and take about 1.2 GB of disk at a time.
"""

import datetime as dt
import json
import math
import resource
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir
from itertools import chain, count
from pathlib import Path

import duckdb
import openpyxl

from benchmarks.importing import as_jil, as_xml, estate
from benchmarks.measure import command, table, target

CAP = 8 * 2**30
"""Bytes of address space, which is more than what is resident."""
MIB = 2**20
JOBS = 30_000
"""Of the batch that has the large histories."""
VARYING = {"dist": "lognorm", "s": 0.3, "scale": 60}
_DBT_METADATA = {
    "dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json",
    "generated_at": "2026-01-01T00:00:00Z",
}

Arguments = list[str]


def fill(name: str, size: float, pieces: Iterable[str], end: str = "", last: str = "") -> None:
    """Stop at the first piece that ends in `last` once the file has `size` bytes."""
    with Path(name).open("w") as file:
        for piece in pieces:
            size -= file.write(piece)
            if size <= 0 and piece.endswith(last):
                break
        file.write(end)


def _jobs(size: int, command: str) -> Iterator[str]:
    yield "jobs:\n"
    for box in estate(size):
        for name, before in box.jobs.items():
            keys = {"runtime": VARYING, "after": before, "command": command}
            yield f"  {name}: {json.dumps(keys)}\n"


def jobs(share: float) -> Arguments:
    fill("batch.yaml", math.inf, _jobs(int(share * 500_000), "true"))
    return ["forecast", "batch.yaml"]


def batch_file(share: float) -> Arguments:
    fill("batch.yaml", share * 128 * MIB, _jobs(10**7, "/opt/batch/step.sh" + " --flag" * 20))
    return ["forecast", "batch.yaml"]


def jil(share: float) -> Arguments:
    fill("estate.jil", share * 128 * MIB, as_jil(estate(10**7)))
    return ["forecast", "estate.jil", "--default-runtime", "1m"]


def control_m(share: float) -> Arguments:
    fill("estate.xml", share * 256 * MIB, as_xml(estate(10**7)), "</DEFTABLE>", "FOLDER>\n")
    return ["forecast", "estate.xml", "--default-runtime", "1m", "--opens", "18:00"]


def dbt(share: float) -> Arguments:
    columns = {
        f"c{at}": {"name": f"c{at}", "description": "A column.", "meta": {}} for at in range(40)
    }
    model = {"resource_type": "model", "columns": columns, "raw_code": "select 1 " * 200}
    jobs = (job for box in estate(10**7) for job in box.jobs.items())
    manifest = {"metadata": _DBT_METADATA, "nodes": {}, "parent_map": {}}
    size = 0
    while size < share * 512 * MIB:
        name, before = next(jobs)
        key, parents = f"model.shop.{name}", [f"model.shop.{it}" for it in before]
        node = model | {"name": name, "depends_on": {"nodes": parents}}
        manifest["nodes"][key], manifest["parent_map"][key] = node, parents
        size += len(json.dumps([key, node, key, parents]))
    Path("manifest.json").write_text(json.dumps(manifest))
    return ["forecast", "manifest.json", "--default-runtime", "1m"]


def _tries(rows: float) -> duckdb.DuckDBPyRelation:
    Path("jobs.json").write_text(json.dumps({"jobs": {f"job_{at}": {} for at in range(JOBS)}}))
    return duckdb.sql(f"""
        SELECT 'job_' || i % {JOBS} AS job,
            TIMESTAMP '2020-01-01 01:00:00' + to_days((i // {JOBS})::INT) AS start,
            start + to_seconds(60 + hash(i) % 30) AS "end"
        FROM range({int(rows)}) rows(i)""")


def csv(share: float) -> Arguments:
    """With only the three columns that are needed, which gives the most rows."""
    _tries(share * 1024 * MIB / 49.63).write_csv("history.csv")
    return ["forecast", "jobs.json", "--history", "history.csv"]


def parquet(share: float) -> Arguments:
    _tries(share * 10**7).write_parquet("history.parquet")
    return ["forecast", "jobs.json", "--history", "history.parquet"]


def json_lines(share: float) -> Arguments:
    rows = (f'{{"runtime": {1 + at * 7919 % 1000 / 100}}}\n' for at in count())
    fill("log.jsonl", share * 128 * MIB, rows)
    return ["restarts", "log.jsonl"]


def workbook(share: float) -> Arguments:
    """The rows are written as XML, in place of those of an empty workbook's sheet."""

    def cells(values: Iterable[object]) -> str:
        texts = (f'<c t="inlineStr"><is><t>{it}</t></is></c>' for it in values)
        return f"<row>{''.join(texts)}</row>"

    _tries(0)
    openpyxl.Workbook().save("empty.xlsx")
    first, sheet = dt.date(2020, 1, 1), "xl/worksheets/sheet1.xml"
    rows = (
        cells([f"job_{at % JOBS}", first + dt.timedelta(at // JOBS), 60 + at % 31, *"abcdefghij"])
        for at in count()
    )
    head = f"<worksheet><sheetData>{cells(['job', 'date', 'runtime', *'abcdefghij'])}"
    fill("sheet.xml", share * 512 * MIB, chain([head], rows), "</sheetData></worksheet>")
    with (
        zipfile.ZipFile("empty.xlsx") as empty,
        zipfile.ZipFile("history.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for name in filter(sheet.__ne__, empty.namelist()):
            book.writestr(name, empty.read(name))
        book.write("sheet.xml", sheet)
    return ["forecast", "jobs.json", "--history", "history.xlsx"]


def instances(share: float) -> Arguments:
    job = {"runtime": VARYING, "copies": int(share * 500)}
    Path("copies.json").write_text(json.dumps({"jobs": {f"job_{at}": job for at in range(1000)}}))
    return ["forecast", "copies.json"]


def nights(share: float) -> Arguments:
    job = {"runtime": VARYING}
    Path("batch.json").write_text(json.dumps({"jobs": {f"job_{at}": job for at in range(270)}}))
    return ["forecast", "batch.json", "--nights", str(int(share * 10**7))]


INPUTS = (
    jobs,
    batch_file,
    jil,
    control_m,
    dbt,
    csv,
    parquet,
    json_lines,
    workbook,
    instances,
    nights,
)


def tried(write: Callable[[float], Arguments]) -> list[object]:
    outcomes = []
    for share in (0.98, 1.02):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            outcomes.append(command(*write(share), "--json"))
    under, over = outcomes
    return [write.__name__, under.seconds, under.megabytes, under.status, over.seconds, over.status]


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    chosen = [it for it in INPUTS if it.__name__ in sys.argv[1:]] or INPUTS
    rows = list(map(tried, chosen))
    headers = ["Input", "Under: s", "MB", "Status", "Over: s", "Status"]
    table("At 98% and 102% of each limit", headers, rows)
    target(f"each is answered within {CAP // 2**30} GB", all(row[3] == 0 for row in rows))
    target("each is refused past its limit", all(row[5] == 2 for row in rows))


if __name__ == "__main__":
    main()
