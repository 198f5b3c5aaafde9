"""The browser for tests and benchmarks."""

import shutil

# The first draws no window around a page, and so takes far less time to open one.
NAMES = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"


def launch_chromium(playwright, *options):
    """The one on PATH, or else Playwright's own."""
    installed = next(filter(None, map(shutil.which, NAMES)), None)
    return playwright.chromium.launch(executable_path=installed, args=["--disable-gpu", *options])
