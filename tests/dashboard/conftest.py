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


@pytest.fixture
def visit(browser, server, server_log):
    """`visit("graph")` opens a page as a new visitor. Afterwards nothing may have failed or left the machine."""
    tabs = []
    logged = len(server_log.read_text())

    def open_tab(address="", url=server, **options):
        tabs.append(browsing.Tab(browser, url, **options))
        return tabs[-1].open(address)

    yield open_tab
    for tab in tabs:
        tab.context.close()
    assert "Traceback" not in server_log.read_text()[logged:], server_log.read_text()[logged:]
    for tab in tabs:
        assert tab.errors == []
        assert [url for url in tab.requests if not url.startswith((tab.url, "data:", "blob:"))] == []
