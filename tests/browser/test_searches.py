"""Many runs at once: launching, ranking and comparing them."""

import re

from playwright.sync_api import expect

from testbed.server import QUICK, wait_for
from tests.browser.steps import arrive, fill, follow, open_section, press, trace, traces


def test_four_settings_and_three_seeds_are_twelve_live_curves(page, api):
    experiment = api.experiment()
    page.goto(f"/experiments/{experiment['id']}/launch")
    fill(page, Hidden_layers=8, Dropout="0 to 0.5", Most_epochs=100_000, Patience="off")
    expect(page.locator("#count")).to_have_text("10 runs, 30 fits")
    fill(page, Dropout="0, 0.2", Learning_rate="0.001; 0.01")
    expect(page.locator("#count")).to_have_text("4 runs, 12 fits")
    press(page, "Launch")
    search = arrive(page, "searches")

    expect(page.locator("#curves .scatterlayer .point")).to_have_count(12)
    assert sum(each["x"].count(None) for each in traces(page)) == 12
    assert api.read(f"/searches/{search}")["status"] == "running"
    press(page, "Stop all")
    expect(page.locator("#status")).to_have_text("stopped")
    assert len(trace(page, "Restored checkpoint")["x"]) == 12

    # The second half of a double click on Stop all.
    asked = []
    page.on("request", lambda request: asked.append(request.method))
    page.get_by_role("button", name="Resume all").dispatch_event("click", {"detail": 2})
    page.wait_for_timeout(200)
    assert "POST" not in asked
    press(page, "Resume all")
    wait_for(lambda: api.read(f"/experiments/{experiment['id']}/runs", status="running")["total"] == 4)
    press(page, "Stop all")
    expect(page.locator("#status")).to_have_text("stopped")

    ranked = api.read(f"/experiments/{experiment['id']}/runs", search_id=search)["items"]
    expect(page.locator("#runs tr:not(.pinned) .run-link")).to_have_text([run["name"] for run in ranked])
    for name in ("dropout 0, learning rate 0.01", "dropout 0.2, learning rate 0.01"):
        page.get_by_label("Find by name").fill(name)
        expect(page.locator("#runs tr:not(.pinned) .run-link")).to_have_text([f"Network: {name}"])
        page.get_by_label(f"Select Network: {name}").check()
    press(page, "Compare selected")
    expect(page).to_have_url(re.compile(r"compare\?runs=\d+&runs=\d+$"))
    expect(page.locator("#compared thead")).to_contain_text("Dropout")
    expect(page.locator("#compared thead")).not_to_contain_text("Learning rate")
    expect(page.locator("#curves .scatterlayer .point")).to_have_count(6)


def test_the_ranking_follows_new_runs_and_leaves_what_is_being_typed(page, api):
    experiment = api.experiment()
    api.train(experiment)
    page.goto(f"/experiments/{experiment['id']}?limit=2")
    page.get_by_label("Select Network 1").check()
    open_section(page, "Searches and budgets")
    page.get_by_text("Raise a budget").click()
    fill(page, New_budget=500, Reason="Half a th")

    grid = {"model": "linear", "grid": {"C": [0.1, 10]}}
    search = api.submit(f"/experiments/{experiment['id']}/searches", **grid)
    expect(page.locator("#searches")).to_contain_text("finished")
    page.keyboard.type("ought")
    page.keyboard.press("Enter")
    expect(page.locator("#budgets")).to_contain_text(re.compile("Raised to 500 on .*: Half a thought"))

    open_section(page, "Ranking")
    follow(page, "Launched")
    expect(page.locator("#runs .run-link")).to_have_text(["Baseline", "Network 1"])
    expect(page.get_by_label("Select Network 1")).to_be_checked()
    follow(page, "Next")
    expect(page.locator("#runs .run-link")).to_have_text(["Baseline", "Linear: C 0.1", "Linear: C 10"])

    open_section(page, "Searches and budgets")
    follow(page, search["name"])
    open_section(page, "Nested estimate")
    press(page, "Estimate by nested cross-validation")
    expect(page.locator("#nested-message")).to_contain_text("On rows that it never saw")


def test_a_clone_keeps_every_setting_but_the_one_changed(page, api):
    original = api.train(api.experiment(), **QUICK, activation="tanh", patience=None, seeds=[7])
    page.goto(f"/experiments/{original['experiment_id']}/launch?clone={original['id']}")
    fill(page, Dropout=0.3)
    press(page, "Launch")
    clone = api.finished(arrive(page, "runs"))
    assert (clone["settings"], clone["seeds"]) == (original["settings"] | {"dropout": 0.3}, [7])
