// Keeps a page up to date from its event stream, and says when it cannot.
//
// A browser allows six connections to a server. So a hidden tab holds none, and only the tab used last
// keeps its stream open: the others catch up from their cursor once a second, and hang up.

import { lastEpoch, spliced } from "./charts/series.js";
import { paced } from "./dom.js";
import { refresh } from "./page.js";

const RETRY_MS = 1000;
const HEALTH_MS = 3000;
const REFRESH_MS = 700;
// Workers need a few seconds to start, which is no cause for alarm.
const WORKER_GRACE_MS = 4000;
const DISCONNECTED = "Disconnected from the server. Check that Lastlook is running; this page will catch up by itself.";
const NO_WORKER = "No worker is running, so runs wait in the queue. If this lasts, start one with “lastlook worker”.";

const tabs = new BroadcastChannel("lastlook");

/** What the stream has told this page. The server thins each fit's curve to about `points`. */
export const live = { runs: new Map(), fits: new Map(), points: 0 };

/** Returns whether the curve has grown so much that the server should thin it again. */
function addEpochs(part) {
  const known = part.epoch[0] > 1 ? live.fits.get(part.fit_id) : undefined;
  const curve = { ...spliced(known, part), sent: known?.sent ?? part.epoch.length };
  live.fits.set(part.fit_id, curve);
  // Less often on a long curve, which the server must read whole.
  return curve.epoch.length - curve.sent > Math.max(2 * live.points, lastEpoch(curve) / 20);
}

/** `follow` says what renders the page again: its runs' "statuses", all "changes", the "clock" or "nothing". */
class LivePage extends HTMLElement {
  #source;
  #timer;
  #workerTimer;
  #cursor = 0;
  #leading = true;
  #refresh = paced(() => this.isConnected && refresh(), (took) => Math.max(REFRESH_MS, 3 * took));

  connectedCallback() {
    live.runs.clear();
    live.fits.clear();
    live.points = Number(this.getAttribute("points"));
    this.listening = new AbortController();
    const { signal } = this.listening;
    document.addEventListener("visibilitychange", () => this.#wake(true), { signal });
    for (const type of ["focus", "pointerdown"]) addEventListener(type, () => this.#leading || this.#wake(), { signal });
    tabs.onmessage = () => {
      this.#leading = false;
      if (this.#source) this.#later(RETRY_MS);
    };
    this.clock = setInterval(() => this.#follows("clock") && !document.hidden && refresh(), REFRESH_MS / 2);
    this.#wake();
  }

  disconnectedCallback() {
    this.listening.abort();
    clearInterval(this.clock);
    clearTimeout(this.#workerTimer);
    this.#hangUp();
  }

  #follows(what) {
    return this.getAttribute("follow") === what;
  }

  #wake(returning = false) {
    this.#hangUp();
    if (document.hidden) return;
    this.#leading = true;
    if (this.hasAttribute("events")) tabs.postMessage("leading");
    if (returning) this.#catchUp();
    this.#connect();
  }

  /** The lock and the lists change without any event. A plan is never swapped under its reader, though. */
  #catchUp() {
    if (this.hasAttribute("events") && !this.#follows("nothing")) this.#refresh();
  }

  #hangUp() {
    clearTimeout(this.#timer);
    this.#source?.close();
    this.#source = null;
  }

  #later(milliseconds) {
    this.#hangUp();
    if (this.isConnected && !document.hidden) this.#timer = setTimeout(() => this.#connect(), milliseconds);
  }

  async #connect() {
    if (!this.hasAttribute("events")) return this.#later((await this.#checkHealth()) ? HEALTH_MS : RETRY_MS);
    const source = (this.#source = new EventSource(`${this.getAttribute("events")}&points=${live.points}&after=${this.#cursor}`));
    const listen = (name, handle) => source.addEventListener(name, (event) => handle(JSON.parse(event.data), event));
    listen("workers", (workers) => this.#report(workers));
    listen("curves", (curves, event) => {
      const isOvergrown = curves.map(addEpochs).includes(true);
      this.#cursor = isOvergrown ? 0 : event.lastEventId;
      if (isOvergrown) this.#later(0);
    });
    listen("runs", (runs) => this.#update(runs));
    // Every connection ends its catching up with this event, because the baseline is always watched.
    listen("changed", () => {
      if (this.#follows("changes")) this.#refresh();
      if (!this.#leading) this.#later(RETRY_MS);
    });
    source.onerror = async () => {
      this.#later(RETRY_MS);
      // If the server is well, the experiment has gone, and the refreshed page says so.
      if (await this.#checkHealth()) this.#catchUp();
    };
  }

  #update(runs) {
    for (const run of runs) live.runs.set(run.id, run);
    document.dispatchEvent(new Event("trained"));
    const statuses = JSON.parse(this.getAttribute("runs")).map((id) => live.runs.get(id)?.status);
    if (JSON.stringify(statuses) !== this.getAttribute("statuses")) this.#refresh();
  }

  async #checkHealth() {
    const response = await fetch("api/health").catch(() => null);
    if (response?.status === 401) location.reload();
    this.#report(response?.ok ? (await response.json()).workers : null);
    return response?.ok;
  }

  /** `workers` is null when the server cannot be reached. */
  #report(workers) {
    if (!this.isConnected || workers === this.workers) return;
    this.workers = workers;
    const banner = document.getElementById("connection");
    banner.textContent = workers === null ? DISCONNECTED : "";
    clearTimeout(this.#workerTimer);
    if (workers === 0) this.#workerTimer = setTimeout(() => (banner.textContent = NO_WORKER), WORKER_GRACE_MS);
  }
}

customElements.define("live-page", LivePage);
