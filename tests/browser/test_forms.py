"""Forms understand what people type, and lose none of it."""

from playwright.sync_api import expect

from testbed.server import QUICK, make_table
from tests.browser.steps import arrive, field, fill, follow, open_section, press, upload


def test_numbers_are_read_as_people_write_them_and_mistakes_are_all_explained(page, api, expected_errors):
    expected_errors.append("status of 422")
    page.goto(f"/experiments/{api.experiment()['id']}/launch")
    fill(page, Dropout="0.1; 2", Learning_rate="fast", Most_epochs="", Patience="9 to 3", Seeds=0)
    press(page, "Launch")
    for name, message in {
        "dropout": "Give 0.95 or less.",
        "learning_rate": "Give a number, such as 0.25.",
        "max_epochs": "Give at least one value.",
        "patience": "The low end of a range must lie below its high end.",
        "seeds": "Give 1 or more.",
    }.items():
        expect(page.locator(f"#f-{name}-error")).to_have_text(message)

    page.get_by_text("Expert settings").click()
    fill(page, Dropout="30%", Learning_rate="0,01", Most_epochs=3, Patience="none", Seeds=1)
    fill(page, Weight_decay="none", Batch_size="1,000")
    press(page, "Launch")
    settings = api.finished(arrive(page, "runs"))["settings"]
    typed = {"dropout": 0.3, "learning_rate": 0.01, "patience": None, "weight_decay": 0, "batch_size": 1000}
    assert typed.items() <= settings.items()


def test_a_budget_is_raised_in_place_and_back_loses_no_form(page, api):
    home = f"/experiments/{api.experiment()['id']}"
    page.goto(f"{home}/launch")
    fill(page, Dropout="0; 0.1; 0.2", Seeds=70)
    expect(page.locator(".error.general")).to_contain_text("at least 210")
    follow(page, "budget")
    expect(page.locator("#budgets")).to_be_visible()
    page.go_back()
    expect(page.locator("#count")).to_have_text("3 runs, 210 fits")

    page.get_by_label("Reason for raising it").fill("More seeds")
    page.get_by_role("button", name="Raise to 210 fits").dblclick()
    expect(page.get_by_label("Launch")).to_contain_text("210 are left")
    expect(page.locator(".error.general")).to_be_empty()
    expect(field(page, "Dropout")).to_have_value("0; 0.1; 0.2")
    assert [entry["reason"] for entry in api.read(f"{home}/budgets")[0]["history"][1:]] == ["More seeds"]


def test_back_keeps_corrections_and_ticked_runs(page, api):
    upload(page, make_table())
    page.get_by_label("Kind of a").select_option("category")
    follow(page, "Ledger")
    page.go_back()
    expect(page.get_by_label("Kind of a")).to_have_value("category")

    experiment = api.experiment()
    page.goto(f"/experiments/{experiment['id']}")
    page.get_by_label("Select Baseline").check()
    press(page, "Compare selected")
    expect(page.locator("#compared th").filter(visible=True).nth(2)).to_have_text("Verdict")
    page.go_back()
    expect(page.get_by_label("Select Baseline")).to_be_checked()
    expect(page.locator("#selection")).to_have_text("1 selected")


def test_a_note_from_a_second_window_changes_only_the_note(context, page, api):
    run = api.train(api.experiment(), **QUICK, seeds=1)
    second = context.new_page()
    for window in (page, second):
        window.goto(f"/runs/{run['id']}")
        open_section(window, "Settings and note")

    def save(window, **values):
        fill(window, **values)
        press(window, "Save")
        expect(window.locator("#notes .outcome")).to_have_text("Saved.")
        saved = api.read(f"/runs/{run['id']}")
        expect(window.get_by_role("heading", level=1)).to_have_text(saved["name"])
        return saved["name"], saved["archived"], saved["note"]

    page.get_by_label("Archived:").check()
    save(page, Name="First name")
    assert save(second, Note="A note") == ("First name", True, "A note")
    save(second, Name="Second name")
    for note in ("Another", "A third"):
        assert save(page, Note=note) == ("Second name", True, note)


def test_each_family_keeps_what_was_typed_for_it(page, api):
    page.goto(f"/experiments/{api.experiment()['id']}/launch")
    fill(page, Learning_rate="0.07")
    follow(page, "Boosting")
    expect(field(page, "Hidden layers")).to_have_count(0)
    expect(field(page, "Learning rate")).not_to_have_value("0.07")
    follow(page, "Network")
    expect(field(page, "Learning rate")).to_have_value("0.07")
