"""Every report, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

import restart_dask
from benchmarks.reports import large_batch
from tests.views.browser import PHONE
from tests.views.small import BATCH, HOSTILE, MATHS, history

NIGHT = ["The night", "SLAs by risk", "Dependencies"]
CHANGE = ["When it ends", "SLAs by risk", "Before and after"]
CUT_OFF = """() => {
    const inside = (root) => [...root.querySelectorAll("*")]
        .flatMap((it) => it.shadowRoot ? inside(it.shadowRoot) : [it])
    return [...document.querySelectorAll("section")].flatMap((section) => inside(section)
        .filter((it) => it.matches("canvas, select, .bk-label"))
        .filter((it) => it.getBoundingClientRect().right > section.getBoundingClientRect().right)
        .map(() => section.querySelector("h2").textContent)
    )
}"""
"""The titles of the sections that a chart or its legend sticks out of."""
REPORTS = {
    "forecast": ([], [*NIGHT, "When it ends"]),
    "what-if": (["--workload", "1.5"], CHANGE),
    "if-what": (["--meet-slas", "--confidence", "80%", "--frontier"], [*CHANGE, "What time costs"]),
    "explain": ([], [*NIGHT, "The causes"]),
    "profile": ([], ["History of feed", "Each job's history"]),
    "restarts": (["--fresh-tries"], ["Each job that is restarted"]),
    "backtest": (["--last", "12"], ["Night by night", "Chances against outcomes"]),
    "import": (["-o", "imported.yaml"], []),
}


@pytest.fixture
def report(cli, visit, tmp_path, monkeypatch):
    """Run a command, open its report, and check that both begin with the same answer."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "300")

    def report(*arguments, status=0, **device):
        outcome = cli(*arguments, "--report", "report.html")
        assert outcome.status == status, outcome.stderr
        seen = visit(tmp_path / "report.html", **device)
        assert seen.page.locator("h1").inner_text() == outcome.stdout.splitlines()[0].strip()
        return seen

    return report


@pytest.fixture
def inputs(write):
    return [write("batch.yaml", BATCH), "--history", write("past.csv", history())]


def charts(seen):
    titles = seen.page.locator("section:has(.figure canvas) h2").all_inner_texts()
    assert len(titles) == seen.page.locator(".figure").count()
    return sorted(titles)


@pytest.mark.parametrize("command", REPORTS)
def test_each_report_fits_a_phone_and_shows_names_as_they_are(report, inputs, command):
    options, expected = REPORTS[command]
    seen = report(command, *inputs, *options, **PHONE)
    assert seen.page.evaluate(CUT_OFF) == []
    assert seen.page.evaluate("document.documentElement.scrollWidth") == 390
    about = " ".join(seen.page.locator("header .about").all_inner_texts())
    assert re.fullmatch(r"five jobs · \w.* From .*batch\.yaml.*", about)
    assert charts(seen) == sorted(expected)
    assert seen.page.locator("b").count() == 0
    if command != "backtest":
        assert HOSTILE in seen.page.locator("td").all_inner_texts()
    if "SLAs by risk" in expected:
        seen.until_drawn(HOSTILE)


def test_picking_a_job_shows_its_neighbours_and_marks_it_in_each_chart(report, inputs):
    seen = report("forecast", *inputs)
    seen.until_drawn(MATHS)
    finder = seen.page.get_by_label("Pick a job")
    finder.fill("X^2")
    finder.press("Enter")
    card = seen.card
    assert (card["job"], card["needed by"]) == (MATHS, "report")
    assert card["waits for"] == "any of (feed, extract)"
    assert card["end, P5 to P95"].count(":") == 2
    assert card["slack"]
    assert card["SLA slack"]
    assert seen.marked("The night") == [f"job {MATHS}", f"process {MATHS}"]
    assert seen.marked("SLAs by risk") == [f"process {MATHS}"]
    assert seen.marked("Dependencies") == [f"job {MATHS}"]
    seen.page.get_by_role("button", name="extract").click()
    assert seen.card["waits for"] == "no job"
    assert sorted(seen.card["needed by"].split(", ")) == [MATHS, HOSTILE]
    assert seen.marked("The night") == ["job extract"]
    seen.page.keyboard.press("Escape")
    assert seen.marked("The night") == []


def test_on_a_phone_a_tap_on_a_chart_picks_and_a_swipe_scrolls(report, write):
    jobs = {f"job_{number}": {"runtime": 600 + number} for number in range(30)}
    seen = report("forecast", write("batch.yaml", {"jobs": jobs}), **PHONE)
    page, box = seen.page, seen.section("The night").locator(".bk-events").bounding_box()
    x, y = 200, box["y"] + 300
    page.touchscreen.tap(x, y)
    expect(page.get_by_role("complementary")).to_be_visible()
    assert seen.marked("The night") == [f"job {seen.card['job']}"]
    touch = page.context.new_cdp_session(page)
    for kind, up in (("Start", 0), ("Move", 60), ("Move", 120), ("Move", 200), ("End", 200)):
        points = [{"x": x, "y": y - up}]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    page.wait_for_function("scrollY > 100")


def test_on_paper_a_chart_keeps_the_figures_on_its_right(report, write):
    page = report("forecast", write("batch.yaml", BATCH), "--nights", 100).page
    drawn = page.locator(".figure").first.bounding_box()["width"]
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})
    assert page.locator(".figure").first.bounding_box()["width"] == drawn
    assert page.evaluate(CUT_OFF) == []


def test_a_tooltip_shows_a_name_as_it_is(report, write):
    seen = report("forecast", write("batch.yaml", {"jobs": {HOSTILE + MATHS: {"runtime": "1h"}}}))
    box = seen.section("The night").locator(".bk-events").bounding_box()
    seen.page.mouse.move(box["x"] + 600, box["y"] + box["height"] / 2, steps=20)
    seen.page.mouse.move(box["x"] + 500, box["y"] + box["height"] / 2, steps=5)
    expect(seen.page.locator("b")).to_have_text(HOSTILE + MATHS)


def test_the_axis_follows_the_batchs_clock_through_a_change_of_time(report, write):
    batch = {"timezone": "Europe/London", "opens": "22:45", "jobs": {"a": {"runtime": "6h"}}}
    seen = report("forecast", write("batch.yaml", batch), "--date", "2026-03-28")
    seen.until_drawn("05:00")
    assert {"23:00", "00:00", "02:00"} <= seen.drawn
    assert "01:00" not in seen.drawn


def test_a_run_shows_its_failures_and_restarts(report, write):
    hangs_once = "test $RESTART_DASK_TRY = 2 || sleep 60"
    jobs = {
        HOSTILE: {"command": hangs_once, "restartable": True, "restart_after": [0.3]},
        "fails": {"command": "false", "after": [HOSTILE]},
        "blocked": {"command": "true", "after": ["fails"], "sla": {"end_by": "+30h"}},
    }
    seen = report("run", write("batch.yaml", {"jobs": jobs}), status=1)
    assert charts(seen) == sorted(NIGHT)
    for text in (HOSTILE, "skipped", "never ends"):
        seen.until_drawn(text)
    seen.until_in_legend("Killed")
    seen.until_in_legend("Failed or lost")


def test_restarts_draws_the_papers_figures(report):
    seen = report("restarts", "--dist", "lognorm:s=0.97,scale=0.0993", "--moment", 2)
    assert charts(seen) == ["The limits", "Time to finish", "What a limit gains"]
    for approximation in ("Left", "Bulk (τ∞)", "Right"):
        seen.until_in_legend(approximation)


def test_choosing_a_job_shows_its_history(report, inputs):
    seen = report("profile", *inputs)
    longest = """() => {
        const figure = [...Bokeh.documents.at(-1).all_models].find((it) => it.type == "Figure")
        return Math.max(...figure.renderers[0].data_source.data.y)
    }"""
    assert seen.page.evaluate(longest) > 7200
    seen.page.get_by_role("combobox").select_option(label="report")
    seen.page.wait_for_function(f"({longest})() < 2400")


def test_a_report_of_100_000_jobs_is_small_and_finds_any(visit, tmp_path):
    batch = large_batch(100_000)
    forecast = restart_dask.forecast(batch, nights=16)
    forecast.write_report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 10**7
    seen = visit(tmp_path / "report.html")
    seen.until_drawn(forecast.critical_path[-1])
    seen.until_drawn("BY PROCESS")
    name = list(batch["jobs"])[76_543]
    assert seen.find(name.upper())[:2] == [name, batch["jobs"][name]["process"]]
    seen.section("Every job").get_by_role("cell", name=name).click()
    assert set(seen.card["waits for"].split(", ")) == set(batch["jobs"][name]["after"])


def test_searching_keeps_a_name_as_it_is(report, write):
    jobs = {f"job_{number}": {"runtime": 60 + number} for number in range(400)}
    seen = report("forecast", write("batch.yaml", {"jobs": jobs | {HOSTILE: {"runtime": 1}}}))
    assert seen.find("x[red")[0] == HOSTILE
    assert seen.find("job_3")[0] == "job_3"


def test_a_notebook_shows_the_report(visit, tmp_path):
    notebook = tmp_path / "notebook.html"
    notebook.write_text(restart_dask.forecast(BATCH, nights=100)._repr_html_(), encoding="utf-8")
    frame = visit(notebook).page.frame_locator("iframe")
    expect(frame.locator("body:not([aria-busy])")).to_contain_text(HOSTILE)
    assert frame.locator(".figure:has(canvas)").count() == 4
