"""Plans under repeats, copies, pools, priorities, branches, holds and timeouts.

The twin writes each choice of levers into the document itself, and builds that night from scratch.
"""

import copy
import datetime as dt
import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.api.forecast import forecast
from restart_dask.api.if_what import if_what
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.schedule.build import build_problem
from tests.ifwhat import naive

MONDAY, SUNDAY = "2026-01-05", "2026-01-04"


def estate(random):
    names = [f"j{index}" for index in range(random.randint(3, 6))]
    queues, jobs = random.random() < 0.5, {}
    for index, name in enumerate(names):
        after = random.sample(names[:index], min(index, random.choice([0, 1, 1, 2])))
        features = [
            {},
            {"copies": random.randint(2, 3)},
            {"start": "+10s", "repeat": {"at": ["+40s", "+70s"]}},
            {"branch": {"of": "side", "side": "rare", "chance": 0.2}},
            {"branch": {"of": "side", "side": "usual", "chance": 0.8}},
            *[{"repeat": {"with_predecessors": True}}] * bool(after),
            *[{"start": "+0s", "repeat": {"every": 60, "until": "+200s"}}] * (not after),
        ]
        jobs[name] = {"runtime": 10 * random.randint(1, 6), "after": after}
        jobs[name] |= random.choice(features)
        if queues:
            jobs[name] |= {"host": "db", "queue_priority": random.randint(0, 2)}
            jobs[name] |= {"pools": {"disk": random.randint(1, 2)}} if random.random() < 0.5 else {}
        if random.random() < 0.3:
            jobs[name]["sla"] = random.choice([{"end_by": "+80s"}, {"max_run": 35}])
    for _ in range(random.randint(2, 5)):
        job = jobs[random.choice(names)]
        drops = [] if "repeat" in job else [{"drop": other} for other in job["after"]]
        lever = random.choice([{"cut": 0.5}, {"cut": 0.25}, {"runtime": 5}, *drops])
        job.setdefault("levers", []).append(lever | {"cost": random.randint(1, 6)})
    hosts = {"db": {"slots": 2}, "disk": {"slots": 2, "levers": [{"slots": 4, "cost": 3}] * queues}}
    return {"hosts": hosts, "jobs": jobs}


def outcome(document, actions):
    """The end of the batch, and whether every SLA is met."""
    changed = copy.deepcopy(document)
    for action in actions:
        if "host" in action:
            changed["hosts"][action["host"]]["slots"] = action["slots"]
            continue
        job = changed["jobs"][action["job"]]
        job["runtime"] = action.get("runtime", job["runtime"] * (1 - action.get("cut", 0)))
        job["after"] = [other for other in job["after"] if other != action.get("drop")]
    for job in changed["jobs"].values():
        job.pop("levers", None)
    problem = build_problem(BatchDay(Batch.from_dict(changed), dt.date.fromisoformat(MONDAY)))
    times = problem.times()
    return times.last_end, all(sla.late_by(times) <= 1e-6 for sla in problem.slas)


@settings(max_examples=60)
@given(st.integers(0, 10**9), st.sampled_from([(10, False), (25, False), (None, True)]))
def test_the_optimum_is_that_of_trying_every_plan(seed, goal):
    document, (shorten, meet_slas) = estate(Random(seed)), goal
    answer = if_what(document, shorten=shorten, meet_slas=meet_slas, typical=True, date=MONDAY)
    deadline = outcome(document, [])[0] - shorten if shorten else math.inf

    def reaches(actions):
        end, slas_hold = outcome(document, actions)
        return end <= deadline + 1e-6 and (slas_hold or not meet_slas)

    plans = sorted(naive.plans(document), key=naive.cost)
    cheapest = next(filter(reaches, plans), None)
    if cheapest is None:
        assert answer.status == "infeasible"
    else:
        assert (answer.status, answer.cost) == ("optimal", naive.cost(cheapest))
        assert reaches(answer.to_json()["actions"])


def lognormal(median, sigma=0.1):
    return {"dist": "lognorm", "s": sigma, "scale": median}


@pytest.mark.parametrize("runtime", [100, lognormal(100)])
def test_one_lever_speeds_up_every_run_and_is_paid_once(runtime):
    job = {"runtime": runtime, "start": "+0s", "repeat": {"at": ["+1s", "+2s"]}, "copies": 2}
    answer = if_what({"jobs": {"load": job}}, finish_by="+190s", cut="50%")
    assert (answer.cost, len(answer.actions)) == (1, 1)


def test_a_branch_is_sped_up_only_if_it_is_taken_often_enough_to_matter():
    def batch(chance):
        full = {"runtime": 500, "branch": {"of": "kind", "side": "full", "chance": chance}}
        return {"jobs": {"full": full, "daily": {"runtime": 300}}}

    def cut(chance, **options):
        answer = if_what(batch(chance), finish_by="+280s", cut="50%", **options)
        return sorted(action.name for action in answer.actions)

    assert cut(0.0) == cut(0.02) == cut(0.3, typical=True) == ["daily"]
    assert cut(0.3) == cut(0.7, typical=True) == ["daily", "full"]


def test_a_job_of_sundays_is_not_sped_up_on_a_monday():
    jobs = {"weekly": {"runtime": 500, "days": "* * sun"}, "daily": {"runtime": 300}}
    monday, sunday = (
        if_what({"jobs": jobs}, finish_by="+280s", cut="50%", date=date)
        for date in (MONDAY, SUNDAY)
    )
    assert (monday.cost, sunday.cost) == (1, 2)


@pytest.mark.parametrize("runtime", [100, lognormal(100)])
def test_a_job_must_be_brought_within_its_timeout_however_late_its_sla(runtime):
    batch = {"jobs": {"load": {"runtime": runtime, "timeout": 90, "sla": {"end_by": "+1h"}}}}
    answer = if_what(batch, meet_slas=True, cut="50%")
    assert (answer.reached, answer.cost) == (True, 1)
    assert not forecast([batch, answer.overlay]).at_risk
    assert if_what(batch, meet_slas=True, cut="5%").status == "infeasible"


@pytest.mark.parametrize("runtime", [100, lognormal(100)])
def test_an_sla_behind_a_hold_is_never_called_met(runtime):
    jobs = {
        "load": {"runtime": runtime, "hold": True, "levers": [{"cut": 0.5, "cost": 3}]},
        "report": {"runtime": 10, "after": "load", "sla": {"end_by": "+90s"}},
    }
    answer = if_what({"jobs": jobs}, meet_slas=True)
    result = answer.to_json()
    assert (result["status"], result["unmet"][0]["blocked"]) == ("infeasible", ["load"])
    assert result["best_effort"]["cost"] == 3, "that is the plan for when it is released"
    assert "load is on hold" in repr(answer)
    assert not if_what({"jobs": jobs}, finish_by="+1h").reached


def test_a_job_that_failed_for_good_blocks_the_goal(write):
    rows = ["job,start,end,status", "load,2026-03-10 18:00,2026-03-10 18:05,failed"]
    jobs = {"load": {"runtime": 600}, "report": {"runtime": 60, "after": "load"}}
    jobs["report"]["sla"] = {"end_by": "23:00"}
    options = {"history": write("history.csv", "\n".join(rows)), "date": "2026-03-10"}
    answer = if_what({"opens": "18:00", "jobs": jobs}, meet_slas=True, as_of="18:10", **options)
    assert (answer.status, answer.blocked[0].job) == ("infeasible", "load")


def test_no_plan_is_optimal_where_the_model_cannot_reproduce_recent_nights(write):
    """In the history b waits for a, of which the file knows nothing."""
    rows = ["job,start,end"]
    for day in range(1, 9):
        date = f"2026-03-{day:02}"
        rows += [f"a,{date} 18:00,{date} 19:00", f"b,{date} 19:00,{date} 21:00"]
    options = {"history": write("history.csv", "\n".join(rows)), "date": "2026-03-09"}

    def ask(b):
        batch = {"opens": "18:00", "jobs": {"a": {}, "b": b}}
        return if_what(batch, shorten="30m", cut="50%", typical=True, **options)

    wrong, right = ask({}), ask({"after": "a"})
    assert (wrong.status, wrong.to_json()["fidelity"]["jobs"]) == ("feasible", ["b"])
    assert "cannot reproduce" in repr(wrong)
    assert (right.status, right.to_json()["fidelity"]["reliable"]) == ("optimal", True)
