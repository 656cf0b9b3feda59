"""The command, on batches small enough to work out by hand."""

import pytest
import yaml

from restart_dask.api.if_what import if_what
from restart_dask.ifwhat.levers import kinds
from restart_dask.model.errors import InputError

#  a (60) -> b (40) -> d (20)     ends at 120
#  c (90) ------------/
DIAMOND = {
    "jobs": {
        "a": {"runtime": 60},
        "b": {"runtime": 40, "after": ["a"]},
        "c": {"runtime": 90},
        "d": {"runtime": 20, "after": ["b", "c"]},
    }
}


@pytest.fixture
def ask(cli, write):
    return lambda document, *options: cli("if-what", write("batch.yaml", document), *options)


def test_a_cut_that_another_path_would_waste_is_not_chosen(ask):
    answer = ask(DIAMOND, "--shorten", "25%", "--cut", "50%", "--json").json
    assert (answer["status"], answer["cost"], answer["bound"]) == ("optimal", 2, 2)
    assert answer["actions"] == [{"job": name, "cut": 0.5, "cost": 1} for name in "ac"]
    assert (answer["end_before"], answer["deadline"], answer["end_after"]) == (120, 90, 90)
    assert [benefit["late_without"] for benefit in answer["benefits"]] == [30, 20]


@pytest.mark.parametrize("method", ["auto", "apriori"])
def test_roots_start_only_as_much_earlier_as_they_must(ask, method):
    options = "--shorten", "15", "--start-earlier", "1h", "--method", method, "--json"
    assert ask(DIAMOND, *options).json["actions"] == [
        {"job": "a", "start_earlier": 15, "cost": 1},
        {"job": "c", "start_earlier": 5, "cost": 1},
    ]


def test_a_goal_that_is_met_and_an_empty_batch_cost_nothing(ask):
    for document in (DIAMOND, {"jobs": {}}):
        answer = ask(document, "--finish-by", "+2m", "--cut", "50%", "--json").json
        assert (answer["status"], answer["cost"], answer["actions"]) == ("optimal", 0, [])
    assert "No change is needed" in ask(DIAMOND, "--meet-slas").stdout


def test_a_fixed_start_is_named_as_what_blocks_the_goal(ask):
    jobs = {"feed": {"runtime": "1h", "start": "23:00"}, "load": {"runtime": "1h", "after": "feed"}}
    options = {"opens": "18:00", "jobs": jobs}, "--finish-by", "23:30", "--cut", "50%"
    outcome = ask(*options, "--json")
    assert (outcome.status, outcome.json["status"]) == (1, "infeasible")
    assert outcome.json["best_effort"]["end_after"] == 6 * 3600
    blocked = {"jobs": ["feed", "load"], "start": 5 * 3600, "length": 3600}
    assert outcome.json["unmet"][0]["blocked_by"] == blocked
    assert "feed -> load" in ask(*options).stdout


def test_left_and_external_jobs_are_not_touched(ask):
    assert ask(DIAMOND, "--shorten", "25%", "--cut", "50%", "--leave", "c*").status == 1
    external = {"jobs": DIAMOND["jobs"] | {"c": {"runtime": 90, "external": True}}}
    assert ask(external, "--shorten", "25%", "--cut", "50%", "--start-earlier", "1h").status == 1


def test_an_any_group_keeps_a_member_that_another_job_waits_for(ask):
    jobs = {
        "slow": {"runtime": 80},
        "quick": {"runtime": 60, "levers": [{"cut": 0.5, "cost": 2}]},
        "either": {"runtime": 60, "after": [{"any": ["slow", "quick"]}]},
        "only": {"runtime": 60, "after": "quick"},
    }
    jobs["either"]["levers"] = [{"cut": 0.5, "cost": 5}]
    answer = ask({"jobs": jobs}, "--shorten", "10", "--json").json
    assert (answer["status"], answer["cost"]) == ("optimal", 2)


def test_an_empty_list_of_levers_is_no_lever(ask):
    document = {"jobs": {"a": {"runtime": 60, "levers": []}}}
    for lever in (("--cut", "50%"), ("--start-earlier", "1m")):
        assert ask(document, "--shorten", "30", *lever, "--json").json["cost"] == 1


def test_a_drop_that_cannot_be_used_is_named(ask):
    jobs = {
        "a": {"runtime": 60},
        "monthly": {"runtime": 60, "after": "a", "days": "1 * *"},
        "c": {"runtime": 60, "after": "monthly", "levers": [{"drop": "monthly", "cost": 1}]},
    }
    outcome = ask({"jobs": jobs}, "--shorten", "30", "--date", "2026-01-05", "--json")
    assert "cannot be dropped" in outcome.stdout


def test_a_whole_number_as_the_budget_can_be_shown():
    answer = if_what(DIAMOND, shorten=30, cut="50%", budget=1)
    assert repr(answer).startswith("<IfWhat: A budget of 1 is too small")


def test_a_small_budget_shows_what_is_needed_and_what_it_buys(ask):
    answer = ask(DIAMOND, "--shorten", "30", "--cut", "50%", "--budget", "1", "--json").json
    assert (answer["status"], answer["cost_needed"]) == ("infeasible", 2)
    assert (answer["best_effort"]["cost"], answer["best_effort"]["end_after"]) == (1, 110)


def test_slas_are_kept_by_priority_and_the_impossible_one_is_named(ask):
    def job(priority, due):
        return {"runtime": 100, "priority": priority, "sla": {"end_by": f"+{due}s"}}

    jobs = {"minor": job(3, 60), "hopeless": job(1, 10), "major": job(2, 60)}
    answer = ask({"jobs": jobs}, "--meet-slas", "--cut", "50%", "--budget", "1", "--json").json
    assert [unmet["job"] for unmet in answer["unmet"]] == ["hopeless", "minor"]
    assert [action["job"] for action in answer["best_effort"]["actions"]] == ["major"]


def test_prices_reach_jobs_by_process_and_the_workload_is_a_scenario(ask):
    document = {
        "processes": {"risk": {"sla": {"end_by": "+150s"}}},
        "prices": [{"process": "risk", "levers": [{"cut": "50%", "cost": 7}]}],
        "jobs": {"price": {"runtime": 100, "process": "risk"}},
    }
    assert ask(document, "--meet-slas", "--json").json["cost"] == 0
    assert ask(document, "--meet-slas", "--workload", "2", "--json").json["cost"] == 7


def test_reordering_a_queue_comes_before_buying_a_slot(ask):
    levers = [{"slots": 3, "cost": 100}, {"order": "critical", "cost": 5}]
    jobs = {
        name: {"runtime": time, "host": "dbt"}
        for name, time in zip("abc", (10, 10, 20), strict=True)
    }
    document = {"hosts": {"dbt": {"slots": 2, "levers": levers}}, "jobs": jobs}
    answer = ask(document, "--finish-by", "+20s", "--json").json
    assert answer["status"] == "optimal"
    assert answer["actions"] == [{"host": "dbt", "order": "critical", "cost": 5}]


@pytest.mark.parametrize(
    "lever", [{"cut": 0.5}, {"runtime": 900}, {"cpus": 16}, {"start_earlier": "2h"}, {"drop": "a"}]
)
def test_a_saved_plan_gives_the_promised_end_and_has_used_up_its_lever(cli, write, lever):
    first = {"runtime": "1h"} if "drop" in lever else {"runtime": 1}
    second = {"runtime": "2h", "after": "a", "cpus": 4, "workload": 1.5, "scale": 0.8}
    second |= {"start": "18:45", "levers": [lever | {"cost": 3}]}
    batch = write("batch.yaml", {"opens": "18:00", "jobs": {"a": first, "b": second}})
    plan = batch.with_name("plan.yaml")
    answer = cli("if-what", batch, "--shorten", "10m", "--save-plan", plan, "--json").json
    assert answer["cost"] == 3
    assert cli("forecast", batch, plan, "--json").json["end"] == pytest.approx(answer["end_after"])
    assert yaml.safe_load(plan.read_text())["jobs"]["b"]["levers"] == []


@pytest.mark.parametrize("own", [{}, {"cpus": 8}])
def test_a_job_can_buy_more_cpus_than_its_host_has(cli, write, own):
    job = {"runtime": "2h", "host": "db", "levers": [{"cpus": 32, "cost": 5}], **own}
    batch = write("batch.yaml", {"hosts": {"db": {"cpus": 8}}, "jobs": {"a": job}})
    plan = batch.with_name("plan.yaml")
    answer = cli("if-what", batch, "--shorten", "10m", "--save-plan", plan, "--json").json
    assert answer["end_after"] == cli("forecast", batch, plan, "--json").json["end"] == 3600


def test_a_chain_of_100_000_jobs():
    jobs = {f"j{n}": {"runtime": 1 + n % 10, "after": [f"j{n - 1}"][:n]} for n in range(100_000)}
    answer = if_what({"jobs": jobs}, shorten=50_000, cut="50%")
    assert (answer.status, answer.cost) == ("optimal", 10_000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "name a goal"),
        (["--shorten", "1h", "--finish-by", "+1h"], "give only one"),
        (["--shorten", "soon"], "--shorten: 'soon' is not a duration"),
        (["--shorten", "1h", "--cut", "150%"], "--cut: '150%' is not a share"),
        (["--finish-by", "06:00"], "--finish-by: the clock time"),
        (["--meet-slas", "--confidence", "100%"], "--confidence"),
        (["--meet-slas", "--budget=-1"], "--budget"),
        (["--meet-slas", "--workload", "0"], "--workload"),
        (["--meet-slas", "--leave", "e*"], "no job matches 'e*'"),
    ],
)
def test_bad_options_name_the_cause(ask, options, cause):
    assert cause in ask(DIAMOND, *options).error


def test_a_plan_never_overwrites_the_batch(cli, write):
    batch = write("batch.yaml", DIAMOND)
    assert (
        "would replace an input" in cli("if-what", batch, "--meet-slas", "--save-plan", batch).error
    )
    assert yaml.safe_load(batch.read_text()) == DIAMOND


def test_a_lever_of_an_unknown_kind_is_an_error(monkeypatch):
    monkeypatch.delitem(kinds._KINDS, ("job", "cut"))
    with pytest.raises(InputError, match="knows no lever `cut` of a job"):
        if_what(DIAMOND, shorten=10, cut="50%")


def test_with_too_small_a_budget_doing_without_an_action_reads_as_a_loss(ask):
    options = "--shorten", "30", "--cut", "50%", "--budget", "1"
    (benefit,) = ask(DIAMOND, *options, "--json").json["best_effort"]["benefits"]
    assert (benefit["late_without"], benefit["delay_without"]) == (30, 10)
    assert "10s later" in ask(DIAMOND, *options).stdout


def test_the_frontier_marks_the_advice_and_each_of_its_plans_can_be_saved(cli, write, tmp_path):
    batch = write("batch.yaml", DIAMOND)
    options = batch, "--shorten", "30", "--cut", "50%", "--save-frontier", tmp_path
    points = cli("if-what", *options, "--json").json["frontier"]
    assert [point["advised"] for point in points] == [point["cost"] == 2 for point in points]
    assert [point["better"] for point in points] == [[], *[["end"]] * (len(points) - 1)]
    for number, point in enumerate(points, 1):
        saved = cli("forecast", batch, tmp_path / f"plan-{number}.yaml", "--json")
        assert saved.json["end"] == point["end"]
    text = " ".join(cli("if-what", *options).stdout.split())
    assert "3 (advised)" in text
    assert "ends 10s sooner" in text
    assert ", ".join(f"{name}: cut by 50%" for name in "abcd") in text


@pytest.mark.parametrize(
    ("lever", "words"),
    [
        ({"runtime": 900}, "run in 15m"),
        ({"cpus": 16}, "16 CPUs"),
        ({"start_earlier": "1h"}, "start 10m earlier"),
        ({"drop": "a"}, "stop waiting for a"),
    ],
)
def test_each_kind_of_lever_is_put_in_words_and_in_the_table(lever, words):
    first = {"runtime": "2h" if "drop" in lever else 1}
    second = {"runtime": "1h", "after": "a", "cpus": 4, "start": "19:00"}
    jobs = {"a": first, "b": second | {"levers": [lever | {"cost": 3}]}}
    answer = if_what({"opens": "18:00", "jobs": jobs}, shorten="10m")
    assert [each.action.describe() for each in answer.actions] == [words]
    assert answer.to_pandas()[["name", "lever", "cost"]].values.tolist() == [["b", *lever, 3]]


def test_a_plan_that_raises_an_alarm_says_so():
    answer = if_what({"jobs": {"a": {"runtime": 60, "sla": {"min_run": 50}}}}, shorten=20, cut=0.5)
    assert any("may break min_run of a" in note.text for note in answer.notes)
