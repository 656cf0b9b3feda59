import pytest

from tests.views.browser import CHROMIUM, Visit, chromium


@pytest.fixture(scope="module")
def browser():
    """For one module only, as Playwright keeps an event loop running in the main thread."""
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Open a report or an address. The test fails on any console error or outside request."""
    visits = []

    def visit(where, **device):
        is_file = not isinstance(where, str)
        visits.append(Visit(browser, where.as_uri() if is_file else where, **device))
        return visits[-1].until_ready() if is_file else visits[-1]

    yield visit
    for each in visits:
        each.page.context.close()
    assert [problem for each in visits for problem in each.complaints + each.outside_requests] == []
