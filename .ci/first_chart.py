"""Fail unless `app`, of the `ctp` program that is given as the argument, shows a chart in a browser."""

import sys

from benchmarks.browsing import Tab, app, chromium, serving

with chromium() as browser, serving(app(program=sys.argv[1:])) as url:
    tab = Tab(browser, url).open()
    assert tab.page.locator(".ctp-panel .main-svg").count(), tab.text
    assert not tab.errors, tab.errors
    assert not tab.page.get_by_test_id("stException").count(), tab.text
print("ctp app shows its first chart.")
