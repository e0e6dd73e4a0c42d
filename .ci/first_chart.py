"""Fail unless `app`, of the `ctp` program that is given as the argument, shows a chart in a browser."""

import sys

from benchmarks.browsing import chromium
from benchmarks.speed.startup import CHART, app, cold_start

with chromium() as browser, cold_start(browser, app(sys.argv[1:]), CHART) as tab:
    tab.settle()
    assert not tab.errors, tab.errors
    assert not tab.page.get_by_test_id("stException").count(), tab.text
print("ctp app shows its first chart.")
