"""From a table to live curves to one final result."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from testbed.server import make_table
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
    traces,
    unlock,
    upload,
)


def test_from_an_upload_to_the_final_result(page, api, expected_errors):
    upload(page, make_table())
    expect(page.locator("#columns tbody tr")).to_have_count(5)
    fill(page, Name="My trial")
    page.get_by_label("One validation set").check()
    experiment = create_experiment(page)
    expect(page.locator("#context")).to_contain_text("Test set locked")

    expected_errors.append("status of 422")
    follow(page, "Configure a run")
    fill(page, Hidden_layers=8, Most_epochs=100_000, Patience="off", Seeds=2)
    page.get_by_text("Expert settings").click()
    fill(page, Batch_size=0)
    page.get_by_text("Expert settings").click()
    press(page, "Launch")
    expect(field(page, "Batch size")).to_be_focused()
    expect(field(page, "Batch size")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#f-batch_size-error")).to_contain_text("Give 1 or more")
    expect(field(page, "Patience")).to_have_value("off")
    fill(page, Batch_size=1)
    press(page, "Launch")
    run = arrive(page, "runs")

    seen = trace(page, "Validation")["x"][-1]
    trace(page, "Validation", beyond=seen)
    assert api.read(f"/runs/{run}")["status"] == "running"
    assert {"Training", "Best so far"} <= {each["name"] for each in traces(page)}
    assert "Batch" not in {each["name"] for each in traces(page)}
    expect(page.get_by_label("Progress")).to_contain_text("Patience is off")

    page.reload()
    trace(page, "Validation", beyond=trace(page, "Validation")["x"][-1])
    press(page, "Stop")
    expect(page.locator("#status")).to_have_text("stopped")
    open_section(page, "Errors")
    expect(page.locator("#figure-confusion")).to_be_visible()
    open_section(page, "Curves")
    curves = api.read(f"/runs/{run}/curves")
    assert trace(page, "Restored checkpoint")["x"] == [curve["best_epoch"] for curve in curves]
    assert trace(page, "Baseline")["y"][0] == pytest.approx(api.finished(run - 1)["score"], rel=1e-4)
    page.get_by_label("Fits in the chart").select_option("1")
    expect(page.locator("#curves .scatterlayer .point")).to_have_count(1)
    drawn, stored = trace(page, "Validation"), curves[1]["val_loss"]
    assert drawn["x"] == sorted(set(drawn["x"]))
    assert (drawn["x"][0], drawn["x"][-1]) == (1, len(stored))
    assert drawn["y"] == [stored[epoch - 1] for epoch in drawn["x"]]
    assert min(drawn["y"]) == min(stored)
    assert b"<svg" in saved(page, lambda: press(page, "Save Loss by epoch as SVG"))
    assert saved(page, lambda: press(page, "Save Loss by epoch as PNG")).startswith(b"\x89PNG")

    open_section(page, "Settings and note")
    fill(page, Name="Keeper")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("Keeper")
    open_section(page, "Curves")
    follow(page, "Choose for the final test")
    expect(page.locator("#steps")).to_contain_text(
        re.compile(r"Score “Keeper”, kept as .* averaged over 2 seeds")
    )
    page.get_by_label("to confirm").fill("My trail")
    press(page, "Unlock the test set")
    expect(page.locator("#f-confirm-error")).to_contain_text("type the experiment's name")
    unlock(page, "My trial")
    headline = api.read(f"/experiments/{experiment}/final")["headline"]
    expect(page.locator("#headline")).to_have_text(headline)
    expect(page.locator("#context")).to_contain_text("Test set opened")

    follow(page, "Runs")
    press(page, "Recommended search")
    arrive(page, "searches")
    expect(page.locator("#runs")).to_contain_text("after the test")
    follow(page, "Runs")
    open_section(page, "Data and split")
    expected_errors.append("status of 404")
    press(page, "Delete experiment")
    expect(page.locator("#samples")).to_be_visible()
    follow(page, "Ledger")
    expect(page.locator(f"#entry-{experiment}")).to_contain_text("deleted")
    expect(page.locator(f"#entry-{experiment}")).to_contain_text(headline)


def test_a_stale_page_cannot_confirm_a_plan_that_it_did_not_show(page, api, expected_errors):
    experiment = api.experiment()
    run = api.train(experiment)
    page.goto(f"/experiments/{experiment['id']}/final?run_id={run['id']}")
    expect(page.locator("#steps")).to_contain_text("above 0.5")
    api.patch(f"/runs/{run['id']}", json={"threshold": 0.3})

    expected_errors.append("status of 409")
    page.get_by_label("to confirm").fill(experiment["name"])
    press(page, "Unlock the test set")
    expect(page.locator("#plan")).to_contain_text("has changed since it was shown")
    expect(page.locator("#steps")).to_contain_text("above 0.3")
    assert api.get(f"/experiments/{experiment['id']}/final").status_code == 404

    page.get_by_text("Baseline, seeds and refitting").click()
    field(page, "Refit").select_option("true")
    fill(page, Refit_epochs=7)
    expect(page.locator("#steps")).to_contain_text("for 7 epochs")
    unlock(page, experiment["name"])
    plan = api.read(f"/experiments/{experiment['id']}/final")["plan"]
    assert (plan["threshold"], plan["chosen"]["refit_epochs"]) == (0.3, 7)


def test_an_ambiguous_file_is_asked_about_and_a_correction_makes_a_new_dataset(page, api, expected_errors):
    expected_errors.append("status of 422")
    rows = [
        f"{day % 12 + 1:02}/{day // 12 + 1:02}/2024,{-200 if day < 4 else day / 7},{day}" for day in range(90)
    ]
    page.goto("/")
    choose_file(page, "\n".join(["when,level,y", *rows]).encode())
    page.locator(".outcome button").first.click()
    press(page, "Keep as numbers")
    first = arrive(page, "datasets")

    page.get_by_text("Correct missing markers, header or separator").click()
    fill(page, Missing_markers="-200")
    page.get_by_label("Kind of y").select_option("category")
    press(page, "Read again with corrections")
    expect(page.locator(f"#dataset-{first}")).to_have_count(0)
    columns = api.read(urlsplit(page.url).path)["columns"]
    assert [(each["kind"], each["missing"]) for each in columns] == [
        ("date", 0),
        ("number", 4),
        ("category", 0),
    ]
    assert [each["missing"] for each in api.read(f"/datasets/{first}")["columns"]] == [0, 0, 0]


def test_earlier_test_rows_are_kept_unless_their_reuse_is_accepted(page, api, expected_errors):
    first = api.experiment(split={"seed": 5})
    api.train(first)
    page.goto(f"/datasets/{first['dataset_id']}")
    field(page, "Target").select_option(label="a")
    expect(field(page, "Task")).to_have_value('"regression"')
    second = api.read(f"/experiments/{create_experiment(page)}")
    assert (second["target"], second["split"], second["test"]["fresh"]) == ("a", first["split"], True)

    expected_errors.append("status of 409")
    page.goto(f"/datasets/{first['dataset_id']}")
    page.get_by_label("Another split").check()
    press(page, "Create experiment")
    expect(page.locator("#consent")).to_contain_text("were used to develop a model")
    page.get_by_label("Go on all the same").check()
    create_experiment(page)
    expect(page.locator("#context")).to_contain_text("not fresh")


def test_one_click_starts_again_without_a_leaking_column(page, api):
    table = make_table(task="regression")
    leaky = api.experiment(table.with_columns(echo=table["y"] * 2), exclude=["c"])
    page.goto(f"/experiments/{leaky['id']}")
    expect(page.locator("#leaks")).to_contain_text("echo")
    press(page, "Start again without these columns")
    expect(page.locator("#leaks")).to_have_count(0)
    again = api.read(f"/experiments/{arrive(page, 'experiments')}")
    assert (again["features"], again["test"]["fresh"]) == (["a", "b", "colour"], True)


def test_appended_rows_offer_a_fresh_test_set(page, api):
    old = make_table()
    first = api.experiment(old)
    api.unlock(first, api.train(first))
    upload(page, old.vstack(make_table(100)))
    page.get_by_label("Fresh test set").check()
    experiment_id = create_experiment(page)
    assert api.read(f"/experiments/{experiment_id}")["test"]["fresh"]
    assert min(api.read(f"/experiments/{experiment_id}/split")["test"]) >= old.height


def test_a_plan_that_cannot_be_made_is_withdrawn(page, api):
    experiment = api.experiment(make_table(task="regression"))
    # Each step multiplies the weights by -1.5: one epoch survives that, and a long refit does not.
    run = api.train(experiment, model="mlp", hidden=[8], max_epochs=1, learning_rate=0.025, weight_decay=100)
    path = f"/experiments/{experiment['id']}/final"
    api.submit(path, run_id=run["id"], confirm=experiment["name"], refit=True, epochs=500)
    page.goto(path)
    expect(page.locator("#withdrawal")).to_contain_text("before any test row was read")
    expect(page.locator("#context")).to_contain_text("Test set locked")
