// What all charts share: the stylesheet's colours, a layout, and names made safe.

const RUN_COLOURS = 7;
const DASHES = ["solid", "7px,3px"];

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** A run keeps its colour everywhere. When the colours run out, dashes take over. */
export const runLine = (id) => ({
  color: colour(`run-${id % RUN_COLOURS}`),
  dash: DASHES[Math.floor(id / RUN_COLOURS) % DASHES.length],
});

/** Plotly takes tags and links in labels for what they are, so users' text is escaped. */
export function plain(text, most = 200) {
  const short = text.length > most ? `${text.slice(0, most - 1)}…` : text;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export const guide = (x0, y0, x1, y1, more = {}) => ({
  type: "line", x0, y0, x1, y1, line: { color: colour("quiet"), width: 1.25, dash: "dot" }, ...more,
});

export const baselineTrace = (x, y) => ({
  x, y, name: "Baseline", mode: "lines", line: { color: colour("ink"), width: 1.5, dash: "dot" }, hoverinfo: "name+y",
});

export function layout(x, y, { xaxis, yaxis, ...more } = {}) {
  const axis = (text) => ({
    title: { text, standoff: 8 }, gridcolor: colour("line"), linecolor: colour("edge"),
    zeroline: false, automargin: true, hoverformat: ".4~g",
  });
  return {
    paper_bgcolor: colour("surface"),
    plot_bgcolor: colour("surface"),
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("quiet") },
    margin: { l: 48, r: 12, t: 8, b: 40 },
    xaxis: { ...axis(x), showgrid: false, showline: true, ticks: "outside", tickcolor: colour("edge"), ...xaxis },
    yaxis: { ...axis(y), ...yaxis },
    showlegend: false,
    legend: { traceorder: "normal", orientation: "h", x: 0, y: 1.01, yanchor: "bottom", font: { color: colour("ink") } },
    hoverlabel: { bgcolor: colour("surface"), bordercolor: colour("edge"), font: { color: colour("ink") }, namelength: -1 },
    // On a touch screen, dragging must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    uirevision: "kept",
    ...more,
  };
}
