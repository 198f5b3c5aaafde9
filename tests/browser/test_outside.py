"""Outside models, test files and later cohorts, in the pages."""

from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore

import polars as pl
from playwright.sync_api import expect

from lastlook.client.tracking import TrackedFit
from testbed.rig import Rig
from testbed.server import as_file, make_table, wait_for
from tests.browser.steps import (
    arrive,
    choose_file,
    create_experiment,
    fill,
    follow,
    open_section,
    press,
    saved,
    trace,
    upload,
)
from tests.docs import examples


def test_the_loop_in_the_docs_grows_its_curve(page, tmp_path, monkeypatch, capsys):
    epochs, report = Semaphore(5), TrackedFit.report
    monkeypatch.setattr(TrackedFit, "report", lambda *given: epochs.acquire(timeout=60) and report(*given))
    with Rig(tmp_path) as server, ThreadPoolExecutor() as pool:
        server.add_worker()
        monkeypatch.setenv("LASTLOOK_URL", server.url)
        script = pool.submit(exec, examples("outside.md", "python")[1], {})
        wait_for(lambda: server.api.get("/runs/2").is_success or script.done())
        page.goto(f"{server.url}/runs/2")
        assert len(trace(page, "Validation", beyond=4)["x"]) == 5
        epochs.release(5)
        assert len(trace(page, "Training", beyond=9)["x"]) == 10
        epochs.release(200)
        script.result()
        [fit] = server.api.read("/runs/2")["fits"]
        assert trace(page, "Restored checkpoint")["x"] == [fit["best_epoch"]] and fit["score"] < 0.1
        page.goto("about:blank")
    assert "trained outside Lastlook, has test log loss" in capsys.readouterr().out


def pick(page, table):
    name, content = as_file(table)
    page.get_by_label("or upload one").set_input_files(
        {"name": name, "mimeType": "text/csv", "buffer": content}
    )
    expect(page.locator("[data-picker] select")).not_to_have_value("")


def test_a_model_in_any_language_meets_a_test_file_and_a_later_cohort(page, expected_errors):
    def predictions(link):
        rows = pl.read_csv(saved(page, lambda: follow(page, link)))
        return rows.select("row_id", prediction=104 + 20 * pl.col("a") - 10 * pl.col("b"))

    upload(page, make_table(task="regression"))
    fill(page, Name="From R")
    page.get_by_text("A separate test file").click()
    pick(page, make_table(task="regression"))
    create_experiment(page)
    expect(page.locator("#design")).to_contain_text("300 test rows")

    follow(page, "Bring your own model")
    validation = predictions("Development rows as CSV")
    fill(page, Name="My formula")
    expected_errors.append("status of 422")
    choose_file(page, validation[1:])
    expect(page.locator("file-form .error.general")).to_contain_text("It lacks 1 row (0)")
    choose_file(page, validation)
    arrive(page, "runs")

    follow(page, "Choose for the final test")
    expect(page.locator("#unrepeated")).to_be_visible()
    choose_file(page, validation)
    expect(page.locator("#unrepeated")).to_have_count(0)
    page.get_by_label("to confirm").fill("From R")
    press(page, "Unlock the test set")
    answer = predictions("Test features as CSV")
    page.reload()
    choose_file(page, answer)
    expect(page.locator("#headline")).to_contain_text("“My formula”, trained outside Lastlook, has test RMSE")

    open_section(page, "Later cohorts")
    pick(page, make_table(task="regression"))
    press(page, "Score this cohort")
    arrive(page, "cohorts")
    choose_file(page, predictions("Test features as CSV"))
    expect(page.locator("#test-metrics")).to_be_visible()
    expect(page.locator("#result")).to_contain_text("Later cohort: table.csv, 300 test rows")


def test_a_file_chosen_before_the_scripts_arrive_is_sent(page):
    held = []
    page.route("**/main.js*", lambda route: held.append(route))
    page.goto("/", wait_until="commit")
    choose_file(page, make_table())
    held[0].continue_()
    assert arrive(page, "datasets")
