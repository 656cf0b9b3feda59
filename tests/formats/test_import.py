import os

import pytest

from restart_dask.api.forecast import forecast
from restart_dask.api.importing import import_batch
from restart_dask.api.inputs import InputOptions, load, reading
from restart_dask.model.errors import InputError
from tests.formats.exports import MONDAY, at, jil, night_of, told

CLEAN = jil(a=at("22:00") + "avg_runtime: 10", b="condition: s(a) avg_runtime: 20")
DOUBTFUL = CLEAN + jil(c="condition: s(a) & v(GO) = 1\navg_runtime: 5\nfoo: 1", d="condition: s(c)")
HISTORY = "job,start,end\n" + "".join(
    f"{job},2026-12-{day} 22:{start:02}:00,2026-12-{day} 22:{start + day - 9}:00\n"
    for day in range(20, 30)
    for job, start in (("a", 0), ("b", 25))
)


def figures(batch, **options):
    answer = forecast(batch, date=MONDAY, default_runtime="7m", nights=200, **options).to_json()
    return answer | {"notes": None}


@pytest.mark.parametrize(
    "pattern", ["autosys_jil/*", "controlm_*/*", "made_up/*", "airflow/*.db", "dbt"]
)
def test_each_sample_forecasts_as_its_import_does(shared, tmp_path, pattern):
    samples = sorted((shared / "samples").glob(pattern))
    assert samples
    for sample in samples:
        options = {"opens": "06:00"} if sample.name == "gaps.xml" else {}
        imported = import_batch(sample, tmp_path / "out.yaml", **options)
        assert figures(imported.file) == figures(sample, **options), sample
        assert not any(job.restartable for job in imported.batch.jobs.values())


def test_the_imported_file_alone_has_its_history(cli, write, tmp_path):
    source, history = write("x.jil", CLEAN), write("past.csv", HISTORY)
    (tmp_path / "out").mkdir()
    answer = cli("import", source, history, "-o", tmp_path / "out/night.json", "--json").json
    assert (answer["jobs"], answer["tries"], answer["date"]) == (2, 20, "2026-12-30")
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    expected = figures(source, history=history)
    assert "end_quantiles" in expected
    assert figures(moved / "night.json") == expected
    assert figures(moved / "night.json", history=moved / "night.history.csv") == expected
    (moved / "night.history.csv").unlink()
    assert "night.history.csv, is missing" in cli("forecast", moved / "night.json").error


def test_no_input_is_replaced(cli, write, tmp_path):
    source, history = write("x.jil", CLEAN), write("night.history.csv", HISTORY)
    prices = write("prices.yaml", {"jobs": {"a": {"restartable": True}}})
    (tmp_path / "link.yaml").symlink_to(source)
    before = {path: path.read_text() for path in tmp_path.iterdir()}
    for output in ("prices.yaml", "link.yaml", "night.yaml"):
        outcome = cli("import", source, prices, "--history", history, "-o", tmp_path / output)
        assert "would replace an input" in outcome.error
    assert "YAML or JSON" in cli("import", source, "-o", tmp_path / "night.csv").error
    assert {path: path.read_text() for path in tmp_path.iterdir()} == before


def test_prices_in_an_overlay_survive_a_fresh_import(write, tmp_path):
    prices = {"jobs": {"a": {"restartable": True, "levers": [{"cut": "50%", "cost": 3}]}}}
    for text in (CLEAN, DOUBTFUL):
        import_batch(write("x.jil", text), tmp_path / "night.yaml")
        job = load([tmp_path / "night.yaml", prices]).jobs["a"]
        assert (job.restartable, job.levers[0].cost, job.start) == (True, 3, "22:00")


def test_the_account_names_file_line_and_the_slas_at_stake(cli, write, tmp_path):
    source = write("x.jil", DOUBTFUL)
    slas = write("slas.yaml", {"jobs": {name: {"sla": {"end_by": "23:00"}} for name in "bd"}})
    arguments = ("import", source, slas, "-o", tmp_path / "o.yaml")
    notes = [
        note for note in cli(*arguments, "--json").json["notes"] if note["kind"] == "unsupported"
    ]
    assert {(n["file"], n["line"], *n["jobs"], *n["slas"]) for n in notes} == {
        (str(source), line, "c", "d") for line in (9, 11)
    }
    shown = " ".join(cli(*arguments).stdout.split())
    assert "line 9: c; could affect the SLAs of d" in shown
    assert "No run time is known for d" in shown
    summary = " ".join(cli("forecast", source, slas, "--default-runtime", "1m").stdout.split())
    assert "2 unsupported constructs, which could affect the SLAs of d" in summary


def test_strict_refuses_all_but_the_modelled(cli, write, tmp_path):
    output = tmp_path / "o.yaml"
    error = cli("import", write("x.jil", DOUBTFUL), "-o", output, "--strict").error
    assert "x.jil, line 11: --strict refuses 2 unsupported" in error
    assert not output.exists()
    assert cli("import", write("x.jil", CLEAN), "-o", output, "--strict").status == 0


def test_a_folder_stands_for_the_files_in_it(write, tmp_path):
    write("1.jil", CLEAN)
    write("2.jil", "update_job: b n_retrys: 4")
    write("past.csv", HISTORY)
    write("README.md", "Our estate")
    night = night_of(tmp_path)
    assert (night.batch.jobs["b"].retries, len(night.history)) == (4, 20)
    assert "not read: README.md" in told(night, "skipped")


def test_history_and_definitions_are_not_mistaken_for_each_other(write):
    with pytest.raises(InputError, match=r"past.csv.*does not define the jobs"):
        load(write("past.csv", HISTORY))
    with reading(InputOptions()) as inputs:
        assert len(inputs.batch_day(write("past.csv", HISTORY), needs_jobs=False).history) == 20
    with pytest.raises(InputError, match=r"y.jil.*no history"):
        load(write("x.jil", CLEAN), history=write("y.jil", CLEAN))


def test_a_jil_change_is_a_scenario(write):
    change = write("change.jil", 'update_job: b condition:\nupdate_job: a start_times: "21:00"')
    with reading(InputOptions(opens="18:00")) as inputs:
        night = inputs.batch_day([write("x.jil", CLEAN), {"jobs": {"b": {"retries": 3}}}])
        jobs = inputs.scenario(night, change).batch.jobs
    assert (jobs["a"].start, jobs["a"].set_runtime) == ("21:00", None)
    assert (jobs["b"].after, jobs["b"].retries) == ((), 3)


def test_only_a_history_that_import_wrote_is_replaced(write, tmp_path):
    batch, output = {"jobs": {"a": {}}}, tmp_path / "night.yaml"
    past = write("runs.csv", "job,date,runtime\na,2027-01-04,60\n")
    kept = write("night.history.csv", "job,date,runtime\na,2020-01-01,1\n")
    with pytest.raises(InputError, match="did not write this history"):
        import_batch(batch, output, history=past)
    assert "2020" in kept.read_text()
    kept.unlink()
    for _ in range(2):
        import_batch(batch, output, history=past)
    os.utime(kept, (output.stat().st_mtime + 1,) * 2)
    with pytest.raises(InputError, match="changed since"):
        import_batch(batch, output, history=past)
