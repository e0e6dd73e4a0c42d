// A grid of Plotly charts. Each is updated in place, and only when its figure has changed and it is near the screen.

const MARGIN = 16; // pixels at a chart's top and bottom that hold no data

const plotly = async () => {
  while (!window.Plotly) await new Promise((resolve) => setTimeout(resolve, 15));
  return window.Plotly;
};

// Plotly spends as long on an empty trace as on a full one.
const isDrawn = (trace) => trace.y?.length !== 0 && !(trace.fill === "toself" && trace.x[0] === trace.x[1]);

async function draw(cell) {
  if (!cell.near) return;
  const Plotly = await plotly();
  const chart = cell.lastChild;
  const { data, layout } = cell.panel.figure;
  const wanted = JSON.stringify({
    data: data.map((trace) => ({ ...trace, ...cell.patch?.[trace.uid] })).filter(isDrawn),
    layout: { ...layout, width: chart.clientWidth, font: { ...layout.font, family: getComputedStyle(chart).fontFamily } },
    config: cell.config,
  });
  if (wanted === cell.drawn || !chart.clientWidth) return;
  cell.drawn = wanted;
  await Plotly.react(chart, JSON.parse(wanted));
}

function addCell(grid) {
  const cell = grid.appendChild(document.createElement("figure"));
  cell.className = "ctp-panel";
  cell.innerHTML = '<figcaption></figcaption><div role="img"></div>';
  cell.draw = () => draw(cell);
  grid.watchers.forEach((watcher) => watcher.observe(cell.lastChild));
  return cell;
}

function removeCell(grid, cell) {
  grid.watchers.forEach((watcher) => watcher.unobserve(cell.lastChild));
  window.Plotly?.purge(cell.lastChild);
  cell.remove();
}

function addGrid(parent) {
  const grid = parent.appendChild(document.createElement("div"));
  grid.className = "ctp-panels";
  const onScreen = (entries) =>
    entries.forEach(({ target: { parentNode: cell }, isIntersecting }) => {
      cell.near = isIntersecting;
      cell.draw();
    });
  grid.watchers = [
    new IntersectionObserver(onScreen, { rootMargin: `-${MARGIN}px 0px` }),
    new ResizeObserver((entries) => entries.forEach(({ target }) => target.parentNode.draw())),
  ];
  return grid;
}

export default function ({ data, parentElement }) {
  const { panels, config } = JSON.parse(data);
  const grid = parentElement.querySelector(".ctp-panels") ?? addGrid(parentElement);
  grid.dataset.count = panels.length;
  [...grid.children].slice(panels.length).forEach((cell) => removeCell(grid, cell));
  panels.forEach((panel, place) => {
    const cell = grid.children[place] ?? addCell(grid);
    Object.assign(cell, { panel, config, patch: document.querySelector(".ctp-slider")?.ahead?.patches?.[panel.name] });
    cell.dataset.name = panel.name;
    cell.firstChild.innerHTML = panel.caption;
    cell.lastChild.setAttribute("aria-label", panel.alt);
    cell.lastChild.style.height = `${panel.figure.layout.height}px`;
    cell.draw();
  });
  return () => [...grid.children].forEach((cell) => removeCell(grid, cell));
}
