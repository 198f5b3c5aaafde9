"""Cross-validation, the log scale and blends, as the pages offer them."""

import polars as pl
from playwright.sync_api import expect

from testbed.server import QUICK, make_table
from tests.browser.steps import arrive, create_experiment, field, fill, follow, press, trace, unlock, upload


def test_the_form_cross_validates_unless_one_validation_set_is_chosen(page, api):
    table = make_table(task="regression").with_columns((pl.col("y") / 15 - 4).exp().round(2))
    dataset = upload(page, table)
    expect(page.locator("#skewed")).to_contain_text("use a log scale")
    first = api.read(f"/experiments/{create_experiment(page)}")
    assert (first["folds"], first["metric"]) == (5, "rmse")
    press(page, "Start again on a log scale")
    expect(page.locator("#design")).to_contain_text("Regression on a log scale")

    page.goto(f"/datasets/{dataset}")
    page.get_by_label("One validation set").check()
    field(page, "Target scale").select_option(label="log (proposed)")
    fill(page, Name=f"One set of {dataset}")
    second = api.read(f"/experiments/{create_experiment(page)}")
    assert (second["folds"], second["metric"], second["target_scale"]) == (1, "rmsle", "log")


def test_any_fit_is_shown_alone_and_ticked_runs_become_a_blend_that_unlocks(page, api, expected_errors):
    experiment = api.experiment(folds=2)
    run = api.train(experiment, **QUICK, seeds=2)
    page.goto(f"/runs/{run['id']}")
    assert len(trace(page, "Restored checkpoint")["x"]) == 4
    page.get_by_label("Fits in the chart").select_option(label="Seed 1, fold 2 alone")
    expect(page.locator("#curves .scatterlayer .point")).to_have_count(1)
    assert trace(page, "Validation")["y"] == api.read(f"/runs/{run['id']}/curves")[-1]["val_loss"]

    # The network has had too few epochs to match the baseline.
    page.goto(f"/experiments/{experiment['id']}/final")
    expect(field(page, "Run")).to_have_value(str(experiment["baseline_id"]))

    page.goto(f"/experiments/{experiment['id']}")
    expected_errors.append("status of 422")
    press(page, "Blend selected")
    expect(page.locator("#blend .error")).to_contain_text("2 to 100 runs")
    for name in ("Baseline", "Network 1"):
        page.get_by_label(f"Select {name}").check()
    press(page, "Blend selected")
    arrive(page, "runs")
    expect(page.locator("#members tbody tr")).to_have_count(2)
    follow(page, "Choose for the final test")
    unlock(page, experiment["name"])
    expect(page.locator("#frozen-plan")).to_contain_text("% “Baseline”")
