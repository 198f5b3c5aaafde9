// The charts that do not move: each function turns the server's values into a plotly figure.

import { baselineTrace, colour, guide, layout, plain, runLine } from "./theme.js";

const UNIT = { range: [-0.02, 1.02] };
const MOST_FEATURES = 20;
const ROW_HEIGHT = 26;

const main = () => colour("run-2");
const dots = (x, y, labels) => ({
  x, y, text: labels.map((label) => plain(label, 80)), mode: "markers", marker: { color: main(), size: 5, opacity: 0.55 }, hoverinfo: "x+y+text",
});
const dotColour = (id, isBaseline) => (isBaseline ? colour("ink") : runLine(id).color);
const byRow = (names) => ({
  tickvals: names.map((_, row) => row), ticktext: names.map((name) => plain(name, innerWidth < 640 ? 16 : 48)),
  range: [names.length - 0.5, -0.5], showgrid: false, ticklabelstandoff: 6,
});

function byClass({ curves, classes }, area, x, y, shapes) {
  const data = curves.map((curve, index) => ({
    x: curve.x, y: curve.y, mode: "lines", line: { ...runLine(index + 2), width: 2 },
    name: `${plain(classes[curve.class_index], 24)} (${curves.length > 1 ? "" : `${area} `}${curve.area.toFixed(3)})`,
  }));
  return { data, layout: layout(x, y, { xaxis: UNIT, yaxis: UNIT, showlegend: true, shapes }) };
}

export const roc = (values) => byClass(values, "ROC AUC", "False positive rate", "True positive rate", [guide(0, 0, 1, 1)]);

export function precision(values) {
  const chance = values.curves.length === 1 ? [guide(0, values.curves[0].chance, 1, values.curves[0].chance)] : [];
  return byClass(values, "average precision", "Recall", "Precision", chance);
}

export function calibration({ predicted, observed, rows }) {
  const size = rows.map((count) => 6 + 14 * Math.sqrt(count / Math.max(...rows)));
  const trace = {
    x: predicted, y: observed, text: rows.map((count) => `${count} rows`), mode: "lines+markers", hoverinfo: "x+y+text",
    line: { color: main(), width: 1 }, marker: { size, opacity: 0.85 }, cliponaxis: false,
  };
  const more = { xaxis: UNIT, yaxis: UNIT, shapes: [guide(0, 0, 1, 1)], margin: { l: 48, r: 16, t: 16, b: 40 } };
  return { data: [trace], layout: layout("Predicted probability", "Observed share", more) };
}

export function thresholds({ threshold, chosen, ...series }) {
  const data = Object.entries({ recall: "Recall", precision: "Precision", f1: "F1" }).map(([key, name], index) => ({
    x: threshold, y: series[key], name, mode: "lines", line: { ...runLine(index + 2), width: 2 },
  }));
  const shapes = [guide(chosen, 0, chosen, 1)];
  return { data, layout: layout("Threshold", "", { xaxis: UNIT, yaxis: UNIT, shapes, showlegend: true, hovermode: "x unified" }) };
}

export function predicted({ actual, predicted, labels }) {
  const [low, high] = [Math.min(...actual), Math.max(...actual)];
  return { data: [dots(actual, predicted, labels)], layout: layout("Actual", "Predicted", { shapes: [guide(low, low, high, high)] }) };
}

export const residuals = ({ predicted, residual, labels }) => ({
  data: [dots(predicted, residual, labels)],
  layout: layout("Predicted", "Residual", { shapes: [guide(0, 0, 1, 0, { xref: "paper" })] }),
});

export function histogram({ histogram_edges: edges, histogram_counts: y }) {
  const x = y.map((_, bin) => (edges[bin] + edges[bin + 1]) / 2);
  return {
    data: [{ x, y, type: "bar", marker: { color: main() }, hoverinfo: "x+y" }],
    layout: layout("Residual", "Rows", { bargap: 0.08, shapes: [guide(0, 0, 0, 1, { yref: "paper" })] }),
  };
}

export function importance(features) {
  const top = features.toSorted((a, b) => b.mean - a.mean).slice(0, MOST_FEATURES);
  const bars = {
    x: top.map(({ mean }) => mean), type: "bar", orientation: "h", marker: { color: main() }, hoverinfo: "x",
    error_x: { array: top.map(({ spread }) => spread), color: colour("quiet"), thickness: 1, width: 2 },
  };
  const yaxis = byRow(top.map(({ feature }) => feature));
  return { data: [bars], layout: layout("Worsening when shuffled", "", { yaxis }), height: 60 + ROW_HEIGHT * top.length };
}

/** A small panel for each feature, all on one scale unless they show different classes. */
export function effects(features) {
  const shown = features.filter(({ effect }) => effect);
  const columns = innerWidth < 640 ? 1 : 3;
  const rows = Math.ceil(shown.length / columns) || 1;
  const { xaxis, yaxis, ...shared } = layout("", "", { margin: { l: 56, r: 12, t: 28, b: 40 } });
  const whole = { ...shared, grid: { rows, columns, pattern: "independent", xgap: 0.22, ygap: 0.42 }, annotations: [] };
  const data = shown.map(({ feature, effect: { values, predictions, of_class, shape } }, place) => {
    const [n, isLabel] = [place ? place + 1 : "", typeof values[0] === "string"];
    const text = of_class === null ? "Prediction" : `P(${plain(of_class, 16)})`;
    whole[`xaxis${n}`] = { ...xaxis, ...(isLabel && { type: "category" }) };
    whole[`yaxis${n}`] = { ...yaxis, title: { text, standoff: 4 }, ...(place && of_class === shown[0].effect.of_class && { matches: "y" }) };
    whole.annotations.push({
      text: `<b>${plain(feature, 22)}</b> ${plain(shape, 36)}`, font: { color: colour("ink") }, showarrow: false,
      xref: `x${n} domain`, yref: `y${n} domain`, x: 0, y: 1.04, xanchor: "left", yanchor: "bottom",
    });
    return {
      x: isLabel ? values.map((value) => plain(value, 24)) : values, y: predictions, xaxis: `x${n}`, yaxis: `y${n}`, hoverinfo: "x+y",
      mode: shape.startsWith("highest") ? "markers" : "lines+markers", line: { color: main() }, marker: { color: main(), size: 7 },
    };
  });
  if (!shown.length) whole.annotations.push({ text: "No feature has an effect to draw.", showarrow: false, xref: "paper", yref: "paper" });
  return { data, layout: whole, height: 30 + 220 * rows };
}

export function progress({ metric, baseline, baseline_id, attempts }) {
  const column = (name) => attempts.map((attempt) => attempt[name]);
  const x = column("fits_spent");
  const data = [
    baselineTrace([0, x.at(-1)], [baseline, baseline]),
    { x, y: column("best_so_far"), name: "Best so far", mode: "lines", line: { shape: "hv", color: colour("accent") }, hoverinfo: "skip" },
    {
      x, y: column("score"), text: column("name").map((name) => plain(name)), mode: "markers", hoverinfo: "text+y", showlegend: false,
      marker: { size: 8, color: column("run_id").map((id) => dotColour(id, id === baseline_id)) },
    },
  ];
  const xaxis = { rangemode: "tozero", ...(x.at(-1) < 8 && { dtick: 1 }) };
  return { data, layout: layout("Fits spent", `Validation ${metric}`, { xaxis, showlegend: true }) };
}

export function seeds({ metric, baseline, runs }) {
  const data = runs.flatMap((run, row) => {
    const color = dotColour(run.id, run.baseline);
    const text = run.seeds.map((seed) => `seed ${seed}`);
    return [
      { x: run.scores, y: run.scores.map(() => row), text, mode: "markers", marker: { color, size: 9, opacity: 0.6 }, hoverinfo: "text+x" },
      { x: [run.score], y: [row], mode: "markers", marker: { color, symbol: "line-ns-open", size: 20, line: { width: 2.5 } }, hoverinfo: "x" },
    ].map((trace) => ({ ...trace, showlegend: false }));
  });
  data.push({ ...baselineTrace([baseline, baseline], [-0.5, runs.length - 0.5]), hoverinfo: "name+x" });
  const yaxis = byRow(runs.map(({ name }) => name));
  return { data, layout: layout(`Validation ${metric}`, "", { yaxis, showlegend: true }), height: 90 + 1.5 * ROW_HEIGHT * runs.length };
}
