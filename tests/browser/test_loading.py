"""A page whose scripts are slow to arrive."""

from tests.browser.steps import arrive, press


def test_a_button_works_as_soon_as_it_can_be_seen(page, api):
    def arrive_late(route):
        page.wait_for_timeout(700)
        route.continue_()

    experiment = api.experiment()
    page.route("**/forms/submit.js", arrive_late)
    page.goto(f"/experiments/{experiment['id']}", wait_until="commit")
    press(page, "Train a network")
    api.finished(arrive(page, "runs"))
