"""What a forecast takes from history."""

from dataclasses import replace

import numpy as np
import pytest

from restart_dask.analysis.forecast import forecast
from restart_dask.analysis.what_if import what_if
from restart_dask.api.forecast import forecast as forecast_files
from restart_dask.api.what_if import what_if as what_if_files
from restart_dask.model.history import History, Status
from restart_dask.model.overlay import Overlay
from restart_dask.restarting.policy import Policy
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.simulate.simulation import Simulation
from restart_dask.views.commands.forecast import verdict
from restart_dask.views.words import chance
from tests.analysis.histories import Habits, day, night_with, ran, synthetic

CHAIN = {"jobs": {"a": {}, "b": {"after": "a"}}}


def steady(*runs, nights=20):
    return [ran(job, night, start, end) for night in range(nights) for job, start, end in runs]


def in_series(runtimes):
    """Tries of a and then b, from ``[night, 2]`` run times."""
    ends = np.cumsum(runtimes, axis=1)
    return [
        ran(job, night, ends[night, index] - runtimes[night, index], ends[night, index])
        for night in range(len(runtimes))
        for index, job in enumerate("ab")
    ]


def scenario(night, **jobs):
    return what_if(night, night.with_scenario(Overlay.from_dict({"jobs": jobs})))


def test_history_outranks_the_file_and_brings_its_lag():
    document = {"jobs": {"a": {"runtime": 9999}, "b": {"after": "a"}}}
    found = forecast(night_with(document, steady(("a", 5, 105), ("b", 135, 335)), day(20)))
    assert (found.times.start.tolist(), found.end, found.simulated) == ([5, 135], 335, None)


def test_a_distribution_in_a_scenario_outranks_history():
    night = night_with(CHAIN, steady(("a", 0, 100), ("b", 100, 300), ("unknown", 0, 9)), day(20))
    found = scenario(night, b={"runtime": {"dist": "lognorm", "s": 0.5, "scale": 1000}}).after
    assert found.end == 1100
    assert found.end_quantiles[0.95] == pytest.approx(100 + 1000 * np.exp(0.5 * 1.645), rel=0.03)


def test_waiting_for_a_slot_is_not_lag():
    document = {"hosts": {"db": {"slots": 1}}, "jobs": {name: {"host": "db"} for name in "ab"}}
    night = night_with(document, steady(("a", 2, 100), ("b", 102, 200)), day(20))
    found = what_if(night, night.with_scenario(Overlay.from_dict({"hosts": {"db": {"slots": 2}}})))
    assert (found.before.end, found.after.end) == (200, 100)


@pytest.mark.parametrize(
    ("plan", "end"), [({"a": {"start": "+1000s"}}, 1300), ({"b": {"after": []}}, 5100)]
)
def test_what_a_later_file_saves_does_not_come_back_as_lag(plan, end):
    document = {"jobs": {"a": {"start": "+5000s"}, "b": {"after": "a"}}}
    history = History.of(steady(("a", 5000, 5100), ("b", 5100, 5300)))
    assert forecast_files([document, {"jobs": plan}], history=history).end == end


class TestAStartTimeThatOnlyHistoryShows:
    history = History.of(steady(("a", 7200, 7300), ("b", 7305, 7405)))

    @pytest.mark.parametrize(
        ("jobs", "end"),
        [({"a": {"start": "+1h"}}, 3805), ({"a": {"after": "x"}, "x": {"runtime": 60}}, 7405)],
    )
    def test_it_follows_no_new_start_or_dependency(self, jobs, end):
        found = what_if_files(CHAIN, {"jobs": jobs}, history=self.history)
        assert (found.before.end, found.after.end) == (7405, end)

    def test_it_gives_way_to_a_later_file(self):
        plan = {"jobs": {"a": {"start": "+1h"}}}
        assert forecast_files([CHAIN, plan], history=self.history).end == 3805

    def test_it_is_not_added_to_the_time_of_asking(self):
        assert forecast_files(CHAIN, history=self.history, date=day(20), as_of="+110m").end == 7405

    def test_it_holds_no_slot(self):
        batch = {"hosts": {"db": {"slots": 2}}, "jobs": {name: {"host": "db"} for name in "ab"}}
        history = History.of(steady(("a", 7200, 7300), ("b", 7200, 7300)))
        assert what_if_files(batch, history=history, slots={"db": 1}).after.end == 7400

    def test_it_is_no_lag_behind_a_predecessor_that_is_only_sometimes_scheduled(self):
        jobs = {"a": {"days": "* * mon-fri"}, "b": {"after": "a"}}
        tries = steady(("a", 7200, 7300), ("b", 7300, 7400), nights=28)
        tries = [it for it in tries if it.date.weekday() < 5]
        tries += [ran("b", n, 7200, 7300) for n in range(28) if day(n).weekday() >= 5]
        ends = [forecast(night_with({"jobs": jobs}, tries, day(n))).end_quantiles for n in (28, 30)]
        assert [it[0.95] for it in ends] == [7400, 7300]


def test_one_night_bears_out_a_start_time_that_was_edited_in_place():
    tries = [*steady(("a", 7200, 7300)), ran("a", 20, 3600, 3700)]
    batch = {"jobs": {"a": {"start": "+1h"}}}
    assert [forecast(night_with(batch, tries, day(n))).end for n in (20, 21)] == [7300, 3700]


def test_an_input_that_is_late_on_mondays():
    ends = [7200 if day(night).weekday() == 0 else 3600 for night in range(60)]
    tries = [ran("feed", night, 0, end) for night, end in enumerate(ends)]
    batch = {"jobs": {"feed": {"external": True}}}
    found = [forecast(night_with(batch, tries, day(night))) for night in (60, 61)]
    assert [it.end_quantiles[0.95] for it in found] == pytest.approx([7200, 3600])


def test_a_job_that_got_part_of_its_host_is_not_given_all_of_it():
    batch = {"hosts": {"db": {"cpus": 8}}, "jobs": {"a": {"host": "db"}}}
    history = History.of(it._replace(cpus=2) for it in steady(("a", 0, 100)))
    found = what_if_files(batch, history=history, cpus={"db": 4})
    assert (found.before.end, found.after.end) == (100, 200)


def test_a_restart_limit_below_a_fixed_run_time_costs_its_time():
    job = {"runtime": 100, "restartable": True, "restart_after": [50], "sla": {"end_by": "+120s"}}
    assert forecast_files({"jobs": {"a": job}}).chances.tolist() == [0]


def test_a_replay_does_not_vouch_for_a_job_without_a_record():
    jobs = {"a": {}, "b": {"after": "a", "runtime": 5, "sla": {"end_by": "+1h"}}}
    found = forecast(night_with({"jobs": jobs}, [ran("a", 0, 0, 9)], day(0), replay=True))
    assert verdict(found) == ["No SLA is known to be broken, but no run of b is recorded."]


def test_starting_earlier_does_not_bring_an_input_sooner():
    jobs = {"a": {"start": "+1h"}, "file": {"after": "a", "external": True}, "b": {"after": "file"}}
    tries = steady(("a", 3600, 3700), ("file", 3700, 9000), ("b", 9000, 9100))
    found = scenario(night_with({"jobs": jobs}, tries, day(20)), a={"start": "+0s"})
    assert (found.before.end, found.after.end) == (9100, 9100)
    assert found.after.to_json()["jobs"]["file"]["start"] == 100
    assert found.after.critical_path == ("file", "b")


def test_replay_gives_the_recorded_night_and_tonight_is_otherwise_unseen():
    tonight = [ran("a", 20, 0, 50, Status.FAILED), ran("a", 20, 60, 900), ran("b", 20, 950, 990)]
    night = night_with(CHAIN, steady(("a", 0, 100), ("b", 100, 300)) + tonight, day(20))
    assert (forecast(night).end, forecast(replace(night, replay=True)).end) == (300, 990)


def test_a_replay_misses_the_slas_that_need_a_job_which_never_succeeded():
    sla = {"sla": {"end_by": "+1h"}, "runtime": 5}
    jobs = {"a": {}, "b": sla | {"after": "a"}, "apart": sla}
    night = night_with({"jobs": jobs}, [ran("a", 0, 0, 9, Status.KILLED)], day(0), replay=True)
    found = forecast(night)
    assert (tuple(it.job for it in found.blocked), [sla.name for sla in found.at_risk]) == (
        ("a",),
        ["b"],
    )


def test_jobs_that_were_slow_together_are_so_tonight():
    rng = np.random.default_rng(1)
    together = 100 * np.exp(rng.normal(0, 0.3, (300, 1)) + rng.normal(0, 0.1, (300, 2)))
    apart = np.column_stack((together[:, 0], rng.permutation(together[:, 1])))
    for runtimes, expected in ((together, 0.9), (apart, 0)):
        drawn = Simulation.of(night_with(CHAIN, in_series(runtimes), day(300))).draws(range(5000))
        assert np.corrcoef(np.log(drawn.runtime))[0, 1] == pytest.approx(expected, abs=0.12)
        assert np.log(drawn.runtime).std() == pytest.approx(np.log(runtimes).std(), rel=0.1)


def test_a_restart_cures_a_straggler_but_not_a_slow_night():
    rng = np.random.default_rng(2)
    slow, noise = np.where(rng.random((300, 2)) < 0.15, 5, 1), rng.lognormal(4.6, 0.05, (300, 2))
    means, document = [], {"jobs": {"a": {"restartable": True}, "b": {"after": "a"}}}
    for runtimes in (noise * slow, noise * slow[:, :1]):
        simulation = Simulation.of(night_with(document, in_series(runtimes), day(300)))
        policies = (simulation.with_policies({0: Policy(it)}) for it in ((), (130,)))
        plain, restarted = (it.draws(range(9000)).runtime[0] for it in policies)
        means.append(restarted.mean() / plain.mean())
    assert means[0] < 0.85
    assert means[1] > 1.02


@pytest.mark.parametrize("seed", range(3))
def test_stragglers_that_coincide_by_chance_do_not_outlast_a_restart(seed):
    runtimes = np.random.default_rng(seed).lognormal(3, 1.5, (40, 2))
    model = RuntimeModel.of(night_with(CHAIN, in_series(runtimes), day(40)))
    assert not model.restarts(np.arange(2)).of_the_night.any()


def test_killed_tries_lengthen_the_tail():
    tries = []
    for night, runtime in enumerate(np.random.default_rng(3).normal(100, 3, 100)):
        if night % 5 == 2:
            tries.append(ran("a", night, 0, 150, Status.KILLED))
        tries.append(ran("a", night, 160, 160 + runtime))
    simulation = Simulation.of(night_with({"jobs": {"a": {}}}, tries, day(100)))
    assert (simulation.draws(range(5000)).runtime > 150).mean() == pytest.approx(0.2, abs=0.04)


def test_a_job_that_was_always_killed_takes_at_least_that_long():
    tries = [ran("a", night, 0, 100, Status.KILLED) for night in range(3)]
    found = forecast(night_with({"jobs": {"a": {"runtime": 50}}}, tries, day(3)))
    assert (found.end, found.notes[0].jobs) == (100, ("a",))


def test_a_failure_costs_its_time_and_without_a_retry_the_sla():
    tries = []
    for night in range(200):
        fails = night % 5 == 2
        tries += [ran("a", night, 0, 40, Status.FAILED)] * fails
        tries.append(ran("a", night, 60 * fails, 60 * fails + 100))
    job = {"retries": 3, "sla": {"end_by": "+1h", "max_run": 120}}
    found = scenario(night_with({"jobs": {"a": job}}, tries, day(200)), a={"retries": 0})
    assert found.before.end_quantiles[0.95] == pytest.approx(160)
    assert found.before.chances == pytest.approx([1, 0.8], abs=0.02)
    assert found.after.chances == pytest.approx([0.8, 0.8], abs=0.02)
    assert "no retry left" in found.after.notes[-1].text


def test_thin_history_gives_a_wide_interval_and_says_so():
    def width(nights):
        runtimes = np.resize([[100, 210], [110, 200], [105, 190]], (nights, 2)).astype(float)
        found = forecast(night_with(CHAIN, in_series(runtimes), day(nights)))
        return found.end_quantiles[0.95] - found.end_quantiles[0.05], len(found.notes)

    assert width(1)[0] > width(3)[0] > width(31)[0]
    assert (width(3)[1], width(31)[1]) == (1, 0)


def test_a_fresh_change_in_one_job_of_many_is_followed():
    night = synthetic(Habits(noise=0.05), nights=120)
    history = night.history
    slower = (history.job == 5) & (history.date >= np.datetime64(day(108)))
    runtime = np.where(slower, 2, 1) * history.runtime
    simulation = Simulation.of(replace(night, history=replace(history, runtime=runtime)))
    drawn = simulation.draws(range(2000)).runtime[
        simulation.problem.graph.node[history.job_names[5]]
    ]
    assert np.quantile(drawn, [0.05, 0.95]) == pytest.approx(runtime[slower].mean(), rel=0.2)


def test_a_slow_spell_carries_into_tonight():
    rng, shared = np.random.default_rng(4), np.zeros(300)
    for night in range(1, 300):
        shared[night] = 0.8 * shared[night - 1] + rng.normal(0, 0.1)
    medians = []
    for last in (-0.3, 0.3):
        shared[-6:] = last
        runtimes = 100 * np.exp(shared[:, None] + rng.normal(0, 0.02, (300, 2)))
        medians.append(
            forecast(night_with(CHAIN, in_series(runtimes), day(300))).end_quantiles[0.5]
        )
    assert medians == pytest.approx(200 * np.exp([-0.24, 0.24]), rel=0.12)


class TestAsOf:
    def test_the_past_is_fixed_and_the_future_unseen(self):
        tonight = [ran("a", 20, 10, 500), ran("b", 20, 700, 5000)]
        night = night_with(CHAIN, steady(("a", 0, 100), ("b", 100, 300)) + tonight, day(20))
        ends = [
            forecast(replace(night, as_of=now)).times.end.tolist() for now in (50, 600, 750, 6e3)
        ]
        assert ends == [[110, 310], [500, 800], [500, 900], [500, 5000]]

    def test_a_running_job_is_known_to_take_longer_than_it_has(self):
        job = {"runtime": {"dist": "expon", "scale": 100}, "sla": {"end_by": "+400s"}}
        tries = [ran("a", 0, 0, None, Status.RUNNING)]
        found = forecast(night_with({"jobs": {"a": job}}, tries, day(0), as_of=300.0), 40_000)
        assert found.end == pytest.approx(300 + 100 * np.log(2), rel=1e-3)
        assert found.chances == pytest.approx([1 - np.exp(-1)], abs=0.01)

    def test_a_job_far_beyond_its_record_is_not_about_to_end(self):
        runtimes = np.random.default_rng(5).normal(100, 2, (60, 2))
        tries = [*in_series(runtimes), ran("a", 60, 0, None, Status.RUNNING)]
        assert forecast(night_with(CHAIN, tries, day(60), as_of=300.0)).times.end[0] > 350

    @pytest.mark.parametrize("past", [[], steady(("a", 0, 100), ("b", 100, 200))])
    def test_a_hung_job_whose_runs_were_all_alike_has_a_pareto_tail(self, past):
        jobs = {"a": {"runtime": 100, "sla": {"end_by": "+900s"}}}
        tries = [it for it in past if it.job == "a"] + [ran("a", 20, 0, None, Status.RUNNING)]
        found = forecast(night_with({"jobs": jobs}, tries, day(20), as_of=300.0))
        assert found.end == pytest.approx(100 + 200 * 2 ** (2 / 3))
        assert found.chances == pytest.approx([1 - 4**-1.5], abs=0.02)

    def test_jobs_that_hang_together_end_together(self):
        jobs = {f"j{it}": {"runtime": 100} for it in range(30)}
        tries = [ran(name, 0, 0, None, Status.RUNNING) for name in jobs]
        found = forecast(night_with({"jobs": jobs}, tries, day(0), as_of=300.0))
        assert found.end_quantiles[0.5] < 1.2 * found.end

    def test_a_slow_night_is_not_counted_twice_against_a_running_job(self):
        """Both jobs take 150 s on such a night, of which b has 10 s left."""
        rng = np.random.default_rng(6)
        runtimes = 100 * np.exp(rng.normal(0, 0.3, (200, 1)) + rng.normal(0, 0.05, (200, 2)))
        tonight = [ran("a", 200, 0, 150), ran("b", 200, 150, None, Status.RUNNING)]
        night = night_with(CHAIN, [*in_series(runtimes), *tonight], day(200), as_of=290.0)
        found = forecast(night)
        assert [found.end, found.end_quantiles[0.5]] == pytest.approx([303, 303], abs=7)

    def test_the_rest_of_a_slow_night_may_yet_be_quick(self):
        rng = np.random.default_rng(6)
        runtimes = 100 * np.exp(rng.normal(0, 0.3, (200, 1)) + rng.normal(0, 0.05, (200, 2)))
        night = night_with(CHAIN, [*in_series(runtimes), ran("a", 200, 0, 150)], day(200))
        ends = forecast(replace(night, as_of=150.0)).simulated.outcome.end
        assert (ends < 250).mean() == pytest.approx(0.02, abs=0.005)

    def test_a_restart_on_a_slow_night_is_slow_too(self):
        rng = np.random.default_rng(6)
        runtimes = 100 * np.exp(rng.normal(0, 0.3, (200, 1)) + rng.normal(0, 0.05, (200, 2)))
        jobs = {"a": {}, "b": {"after": "a", "restart_after": 1, "fresh_tries": True}}
        tries = [*in_series(runtimes), ran("a", 200, 0, 150)]
        found = forecast(night_with({"jobs": jobs}, tries, day(200), as_of=150.0))
        assert found.end_quantiles[0.5] == pytest.approx(300, abs=15)

    def test_a_job_that_is_long_overdue_to_start_is_not_about_to(self):
        lags = np.random.default_rng(0).uniform(5, 15, 20)
        tries = [ran("a", night, 0, 100) for night in range(21)]
        tries += [ran("b", night, 100 + lag, 200 + lag) for night, lag in enumerate(lags)]
        found = forecast(night_with(CHAIN, tries, day(20), as_of=1110.0))
        assert found.end == pytest.approx(110 + 1000 * 2 ** (2 / 3) + 100, abs=5)

    def test_the_wait_behind_a_group_counts_towards_the_lag(self):
        jobs = {"a": {}, "c": {}, "b": {"after": {"any": ["a", "c"]}}}
        tries = steady(("a", 0, 100), ("c", 0, 150), ("b", 700, 800))
        tries += [ran("a", 20, 0, 100), ran("c", 20, 0, 150)]
        assert forecast(night_with({"jobs": jobs}, tries, day(20), as_of=500.0)).end == 800

    def test_a_slow_start_makes_the_rest_slow(self):
        rng = np.random.default_rng(6)
        runtimes = 100 * np.exp(rng.normal(0, 0.3, (200, 1)) + rng.normal(0, 0.05, (200, 2)))
        night = night_with(CHAIN, [*in_series(runtimes), ran("a", 200, 0, 150)], day(200))
        low, middle, high = forecast(replace(night, as_of=150.0)).end_quantiles.values()
        assert middle == pytest.approx(300, abs=10)
        assert high - low < 60

    def test_the_wait_so_far_counts_towards_the_lag(self):
        tries = [*steady(("a", 0, 100), ("b", 700, 800)), ran("a", 20, 0, 100)]
        night = night_with(CHAIN, tries, day(20))
        assert [forecast(replace(night, as_of=now)).end for now in (500.0, 900.0)] == [800, 1000]

    def test_a_killed_job_leaves_its_race_and_an_overdue_one_is_named(self):
        jobs = {"a": {"runtime": 50}, "b": {"runtime": 300}, "c": {"runtime": 10}}
        jobs["d"] = {"runtime": 1, "after": {"any": ["a", "b"]}}
        tries = [ran("a", 0, 0, 20, Status.KILLED)]
        tries += [ran(name, 0, 0, None, Status.RUNNING) for name in "bc"]
        found = forecast(night_with({"jobs": jobs}, tries, day(0), as_of=30.0))
        assert (found.end, [note.jobs for note in found.notes]) == (301, [("c",)])

    def test_a_running_job_keeps_its_slot(self):
        jobs = {name: {"host": "db", "runtime": 100} for name in "ab"}
        tries = [ran("b", 0, 0, None, Status.RUNNING)]
        night = night_with({"hosts": {"db": {"slots": 1}}, "jobs": jobs}, tries, day(0), as_of=30.0)
        assert forecast(night).times.start.tolist() == [100, 0]


@pytest.mark.parametrize(
    ("past", "nights", "shown"),
    [(0, 2000, ">99.9%"), (0, 500, ">99%"), (0, 50, ">90%"), (20, 2000, ">99%"), (5, 2000, ">90%")],
)
def test_a_chance_is_shown_no_surer_than_the_nights_behind_it(past, nights, shown):
    job = {"runtime": {"dist": "expon", "scale": 1}, "sla": {"end_by": "+20h"}}
    tries = [ran("a", night, 0, 100 + night) for night in range(past)]
    found = forecast(night_with({"jobs": {"a": job}}, tries, day(past)), nights)
    assert chance(found.chances[0], found.nights_behind) == shown
