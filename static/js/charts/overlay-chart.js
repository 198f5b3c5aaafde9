// Many runs' losses. A round of boosting is no epoch of a network, so each family has a panel, all on one loss scale.

import { element, on } from "../dom.js";
import { live } from "../live.js";
import { morph } from "../morph.js";
import { checkpoints } from "./checkpoints.js";
import { CurveChart, epochAxis, lossAxis } from "./curve-chart.js";
import { ascending, lastEpoch, summarise } from "./series.js";
import { baselineTrace, layout, plain, runLine } from "./theme.js";

const NO_EPOCHS = "";
const NARROW = 640;
const STACKED_HEIGHT = 230;
// Beside a panel with curves.
const LEVELS_SIZE = 0.35;

const panelOf = (run) => (run.iterative ? run.model : NO_EPOCHS);
const keptLoss = (fit) => (fit.run.iterative ? fit.kept_loss : fit.val_loss[0]);

/** A seed's folds as one fit. Folds differ far more than runs do, and would hide them. */
function overFolds(folds) {
  if (folds.length === 1) return folds[0];
  const kept = folds.filter((fit) => fit.best_epoch);
  const [training, validation] = ["train_loss", "val_loss"].map((series) => summarise(folds, series));
  return {
    ...folds[0], folds, epoch: validation.x, train_loss: training.mean, val_loss: validation.mean,
    ending: folds.every((fit) => fit.ending),
    best_epoch: ascending(kept.map((fit) => fit.best_epoch))[kept.length >> 1],
    kept_loss: kept.reduce((sum, fit) => sum + fit.kept_loss, 0) / kept.length,
  };
}

/** Where the kept losses lie. One far above the others would flatten them all, and is left out. */
function tellingLosses(fits, baseline) {
  const kept = ascending([...fits.map(keptLoss), baseline]);
  const [best, middle] = [kept[0], kept[kept.length >> 1]];
  const worst = kept.findLast((loss) => loss <= middle + Math.max(3 * (middle - best), 0.25 * best));
  const span = Math.max(worst - best, 0.1 * best) || 1;
  return [Math.max(best - 0.12 * span, 0.8 * best), worst + 0.5 * span];
}

/** To a little past the last checkpoint, once no fit is still growing. */
function tellingEpochs(fits) {
  const last = Math.max(2, ...fits.map(lastEpoch));
  return fits.every((fit) => fit.ending) ? Math.min(last, 10 + 1.3 * Math.max(...fits.map((fit) => fit.best_epoch ?? 0))) : last;
}

/** One trace a run, its fits parted by gaps, because plotly's time goes with the number of traces. */
function runTrace(fits, series, opacity) {
  const [{ run }] = fits;
  // A model that is solved in one step has a level line, which is easier to see than one point.
  const lines = fits.map((fit) => (run.iterative ? { x: fit.epoch, y: fit[series] } : { x: [1, 1.5, 2], y: Array(3).fill(fit[series][0]) }));
  return {
    x: lines.flatMap(({ x }) => [...x, null]), y: lines.flatMap(({ y }) => [...y, null]), opacity, showlegend: series === "val_loss",
    name: plain(run.name, 60), mode: "lines", line: { ...runLine(run.id), width: 1.75 }, hoverinfo: run.iterative ? "name+x+y" : "name+y",
  };
}

/** Each panel's share of the width, or of the height. */
function domains(sizes, gap) {
  const unit = (1 - gap * (sizes.length - 1)) / sizes.reduce((sum, size) => sum + size);
  let end = -gap;
  return sizes.map((size) => [(end += gap), Math.min(1, (end += size * unit))]);
}

class OverlayChart extends CurveChart {
  #panels = [];
  #picked = null;

  runs = () => [...live.runs.values()].filter(({ baseline }) => !baseline);

  #axisOf = (panel, letter) => `${letter}${this.#panels.indexOf(panel) ? this.#panels.indexOf(panel) + 1 : ""}`;

  zoomed(shown) {
    this.fetchDetail((run) => shown[this.#axisOf(panelOf(run), "xaxis")].range);
  }

  pick(id) {
    this.#picked = this.#picked === id ? null : id;
    this.draw();
  }

  /** Not plotly's legend, which can neither wrap a name nor be reached by keyboard. */
  #showKey(fits, baseline, ceiling) {
    const entry = (swatch, name, loss) => [swatch, name, loss > ceiling ? element("span", { className: "quiet" }, " (above the range)") : ""];
    const buttons = [...Map.groupBy(fits, (fit) => fit.run)].map(([run, own]) => {
      const { color, dash } = runLine(run.id);
      const swatch = element("span", { className: `swatch${dash === "solid" ? "" : " dashed"}`, style: `--colour: ${color}` });
      const state = { type: "button", value: run.id, ariaPressed: run.id === this.#picked };
      return element("button", state, ...entry(swatch, run.name, ascending(own.map(keptLoss))[0]));
    });
    const level = baseline === undefined ? [] : [element("span", {}, ...entry(element("span", { className: "swatch baseline" }), "Baseline", baseline))];
    morph(this.parentElement.querySelector(".key > div"), element("div", {}, ...level, ...buttons));
  }

  compose(all, baseline, options) {
    const fits = [...Map.groupBy(all, (fit) => `${fit.run.id} ${fit.seed}`).values()].map(overFolds);
    const byPanel = Map.groupBy(fits, (fit) => panelOf(fit.run));
    const titles = JSON.parse(this.getAttribute("panels"));
    this.#panels = [...Object.keys(titles), NO_EPOCHS].filter((panel) => byPanel.has(panel));
    const isStacked = this.clientWidth < NARROW && byPanel.size > 1;
    const sizes = this.#panels.map((panel) => (panel === NO_EPOCHS ? (isStacked ? 2 : 1) * LEVELS_SIZE : 1));
    const places = domains(sizes, isStacked ? 0.27 / sizes.length : 0.03);

    const isWhole = options.whole || options.training || options.log;
    const losses = isWhole ? null : tellingLosses(fits, baseline);
    const opacity = (run) => (this.#picked === null || this.#picked === run.id ? 1 : 0.12);
    // The reader's own zoom lasts until the view is another.
    const uirevision = [options.log, isWhole, isStacked, ...this.#panels].join();
    const { xaxis, yaxis, ...whole } = layout("", this.getAttribute("loss"), { uirevision, yaxis: lossAxis(options, losses) });

    const data = this.#panels.flatMap((panel, place) => {
      const [own, x, y] = [byPanel.get(panel), this.#axisOf(panel, "x"), isStacked ? this.#axisOf(panel, "y") : "y"];
      const last = Math.max(2, ...own.map(lastEpoch));
      const epochs = epochAxis(isWhole ? last : tellingEpochs(own));
      whole[this.#axisOf(panel, "xaxis")] = {
        ...xaxis, anchor: y, domain: isStacked ? [0, 1] : places[place], title: { ...xaxis.title, text: titles[panel] ?? "Without epochs" },
        ...(panel === NO_EPOCHS ? { range: [1, 2], fixedrange: true, tickvals: [1.5], ticktext: [" "], ticks: "" } : epochs),
      };
      const stacked = isStacked && { anchor: x, domain: places[place].map((end) => Math.max(0, 1 - end)).reverse(), ...(place && { matches: "y" }) };
      whole[y.replace("y", "yaxis")] ??= { ...yaxis, ...stacked };
      const lines = [...Map.groupBy(own, (fit) => fit.run)].flatMap(([run, its]) => [
        ...(options.training ? [runTrace(its, "train_loss", 0.3 * opacity(run))] : []),
        runTrace(its, "val_loss", opacity(run)),
      ]);
      const level = baseline === undefined ? [] : [baselineTrace([1, last], [baseline, baseline])];
      const shared = [...checkpoints(own, opacity), ...level].map((trace) => ({ ...trace, showlegend: !place }));
      return [...lines, ...shared].map((trace) => ({ ...trace, xaxis: x, yaxis: y }));
    });
    this.#showKey(fits, baseline, losses?.[1] ?? Infinity);
    return { data, layout: whole, height: isStacked && STACKED_HEIGHT * sizes.length };
  }
}

customElements.define("overlay-chart", OverlayChart);
on("click", ".key button", (button) => button.closest("figure").querySelector("overlay-chart").pick(Number(button.value)));
