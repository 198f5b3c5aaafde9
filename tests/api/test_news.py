"""Which changes make a page load itself again."""

import asyncio

import pytest

from lastlook.actions import changes
from lastlook.store.workspace import Workspace
from lastlook.web import hub
from testbed.server import ENDLESS, wait_for


@pytest.fixture
def training(api):
    experiment = api.experiment()
    api.finished(experiment["baseline_id"])
    run = api.launch(experiment, **ENDLESS)
    wait_for(lambda: api.read(f"/runs/{run['id']}")["status"] == "running")
    yield run
    api.submit(f"/runs/{run['id']}/stop")


@pytest.fixture
def hear(server, training):
    """What a watcher of the run and its experiment makes of the run's next change."""
    workspace = Workspace(server.home)
    watcher = hub.Watcher(frozenset([training["id"]]), training["experiment_id"])

    def hear(act=lambda: None):
        _, revision = changes.since(workspace, 0)
        act()

        def its_changes():
            return [each for each in changes.since(workspace, revision)[0] if each.run_id == training["id"]]

        watcher.notice(wait_for(its_changes))
        watcher.woken.set()
        return asyncio.run(watcher.wait())

    yield hear
    workspace.close()


def test_training_on_is_no_news_but_an_edit_or_a_stop_is(api, training, hear, monkeypatch):
    monkeypatch.setattr(hub, "QUIET_SECONDS", (1000, 1000))
    path, run = f"/runs/{training['id']}", {training["id"]}
    assert hear() == (run, run)
    assert hear() == (run, set())
    for edit in ({"name": "Renamed"}, {"note": "Noted"}, {"archived": True}):
        assert hear(lambda edit=edit: api.patch(path, json=edit)) == (run, run)
        assert hear() == (run, set())
    assert hear(lambda: api.submit(f"{path}/stop")) == (run, run)


def test_training_is_news_again_after_a_while(training, hear, monkeypatch):
    monkeypatch.setattr(hub, "QUIET_SECONDS", (0, 0))
    assert [hear()[1] for _ in range(2)] == [{training["id"]}] * 2
