"""Real Chromium, with a record of all that a page prints, asks for and draws."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
PATIENCE = 90_000
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# Bokeh draws its text on a canvas, where it could not otherwise be read back.
_RECORD_TEXT = """
window.drawn = new Set()
const fillText = CanvasRenderingContext2D.prototype.fillText
CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
    window.drawn.add(text)
    return fillText.call(this, text, ...rest)
}
"""

_MARKED = """holder => [...holder.view.model.document.all_models]
    .filter((it) => it.data?.subject)
    .flatMap((it) => it.selected.indices.map((at) => it.data.subject[at]))"""

expect.set_options(timeout=PATIENCE)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)


class Visit:
    """One page, seen from a time zone that no test's batch has."""

    def __init__(self, browser, url, **device):
        self.url, self.complaints, self.requests = url, [], []
        device = device or {"viewport": {"width": 1200, "height": 900}}
        self.page = page = browser.new_page(timezone_id="Pacific/Chatham", **device)
        page.set_default_timeout(PATIENCE)
        page.add_init_script(_RECORD_TEXT)
        page.on("console", self._heard)
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))
        page.goto(url)

    def _heard(self, message):
        if message.type in ("error", "warning"):
            self.complaints.append(message.text)

    def until_ready(self):
        self.page.wait_for_selector("body:not([aria-busy])")
        return self

    def until_drawn(self, text):
        self.page.wait_for_function("text => window.drawn.has(text)", arg=text)

    def until_in_legend(self, text):
        expect(self.page.locator(".bk-Legend").get_by_text(text, exact=True).first).to_be_visible()

    @property
    def drawn(self):
        return set(self.page.evaluate("[...window.drawn]"))

    @property
    def outside_requests(self):
        own = self.url.rsplit("/", 1)[0] if self.url.startswith("http") else self.url
        return [url for url in self.requests if not url.startswith((own, "data:", "blob:"))]

    def section(self, title):
        heading = self.page.get_by_role("heading", name=title, exact=True)
        return self.page.locator("section").filter(has=heading)

    @property
    def card(self):
        """What is said of the picked job, by term."""
        card = self.page.get_by_role("complementary")
        terms, values = (card.locator(it).all_text_contents() for it in ("dt", "dd"))
        return {"job": card.locator("h2").text_content(), **dict(zip(terms, values, strict=True))}

    def marked(self, title):
        """The rows of a chart that are highlighted."""
        return self.section(title).locator(".figure").evaluate(_MARKED)

    def find(self, name):
        """The first row that searching for a job gives."""
        jobs = self.section("Every job")
        jobs.get_by_role("searchbox").fill(name)
        expect(jobs.locator("output")).to_contain_text("match")
        return jobs.locator("tbody tr").first.locator("td").all_inner_texts()
