// A chart's life: loading plotly, drawing no more often than the page can bear, and saving.

import { element, on, paced } from "../dom.js";

const CONFIG = { displayModeBar: false, showSendToCloud: false, showTips: false };
const QUICK_MS = 40;
const dark = matchMedia("(prefers-color-scheme: dark)");

let loading;

function loadPlotly() {
  loading ??= new Promise((onload, onerror) => {
    const src = document.querySelector("meta[name=plotly]").content;
    // After the next frame, so that the page is on show before the library holds everything up.
    requestAnimationFrame(() => setTimeout(() => document.head.append(element("script", { src, onload, onerror }))));
  }).then(
    () => window.Plotly,
    () => (loading = null),
  );
  return loading;
}

// Parsing plotly and its first drawing take longer than a run's first epochs, so both start when a launch is near.
let rehearsed = false;
for (const type of ["pointerover", "focusin"]) {
  on(type, "[data-leads-to-charts]", async () => {
    if (rehearsed) return;
    rehearsed = true;
    const [plotly, stage] = [await loadPlotly(), element("div")];
    await plotly?.newPlot(stage, [{ y: [0, 1], mode: "lines+markers" }], { showlegend: true }, CONFIG);
    plotly?.purge(stage);
  });
}

/** Subclasses give `figure()`, and call `draw()` whenever it would differ. Any `zoomed(layout)` is told of a new view. */
export class Chart extends HTMLElement {
  #plot = element("div");

  // A quick drawing follows the last at once. A slow one is followed by a rest, which leaves the page to the user.
  draw = paced(() => this.#draw(), (took) => Math.min(2 * (took - QUICK_MS), 2000));

  async #draw() {
    if (!window.Plotly) {
      // Not awaited, because waiting for the library is no reason to rest.
      loadPlotly().then((plotly) => (plotly ? this.draw() : (this.dataset.waiting = "The chart could not be loaded. Reload the page.")));
      return;
    }
    const figure = this.isConnected && this.clientWidth && this.figure();
    if (!figure) return;
    this.style.height = figure.height ? `${figure.height}px` : "";
    const isFirst = !this.#plot.isConnected;
    if (isFirst) this.append(this.#plot);
    const size = { width: this.clientWidth, height: this.clientHeight };
    await window.Plotly.react(this.#plot, figure.data, { ...figure.layout, ...size }, CONFIG);
    if (isFirst) this.#plot.on?.("plotly_relayout", () => this.zoomed?.(this.#plot.layout));
  }

  connectedCallback() {
    this.listening = new AbortController();
    dark.addEventListener("change", this.draw, { signal: this.listening.signal });
    this.resizing = new ResizeObserver(this.draw);
    this.resizing.observe(this);
  }

  disconnectedCallback() {
    this.listening.abort();
    this.resizing.disconnect();
    window.Plotly?.purge(this.#plot);
  }

  save(format) {
    const options = { format, filename: this.getAttribute("kind"), scale: format === "png" ? 2 : 1 };
    const { data, layout } = this.#plot;
    // A key beside the chart is no part of the file, which then needs a legend.
    const showlegend = layout?.showlegend || Boolean(this.parentElement.querySelector(".key"));
    if (data) window.Plotly.downloadImage({ data, layout: { ...layout, showlegend } }, { ...options, width: this.clientWidth, height: this.clientHeight });
  }
}

on("click", "[data-save]", (button) => button.closest("figure").querySelector(".plot").save(button.dataset.save));
