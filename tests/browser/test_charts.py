"""What the loss charts draw, and where they open."""

from playwright.sync_api import expect

from testbed.server import QUICK
from tests.browser.steps import arrive, press, trace, traces

PLOT = "document.querySelector('#curves .js-plotly-plot')"
LONG = QUICK | {"batch_size": 1000, "patience": None, "max_epochs": 1500, "seeds": 2}


def axis_range(page, axis):
    return page.evaluate(f"{PLOT}.layout.{axis}.range")


def test_a_long_curve_holds_only_stored_losses_and_gains_detail_on_zoom(page, api):
    run = api.launch(api.experiment(), **LONG)
    page.goto(f"/runs/{run['id']}")
    api.finished(run["id"])
    first, second = (curve["val_loss"] for curve in api.read(f"/runs/{run['id']}/curves"))

    def drawn_epochs():
        drawn = trace(page, "Validation", beyond=1499)
        assert drawn["y"] == [(first[epoch - 1] + second[epoch - 1]) / 2 for epoch in drawn["x"]]
        return drawn["x"]

    drawn_epochs()
    page.reload()
    assert 300 < len(drawn_epochs()) < 1100
    page.evaluate(f"void Plotly.relayout({PLOT}, {{'xaxis.range': [1000, 1300]}})")
    zoomed = "x.filter((epoch) => epoch >= 1000 && epoch <= 1300).length === 301"
    page.wait_for_function(f"() => {PLOT}.data.find(({{name}}) => name === 'Validation').{zoomed}")
    assert set(range(1000, 1301)) < set(drawn_epochs())
    assert axis_range(page, "xaxis") == [1000, 1300]


def test_families_get_panels_that_open_on_their_checkpoints_and_name_every_line(page, api):
    experiment = api.experiment(folds=2)
    network = api.train(experiment, **QUICK | {"max_epochs": 60, "learning_rate": 0.03}, seeds=1)
    boosting = api.train(experiment, model="boosting", max_epochs=200, patience=None, max_leaves=4)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"/experiments/{experiment['id']}/compare?runs={network['id']}&runs={boosting['id']}")
    expect(page.locator("#curves .xtitle, #curves .x2title")).to_have_text(
        ["Network: epoch", "Boosting: round"]
    )

    markers = [each for each in traces(page) if each["name"] == "Restored checkpoint"]
    low, high = axis_range(page, "yaxis")
    for marker, run, axis in zip(markers, (network, boosting), ("xaxis", "xaxis2"), strict=True):
        assert low < marker["y"][0] < high and marker["x"][0] < axis_range(page, axis)[1] < 150
        assert f"fold 2: epoch {run['fits'][1]['best_epoch']}," in marker["text"][0]
    assert high < trace(page, boosting["name"], beyond=-1)["y"][0]

    page.get_by_label("Log scale").check()
    page.wait_for_function(f"() => {PLOT}.layout.yaxis.type === 'log'")
    bottom, top = (10**end for end in axis_range(page, "yaxis"))
    assert bottom < markers[0]["y"][0] < high < top < 5
    page.get_by_label("Log scale").uncheck()

    press(page, boosting["name"])
    expect(page.locator(".key [aria-pressed=true]")).to_have_text(boosting["name"])
    page.wait_for_function(f"() => {PLOT}.data[0].opacity < 0.5")
    page.get_by_label("Whole curves").check()
    page.wait_for_function(f"() => {PLOT}.layout.xaxis2.range[1] >= 200")


def test_a_run_too_quick_to_watch_is_replayed_and_labelled_so(page, api):
    experiment = api.experiment()
    api.finished(experiment["baseline_id"])
    page.emulate_media(reduced_motion="no-preference")
    page.goto(f"/experiments/{experiment['id']}")
    # The run's page waits for the run, so that it arrives finished on any machine.
    page.route("**/runs/*", lambda route: api.settle(experiment) or route.continue_())
    press(page, "Train a network")
    fits = api.finished(arrive(page, "runs"))["fits"]
    last = max(fit["epochs_run"] for fit in fits)
    assert trace(page, "Validation")["x"][-1] < last
    assert page.locator("#curves").get_attribute("data-label").startswith("Replay of the stored epochs")
    press(page, "Skip the replay")
    trace(page, "Validation", beyond=last - 1)
    assert trace(page, "Restored checkpoint")["x"] == [fit["best_epoch"] for fit in fits]
    assert page.locator("#curves").get_attribute("data-label") is None
