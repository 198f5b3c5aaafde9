import re

import pytest
from playwright.sync_api import expect, sync_playwright

from testbed.chromium import launch_chromium
from testbed.rig import working_rig

PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


# Not for the whole session: Playwright's event loop would be in the way of other tests.
@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One of their own, because these tests use the samples and real tables, which the ledger remembers."""
    with working_rig(tmp_path_factory.mktemp("workspace")) as server:
        yield server


@pytest.fixture
def expected_errors():
    """Patterns of the console errors that a test provokes. Chromium logs every refused request as one."""
    return []


@pytest.fixture
def context(browser, server, expected_errors):
    errors = []
    context = browser.new_context(
        base_url=server.url, viewport={"width": 1280, "height": 800}, reduced_motion="reduce"
    )
    context.set_default_timeout(PATIENCE_MS)
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))
    context.on("weberror", lambda error: errors.append(str(error.error)))
    context.on("dialog", lambda dialog: dialog.accept())
    yield context
    unexpected = [text for text in errors if not any(re.search(each, text) for each in expected_errors)]
    context.close()
    assert unexpected == []


@pytest.fixture
def page(context):
    return context.new_page()
