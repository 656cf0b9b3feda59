import numpy as np
import pandas as pd
import pytest
from scipy import stats

from restart_dask.api.restarts import restarts
from restart_dask.model.errors import InputError
from restart_dask.model.sample import Sample
from restart_dask.restarting.advice import advise
from tests.restarting.naive import PAPER

SECONDS = [600.0 + row % 7 if row % 10 else 12_000.0 for row in range(200)]


def column(header, values):
    return "\n".join(map(str, [header, *values])) + "\n"


def test_a_distribution_gives_the_keys_of_the_contract(cli):
    answer = cli("restarts", "--dist", PAPER, "--restarts", 15, "--moment", 2, "--json").json
    assert len(answer["restart_after"]) == 15
    assert answer["moment"] == pytest.approx(0.03942152852)
    assert answer["baseline"] == pytest.approx({"moment": 0.0646867, "mean": 0.158889}, rel=1e-5)
    in_time = cli("restarts", "--dist", PAPER, "--deadline", "500ms", "--json").json
    assert (
        in_time["probability"] > in_time["baseline"]["probability"] == pytest.approx(0.9522, 1e-4)
    )


def test_every_kind_of_sample_gives_the_same_advice(write, cli_process):
    expected = restarts(SECONDS).to_json()
    assert expected["overhead"] == pytest.approx(0.05 * np.median(SECONDS))
    for given, options in [
        (pd.Series(SECONDS), {}),
        (pd.Series(pd.to_timedelta(SECONDS, unit="s")), {}),
        (pd.DataFrame({"host": "a", "Runtime": SECONDS, "status": "success"}), {}),
        (np.multiply(SECONDS, 1000), {"unit": "ms"}),
        (write("lone.csv", column("anything", SECONDS)), {}),
        (write("runs.tsv", column("shard\truntime", [f"1\t{it}s" for it in SECONDS])), {}),
        (write("latencies.txt", column("runtime", SECONDS)), {}),
    ]:
        assert restarts(given, **options).to_json() == expected
    piped = cli_process("restarts", "-", "--json", stdin=column("runtime", SECONDS))
    assert piped.json == expected


def test_a_scipy_distribution_is_the_same_as_its_text():
    frozen = restarts(stats.weibull_min(0.6, 0, 30), overhead="2s")
    assert frozen.policy == restarts(dist="weibull_min:c=0.6,scale=30", overhead=2).policy
    newer = restarts(stats.exp(stats.Normal(sigma=1.5)))
    assert newer.restart_after == pytest.approx(restarts(stats.lognorm(1.5)).restart_after)
    with pytest.raises(InputError, match="continuous"):
        restarts(stats.poisson(3))


def test_rows_that_are_left_out_are_reported(write):
    rows = [f"{it},success" for it in SECONDS] + [
        "0,failed",
        ",failed",
        "-3,skipped",
        "N/A,success",
    ]
    advice = restarts(write("runs.csv", column("runtime,status", rows)))
    assert advice.policy == restarts(SECONDS).policy
    said = " ".join(note.text for note in advice.notes)
    assert "did not run (line 204)" in said
    assert "without a run time (line 205)" in said
    assert "2 of 202 tries failed" in said


def test_rows_of_several_jobs_are_no_heavy_tail(write, cli):
    rows = [f"{'quick' if it < 1000 else 'long'},{it}" for it in SECONDS]
    path = write("runs.csv", column("job,runtime", rows))
    assert "--job" in cli("restarts", path, "--json").json["why"]
    assert cli("restarts", path, "--job", "quick", "--json").json["tries"] == 180
    assert "did you mean 'quick'" in cli("restarts", path, "--job", "quik").error


def test_a_data_frame_is_read_like_a_file(write):
    frame = pd.DataFrame({"task": ["a", "b"] * 100, "latency_ms": SECONDS, "state": "OK"})
    frame.loc[frame.latency_ms > 1000, "state"] = "timeout"
    saved = write("runs.csv", frame.to_csv(index=False))
    advice = restarts(frame, job="a")
    assert (advice.tries, advice.to_json()) == (100, restarts(saved, job="a").to_json())
    for source, idle in [(saved, {"status": ["killed"]}), (SECONDS, {"job": "a"})]:
        with pytest.raises(InputError, match=next(iter(idle))):
            restarts(source, **idle)


def test_the_try_column_marks_retries(write):
    rows = ["900,killed,1\n12000,success,2" if it > 1000 else f"{it},success,1" for it in SECONDS]
    advice = restarts(write("runs.csv", column("runtime,status,try", rows)))
    assert "20 of 20 recorded retries were slow" in advice.why


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give one of a sample"),
        (["runs.csv", "--dist", "expon"], "give one of a sample"),
        (["--dist", "lognorm"], "--dist: the parameter 's' is missing"),
        (["--dist", "expon", "--restarts=-1"], "--restarts"),
        (["--dist", "expon", "--restarts", "5000"], "--restarts"),
        (["--dist", "expon", "--moment", "0"], "--moment"),
        (["--dist", "expon", "--overhead=-2"], "--overhead"),
        (["--dist", "expon", "--deadline", "0"], "--deadline"),
        (["--dist", "expon", "--quantile", "100%"], "--quantile"),
        (["--dist", "expon", "--quantile", "P99", "--deadline", "3"], "two objectives"),
        (["runs.csv"], "runs.csv, line 3: '-2' in column 'runtime' is negative"),
        (["empty.csv"], "empty.csv"),
        (["absent.csv"], "absent.csv: no such file"),
        (["batch.yaml"], "batch.yaml, line 4, jobs.a.runtime: 'lognormal'"),
    ],
)
def test_bad_input(arguments, message, cli, write, monkeypatch):
    monkeypatch.chdir(write("runs.csv", "runtime\n1\n-2\n").parent)
    write("empty.csv", "runtime\n")
    write("batch.yaml", "jobs:\n  a:\n    restartable: true\n    runtime: {dist: lognormal}\n")
    assert message in cli("restarts", *arguments).error


@pytest.mark.parametrize("given", [[], [1, -1], np.ones((3, 3)), np.array(["a"]), [True, False]])
def test_a_bad_array(given):
    with pytest.raises(InputError):
        restarts(given)


def test_a_batch_gets_advice_for_each_job(cli, write):
    job = {"runtime": {"dist": "lognorm", "s": 1.5, "scale": "1m"}, "restartable": True}
    path = write("batch.yaml", {"jobs": {"[red]a": job, "b": {"runtime": 5}}})
    answer = cli("restarts", path, "--date", "2026-03-02", "--restarts", 2, "--json").json
    assert (answer["date"], [*answer["jobs"]]) == ("2026-03-02", ["[red]a"])
    alone = restarts(dist="lognorm:s=1.5,scale=60", overhead=3, restarts=2)
    assert answer["jobs"]["[red]a"]["restart_after"] == pytest.approx(alone.restart_after)
    assert "[red]a" in cli("restarts", path).stdout
    assert [*restarts(path).to_pandas().index] == ["[red]a"]


@pytest.mark.parametrize(
    ("arguments", "opening"),
    [
        ([], "Restart a try that runs for 10m36s: the mean goes from 29m to 11m."),
        (["--deadline", "25m"], "Restart a try that runs for 10m36s: the chance of ending"),
        (["--quantile", "P95", "--timeout", "1h"], "Restart a try that runs for 10m33s: P95"),
        (["--restarts", "unlimited", "--moment", "2"], "Restart a try that runs for 10m36s: mom"),
        (["--restarts", "0"], "Do not restart: no gain."),
    ],
)
def test_the_terminal_shows_the_answer_first(arguments, opening, cli, write):
    shown = cli(
        "restarts", write("runs.csv", column("runtime", SECONDS)), "--fresh-tries", *arguments
    ).stdout
    assert shown.startswith(opening)
    assert max(map(len, shown.splitlines())) <= 80


def test_real_searches_gain_eightfold_on_held_out_rows(shared):
    steps = np.loadtxt(shared / "data/runtimes/first_passage.csv", skiprows=1)
    policy = restarts(steps[:5000], restarts=15, fresh_tries=True).policy
    assert steps[5000:].mean() > 8 * advise(Sample.of(steps[5000:])).completion(policy).moments[1]


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("cold_starts", "no gain"), ("round_trips", "dependent"), ("ci_jobs", "dependent"),
     ("http_checks", "restart")],
)  # fmt: skip
def test_real_samples(shared, name, verdict):
    assert restarts(shared / f"data/runtimes/{name}.csv").verdict == verdict


def test_each_group_gets_its_own_advice(write, cli):
    rows = [f"/user,{it / 1000}\n/search,{5 + at % 3}" for at, it in enumerate(SECONDS)]
    path = write("log.csv", column("endpoint,runtime", rows))
    groups = cli("restarts", path, "--by", "endpoint", "--json").json["groups"]
    assert groups["/user"]["restart_after"][0] == pytest.approx(0.636, abs=0.005)
    assert groups["/search"]["verdict"] == "no gain"
    assert cli("restarts", path, "--by", "endpoint").stdout.startswith("Restarts pay for 1 of 2")
    assert (
        "/user: advice"
        in cli("restarts", path, "--by", "endpoint", "--hedge", "--budget", 0.2).stdout
    )
    assert [*restarts(path, by="endpoint", hedge=True).to_pandas().index] == ["/user", "/search"]
