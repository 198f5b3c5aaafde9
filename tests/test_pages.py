"""A page shows one moment of the workspace."""

import asyncio

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from sqlalchemy import event

from lastlook.store.workspace import Workspace
from lastlook.web.app import create_app
from testbed.server import QUICK, make_table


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
