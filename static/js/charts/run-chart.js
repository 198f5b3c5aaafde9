// One run's losses: the mean and spread of its fits, live or replayed.

import { on, thousands } from "../dom.js";
import { live } from "../live.js";
import { cameByForm } from "../page.js";
import { checkpoints } from "./checkpoints.js";
import { CurveChart, epochAxis, lossAxis } from "./curve-chart.js";
import { ascending, lastEpoch, summarise, upTo } from "./series.js";
import { baselineTrace, colour, layout, runLine } from "./theme.js";

const REPLAY_MS = 5000;
const FRAME_MS = 40;
// A run that ends this soon after its first drawing was over before anyone could watch it.
const TOO_QUICK_MS = 1500;

function meanAndSpread(fits, series, name, line) {
  const { x, mean, low, high } = summarise(fits, series);
  const curve = { x, y: mean, name, legendgroup: name, mode: "lines", line, hovertemplate: `${name}: %{y:.4~g} at epoch %{x}<extra></extra>` };
  if (fits.length === 1) return [curve];
  const band = {
    x: [...x, ...x.toReversed()], y: [...low, ...high.toReversed()], fill: "toself", fillcolor: `${line.color}2b`,
    mode: "none", legendgroup: name, showlegend: false, hoverinfo: "skip",
  };
  return [band, curve];
}

const lines = (run, fits, { batch }) => [
  ...meanAndSpread(fits, "train_loss", "Training", { color: colour("edge"), width: 2 }),
  ...(batch ? meanAndSpread(fits, "batch_loss", "Batch", { color: colour("quiet"), width: 1, dash: "dash" }) : []),
  ...meanAndSpread(fits, "val_loss", "Validation", { color: runLine(run.id).color, width: 2.5 }),
];

/** The fit as it stood at an earlier epoch. Of its best epochs, only the last was stored. */
const asAt = (fit, epoch) => ({
  ...fit,
  ...upTo(fit, epoch),
  ending: epoch >= lastEpoch(fit) && fit.ending,
  best_epoch: epoch >= fit.best_epoch && fit.best_epoch,
});

/** The losses to show. Unless `whole`, without the steep first epochs, beside which the curves' parting looks flat. */
function tellingLosses(fits, baseline, { whole, batch }) {
  const series = ["train_loss", "val_loss", ...(batch ? ["batch_loss"] : [])];
  const all = ascending([baseline, ...fits.flatMap((fit) => series.flatMap((name) => fit[name]))]);
  const start = Math.min(Math.max(...fits.map(lastEpoch)) / 10, ...fits.map((fit) => fit.best_epoch));
  const settled = (fit) => fit.val_loss.filter((_, place) => fit.epoch[place] >= start);
  const later = ascending([baseline, ...fits.flatMap(settled)]).at(-1);
  const [low, high] = [all[0], whole ? all.at(-1) : Math.min(all.at(-1), later + (later - all[0]))];
  const margin = 0.05 * (high - low || high);
  return [Math.max(low - margin, 0.7 * low), high + margin];
}

class RunChart extends CurveChart {
  #firstDrawn;
  #replayBegan = null;
  #mayReplayUnasked = cameByForm() && !matchMedia("(prefers-reduced-motion: reduce)").matches;

  runs = () => [live.runs.get(Number(this.getAttribute("run")))].filter(Boolean);

  zoomed({ xaxis }) {
    this.fetchDetail(() => xaxis.range);
  }

  toggleReplay() {
    this.#setReplay(this.#replayBegan === null);
    this.draw();
  }

  #setReplay(isOn) {
    this.#mayReplayUnasked = false;
    this.#replayBegan = isOn ? performance.now() : null;
    this.parentElement.querySelector("[data-replay]").textContent = isOn ? "Skip the replay" : "Replay";
    delete this.dataset.label;
  }

  /** The epoch that the replay has reached, while there is one. */
  #replayed(run, last) {
    this.#firstDrawn ??= performance.now();
    if (this.#mayReplayUnasked && run.status === "finished") this.#setReplay(performance.now() - this.#firstDrawn < TOO_QUICK_MS);
    if (this.#replayBegan === null) return null;
    const epoch = 1 + Math.floor((last * (performance.now() - this.#replayBegan)) / REPLAY_MS);
    if (epoch > last) return this.#setReplay(false);
    this.dataset.label = `Replay of the stored epochs: ${thousands(epoch)} of ${thousands(last)}`;
    setTimeout(this.draw, FRAME_MS);
    return epoch;
  }

  compose(all, baseline, options) {
    const [run] = this.runs();
    const chosen = all.filter((fit) => !options.seed || [`${fit.seed}`, `${fit.seed} ${fit.fold}`].includes(options.seed));
    const last = Math.max(2, ...chosen.map(lastEpoch));
    const epoch = this.#replayed(run, last);
    const fits = epoch ? chosen.map((fit) => asAt(fit, epoch)) : chosen;
    const data = [...lines(run, fits, options), ...checkpoints(fits)];
    if (baseline !== undefined) data.push(baselineTrace([1, last], [baseline, baseline]));
    const yaxis = { ...lossAxis(options, tellingLosses(chosen, baseline, options)), uirevision: [options.log, options.whole].join() };
    return { data, layout: layout(this.getAttribute("step"), this.getAttribute("loss"), { showlegend: true, xaxis: epochAxis(last), yaxis }) };
  }
}

customElements.define("run-chart", RunChart);
on("click", "[data-replay]", (button) => button.closest("figure").querySelector("run-chart").toggleReplay());
