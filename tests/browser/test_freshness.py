"""The pages say what the ledger knows, and ask what it cannot know."""

import polars as pl
from playwright.sync_api import expect

from testbed.server import make_table
from tests.browser.steps import create_experiment, field, press, upload


def test_opened_rows_never_show_a_plain_lock(page, api):
    first = api.experiment(table := make_table())
    api.unlock(first, api.train(first))
    upload(page, table.with_columns(pl.col("a") * 2.54))
    expect(page.locator("main")).to_contain_text("60 were opened, so a result will not be fresh")
    second = api.read(f"/experiments/{create_experiment(page)}")
    page.goto("/")
    row = page.get_by_role("row").filter(has=page.locator(f"a[href='experiments/{second['id']}']"))
    expect(row).to_contain_text("not fresh")
    page.goto("/ledger")
    for text in ("not fresh", "table.csv", f"Shares rows with {first['name']}"):
        expect(page.locator(f"#entry-{second['id']}")).to_contain_text(text)


def test_the_form_offers_no_fresh_test_of_rows_without_a_target(page, api):
    api.train(api.experiment(table := make_table()))
    upload(page, pl.concat([table, make_table(100).with_columns(y=pl.lit(None, pl.String))]))
    expect(page.locator("main")).to_contain_text("None of the 60 test rows has been opened")
    expect(page.get_by_label("Fresh test set")).to_have_count(0)


def test_a_lookalike_table_is_asked_about(page, api, lookalikes):
    used, strangers = lookalikes
    api.train(api.experiment(used))
    upload(page, strangers)
    expect(page.locator("#doubt-1")).to_contain_text("Are these the same rows?")
    press(page, "They are all other rows")
    expect(page.locator("#doubt-1")).to_contain_text("You said that these are other rows")
    assert api.read(f"/experiments/{create_experiment(page)}")["test"]["fresh"]


def test_rows_without_a_group_are_asked_about(page, api, expected_errors):
    expected_errors.append("status of 422")
    person = pl.Series("patient_id", [f"p{row // 10}" if row % 10 < 5 else None for row in range(300)])
    upload(page, make_table().with_columns(person))
    field(page, "Target").select_option(label="y")
    press(page, "Create experiment")
    expect(page.locator("#ungrouped")).to_contain_text("150 of the 300 rows have no 'patient_id'")
    page.locator("#ungrouped input[value=above]").check()
    assert api.read(f"/experiments/{create_experiment(page)}")["split"]["ungrouped"] == "above"
