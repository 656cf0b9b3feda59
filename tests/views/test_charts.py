"""What the figures show, without a browser."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import restart_dask
from restart_dask.views.charts.comparison import BEFORE, CHANGED, ComparisonChart
from restart_dask.views.charts.dependencies import MOST_NODES, dependencies
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.night import MOST_LEADING, MOST_PROCESSES
from restart_dask.views.charts.rows import CRITICAL, RUNNING, SlaMark, busy_periods
from restart_dask.views.colours import MEANINGFUL
from tests.views.small import BATCH, HOSTILE

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
EYES = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_WHITE_XYZ = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]


def lab(colour, eye):
    linear = ((np.array([*bytes.fromhex(colour[1:])]) / 255 + 0.055) / 1.055) ** 2.4
    x, y, z = np.cbrt(TO_WHITE_XYZ @ np.clip(eye @ linear, 0, 1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("eye", EYES)
def test_any_two_colours_can_be_told_apart(eye):
    seen = [lab(colour, EYES[eye]) for colour in MEANINGFUL]
    assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 20


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(1, 9)), min_size=1))
def test_busy_periods_are_the_seconds_in_which_a_job_runs(jobs):
    periods = busy_periods([(start, start + length) for start, length in jobs])
    busy = {second for start, length in jobs for second in range(start, start + length)}
    assert {it for start, end in periods for it in range(int(start), int(end))} == busy
    assert all(earlier[1] < later[0] for earlier, later in pairwise(periods))


def test_a_row_has_the_forecasts_own_figures():
    forecast = restart_dask.forecast(BATCH, nights=500)
    row = next(row for row in ForecastChart(forecast).rows() if row.name == HOSTILE)
    job = forecast.to_json()["jobs"][HOSTILE]
    assert row.bars == [(job["start"], job["end"], CRITICAL)]
    assert row.likely_end == (job["end_quantiles"]["0.05"], job["end_quantiles"]["0.95"])
    assert row.marks == [SlaMark(3.5 * 3600, at_risk=True)]


def test_a_large_batch_leads_with_what_is_at_risk_and_counts_every_job():
    jobs = {f"j{n}": {"runtime": 100 + n, "process": f"p{n % 50}"} for n in range(500)}
    jobs["j3"] |= {"sla": {"end_by": "+10s"}}
    batch = {"jobs": jobs, "processes": {"p0": {"sla": {"end_by": "+1s"}}}}
    rows = ForecastChart(restart_dask.forecast(batch)).rows()
    names = [row.name for row in rows]
    groups = rows[names.index("By process") + 1 :]
    assert {"j3", "j499", "p0", "30 other processes"} <= {*names}
    assert len(rows) <= MOST_LEADING + MOST_PROCESSES + 3
    assert sum(int(row.facts.split()[0]) for row in groups) == 500


def test_a_comparison_shows_what_was_changed_added_and_removed():
    scenario = {"jobs": {"extract": {"scale": 2}, "feed": None, "new": {"runtime": 60}}}
    change = restart_dask.what_if(BATCH, scenario=scenario, nights=50)
    rows = {row.name: row for row in ComparisonChart(change.before, change.after).rows()}
    assert [rows[it].note for it in ("extract", "feed", "new")] == ["+45m", "removed", "added"]
    assert [bar.style for bar in rows["extract"].bars] == [BEFORE, CHANGED]


@pytest.mark.parametrize("shape", ["chain", "fan in", "fan out"])
def test_a_graph_of_any_shape_is_cut_down_to_the_critical_path(shape):
    after = {
        "chain": lambda n: [f"j{n - 1}"] if n else [],
        "fan in": lambda n: [f"j{it}" for it in range(n)] if n == 2999 else [],
        "fan out": lambda n: ["j0"] if n else [],
    }[shape]
    jobs = {f"j{n}": {"runtime": 1 + n, "after": after(n)} for n in range(3000)}
    forecast = restart_dask.forecast({"jobs": jobs})
    shown = graph_of(forecast)
    names = [row.name for row in shown.rows]
    assert len(names) <= MOST_NODES
    assert tuple(map(names.index, forecast.critical_path[-2:])) in shown.edges
    assert "Dependencies" in forecast.figures()


def graph_of(forecast):
    return dependencies(ForecastChart(forecast))


def test_a_large_graph_is_drawn_by_process_even_where_processes_wait_for_each_other():
    jobs = {f"{it}{n}": {"runtime": 1, "process": it} for it in "dcba" for n in range(20)}
    jobs["b0"] |= {"after": [{"any": ["a0", "a1"]}], "runtime": 5}
    jobs["c0"]["after"], jobs["b1"]["after"], jobs["d0"]["after"] = ["b0"], ["c1"], ["c0"]
    shown = graph_of(restart_dask.forecast({"jobs": jobs}))
    names = "".join(row.name for row in shown.rows)
    assert names in ("abcd", "acbd")
    assert sorted(names[a] + names[b] for a, b in shown.edges) == ["ab", "bc", "cb", "cd"]
    assert [names[a] + names[b] for a, b in shown.critical] == ["ab", "bc", "cd"]


def test_in_the_night_each_job_is_done_running_failed_blocked_or_to_come(write):
    jobs = {name: {"runtime": "2h"} for name in ("done", "running", "failed")}
    jobs["blocked"] = {"runtime": "1h", "after": "failed", "sla": {"end_by": "06:00"}}
    jobs["next"] = {"runtime": "1h", "after": "running"}
    tonight = write(
        "tonight.csv",
        "job,start,end,status\n"
        "done,2026-03-02 18:00,2026-03-02 18:30,success\n"
        "failed,2026-03-02 18:00,2026-03-02 18:10,failed\n"
        "running,2026-03-02 18:00,,running\n",
    )
    batch = {"opens": "18:00", "jobs": jobs}
    chart = ForecastChart(
        restart_dask.forecast(batch, history=tonight, date="2026-03-02", as_of="19:00")
    )
    rows = {row.name: row for row in chart.rows()}
    assert {name: row.note for name, row in rows.items()} == {
        **{name: name for name in jobs},
        "next": "Mon 21:00",
    }
    assert rows["running"].bars[0] == (0, 3600, RUNNING)
    assert [sla.note for sla in chart.slas] == ["blocked"]
