"""What pages say, where no script is involved."""

import asyncio
import re

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from sqlalchemy import event, update

from lastlook.store import progress
from lastlook.store.models import Fit
from lastlook.store.workspace import Workspace
from lastlook.web.app import create_app
from lastlook.web.pages.home import PAGE_ROWS
from testbed.server import ENDLESS, QUICK, make_table


@pytest.mark.parametrize("unlocked", [False, True])
def test_every_page_reads_in_one_transaction(server, api, unlocked):
    experiment = api.experiment()
    run = api.train(experiment)
    search = api.submit(
        f"/experiments/{experiment['id']}/searches", settings={"max_epochs": QUICK["max_epochs"]}
    )
    api.settle(experiment)
    if unlocked:
        api.unlock(experiment, run)
        later = api.upload(make_table())["id"]
        cohort = api.submit(f"/experiments/{experiment['id']}/final/cohorts", dataset_id=later)
    ids = {
        "experiments": experiment["id"],
        "runs": run["id"],
        "searches": search["id"],
        "datasets": experiment["dataset_id"],
        "cohorts": unlocked and cohort["id"],
    }

    workspace, in_transaction = Workspace(server.home), []

    @event.listens_for(workspace.writer.pool, "checkout")
    def trace(connection, *_):
        connection.set_trace_callback(lambda sql: in_transaction.append((sql, connection.in_transaction)))

    app = create_app(workspace)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    paths = [route.path for route in iter_route_contexts(app.routes) if str(route.name).endswith("_page")]
    assert len(paths) > 9
    for path in set(paths) - {"/login", unlocked or "/cohorts/{id}"}:
        in_transaction.clear()
        address = path.format(id=ids.get(path.split("/")[1]))
        assert asyncio.run(client.get(address)).is_success
        assert [sql for sql, inside in in_transaction if not inside] == ["BEGIN"], path


@pytest.fixture
def words(server):
    """The text of a page, or of the section with an id."""

    def read(address, part=None):
        page = httpx.get(server.url + address, trust_env=False).raise_for_status().text
        if part:
            page = re.search(rf'id="{part}".*?>(.*?)</(section|aside)>', page, re.DOTALL)[1]
        return " ".join(re.sub(r"<[^>]*>", " ", page).split())

    return read


def test_archiving_the_only_scored_run_is_said(api, words):
    run = api.train(api.experiment())
    api.patch(f"/runs/{run['id']}", json={"archived": True})
    said = words(f"/experiments/{run['experiment_id']}", "standing")
    assert f"The only run with a score, “{run['name']}”, is archived." in said


def test_a_searchs_best_run_is_one_of_its_own(api, words):
    experiment = api.experiment()
    better = api.train(experiment, model="linear", C=10, name="Outsider")
    home = f"/experiments/{experiment['id']}"
    search = api.submit(f"{home}/searches", model="linear", grid={"C": [1e-4, 1e-3]})
    api.settle(experiment)
    assert api.read(f"{home}/standing")["leader"]["id"] == better["id"]
    assert re.match(
        r"Best run of this search \S+ Linear: C 0.001 ", words(f"/searches/{search['id']}", "standing")
    )
    assert api.post(f"/searches/{search['id']}/resume").status_code == 409


def test_resume_is_offered_where_it_would_work(server, api, words):
    experiment = api.experiment()
    run = api.train(experiment, **QUICK, seeds=1)
    endless = api.launch(experiment, **ENDLESS)
    api.submit(f"/runs/{endless['id']}/stop")
    api.finished(endless["id"])

    def fail(run):
        with Workspace(server.home).write() as session:
            session.execute(update(Fit).filter_by(run_id=run["id"]).values(ending="failed", error="No room."))
            progress.summarise(session, [run["id"]])
        return words(f"/runs/{run['id']}", "side-ended")

    # Only the stopped run can go on, since a finished one keeps no checkpoint.
    assert "Resume" in fail(endless)
    assert "Resume" not in fail(run)


def test_the_list_of_experiments_is_searched_and_paged_with_scores_and_freshness(api, words):
    first = api.experiment(name="Listed first")
    score = api.finished(first["baseline_id"])["score"]
    for number in range(PAGE_ROWS):
        api.submit(
            "/experiments", name=f"Listed {number}", dataset_id=first["dataset_id"], target="y", folds=1
        )
    page = words("/?text=LISTED", "experiments")
    assert f"1–{PAGE_ROWS} of {PAGE_ROWS + 1} experiments Next" in page and "Listed first" not in page
    last = words(f"/?text=listed&offset={PAGE_ROWS}", "experiments")
    assert f"Listed first y, from table.csv 1 {score:#.4g} log loss locked fresh" in last
    assert "No experiment matches" in words("/?text=listed+never")
