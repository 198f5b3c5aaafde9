"""The dataset's page: questions about a file, and corrections."""

import io
import re
import zipfile

import polars as pl
import pytest
import xlsxwriter
from playwright.sync_api import expect

from testbed.server import make_table
from tests.browser.steps import arrive, choose_file, create_experiment, field, fill, press, upload


@pytest.fixture
def expected_errors():
    return ["status of 422"]


def with_cells(*cells, name="a"):
    table = make_table(80, "regression").cast({name: pl.String})
    return table.with_columns(table[name].scatter(range(len(cells)), cells))


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, rows in ("first.csv", 40), ("second.csv", 50):
            archive.writestr(name, make_table(rows).write_csv())
    return content.getvalue()


# Each with what the dataset's page shows after each answer.
QUESTIONS = {
    "stray": (lambda: with_cells("n.d."), ["1 cell became missing", "80 rows"]),
    "stand-in": (lambda: with_cells("-999", "-999"), ["-999 is missing (2 cells)", "80 rows"]),
    "bounds": (lambda: with_cells("<0.5"), ["became the limit.", "halved", "bound became missing"]),
    "decimal": (lambda: b"a;b\n1.234;x\n5.678;y\n", ["1.234", "1234"]),
    "day": (lambda: b"a,b\n01/02/2024,x\n03/04/2024,y\n", ["1 February", "2 January"]),
    "short rows": (lambda: b"a,b,c\n1,2,x\n3,4\n5,6,y\n", ["3 rows"]),
    "zip": (zipped, ["40 rows", "50 rows"]),
    "encoding": (
        lambda: "à,b\n1,2\n".encode("cp1252"),
        ["à", "ŕ", "\u0430", "\u03b0", "à", "\u05d0", "à", "‡"],
    ),
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_every_answer_leads_to_the_dataset(page, question):
    make, outcomes = QUESTIONS[question]
    for place, shown in enumerate(outcomes):
        page.goto("/")
        choose_file(page, make())
        expect(page.locator(".question button")).to_have_count(len(outcomes))
        page.locator(".question button").nth(place).click()
        arrive(page, "datasets")
        expect(page.locator("main")).to_contain_text(shown)


def test_answers_add_up(page):
    page.goto("/")
    choose_file(page, with_cells("n.d.", "-999", "-999").write_csv().replace("red", "rosé").encode("cp1252"))
    for answer in ("Windows-1252", "Read those cells as missing", "Read -999 as missing"):
        page.get_by_role("button", name=answer).click()
    arrive(page, "datasets")
    expect(page.locator("tr[data-name=a] .figure").first).to_have_text("3")


def open_corrections(page):
    page.get_by_text("Correct missing markers").click()


def test_a_typed_correction_applies_to_the_experiment(page, api):
    upload(page, with_cells("-2", "-2", name="y"))
    open_corrections(page)
    fill(page, Missing_markers="−2")
    assert api.read(f"/experiments/{create_experiment(page)}")["rows"]["unused"] == 2


def test_choices_outlast_a_correction_and_back_returns_to_the_dataset(page, api):
    first = upload(page, with_cells("-3", "-3", "-4"))
    page.get_by_text("Leave out columns").click()
    page.locator("#leave-out").get_by_label("colour").check()
    field(page, "Target").select_option(label="b")
    fill(page, Name="Kept choices")
    open_corrections(page)
    fill(page, Missing_markers="-3, -4,-999")
    press(page, "Read again with corrections")
    expect(page.locator("h1")).to_have_text(re.compile("table.csv, corrected"))
    expect(page.locator("#reading .notice li")).to_have_text(
        [
            "The marker -3 matched 2 cells.",
            "The marker -4 matched 1 cell.",
            "The marker -999 matched no cell.",
        ]
    )
    page.go_back()
    expect(page.locator("h1")).to_have_text("table.csv")
    assert f"/datasets/{first}?" in page.url
    page.go_forward()
    expect(page.locator("h1")).to_contain_text("corrected")
    expect(field(page, "Name")).to_have_value("Kept choices")
    made = api.read(f"/experiments/{create_experiment(page)}")
    assert (made["name"], made["target"], made["features"]) == ("Kept choices", "b", ["a", "c", "y"])


def test_create_straight_after_a_new_target_takes_its_task(page, api):
    upload(page, make_table())
    held = []
    page.route("**/datasets/*?target=*", lambda route: held.append(route))
    field(page, "Target").select_option(label="a")
    press(page, "Create experiment")
    page.wait_for_timeout(200)
    held[0].continue_()
    made = api.read(f"/experiments/{arrive(page, 'experiments')}")
    assert (made["target"], made["task"]) == ("a", "regression")


def test_a_chosen_split_outlasts_a_new_target(page, api):
    upload(page, make_table().with_columns(batch=pl.int_range(300) % 20))
    field(page, "Split").select_option('"group"')
    page.locator("[name='split.column']").select_option(label="batch")
    page.get_by_role("radio", name="One validation set").check()
    field(page, "Target").select_option(label="a")
    made = api.read(f"/experiments/{create_experiment(page)}")
    assert (made["target"], made["split"]["column"], made["folds"]) == ("a", "batch", 1)


def test_a_correction_that_renames_columns_stops_at_the_form(page):
    upload(page, make_table().select("y", "colour", side=pl.col("a") > 0))
    field(page, "Target").select_option(label="colour")
    open_corrections(page)
    fill(page, Header_line=0)
    press(page, "Create experiment")
    expect(page.locator("#new-experiment")).to_contain_text("The correction changed the columns")
    expect(field(page, "Target")).to_have_value('"column_2"')


def test_a_damaged_dataset_can_be_deleted(page, server, expected_errors):
    expected_errors.append("status of 409")
    id = server.api.upload(make_table())["id"]
    [(name,)] = server.sql("SELECT table_file FROM datasets WHERE id = ?", id)
    server.workspace.files.path(name).write_bytes(b"damaged")
    page.goto(f"/datasets/{id}")
    press(page, "Delete this dataset")
    expect(page).to_have_url(f"{server.url}/")
    assert server.api.get(f"/datasets/{id}").status_code == 404


def test_a_kind_a_label_and_the_header_are_corrected_together(page):
    upload(
        page, b"7,9,5\n" + b"".join(b"%d,%d.5,%s\n" % (i % 3, i, b"NA" if i % 2 else b"5x") for i in range(9))
    )
    page.locator("#columns select").first.select_option("category")
    page.get_by_label("NA is missing").uncheck()
    open_corrections(page)
    fill(page, Header_line=1 - int(field(page, "Header line").input_value()))
    press(page, "Read again with corrections")
    expect(page.locator("h1")).to_contain_text("corrected")
    expect(page.locator("#columns select").first).to_have_value("category")
    expect(page.locator("#columns tbody tr").last.locator(".figure").first).to_have_text("–")


def test_another_sheet_has_its_own_day_order_and_questions(page):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for name, day in ("Old", 13), ("New", 1):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["day", *(f"gauge {i}" for i in range(60))])
            for row in range(1, 12):
                sheet.write_row(row, 0, [f"{day}/{row + 1}/2024", *[row + day / 7] * 60])
    upload(page, content.getvalue())
    field(page, "Sheet").select_option(label="New")
    page.get_by_role("button", name="Month first").click()
    expect(page.locator("h1")).to_contain_text("sheet New")
    expect(page.locator("#columns tbody tr:visible")).to_have_count(61)
    page.get_by_label("Find a column").fill("GAUGE 59")
    expect(page.locator("#columns tbody tr:visible b")).to_have_text(["gauge 59"])


def test_a_test_file_is_asked_about_where_it_is_added(page):
    upload(page, make_table(task="regression"))
    page.get_by_text("A separate test file").click()
    content = with_cells("n.d.").write_csv().encode()
    page.locator("#test-file [type=file]").set_input_files(
        {"name": "later.csv", "mimeType": "", "buffer": content}
    )
    press(page, "Read those cells as missing")
    expect(page.locator("#test-file option:checked")).to_have_text("later.csv (80 rows)")


def test_a_slow_request_shows_its_share_done(page):
    upload(page, make_table())
    held = []
    page.route("**/api/experiments", lambda route: held.append(route))
    page.route("**/api/progress/*", lambda route: route.fulfill(json={"share": 0.4}))
    press(page, "Create experiment")
    expect(page.locator(".working")).to_have_text("40% done")
    held[0].continue_()
    arrive(page, "experiments")
    expect(page.locator(".working")).to_have_count(0)
