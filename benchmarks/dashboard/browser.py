"""Chromium, which can reach nothing but loopback, and the measures taken in it."""

from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.dashboard.contender import View
from testbed.chromium import launch_chromium

PATIENCE_SECONDS = 30
# Not Playwright's routes, which would switch the cache off.
LOOPBACK_ONLY = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
# Playwright's own waiting looks ever more rarely, and would round the times up.
WHEN_PAINTED = """(selector) => new Promise((resolve) => {
  const look = () => document.querySelector(selector)?.checkVisibility()
    ? setTimeout(() => resolve(window.painted = performance.now() / 1000))
    : requestAnimationFrame(look);
  requestAnimationFrame(look);
})"""


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright, launch_chromium(playwright, *LOOPBACK_ONLY) as browser:
        yield browser


@contextmanager
def new_page(browser: Browser) -> Iterator[Page]:
    """With an empty cache."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        yield context.new_page()


def load_seconds(page: Page, url: str, view: View, turns: int) -> list[float]:
    """From the start of the navigation to the frame that shows the view. The first load fills the cache."""
    page.add_init_script(f"({WHEN_PAINTED})({view.selector!r})")
    times = []
    for _ in range(1 + turns):
        page.goto("about:blank")
        page.goto(url + view.path, wait_until="commit")
        times.append(page.wait_for_function("() => window.painted", polling=50).json_value())
        page.wait_for_timeout(1000)
    return times[1:]


def transferred(page: Page, url: str, view: View) -> dict[str, int]:
    """The bytes on the wire, headers included, for each address that a page loads."""
    session, addresses, sizes = page.context.new_cdp_session(page), {}, {}
    session.on(
        "Network.responseReceived", lambda got: addresses.update({got["requestId"]: got["response"]["url"]})
    )
    session.on(
        "Network.loadingFinished", lambda got: sizes.update({got["requestId"]: got["encodedDataLength"]})
    )
    session.send("Network.enable")
    page.goto(url + view.path)
    page.wait_for_selector(view.selector)
    page.wait_for_timeout(1000)
    return {addresses[request]: size for request, size in sizes.items() if request in addresses}
