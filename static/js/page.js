// Refreshes and changes pages within one document, so that the charting library is parsed only once.

import { paced } from "./dom.js";
import { morph } from "./morph.js";

// Fixed now, because the address is about to change under it.
const base = document.querySelector("base");
base.href = base.href;

const here = () => location.pathname + location.search;
let shown = here();

async function load(address) {
  const response = await fetch(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page };
}

function announce(page) {
  document.title = page.title;
  document.dispatchEvent(new Event("rendered"));
}

export async function go(address) {
  const loaded = await load(address).catch(() => null);
  if (!loaded) return location.assign(address);
  history.pushState(null, "", loaded.response.url);
  shown = here();
  document.body.replaceWith(loaded.page.body);
  scrollTo(0, 0);
  document.querySelector("main").focus({ preventScroll: true });
  announce(loaded.page);
}

/** Shows this page as the server would render it now. While that fails, the last good page stays. */
export const refresh = paced(
  async () => {
    const [address, body] = [here(), document.body];
    const loaded = await load(address).catch(() => null);
    if (!loaded || address !== here() || body !== document.body) return;
    const { response, page } = loaded;
    // Deleted meanwhile, or logged out.
    if (response.status === 404 || response.redirected) return location.reload();
    if (!response.ok) return;
    const focused = document.activeElement;
    morph(body, page.body);
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    announce(page);
  },
  () => 30,
);

/** Another view of this page: its filters, order or options. */
export function show(address) {
  history.replaceState(null, "", address);
  shown = here();
  refresh();
}

addEventListener("popstate", () => shown !== here() && location.reload());
