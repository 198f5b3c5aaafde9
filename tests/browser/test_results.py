"""From a run's mistakes to a result, off the straight path."""

import re

from playwright.sync_api import expect

from testbed.server import QUICK
from tests.browser.steps import arrive, charts_drawn, field, follow, open_section, press, unlock


def test_the_threshold_on_the_screen_is_the_plans_and_a_second_tab_is_led_to_the_result(
    context, page, api, expected_errors
):
    expected_errors.append("409")
    experiment = api.experiment()
    run = api.train(experiment, model="linear", C=0.1)
    late = context.new_page()
    late.goto(f"/experiments/{experiment['id']}/final?run_id={run['id']}")

    page.goto(f"/runs/{run['id']}")
    open_section(page, "Errors")
    page.locator("#threshold").fill("0.2")
    open_section(page, "Overview")
    follow(page, "Choose for the final test")
    expect(page.locator("#steps")).to_contain_text("above 0.2")
    expect(page.locator("#checks li")).to_have_count(5)
    field(page, "Run").select_option(str(experiment["baseline_id"]))
    expect(page.locator("#steps")).to_contain_text("above 0.5")
    field(page, "Run").select_option(str(run["id"]))
    page.locator("#f-threshold").fill("0.2")
    page.get_by_text("Scores by subgroup").click()
    for name in ("colour", "a"):
        page.get_by_role("checkbox", name=name, exact=True).check()
    expect(page.locator("#steps")).to_contain_text("by “a” and “colour”")
    unlock(page, experiment["name"])
    expect(page.locator("#subgroups tbody tr")).to_have_count(7)
    result = api.read(f"/experiments/{experiment['id']}/final")
    assert float(page.locator(".giant").inner_text()) == float(
        f"{result['results'][0]['metrics']['log_loss']['value']:.3g}"
    )
    expect(page.locator("#lead .gauge text")).to_have_text([re.compile(r"\+\d"), "0", re.compile(r"−\d")])

    unlock(late, experiment["name"])
    expect(late.locator("#late")).to_contain_text("Your plan was not used")
    expect(late.locator("#frozen-plan")).to_contain_text("above 0.2")


def test_a_refit_is_cancelled_from_its_page(page, api):
    experiment = api.experiment()
    run = api.train(experiment)
    page.goto(f"/experiments/{experiment['id']}/final?run_id={run['id']}&refit=true&epochs=100000")
    page.get_by_label("to confirm").fill(experiment["name"])
    press(page, "Unlock the test set")
    press(page, "Cancel, and keep the test set locked")
    expect(page.locator("#withdrawal")).to_contain_text("cancelled")
    expect(page.locator("#context")).to_contain_text("Test set locked")


def test_mistakes_effects_any_comparison_and_leaving_a_predictor_out(page, api):
    experiment = api.experiment()
    first, second = api.train(experiment), api.train(experiment, **QUICK | {"dropout": 0.3})
    page.goto(f"/runs/{first['id']}")
    open_section(page, "Features")
    press(page, "Measure importance")
    expect(page.locator("#effects")).to_contain_text("rises")
    charts_drawn(page)
    open_section(page, "Errors")
    follow(page, "Worst rows, and error by column")
    expect(page.locator("#worst-rows tbody tr")).to_have_count(20)
    # The rows are there before the scripts that listen to the control.
    page.wait_for_load_state()
    field(page, "Column").select_option(label="colour")
    expect(page.locator("#by-column")).to_contain_text("colour: red")

    page.goto(f"/experiments/{experiment['id']}/compare?runs={first['id']}&runs={second['id']}")
    field(page, "Against").select_option(label=first["name"])
    gap = f"{second['score'] - first['score']:.3g}".replace("-", "−")
    expect(page.locator("#compared tbody tr").last).to_contain_text(gap)

    page.goto(f"/experiments/{experiment['id']}")
    open_section(page, "Data and split")
    expect(page.locator(".histograms figcaption").first).to_have_text("Target: y")
    press(page, "Leave out a")
    expect(page.locator("#context")).to_contain_text("without a")
    assert "a" not in api.read(f"/experiments/{arrive(page, 'experiments')}")["features"]
