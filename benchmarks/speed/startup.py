"""How long the `ctp` command takes to start, against the libraries that it cannot do without. Wall-clock times."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks.browsing import CTP, Server, Tab, app, chromium, serving
from benchmarks.speed.clock import Bench, Row, duration
from dashboard.launch import flags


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

        ours, theirs = (
            partial(_wait, browser, app(), ".ctp-panel .main-svg"),
            partial(_wait, browser, streamlit, "code"),
        )
        yield row("`ctp app`, to its first chart", ours, "A one-line Streamlit page that imports torch", theirs)


def _wait(browser: Browser, server: Server, shown: str) -> float:
    """Seconds from starting a server until the selector `shown` appears."""
    began = time.perf_counter()
    with serving(server) as url:
        tab = Tab(browser, url)
        tab.page.goto(url)
        tab.page.locator(shown).first.wait_for()
        seconds = time.perf_counter() - began
    tab.context.close()
    return seconds


def _run(*command: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - began
