"""Plans for run times that vary, checked against distributions and an independent simulator."""

from itertools import pairwise

import pytest
from scipy.stats import lognorm

from benchmarks import estates
from benchmarks.if_what_confidence import Nights
from restart_dask.api.forecast import forecast
from restart_dask.api.if_what import if_what
from restart_dask.ifwhat.planner import confirmation

CUTS = [{"cut": 0.2, "cost": 1}, {"cut": 0.5, "cost": 5}, {"cut": 0.8, "cost": 20}]


def varying(sigma=0.3, **keys):
    return {"runtime": {"dist": "lognorm", "s": sigma, "scale": 1000}, "levers": CUTS} | keys


def test_the_default_holds_on_95_percent_of_nights_where_the_typical_plan_does_not():
    batch = {"jobs": {"a": varying()}}
    answer = if_what(batch, finish_by="+900s")
    assert (answer.status, answer.cost) == ("feasible", 5)
    assert answer.probability == pytest.approx(lognorm.cdf(1800, 0.3, scale=1000), abs=0.006)
    assert answer.end_before == pytest.approx(lognorm.ppf(0.95, 0.3, scale=1000), rel=0.02)
    assert if_what(batch, finish_by="+900s", typical=True).cost == 1


def test_joint_confidence_asks_more_than_each_sla_alone():
    """Each job alone is on time on 96% of nights."""
    due = f"+{lognorm.ppf(0.96, 0.3, scale=1000)}s"
    batch = {"jobs": {name: varying(sla={"end_by": due}) for name in "abc"}}
    alone, jointly = (if_what(batch, meet_slas=True, joint=joint) for joint in (False, True))
    assert (alone.status, alone.cost) == ("optimal", 0)
    assert jointly.cost >= 2
    assert (
        forecast([batch, jointly.overlay]).to_json()["all_slas_probability"] == jointly.probability
    )


def test_a_goal_out_of_reach_or_over_the_budget_is_infeasible():
    batch = {"jobs": {"a": varying()}}
    hopeless = if_what(batch, finish_by="+250s")
    assert (hopeless.status, hopeless.best_effort.cost) == ("infeasible", 20)
    dear = if_what(batch, finish_by="+900s", budget=3)
    assert (dear.status, dear.cost_needed, dear.best_effort.cost) == ("infeasible", 5, 1)


def test_a_budget_is_proven_too_small_where_it_buys_few_plans():
    """There are too many plans to prove the cheapest, and no one night needs every cut."""
    levers = [{"cut": 0.6, "cost": 1}]
    batch = {"jobs": {f"j{n}": varying(levers=levers) for n in range(12)}}
    assert if_what(batch, finish_by="+1550s", budget=3, nights=2000).status == "infeasible"


def test_the_last_progress_is_the_answer():
    seen = []
    answer = if_what({"jobs": {"a": varying()}}, finish_by="+900s", progress=seen.append)
    assert (seen[-1].stage, seen[-1].cost, seen[-1].bound) == ("done", answer.cost, answer.bound)


def test_a_plan_holds_on_an_independent_simulator_and_is_reproduced_by_forecast():
    batch = estates.uncertain(180, seed=4)
    answer = if_what(batch, shorten="40m")
    fresh = Nights(batch, 50_000, seed=1)
    assert fresh.chance({fresh.number[a.name] for a in answer.actions}, answer.deadline) >= 0.945
    assert 0 <= answer.bound <= answer.cost
    assert all(action.chance_without < 0.96 for action in answer.actions)
    assert forecast([batch, answer.overlay]).to_json()["end_quantiles"]["0.95"] == answer.end_after


def test_a_free_restart_policy_comes_before_a_paid_cut():
    levers = [*CUTS, {"restarts": 3, "cost": 0}]
    straggler = varying(1.5, levers=levers, restartable=True)
    answer = if_what({"jobs": {"a": straggler}}, shorten="30%")
    assert (answer.status, answer.cost) == ("optimal", 0)
    assert answer.overlay.jobs["a"].restart_after
    unsafe = if_what({"jobs": {"a": straggler | {"restartable": False}}}, shorten="30%")
    assert unsafe.cost == 5


def test_starts_drops_any_groups_and_slots_at_a_confidence():
    jobs = {
        "feed": varying(levers=[{"start_earlier": 3000, "cost": 2}]),
        "mirror": varying(external=True),
        "audit": varying(0.8, levers=[]),
        "one": varying(0.1, after=[{"any": ["feed", "mirror"]}], host="db"),
        "two": varying(0.1, after=["feed", "audit"], host="db", sla={"end_by": "+1800s"})
        | {"levers": [{"drop": "audit", "cost": 3}]},
    }
    host = {"slots": 1, "levers": [{"slots": 2, "cost": 50}]}
    for batch in ({"jobs": jobs}, {"jobs": jobs, "hosts": {"db": host}}):
        answer = if_what(batch, meet_slas=True, nights=4000)
        assert answer.cost == 5
        (sla,) = forecast([batch, answer.overlay], nights=4000).to_json()["slas"]
        assert 0.95 <= sla["probability"] == answer.probability < 0.99


def test_an_alarm_rules_out_the_strongest_cut_but_not_the_goal():
    batch = {"jobs": {"a": varying(sla={"end_by": "+900s", "min_run": 250})}}
    assert if_what(batch, meet_slas=True).cost == 5


def test_the_frontier_buys_a_sooner_end_and_a_better_chance():
    frontier = if_what({"jobs": {"a": varying()}}, finish_by="+900s", frontier=True).frontier
    assert [point.cost for point in frontier] == [0, 1, 5, 20]
    assert sorted(frontier, key=lambda point: -point.end) == list(frontier)
    assert sorted(frontier, key=lambda point: point.probability) == list(frontier)


@pytest.fixture
def late_night(write):
    """`a` usually takes an hour and then `b` two. On the 11th, `a` took three."""
    rows = ["job,start,end"]
    for day in range(1, 12):
        middle, second = (21, day) if day == 11 else (19, day)
        date = f"2026-03-{day:02}"
        rows.append(f"a,{date} 18:00:00,{date} {middle}:00:{second:02}")
        rows.append(f"b,{date} {middle}:00:{second:02},{date} {middle + 2}:00:{2 * second:02}")
    batch = {
        "opens": "18:00",
        "jobs": {"a": {}, "b": {"after": "a"}, "c": {"after": "b", "runtime": "1h"}},
    }
    history = write("history.csv", "\n".join(rows))
    return lambda **options: if_what(
        batch, history=history, date="2026-03-11", cut="50%", **options
    )


def test_replay_plans_for_the_night_as_it_was(late_night):
    answer = late_night(replay=True, shorten="80m")
    assert (answer.status, answer.confidence) == ("optimal", None)
    assert [action.name for action in answer.actions] == ["a"]


def test_as_of_touches_only_what_has_not_begun(late_night):
    assert [a.name for a in late_night(as_of="21:30", shorten="20m").actions] == ["c"]
    assert late_night(as_of="21:30", shorten="45m").status == "infeasible"


def test_where_automatic_restarts_would_do_for_free_it_says_so():
    batch = {"jobs": {"a": varying(1.5, restartable=True)}}
    answer = if_what(batch, shorten="30%")
    assert (answer.cost, answer.restarts_suffice) == (5, True)
    assert "restart_after: auto" in repr(answer)
    assert not if_what({"jobs": {"a": varying(restartable=True)}}, shorten="30%").restarts_suffice


def test_as_of_may_restart_a_straggler_now_if_it_is_restartable(write):
    history = write("history.csv", "job,start,end,status\na,2026-03-10 18:00,,running")

    def ask(restartable):
        job = varying(1.5, restartable=restartable, sla={"end_by": "23:00"}, levers=[])
        options = {"history": history, "date": "2026-03-10", "as_of": "21:00", "confidence": 0.8}
        return if_what({"opens": "18:00", "jobs": {"a": job}}, meet_slas=True, **options)

    answer = ask(True)
    assert answer.to_json()["actions"] == [{"job": "a", "restart_now": True, "cost": 0}]
    assert answer.probability == pytest.approx(lognorm.cdf(7200, 1.5, scale=1000), abs=0.015)
    assert ask(False).status == "infeasible"


def test_nights_that_never_end_count_against_a_time_to_finish_by():
    """One night in eight runs into the timeout."""
    batch = {"jobs": {"a": varying(timeout=1412, levers=[])}}
    assert if_what(batch, finish_by="+1h").status == "infeasible"


def test_no_plan_of_the_frontier_is_less_sure_than_a_cheaper_one(monkeypatch):
    monkeypatch.setattr(confirmation, "MOST_MISSES", 100)
    monkeypatch.setattr(confirmation, "FEWEST_MISSES", 50)
    batch = estates.uncertain(90, seed=2)
    due = f"+{forecast(batch, nights=1000).end}s"
    batch["processes"] = {"p0": {"sla": {"end_by": due}}}
    points = if_what(batch, meet_slas=True, frontier=True, nights=2000, confidence=0.9).frontier
    assert sum(point.advised for point in points) == 1
    for cheaper, dearer in pairwise(points):
        assert cheaper.probability < dearer.probability
        assert "probability" in dearer.better


def test_a_start_moves_only_as_far_as_the_confidence_needs():
    batch = {"jobs": {"a": varying(levers=[{"start_earlier": "1h", "cost": 1}])}}
    (action,) = if_what(batch, finish_by="+900s").actions
    assert 0.948 <= lognorm.cdf(900 + action.lever.start_earlier, 0.3, scale=1000) <= 0.958
