// Live loss curves: one run with its seeds' mean and spread, or many runs overlaid.

import { live } from "../live.js";
import { Chart } from "./chart.js";
import { at, held, summarise, thin } from "./series.js";
import { baselineTrace, colour, layout, plain, runLine } from "./theme.js";

const POINTS = 800;
const OVERLAY_POINTS = 12_000;
const MOST_IN_LEGEND = 8;

/** A run's fits that have epochs to show, each with its series. */
const fitsOf = (run) => run.fits.filter(({ id }) => live.fits.get(id)?.val_loss.length).map((fit) => ({ ...fit, ...live.fits.get(fit.id), run }));

const keptLoss = (fit) => fit.kept_loss ?? fit.val_loss[fit.best_epoch - 1];

function keptEpochs(fits) {
  const kept = fits.filter((fit) => fit.best_epoch && fit.run.iterative);
  const trace = (members, name, symbol) => ({
    x: members.map((fit) => fit.best_epoch),
    y: members.map(keptLoss),
    text: members.map((fit) => `${plain(fit.run.name)}, seed ${fit.seed}${fit.fold !== undefined && fit.run.fits.some(({ fold }) => fold) ? `, fold ${fit.fold + 1}` : ""}`),
    name, mode: "markers", cliponaxis: false,
    hovertemplate: `${name}: epoch %{x}, %{y:.4~g}<br>%{text}<extra></extra>`,
    marker: {
      symbol, size: 11, color: members.map((fit) => runLine(fit.run.id).color),
      line: { color: colour("surface"), width: symbol === "diamond" ? 1.25 : 2 },
    },
  });
  return [
    trace(kept.filter((fit) => !fit.ending), "Best so far", "diamond-open"),
    trace(kept.filter((fit) => fit.ending), "Restored checkpoint", "diamond"),
  ].filter(({ x }) => x.length);
}

function together(fits, series) {
  // If fits dropped out as they stopped, the mean would drift towards the lucky ones that went on.
  const length = Math.max(0, ...fits.map((fit) => fit[series].length));
  return summarise(fits.map((fit) => (fit.ending ? held(fit[series], length) : fit[series])));
}

function meanAndSpread(fits, series, name, line) {
  const { mean, low, high } = together(fits, series);
  const x = thin(mean, POINTS, fits.map((fit) => fit.best_epoch));
  const curve = { x, y: at(mean, x), name, legendgroup: name, mode: "lines", line, hovertemplate: `${name}: %{y:.4~g} at epoch %{x}<extra></extra>` };
  if (fits.length === 1) return [curve];
  const back = x.toReversed();
  const band = {
    x: [...x, ...back], y: [...at(low, x), ...at(high, back)], fill: "toself", fillcolor: `${line.color}2b`,
    mode: "none", legendgroup: name, showlegend: false, hoverinfo: "skip",
  };
  return [band, curve];
}

const inFull = (run, fits, { batch }) => [
  ...meanAndSpread(fits, "train_loss", "Training", { color: colour("edge"), width: 2 }),
  ...(batch ? meanAndSpread(fits, "batch_loss", "Batch", { color: colour("quiet"), width: 1, dash: "dash" }) : []),
  ...meanAndSpread(fits, "val_loss", "Validation", { color: runLine(run.id).color, width: 2.5 }),
];

/** A seed's folds as one fit. Folds differ far more than runs do, and would hide them. */
function overFolds(fits) {
  const [first] = fits;
  if (fits.length === 1) return first;
  const kept = fits.filter((fit) => fit.best_epoch);
  return {
    ...first,
    fold: undefined,
    train_loss: together(fits, "train_loss").mean,
    val_loss: together(fits, "val_loss").mean,
    ending: fits.every((fit) => fit.ending),
    best_epoch: kept.map((fit) => fit.best_epoch).sort((a, b) => a - b)[kept.length >> 1],
    kept_loss: kept.reduce((sum, fit) => sum + keptLoss(fit) / kept.length, 0),
  };
}

/** One trace a run, its fits parted by gaps, because plotly's time goes with the number of traces. */
function overlaid(fits, { training }, last) {
  const points = Math.min(POINTS, Math.max(40, OVERLAY_POINTS / fits.length));
  const byRun = Map.groupBy(fits, (fit) => fit.run);
  const line = (fit, values) => {
    // The model is solved in one step, and a level line is easier to see than one point.
    if (!fit.run.iterative) return { x: [1, last], y: [values[0], values[0]] };
    const x = thin(values, points, [fit.best_epoch]);
    return { x, y: at(values, x) };
  };
  const trace = (run, series) => {
    const lines = byRun.get(run).map((fit) => line(fit, fit[series]));
    return {
      x: lines.flatMap(({ x }) => [...x, null]),
      y: lines.flatMap(({ y }) => [...y, null]),
      name: plain(run.name, 60), legendgroup: run.id, mode: "lines", line: { ...runLine(run.id), width: 1.5 },
      hoverinfo: "name+x+y", showlegend: byRun.size <= MOST_IN_LEGEND && innerWidth > 640,
    };
  };
  return [...byRun.keys()].flatMap((run) => [
    ...(training ? [{ ...trace(run, "train_loss"), opacity: 0.3, showlegend: false }] : []),
    trace(run, "val_loss"),
  ]);
}

class CurveChart extends Chart {
  connectedCallback() {
    super.connectedCallback();
    const { signal } = this.listening;
    document.addEventListener("trained", this.draw, { signal });
    this.parentElement.addEventListener("input", this.draw, { signal });
  }

  figure() {
    if (!live.runs.size) return null;
    const options = Object.fromEntries(new FormData(this.parentElement.querySelector("form")));
    const run = live.runs.get(Number(this.getAttribute("run")));
    const others = [...live.runs.values()];
    const runs = run ? [run] : others.filter(({ baseline }) => !baseline);
    const begun = runs.flatMap(fitsOf);
    if (!begun.some((fit) => Number.isFinite(fit.val_loss[0]))) {
      // Drawing empty axes would only delay the first point.
      const active = runs.some(({ status }) => status === "queued" || status === "running");
      this.dataset.waiting = active ? "Waiting for the first epoch…" : "There is no epoch to show.";
      return null;
    }
    const fits = run
      ? begun.filter((fit) => !options.seed || [`${fit.seed}`, `${fit.seed} ${fit.fold}`].includes(options.seed))
      : [...Map.groupBy(begun, (fit) => `${fit.run.id} ${fit.seed}`).values()].map(overFolds);
    const last = Math.max(2, ...fits.map((fit) => fit.val_loss.length));
    const data = [...(run ? inFull(run, fits, options) : overlaid(fits, options, last)), ...keptEpochs(fits)];

    const [level] = summarise(others.filter(({ baseline }) => baseline).flatMap(fitsOf).map((fit) => fit.val_loss)).mean;
    if (level !== undefined) data.push(baselineTrace([1, last], [level, level]));
    return {
      data,
      layout: layout("Epoch", this.getAttribute("loss"), {
        showlegend: true,
        xaxis: { hoverformat: ",d", ...(last < 8 && { dtick: 1 }) },
        yaxis: { type: options.log ? "log" : "-", uirevision: options.log ?? "plain", minorloglabels: "complete", nticks: 7 },
      }),
    };
  }
}

customElements.define("curve-chart", CurveChart);
