"""What must hold on every page, tried on an experiment in which every name is markup."""

import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from testbed.server import QUICK, make_table
from tests.browser.steps import charts_drawn, open_section, press

MARKUP = "<a href='/x'>x</a><img src=x>\"&lt;"
LONG = "wide" * 20
FILE_NAME = f"{'n' * 106}.csv"
CHARTLESS = (
    "mistakes",
    "home",
    "dataset",
    "new experiment",
    "launch",
    "outside",
    "unlock",
    "ledger",
    "missing",
)
PAGES = (*CHARTLESS, "experiment", "run", "search", "comparison", "result")
# The rules whose outcome can turn on the theme or the width.
BY_LOOK = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]


@pytest.fixture(scope="module")
def addresses(server):
    api = server.api
    table = (
        make_table().with_columns(pl.col("y") + MARKUP).rename({"a": MARKUP, "b": LONG, "y": f"y{MARKUP}"})
    )
    dataset = api.post("/datasets", files={"file": (FILE_NAME, table.write_csv())}).json()
    opened = api.submit(
        "/experiments", dataset_id=dataset["id"], target=f"y{MARKUP}", name=MARKUP + LONG, folds=1
    )
    locked = api.experiment(name=MARKUP)
    run = api.train(opened, **QUICK, name=MARKUP)
    api.patch(f"/runs/{run['id']}", json={"note": MARKUP})
    api.unlock(opened, run)
    home = f"/experiments/{opened['id']}"
    grid = {"settings": {"max_epochs": 5}, "grid": {"dropout": [0, 0.2]}}
    search = api.submit(f"{home}/searches", name=MARKUP, **grid)
    api.settle(opened)
    api.settle(locked)
    return {
        "home": "/",
        "dataset": f"/datasets/{opened['dataset_id']}",
        "new experiment": f"/experiments/{locked['id']}",
        "launch": f"{home}/launch?clone={run['id']}",
        "outside": f"{home}/outside",
        "unlock": f"/experiments/{locked['id']}/final",
        "ledger": "/ledger",
        "mistakes": f"/runs/{run['id']}/mistakes",
        "missing": "/runs/999999",
        "experiment": home,
        "run": f"/runs/{run['id']}",
        "search": f"/searches/{search['id']}",
        "comparison": f"{home}/compare?runs={run['id']}&runs={search['run_ids'][0]}",
        "result": f"{home}/final",
    }


def serious_violations(page, **options):
    # To a screen reader a chart is one labelled image, and its many parts would take most of the time.
    scope = {"exclude": [".js-plotly-plot"]}
    found = Axe().run(page, scope, {"resultTypes": ["violations"], **options}).response["violations"]
    serious = (each for each in found if each["impact"] in ("serious", "critical"))
    return [(each["id"], [node["html"] for node in each["nodes"]]) for each in serious]


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_accessible_light_and_fits_a_phone(page, addresses, name, expected_errors):
    if name == "missing":
        expected_errors.append("status of 404")
    page.goto(f"{addresses[name]}{'&' if '?' in addresses[name] else '?'}utm_source=x")
    expect(page.locator("#no-plan, .narrow")).to_have_count(int(name == "missing"))
    charts_drawn(page)
    if name in CHARTLESS:
        entries = "['navigation', 'resource'].flatMap((type) => performance.getEntriesByType(type))"
        assert sum(page.evaluate(f"{entries}.map((entry) => entry.transferSize)")) < 100_000
    page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    page.evaluate("document.querySelectorAll('.section').forEach((part) => (part.hidden = false))")
    charts_drawn(page)
    assert page.locator("a[href='/x'], img[src=x], .plot a").count() == 0
    assert serious_violations(page) == []

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 740})
    assert serious_violations(page, runOnly=BY_LOOK) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_names_stay_text_in_charts(page, addresses):
    page.goto(addresses["run"])
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    open_section(page, "Errors")
    expect(page.locator("#roc .legendtext")).to_contain_text("<a href='/x'>x</a>")
    open_section(page, "Features")
    press(page, "Measure importance")
    expect(page.locator("#importance .ytick").first).to_have_text(MARKUP)
    page.goto(addresses["comparison"])
    expect(page.locator(".key button").first).to_have_text(MARKUP)
    expect(page.locator("#seeds .ytick").first).to_have_text(MARKUP)


@pytest.mark.parametrize("width", [360, 1280])
def test_a_long_file_name_leaves_the_lists_whole(page, addresses, width):
    page.set_viewport_size({"width": width, "height": 740})
    page.goto("/?text=nnnn")
    for name in ("Experiments", "Datasets"):
        frame = page.get_by_role("group", name=name)
        expect(frame).to_contain_text(FILE_NAME)
        assert frame.evaluate("(frame) => frame.scrollWidth - frame.clientWidth") == 0
