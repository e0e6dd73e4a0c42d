// A slider over precomputed stops. While it moves, the answer and the charts follow without asking the server.

const KEY_PAUSE = 250; // milliseconds without another arrow key before the server is told

function show(root, stop) {
  root.range.setAttribute("aria-valuetext", stop.label);
  root.range.style.setProperty("--filled", `${(100 * root.range.value) / Math.max(root.range.max, 1)}%`);
  root.querySelector("strong").textContent = stop.label;
  if (!root.typed) root.field.value = stop.value;
}

function preview(stop) {
  if (!stop.answer) return;
  const answer = document.querySelector(".ctp-live");
  if (answer) answer.innerHTML = stop.answer;
  for (const cell of document.querySelectorAll(".ctp-panel")) {
    cell.patch = stop.patches?.[cell.dataset.name];
    cell.draw();
  }
}

function build(parent) {
  const root = parent.appendChild(document.createElement("div"));
  root.className = "ctp-slider";
  root.innerHTML =
    '<span></span><strong></strong><input type="number" step="any" aria-label="Exact value" required><span></span>' +
    '<input type="range" min="0" step="1">';
  [root.field, root.range] = root.querySelectorAll("input");
  root.range.oninput = () => {
    root.typed = false;
    root.ahead = root.stops[root.range.value]; // where the slider stands until the server has caught up
    show(root, root.ahead);
    cancelAnimationFrame(root.frame);
    root.frame = requestAnimationFrame(() => root.ahead && preview(root.ahead));
  };
  root.range.onkeydown = () => (root.pause = KEY_PAUSE);
  root.range.onpointerdown = () => (root.pause = 0);
  root.range.onchange = () => {
    const { value } = root.stops[root.range.value];
    clearTimeout(root.timer);
    root.timer = setTimeout(() => {
      if (value === root.value) root.ahead = undefined;
      root.report(value);
    }, root.pause);
  };
  root.field.oninput = () => (root.typed = true);
  root.field.onchange = () => {
    root.typed = false;
    if (!root.field.reportValidity()) return;
    root.ahead = undefined;
    root.report(root.field.valueAsNumber);
  };
  return root;
}

export default function ({ data, parentElement, setStateValue }) {
  const { label, stops, value, typing } = JSON.parse(data);
  const root = parentElement.querySelector(".ctp-slider") ?? build(parentElement);
  const ahead = root.ahead?.value === value ? undefined : stops.find((stop) => stop.value === root.ahead?.value);
  const stop = ahead ?? stops.find((each) => each.value === value);
  // As state, a value travels with every later message, so a click just after it cannot overtake it.
  const report = (picked) => setStateValue("picked", [picked, Date.now()]);
  Object.assign(root, { stops, value, ahead, report });
  const [name, words, , unit] = root.children;
  name.textContent = root.range.ariaLabel = label;
  unit.textContent = typing?.unit ?? "";
  words.hidden = Boolean(typing);
  Object.assign(root.field, { hidden: !typing, min: typing?.low ?? "", max: typing?.high ?? "" });
  Object.assign(root.range, { max: stops.length - 1, value: stops.indexOf(stop) });
  show(root, stop);
  if (ahead) preview(stop);
}
