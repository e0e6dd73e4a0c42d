"""How long the `ctp` command takes to start, against the libraries that it cannot do without. Wall-clock times."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks.browsing import Tab, chromium
from benchmarks.speed.clock import Bench, Row, duration
from dashboard.launch import flags

CTP = [sys.executable, "-m", "ctp_engine"]
CHART = ".main-svg"
Server = Callable[[int], Sequence[str]]  # the command that serves on a port


def startup(bench: Bench) -> Iterator[Row]:
    def row(title: str, ours: Callable[[], float], baseline: str, theirs: Callable[[], float]) -> Row:
        pairs = [(ours(), theirs()) for _ in range(1 if bench.quick else 3)]
        own, other = map(min, zip(*pairs, strict=True))
        figures = {"Baseline": baseline, "Its time": duration(other), "CTP adds": f"{own - other:.2f} s"}
        return {"Command": title, "Time": duration(own), **figures}

    python, predict = [sys.executable, "-c"], ["predict", "pbc", "--after", "1", "2", "--device", bench.device]
    yield row("`ctp --help`", partial(_run, *CTP, "--help"), "Python", partial(_run, *python, "pass"))
    yield row("`ctp predict`", partial(_run, *CTP, *predict), "`import torch`", partial(_run, *python, "import torch"))
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        bare = Path(folder) / "bare.py"
        bare.write_text("import streamlit, torch\nstreamlit.code('ready')\n")

        def streamlit(port: int) -> list[str]:
            return [sys.executable, "-m", "streamlit", "run", str(bare), *flags(port, browser=False)]

        ours, theirs = partial(_wait, browser, app(CTP), CHART), partial(_wait, browser, streamlit, "code")
        yield row("`ctp app`, to its first chart", ours, "A one-line Streamlit page that imports torch", theirs)


def app(program: Sequence[str]) -> Server:
    return lambda port: [*program, "app", "--no-browser", "--port", str(port)]


@contextmanager
def cold_start(browser: Browser, server: Server, shown: str) -> Iterator[Tab]:
    """Start a server on a free port, and give a tab on it as soon as the selector `shown` appears."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    process = subprocess.Popen(server(address[1]), stdout=subprocess.DEVNULL)
    try:
        tab, deadline = Tab(browser, "http://{}:{}".format(*address)), time.monotonic() + 120
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    break
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("The server did not start.")
            time.sleep(0.02)
        tab.page.goto(tab.url)
        tab.page.locator(shown).first.wait_for()
        yield tab
        tab.context.close()
    finally:
        process.kill()
        process.wait()


def _wait(browser: Browser, server: Server, shown: str) -> float:
    began = time.perf_counter()
    with cold_start(browser, server, shown):
        return time.perf_counter() - began


def _run(*command: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - began
