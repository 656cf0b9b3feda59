import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.api.inputs import load
from restart_dask.formats import native
from restart_dask.formats.files import write_text
from restart_dask.model.errors import InputError

VERSION_1 = Path(__file__).with_name("batch_version_1.yaml")


@pytest.mark.parametrize("name", ["copy.yaml", "copy.json"])
def test_every_key_of_version_1_is_read_and_survives_writing(tmp_path, name):
    batch = load(VERSION_1)
    assert batch.jobs["price"].restart_after == (4200, 4800)
    native.write(batch.to_overlay(), tmp_path / name)
    assert load(tmp_path / name) == batch


@given(st.lists(st.text(min_size=1) | st.sampled_from(["no", "1:30", "<<", "~"]), max_size=4))
def test_any_name_survives_writing(tmp_path, names):
    batch = load({"jobs": {name: {"runtime": 1e-7, "process": name} for name in names}})
    native.write(batch.to_overlay(), tmp_path / "b.yaml")
    assert load(tmp_path / "b.yaml") == batch
    assert yaml.safe_load((tmp_path / "b.yaml").read_text()) == batch.to_overlay().to_dict()


def test_the_schema_accepts_good_files_and_refuses_unknown_keys(cli):
    schema = cli("schema").json
    jsonschema.validate(yaml.safe_load(VERSION_1.read_text()), schema)
    jsonschema.validate(load(VERSION_1).to_overlay().to_dict(), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"jobs": {"a": {"runtimes": 1}}}, schema)


def test_yaml_s_own_typing_changes_no_name_or_time(write):
    text = "opens: 22:30\njobs:\n  no: {}\n  0123: {after: [no], start: 23:15}\n  null: {}\n"
    batch = load(write("b.yaml", text))
    assert list(batch.jobs) == ["no", "0123", "null"]
    assert (batch.jobs["0123"].after, batch.jobs["0123"].start) == (("no",), "23:15")


def test_anchors_letter_case_and_a_byte_order_mark(write):
    text = "\ufeffJobs:\r\n  a: &x {Runtime: 1M, restartable: Yes}\r\n  b: {<<: *x, after: a}\r\n"
    job = load(write("b.yaml", text)).jobs["b"]
    assert (job.runtime, job.restartable, job.after) == (60, True, ("a",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jobs:\n  a: {after: b}\n  b: {after: a}", "line 2, jobs.a.after: .* a -> b -> a"),
        ("jobs:\n  load: {}\n  b:\n    after: [laod]", "line 4, .*'laod'; did you mean 'load'"),
        ("jobs:\n  a:\n    runtme: 1", "line 3, jobs.a.runtme: .*did you mean 'runtime'"),
        ("job: {}", "line 1, job: .*did you mean 'jobs'"),
        ("jobs:\n  a: {}\n  a: {}", "line 3: duplicate key 'a'"),
        ("jobs:\n  a: {runtime: 1, Runtime: 2}", "line 2, .*duplicate key"),
        ("jobs:\n  a: {runtime: -5}", "line 2, jobs.a.runtime: .*negative"),
        ("jobs:\n  a: {runtime: .nan}", "line 2, jobs.a.runtime: .*not a duration"),
        ("jobs:\n  a: {start: '19:00'}", "line 2, jobs.a.start: .*set `opens`"),
        ("jobs:\n  a:", "line 2, jobs.a: null removes a job"),
        ("jobs:\n  a:\n    levers:\n    - {cut: 5%, cost: 1}\n    - {cut: 9%}",
         "line 5, .*cost: .*required"),
        ("jobs:\n  a: {levers: [{cut: 5%, cpus: 2, cost: 1}]}", "line 2, .*exactly one of"),
        ("hosts: {db: {slots: 1}}\njobs:\n  a: {host: DB}", "line 3, .*did you mean 'db'"),
        ("processes: {ledger: {sla: {max_run: 1}}}\njobs:\n  a: {process: leger}",
         "line 3, .*did you mean 'ledger'"),
        ("hosts: {db: {slots: 0}}", "line 1, hosts.db.slots: .*equal to 1"),
        ("hosts: {db: {slots: 1}}\njobs:\n  a: {host: ' ｄｂ'}", "line 3, .*did you mean 'db'"),
        ("name:\xa0x\njobs: {}", "line 2: .*no-break space"),
        ("jobs: [a, b]", "line 1, jobs: expected a mapping"),
        ("version: 2", "line 1, version: .*reads format version 1"),
        ("jobs:\n\ta: {}", "line 2: .*not tabs"),
        ("jobs: {a: {", "line 2: not valid YAML"),
        ("jobs: {}\n---\njobs: {}", "line 2: a second document"),
        ("jobs:\n  a: {days: *bad}", "line 2: .*in quotes"),
        ("", ": the file is empty"),
        ("jobs: " + "[" * 100 + "]" * 100, "line 1: nested deeper"),
        ("jobs: " + "[" * 100_000, "line 1: .*nest"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)),
         "aliases expand"),
    ],
    ids=lambda value: value[:40],
)  # fmt: skip
def test_bad_yaml_gets_file_place_and_cause(write, text, message):
    with pytest.raises(InputError, match=rf"b\.yaml.*{message}"):
        load(write("b.yaml", text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"jobs": {\n"a": {},\n"a": {}}}', "line 3: duplicate key 'a'"),
        ('{"jobs": {\n\t"a": {\n\t\t"runtime": -1}}}', "line 3, jobs.a.runtime"),
        ('{"jobs": {"a": {"runtime": NaN}}}', "jobs.a.runtime"),
        ('{"jobs": {\n"a": ', "line 2: not valid JSON"),
        ('```json\n{"jobs": {}}\n```', "line 1: .*Markdown fence"),
        ("[" * 100_000, "nested deeper"),
        ('{"jobs": {"a": {"after": ' + '{"any": ' * 400 + '"b"' + "}" * 403, "nested deeper"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_json_gets_file_place_and_cause(write, text, message):
    with pytest.raises(InputError, match=rf"b\.json.*{message}"):
        load(write("b.json", text))


def test_an_sla_or_a_price_that_reaches_no_job_is_reported(cli, write):
    batch = {
        "processes": {"risk1": {"sla": {"max_run": 1}}},
        "prices": {"jobs": "lod*", "levers": {"cut": 0.5, "cost": 1}},
        "jobs": {"load": {"runtime": 5, "process": "risk2"}},
    }
    sla, price = cli("forecast", write("b.yaml", batch), "--json").json["notes"]
    assert ("risk1" in sla["text"], "lod*" in price["text"]) == (True, True)


def test_an_error_blames_the_file_that_brought_it_in(write):
    base = write("base.yaml", "jobs:\n  a: {}\n  b: {after: a}")
    change = write("change.yaml", "name: x\njobs:\n  b: {after: c}")
    later = write("later.yaml", "jobs:\n  b: {runtime: 1}")
    with pytest.raises(InputError, match=r"change\.yaml, line 3, jobs\.b\.after"):
        load([base, change, later])


def test_the_command_prints_one_error_with_no_control_characters(cli, write):
    path = write("b.json", json.dumps({"jobs": {"a": {"after": "\x1b[2Jb"}}}))
    assert cli("forecast", path, "--json").error.endswith("unknown job '\\x1b[2Jb'\n")
    assert "missing.yaml: no such file" in cli("forecast", "missing.yaml").error


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "plan.yaml"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_text(path, "new \ud800")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
