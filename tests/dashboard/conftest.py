import os

import pytest

from benchmarks import browsing


@pytest.fixture(scope="session")
def browser():
    if browsing.CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The browser tests need Chromium on PATH.")
    with browsing.chromium() as started:
        yield started


@pytest.fixture(scope="session")
def server_log(tmp_path_factory):
    return tmp_path_factory.mktemp("dashboard") / "server.log"


@pytest.fixture(scope="session")
def server(browser, server_log):
    with browsing.serving(log=server_log) as url:
        yield url


@pytest.fixture(scope="session")
def spare_tabs():
    """A tab that has loaded Streamlit's scripts before opens a page in half the time."""
    return []


@pytest.fixture
def visit(browser, server, server_log, spare_tabs):
    """`visit("graph")` opens a page as a new visitor. Afterwards nothing may have failed or left the machine."""
    tabs, usual = [], []
    logged = len(server_log.read_text())

    def open_tab(address="", url=server, **options):
        is_usual = url == server and not options
        tabs.append(spare_tabs.pop() if is_usual and spare_tabs else browsing.Tab(browser, url, **options))
        usual.append(is_usual)
        return tabs[-1].open(address)

    yield open_tab
    errors = [error for tab in tabs for error in tab.errors]
    outside = [url for tab in tabs for url in tab.requests if not url.startswith((tab.url, "data:", "blob:"))]
    for tab, is_usual in zip(tabs, usual, strict=True):
        if is_usual:
            spare_tabs.append(tab.as_new())
        else:
            tab.context.close()
    assert "Traceback" not in server_log.read_text()[logged:], server_log.read_text()[logged:]
    assert errors == []
    assert outside == []
