// Markup that the server built, in which elements with a data-pick attribute act as buttons.

export default function ({ data, parentElement, setTriggerValue }) {
  const { markup, reveal } = JSON.parse(data);
  const root = parentElement.querySelector(".ctp-clickable") ?? parentElement.appendChild(document.createElement("div"));
  root.className = "ctp-clickable";
  if (root.markup !== markup) {
    const focused = root.contains(document.activeElement) && document.activeElement.dataset.pick;
    const { scrollLeft, scrollTop } = root.querySelector(".ctp-canvas") ?? {};
    root.innerHTML = root.markup = markup;
    root.querySelector(".ctp-canvas")?.scrollTo(scrollLeft, scrollTop);
    if (focused) root.querySelector(`[data-pick="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
  const pick = (event) => {
    const target = event.target.closest("[data-pick]");
    if (!target) return;
    event.preventDefault();
    if (event.detail > 1) return; // a double click's second half would land on whatever has moved there
    setTriggerValue("picked", target.dataset.pick);
    if (reveal) document.querySelector(`.st-key-${reveal}`).scrollIntoView({ block: "nearest" });
  };
  root.onclick = pick;
  root.onkeydown = (event) => {
    if (event.key === "Enter" || event.key === " ") pick(event);
  };
}
