"""Start the `ctp` program given as the argument, and fail unless `ctp app` shows a chart in a browser."""

import socket
import subprocess
import sys
import time
from os import environ

from benchmarks.browsing import Tab, chromium

with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    address = probe.getsockname()
environment = {name: value for name, value in environ.items() if name != "PYTHONPATH"}
server = subprocess.Popen([sys.argv[1], "app", "--no-browser", "--port", str(address[1])], env=environment)
try:
    for _ in range(600):
        assert server.poll() is None, "ctp app stopped"
        with socket.socket() as probe:
            if probe.connect_ex(address) == 0:
                break
        time.sleep(0.1)
    with chromium() as browser:
        tab = Tab(browser, "http://{}:{}".format(*address)).open()
        tab.page.locator(".main-svg").first.wait_for()
        assert not tab.errors, tab.errors
        assert not tab.page.get_by_test_id("stException").count(), tab.text
finally:
    server.kill()
    server.wait()
print("ctp app shows its first chart.")
