// Refreshes and changes pages within one document, so that the charting library is parsed only once.

import { paced } from "./dom.js";
import { morph } from "./morph.js";

// Fixed now, because the address is about to change under it.
const base = document.querySelector("base");
base.href = base.href;

const here = () => location.pathname + location.search;
const loadedAt = new URL(performance.getEntriesByType("navigation")[0].name);
let shown = loadedAt.pathname + loadedAt.search;
// The view that the user has asked for since the last refresh began.
let wanted = null;
let hasMoved = false;

/** Whether a form led to this page, rather than a link or a reload. */
export const cameByForm = () => hasMoved;

async function load(address) {
  const response = await fetch(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page };
}

function announce(page) {
  document.title = page.title;
  document.dispatchEvent(new Event("rendered"));
}

/** Names this entry of the browser's history. */
export function visit() {
  if (!history.state) history.replaceState(`visit ${Math.random()}`, "");
  return history.state;
}

/** With `sameVisit`, the new page's forms take over what was entered in this one's. */
export async function go(address, { sameVisit = false } = {}) {
  const loaded = await load(address).catch(() => null);
  if (!loaded) return location.assign(address);
  [wanted, hasMoved] = [null, true];
  document.documentElement.classList.remove("loading");
  history.pushState(sameVisit ? visit() : null, "", loaded.response.url);
  shown = here();
  document.body.replaceWith(loaded.page.body);
  scrollTo(0, 0);
  document.querySelector("main").focus({ preventScroll: true });
  announce(loaded.page);
}

/** Shows this page as the server would render it now. While the server cannot, the last good page stays. */
export const refresh = paced(
  async () => {
    // Here and not at each keystroke, because browsers limit how often the address may change.
    if (wanted) history.replaceState(history.state, "", wanted);
    [shown, wanted] = [here(), null];
    const { body } = document;
    const loaded = await load(shown).catch(() => null);
    document.documentElement.classList.toggle("loading", wanted !== null);
    if (!loaded || body !== document.body) return;
    const { response, page } = loaded;
    // To the login page.
    if (response.redirected) return location.reload();
    // Other errors may pass, but what has been deleted will not come back.
    if (!response.ok && response.status !== 404) return;
    const focused = document.activeElement;
    morph(body, page.body);
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    announce(page);
  },
  () => 100,
);

/** Waits until the page shows the view that was last asked for. */
export async function settled() {
  while (document.documentElement.classList.contains("loading")) await new Promise((resolve) => setTimeout(resolve, 20));
}

export const currentView = () => new URL(wanted ?? location);

/** Another view of this page: its filters, order or options. */
export function show(address) {
  wanted = address;
  document.documentElement.classList.add("loading");
  refresh();
}

// Back may also have been pressed while the scripts were on their way.
for (const type of ["popstate", "DOMContentLoaded"]) addEventListener(type, () => shown !== here() && location.reload());
