"""Time the dashboard in Chromium: redraws, and ten visitors at once.

python -m benchmarks.browser                      # alzheimer, pbc and mm50; writes the tables in docs/guide.md
python -m benchmarks.browser --models pbc         # prints only
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median
from urllib.parse import urlencode

from playwright.sync_api import Browser

import ctp_engine as ctp
from benchmarks.browsing import Tab, chromium, is_rounded, serving
from benchmarks.pages import ROOT, hardware, markdown, publish
from ctp_engine.store.bundled import DEFAULT_MODEL
from dashboard.scenario import link
from dashboard.scenario.opening import opening_question
from dashboard.scenario.what_if import PatientCase
from dashboard.study import demo_study

MODELS = ["alzheimer", "pbc", "mm50"]
VISITORS = 10
# Notes the time of the visitor's last act, and of the frame after the last change to an answer, a table or a chart.
STOPWATCH = """() => {
    for (const kind of ['pointerup', 'keydown']) addEventListener(kind, e => (window.acted = e.timeStamp), true);
    const ours = '.ctp-card, .ctp-panels, .ctp-clickable, [data-testid=stHtml]';
    new MutationObserver(changes => {
        if (changes.some(change => change.target.closest?.(ours) && !change.target.closest('.hoverlayer')))
            requestAnimationFrame(() => (window.drawn = performance.now()));
    }).observe(document.body, {subtree: true, childList: true, attributeFilter: ['d']});
}"""


def acts(tab: Tab, name: str, turn: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """A round of what visitors do. Each round asks about another patient, so no answer is remembered."""
    study = demo_study(name)
    assert study.patients is not None
    question, page = opening_question(study), tab.page
    patient = [each for each in study.patients.patients if each != question.patient][turn]
    slider = page.locator(".ctp-slider [type=range]")
    yield "Another patient", lambda: tab.choose("Patient", patient)
    yield "Slider: curves follow", lambda: _drag(tab)
    yield "Slider: released", lambda: page.mouse.up()
    slider.blur()
    yield "Another look-ahead", lambda: tab.type("Look ahead", f"{question.ahead * (0.9 - turn / 50):.3g}")
    yield "A later start", lambda: tab.click("Later")
    tab.click("Start now")
    for title in ("Dose and response", "Which lever matters most?", "Reach a target"):
        yield title, lambda title=title: tab.click(title)  # type: ignore[misc]
    tab.click("Over time").click("Export")
    for title in ("Printable report", "Numbers as CSV"):
        yield title, lambda title=title: _download(tab, title)  # type: ignore[misc]
    page.keyboard.press("Escape")
    yield "Open the Cohort page", lambda: tab.go("Cohort")
    yield "Open the Graph page", lambda: tab.go("Graph")
    yield "Click a link", lambda: page.locator(".st-key-links button").nth(turn % 2).click()
    yield "Open the Model page", lambda: tab.go("Model")
    yield "Open the What-if page", lambda: tab.go("What if")


def _drag(tab: Tab) -> None:
    """Press the slider somewhere else, and keep the button down."""
    slider = tab.page.locator(".ctp-slider [type=range]")
    box, share = slider.bounding_box(), slider.evaluate("range => (range.value / range.max < 0.45 ? 0.65 : 0.25)")
    assert box is not None
    tab.page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2)
    tab.page.evaluate("addEventListener('pointerdown', e => (window.acted = e.timeStamp), {once: true})")
    tab.page.mouse.down()
    tab.page.wait_for_function("window.drawn > window.acted")


def _download(tab: Tab, title: str) -> None:
    tab.download(title)
    tab.page.evaluate("window.drawn = performance.now()")


def redraws(browser: Browser, url: str, name: str, rounds: int) -> dict[str, float]:
    """The median milliseconds from each act to its last drawn frame."""
    tab, times = Tab(browser, url).open(f"?model={name}"), defaultdict(list)
    tab.page.evaluate(STOPWATCH)
    for turn in range(rounds):
        for title, act in acts(tab, name, turn):
            act()
            if title != "Slider: curves follow":
                tab.settle()
            times[title].append(max(tab.page.evaluate("window.drawn - window.acted"), 0))
    tab.context.close()
    return {title: median(each) for title, each in times.items()}


def crowd(browser: Browser, url: str, name: str = DEFAULT_MODEL, visitors: int = VISITORS) -> tuple[int, list[float]]:
    """Visitors, each with another patient, change the look-ahead at the same moment.

    Gives how many then see the engine's answer for their own patient, and each one's wait in milliseconds.
    """
    study = demo_study(name)
    assert study.patients is not None
    question, tabs = opening_question(study), {}
    ahead = float(f"{0.8 * question.ahead:.3g}")
    for patient in study.patients.patients[:visitors]:
        fields = link.written(study, question) | {"patient": patient}
        tabs[patient] = tab = Tab(browser, url).open("?" + urlencode(fields))
        tab.page.evaluate(STOPWATCH)
        tab.page.get_by_label("Look ahead").fill(str(ahead))
    for tab in tabs.values():
        tab.page.keyboard.press("Enter")
    right, waits = 0, []
    for patient, tab in tabs.items():
        waits.append(tab.settle().page.evaluate("window.drawn - window.acted"))
        case = PatientCase(study, patient)
        courses = [study.model.predict(case.seen, [case.now + ahead], do) for do in ((), case.do(question.treatments))]
        outcome = study.model.schema.variables[question.outcome]
        values = [
            outcome.factor * each.with_risks().mean[0, study.model.schema.outcomes.index(outcome.name)]
            for each in courses
        ]
        right += f"Patient {patient}" in tab.text and is_rounded(" ".join(tab.rows(".ctp-live")[0][1:3]), values)
    for tab in tabs.values():
        tab.context.close()
    return right, waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="NAME", help="bundled models")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with chromium() as browser, serving() as url:
        timed = {name: redraws(browser, url, name, args.rounds) for name in args.models}
        right, waits = crowd(browser, url)
    titles = {name: f"`{name}`, {len(ctp.load(name).schema.features)} features" for name in timed}
    rows = [{"Milliseconds": act} | {titles[n]: f"{timed[n][act]:.0f}" for n in timed} for act in timed[args.models[0]]]
    text = (
        f"{markdown(rows)}\n\n"
        f"When {VISITORS} visitors change a control at once, {right} get the engine's answer for their "
        f"own patient, the slowest after {max(waits) / 1000:.1f} s.\n"
        f"Medians of {args.rounds} rounds, with the server and the browser sharing {hardware()}."
    )
    print(text)
    if args.models == MODELS:
        publish(ROOT / "docs" / "guide.md", "browser", text)


if __name__ == "__main__":
    main()
