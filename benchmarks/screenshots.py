"""Take the docs' screenshots: `python -m benchmarks.screenshots` writes docs/images/."""

from benchmarks.browsing import Tab, chromium, serving
from benchmarks.pages import ROOT

IMAGES = ROOT / "docs" / "images"


def save(tab: Tab, name: str) -> None:
    tab.page.mouse.move(700, 5)
    tab.page.evaluate("document.activeElement.blur()")
    tab.settle().page.screenshot(path=IMAGES / f"{name}.png", animations="disabled")


def main() -> None:
    IMAGES.mkdir(parents=True, exist_ok=True)
    with serving() as url, chromium() as browser:
        tab = Tab(browser, url, size=(1366, 790)).open()
        save(tab, "what-if")
        save(tab.click("Reach a target"), "target")
        save(tab.go("Cohort"), "cohort")
        tab.go("Graph").page.locator(".st-key-links button").first.click()
        tab.page.get_by_test_id("stMain").evaluate("main => main.scrollTo(0, 0)")
        save(tab.settle(), "graph")
        save(tab.go("Give a drug?"), "effects")
        save(Tab(browser, url, size=(1366, 790), dark=True).open("?model=pbc").go("Model"), "model")


if __name__ == "__main__":
    main()
