"""Drive the dashboard in a real browser, for the tests, the benchmark and the docs' screenshots."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, FilePayload, Page, expect, sync_playwright

Server = Callable[[int], Sequence[str]]  # the command that serves on a port

CTP = (sys.executable, "-u", "-m", "ctp_engine")
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")  # the lightest first
CHROMIUM = next(filter(None, map(shutil.which, PROGRAMS)), None)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-sync",
    "--disable-quic",
    "--font-render-hinting=none",
    "--no-first-run",
]
# True once the page has been idle, with every chart drawn, for a moment.
SETTLED = """() => {
    const app = document.querySelector('[data-testid=stApp]');
    const busy = app?.dataset.testScriptState !== 'notRunning' || !document.querySelector('.ctp-notice')
        || document.querySelector('[data-stale=true], [data-testid=stSkeleton]')
        || document.querySelector('[data-testid=stBidiComponentRegular]:not(:has([class^=ctp-]))')
        || [...document.querySelectorAll('[data-testid=stPlotlyChart]')].some(c => !c.querySelector('.main-svg'))
        || [...document.querySelectorAll('.ctp-panel')].some(c => c.near !== false && !c.querySelector('.main-svg'))
        || document.querySelector('.ctp-slider')?.ahead;
    if (busy || !window.idleSince) window.idleSince = performance.now();
    return performance.now() - window.idleSince > 250;
}"""


def app(*options: str, program: Sequence[str] = CTP) -> Server:
    return lambda port: [*program, "app", "--no-browser", "--port", str(port), *options]


@contextmanager
def serving(server: Server | None = None, log: Path = Path(os.devnull), **environment: str) -> Iterator[str]:
    """Start a server, by default `ctp app`, on a free port, and give its address once it listens."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    scratch = tempfile.TemporaryDirectory()  # so that the models of a trial stay out of the user's own folder
    environment = {**os.environ, "XDG_DATA_HOME": scratch.name, **environment}
    with log.open("w") as output:
        process = subprocess.Popen((server or app())(address[1]), stdout=output, stderr=output, env=environment)
    try:
        while not _listens(address):
            if process.poll() is not None:
                raise RuntimeError(f"The dashboard did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield "http://{}:{}".format(*address)
    finally:
        process.kill()
        process.wait()
        scratch.cleanup()


def _listens(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


def is_rounded(text: str, values: Sequence[float]) -> bool:
    """Whether the numbers in a cell are these values, each to within one unit of its last digit."""
    shown = re.findall(r"-?\d+(?:\.\d+)?", text.replace("−", "-").replace(",", ""))
    return len(shown) == len(values) and all(
        abs(float(number) - value) <= 1.05 * 10.0 ** -len(number.partition(".")[2])
        for number, value in zip(shown, values, strict=True)
    )


class Tab:
    """One visitor, with cookies of their own. `page` is Playwright's; the methods wait for the redraw."""

    def __init__(self, browser: Browser, url: str, size: tuple[int, int] = (1366, 768), dark: bool = False) -> None:
        self.url = url
        self.context = browser.new_context(
            viewport={"width": size[0], "height": size[1]}, color_scheme="dark" if dark else "light"
        )
        self.context.set_default_timeout(60_000)
        self.page: Page = self.context.new_page()
        self.requests: list[str] = []
        self.errors: list[str] = []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))

    def open(self, address: str = "") -> Tab:
        self.page.goto(f"{self.url}/{address}")
        return self.settle()

    def as_new(self) -> Tab:
        """Blank, and with nothing left of the visitor but the browser's cache."""
        self.page.evaluate("localStorage.clear(); sessionStorage.clear()")
        self.page.goto("about:blank")
        for other in set(self.context.pages) - {self.page}:
            other.close()
        self.context.clear_cookies()
        self.requests.clear()
        self.errors.clear()
        return self

    def settle(self) -> Tab:
        self.page.evaluate("window.idleSince = 0")
        self.page.wait_for_function(SETTLED, polling=30)
        return self

    def go(self, title: str) -> Tab:
        """Move to a page through the menu."""
        self.page.get_by_test_id("stTopNavLink").filter(has_text=title, visible=True).first.click()
        return self.settle()

    def choose(self, label: str, option: str) -> Tab:
        box = self.page.get_by_role("combobox", name=label).first
        box.click()
        box.fill(option)
        self.page.get_by_role("option", name=option, exact=True).click()
        return self.settle()

    def type(self, label: str, value: object) -> Tab:
        field = self.page.get_by_label(label).and_(self.page.locator("input:not([type=range])")).first
        field.fill(str(value))
        field.press("Enter")
        return self.settle()

    def type_into(self, row: int, column: int, text: str, confirm: bool = True) -> Tab:
        """Fill a cell of the page's grid, which is a canvas: click the first row, and go on with the keyboard."""
        canvas, chosen = (
            self.page.get_by_test_id("data-grid-canvas"),
            self.page.locator("canvas td[aria-selected=true]"),
        )
        editor = self.page.locator(".gdg-input")
        for _ in range(20):  # the grid drops what is pressed while it is busy
            if editor.count():
                self.page.keyboard.press("Escape")
            elif not chosen.count():
                canvas.click(position={"x": 70, "y": 52}, force=True)
            elif (at := tuple(map(int, re.findall(r"\d+", chosen.get_attribute("id") or "")))) != (column, row):
                across = "ArrowRight" if at[0] < column else "ArrowLeft"
                canvas.press(across if at[0] != column else "ArrowDown" if at[1] < row else "ArrowUp")
            else:
                break
            self.page.wait_for_timeout(300)
        canvas.press("Enter")
        editor.fill(text)
        if confirm:
            editor.press("Enter")
            expect(self.page.get_by_test_id(f"glide-cell-{column}-{row}")).to_have_text(text)
        return self.settle()

    def click(self, text: str) -> Tab:
        """Press the button, tab, switch or choice that shows this text."""
        self.page.get_by_text(text, exact=True).filter(visible=True).first.click()
        return self.settle()

    def upload(self, name: str, content: bytes, until: str = "Reading the table", place: int = 0) -> Tab:
        """Give a file to the page's uploader, and wait for the text `until`."""
        file: FilePayload = {"name": name, "mimeType": "text/csv", "buffer": content}
        self.page.locator("input[type=file]").nth(place).set_input_files(file)
        self.page.get_by_text(until).first.wait_for()
        return self.settle()

    def download(self, button: str) -> bytes:
        with self.page.expect_download() as started:
            self.page.get_by_role("button", name=button).click()
        return started.value.path().read_bytes()

    def rows(self, within: str) -> list[list[str]]:
        """The cells of the first table inside a selector, without its header."""
        cells = "table => [...table.tBodies[0].rows].map(row => [...row.cells].map(cell => cell.textContent.trim()))"
        rows: list[list[str]] = self.page.locator(f"{within} table").first.evaluate(cells)
        return rows

    @property
    def text(self) -> str:
        return self.page.get_by_test_id("stMain").inner_text().replace("\u2060", "")
