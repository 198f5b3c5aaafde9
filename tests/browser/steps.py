"""What a user does and sees, for the tests to say in a line."""

import re
from pathlib import Path

from playwright.sync_api import expect

from testbed.server import as_file

_TRACES = "document.querySelector('#curves .js-plotly-plot')?.data ?? []"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def open_section(page, name):
    link = page.get_by_label("Sections").get_by_role("link", name=name, exact=True)
    link.click()
    expect(link).to_have_attribute("aria-current", "true")


def field(page, title):
    """By its label, which may go on with the bounds."""
    return page.get_by_label(re.compile(rf"^{re.escape(title)}( [\d.]+ to [\d.]+)?$")).locator("visible=true")


def fill(page, **values):
    for title, value in values.items():
        field(page, title.replace("_", " ")).fill(str(value))


def choose_file(page, table):
    name, content = as_file(table)
    page.locator(".drop input").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def arrive(page, kind):
    """The id of the dataset, experiment, run or search whose page opens."""
    expect(page).to_have_url(re.compile(rf"/{kind}/\d+$"))
    return int(page.url.rpartition("/")[2])


def upload(page, table):
    page.goto("/")
    choose_file(page, table)
    return arrive(page, "datasets")


def create_experiment(page):
    press(page, "Create experiment")
    return arrive(page, "experiments")


def unlock(page, name):
    page.get_by_label("to confirm").fill(name)
    press(page, "Unlock the test set")
    expect(page.locator("#test-metrics")).to_be_visible()


def traces(page):
    return page.evaluate(f"({_TRACES}).map(({{name, x, y, text}}) => ({{name, x, y, text}}))")


def trace(page, name, beyond=0):
    """A trace of the live chart, once it reaches past an epoch."""
    found = f"({_TRACES}).find((trace) => trace.name === name && trace.x.at(-1) > beyond)"
    page.wait_for_function(f"([name, beyond]) => {found}", arg=[name, beyond])
    return next(each for each in traces(page) if each["name"] == name)


def charts_drawn(page):
    expect(page.locator(".plot:empty:visible")).to_have_count(0)


def saved(page, act):
    with page.expect_download() as download:
        act()
    return Path(download.value.path()).read_bytes()
