// What the live loss charts share: their fits, their controls, and the detail that is fetched on zooming in.

import { call } from "../api.js";
import { live } from "../live.js";
import { Chart } from "./chart.js";
import { lastEpoch, lossAt, spliced, summarise } from "./series.js";

/** Subclasses give `runs()`, and `compose(fits, baseline, options)` for the figure. */
export class CurveChart extends Chart {
  #detail = new Map();
  #zooms = 0;

  connectedCallback() {
    super.connectedCallback();
    const { signal } = this.listening;
    document.addEventListener("trained", this.draw, { signal });
    this.parentElement.addEventListener("input", this.draw, { signal });
  }

  /** A run's fits that have epochs to show, each with its curve. */
  #fitsOf = (run) =>
    run.fits
      .filter(({ id }) => live.fits.has(id))
      .map((fit) => {
        const curve = spliced(live.fits.get(fit.id), this.#detail.get(fit.id));
        return { ...curve, ...fit, run, kept_loss: lossAt(curve, fit.best_epoch) };
      });

  figure() {
    if (!live.runs.size) return null;
    const fits = this.runs().flatMap(this.#fitsOf);
    if (!fits.some((fit) => Number.isFinite(fit.val_loss[0]))) {
      // Drawing empty axes would only delay the first point.
      const active = this.runs().some(({ status }) => status === "queued" || status === "running");
      this.dataset.waiting = active ? "Waiting for the first epoch…" : "There is no epoch to show.";
      return null;
    }
    const [baseline] = summarise([...live.runs.values()].filter((run) => run.baseline).flatMap(this.#fitsOf), "val_loss").mean;
    return this.compose(fits, baseline, Object.fromEntries(new FormData(this.parentElement.querySelector("form"))));
  }

  /** `rangeOf` gives the epochs on show for a run. */
  async fetchDetail(rangeOf) {
    const zoom = ++this.#zooms;
    const isThinned = (curve) => curve && curve.epoch.length < lastEpoch(curve);
    const asked = this.runs()
      .filter((run) => run.fits.some(({ id }) => isThinned(live.fits.get(id))))
      .map((run) => {
        const most = Math.max(...run.fits.map((fit) => fit.epochs_run));
        const [first, last] = rangeOf(run).map((epoch, end) => Math.min(Math.max(Math.floor(epoch) + end, 1), most));
        // Without an answer the thinned curve stays, which is coarser but as true.
        return call("GET", `api/runs/${run.id}/curves?points=${live.points}&first=${first}&last=${last}`).catch(() => []);
      });
    const curves = (await Promise.all(asked)).flat();
    if (zoom !== this.#zooms || !curves.length) return;
    this.#detail = new Map(curves.map((curve) => [curve.fit_id, curve]));
    this.draw();
  }
}

/** Not as a `range`, each change of which would undo the reader's zoom. */
const opensOn = (span) => span && { autorangeoptions: { minallowed: span[0], maxallowed: span[1] } };

// A logarithmic axis has room for the whole curves.
export const lossAxis = ({ log }, span) => ({ minorloglabels: "complete", nticks: 7, ...(log ? { type: "log" } : { type: "-", ...opensOn(span) }) });
export const epochAxis = (last) => ({ hoverformat: ",d", ...opensOn([0, 1.02 * last]), ...(last < 8 && { dtick: 1 }) });
