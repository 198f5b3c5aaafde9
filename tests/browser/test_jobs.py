"""Three jobs, done as a newcomer would."""

import io

import polars as pl
from playwright.sync_api import expect

from tests.browser.steps import (
    arrive,
    choose_file,
    create_experiment,
    field,
    fill,
    follow,
    open_section,
    press,
    saved,
    trace,
    unlock,
    upload,
)


def test_learning_about_overfitting_from_the_samples(page):
    page.goto("/")
    press(page, "Train now on Pure noise")
    expect(page.locator("#status")).to_have_text("finished")
    training, validation = (trace(page, name, beyond=99)["y"] for name in ("Training", "Validation"))
    assert training[-1] < training[0] and validation[-1] > min(validation)
    expect(page.locator("#figure-curves")).to_contain_text("overfitting")

    follow(page, "Experiments")
    press(page, "Train now on Breast cancer")
    expect(page.locator("#fits")).to_contain_text("patience ran out")
    press(page, "Repeat with 20 seeds")
    expect(page.locator("#fits tbody tr")).to_have_count(20)
    expect(page.locator(".verdict")).to_contain_text("cannot be told apart")


def test_reporting_solubility_on_unseen_scaffolds(page, api, data):
    upload(page, data / "delaney-processed.csv")
    expect(field(page, "Target")).to_have_value('"measured log solubility in mols per litre"')
    field(page, "Split").select_option(label="by molecular scaffold")
    page.get_by_text("Leave out columns").click()
    page.get_by_role("checkbox", name="ESOL predicted").check()
    fill(page, Name="Solubility")
    experiment = api.read(f"/experiments/{create_experiment(page)}")
    assert experiment["split"]["method"] == "scaffold"
    assert not any("ESOL" in name for name in experiment["features"])

    press(page, "Train a network")
    open_section(page, "Errors")
    expect(page.locator("#predicted .point").first).to_be_attached()
    open_section(page, "Curves")
    follow(page, "Choose for the final test")
    unlock(page, "Solubility")
    expect(page.locator("#headline")).to_contain_text("has test RMSE")
    expect(page.locator("#test-metrics thead")).to_contain_text("Baseline")
    report = page.request.get(page.get_by_role("link", name="Get the report").get_attribute("href"))
    assert "scaffold" in report.text()


def test_predicting_for_new_bank_customers_with_a_chosen_threshold(page, data):
    upload(page, data / "bank.csv")
    page.get_by_role("radio", name="One validation set").check()
    create_experiment(page)
    expect(page.locator("#findings li").first).to_be_visible()
    press(page, "Train a network")
    arrive(page, "runs")

    open_section(page, "Errors")
    found = page.locator("#threshold-chooser dd").first
    before = found.inner_text()
    page.get_by_label("Decision threshold").fill("0.2")
    expect(found).not_to_have_text(before)
    assert int(found.inner_text()) > int(before)
    press(page, "Use this threshold")
    expect(page.locator("#threshold-chooser")).to_contain_text("predicts with 0.2")

    open_section(page, "Predict and export")
    saved(page, lambda: choose_file(page, data / "bank.csv"))
    expect(page.locator("#predict")).to_contain_text("Withheld: 905 rows")

    open_section(page, "Curves")
    follow(page, "Choose for the final test")
    expect(page.locator("#steps")).to_contain_text("above 0.2")
    unlock(page, "bank")
    open_section(page, "Predict and export")
    customers = pl.read_csv(data / "bank.csv", separator=";").head(200).drop("y")
    customers = customers.with_columns(pl.col("balance") + 1)
    predicted = pl.read_csv(io.BytesIO(saved(page, lambda: choose_file(page, customers))))
    assert (predicted["prediction"] == "yes").to_list() == (predicted["probability_yes"] > 0.2).to_list()
    assert predicted.height == 200 and predicted["probability_yes"].is_between(0.2, 0.5).any()
