"""Before the unlock, nothing that an experiment or a run returns depends on a test row's values.

Two workspaces get the same table but for its test rows. Every route that the application lists for
experiments, runs and searches is then called on both, and must answer alike.
"""

import io
import re
import zipfile

import numpy as np
import polars as pl
import pytest
from fastapi.routing import iter_route_contexts

from lastlook.store.workspace import Workspace
from lastlook.web.app import create_app
from testbed.rig import working_rig
from testbed.server import QUICK, as_file, make_table, wait_for

ROWS, TEST_ROWS = 200, 40
SEARCH = {"settings": {"hidden": [4], "max_epochs": 3}, "grid": {"dropout": [0, 0.2]}, "seeds": 1}
# These end the state that is under test.
LEFT_OUT = {("POST", "/api/experiments/{id}/final"), ("DELETE", "/api/experiments/{id}")}
CLOCK = re.compile(
    rb'"seconds": ?[\d.e-]+'
    rb"|[\d.,]+(\s|&nbsp;|\xc2\xa0)?m?s\b"
    rb"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z]*"
    rb"|\b\d\d?:\d\d(:\d\d)?\b"
)


def bodies(run_id, search, guesses):
    """What each route that is not a GET is sent. A new route fails the test until it is listed here."""
    upload = {"files": {"file": as_file(make_table(20, seed=0))}}
    return {
        "/api/experiments/{id}/budgets": {"json": {"model": "mlp", "fits": 9999, "reason": "More"}},
        "/api/experiments/{id}/runs": {"json": QUICK},
        "/api/experiments/{id}/outside-predictions": guesses,
        "/api/experiments/{id}/outside-runs": {"json": {"settings": {"model": "loop"}}},
        "/api/experiments/{id}/final/answers": guesses | {"params": {"run_id": run_id}},
        "/api/experiments/{id}/final/cohorts": {"json": {"dataset_id": 1}},
        "/api/cohorts/{id}/answers": guesses | {"params": {"run_id": run_id}},
        "/api/runs/{id}/repeat": guesses,
        "/api/runs/{id}/reports": {"json": {"error": "Gave up"}},
        "/api/experiments/{id}/blends": {"json": {"run_ids": search["run_ids"]}},
        "/api/experiments/{id}/searches": {"json": SEARCH},
        "/api/experiments/{id}/searches/preview": {"json": SEARCH},
        "/api/experiments/{id}/searches/recommended": {},
        "/api/experiments/{id}/plan": {"json": {"run_id": run_id, "subgroups": ["colour", "b"]}},
        "/api/experiments/{id}/final/cancel": {},
        "/api/experiments/{id}/variants": {"json": {"exclude": ["b"]}},
        "/api/experiments/{id}/final/predict": upload,
        "/api/runs/{id}": {"json": {"note": "Seen"}},
        "/api/runs/{id}/stop": {},
        "/api/runs/{id}/resume": {},
        "/api/runs/{id}/importance": {},
        "/api/runs/{id}/predict": upload,
        "/api/searches/{id}/stop": {},
        "/api/searches/{id}/resume": {},
        "/api/searches/{id}/nested": {"json": {"outer_folds": 2}},
    }


def routes(tmp_path):
    """Reads come last, so that they also show what the writes have led to."""
    listed = {
        (method, route.path)
        for route in iter_route_contexts(create_app(Workspace(tmp_path)).routes)
        for method in route.methods or ()
        if re.match(r"(/api)?/(experiments|runs|searches|cohorts)/\{", route.path)
    }
    return sorted(listed - LEFT_OUT, key=lambda route: (route[0] == "GET", route))


def twin_tables(seed, task):
    """Test rows that differ in scale, gaps, categories, repeats and classes."""
    random = np.random.default_rng(seed)
    table = make_table(ROWS, task).with_columns(steady=1.0, tag=pl.int_range(ROWS).cast(pl.Float64))
    other = make_table(TEST_ROWS, task).with_columns(
        pl.col("a") * 10.0 ** random.integers(3, 30),
        b=pl.Series(random.choice([None, np.inf, 0.0], TEST_ROWS).tolist(), dtype=pl.Float64),
        colour=pl.Series(random.choice(["mauve", "red", "ochre", "?"], TEST_ROWS)),
        y=pl.lit("unheard of") if task == "classification" else pl.col("y") * -1e6,
        steady=pl.Series(random.normal(size=TEST_ROWS)),
        tag=0.0,
    )
    sets = pl.Series("set", ["train"] * 120 + ["validation"] * 40 + ["test"] * TEST_ROWS)
    return table.with_columns(sets), pl.concat([table.head(-TEST_ROWS), other]).with_columns(sets)


def readable(response):
    content = response.content
    if response.url.path.endswith("/runs.csv"):
        content = pl.read_csv(content).drop("seconds").write_csv().encode()
    elif content.startswith(b"PK"):
        bundle = zipfile.ZipFile(io.BytesIO(content))
        content = b"".join(name.encode() + bundle.read(name) for name in bundle.namelist())
    return response.status_code, CLOCK.sub(b"", content)


def everything_shown(server, table, fields, all_routes):
    api = server.api
    if fields.get("test_dataset_id"):
        table, test = table.drop("set").head(-TEST_ROWS), api.upload(table.tail(TEST_ROWS))
        fields = fields | {"test_dataset_id": test["id"]}
    experiment = api.experiment(table, **fields)
    run = api.train(experiment)
    search = api.submit(f"/experiments/{experiment['id']}/searches", **SEARCH)
    api.settle(experiment)
    home = f"/experiments/{experiment['id']}"
    rows = pl.read_csv(api.get(f"{home}/development").content).filter(pl.col("fold") > 0)
    guesses = {"files": {"file": as_file(rows.select("row_id", prediction="a", no=0.5, yes=0.5))}}
    outside = api.post(f"{home}/outside-predictions", **guesses).json()
    ids = {
        "experiments": experiment["id"],
        "runs": run["id"],
        "searches": search["id"],
        "cohorts": experiment["id"],
    }
    shown = {"created": CLOCK.sub(b"", str(experiment).encode())}
    for method, path in all_routes:
        ids["runs"] = (outside if re.search("repeat|reports", path) else run)["id"]
        url = server.url + re.sub(r"(\w+)/\{\w+\}", lambda match: f"{match[1]}/{ids[match[1]]}", path)
        request = {} if method == "GET" else bodies(run["id"], search, guesses)[path]
        if re.search("compar|experiments/.*/(curves|events)", path):
            request = {"params": {"runs": search["run_ids"]}}
        elif re.search("errors|mistakes", path):
            request = {"params": {"column": "a"}}
        with api.stream(method, url, **request) as response:
            if path.endswith("/events"):
                curves = next(line for line in response.iter_lines() if "val_loss" in line)
                shown[method, path] = response.status_code, curves
            else:
                response.read()
                shown[method, path] = readable(response)
        if response.status_code in (201, 202):
            # How far a launch has come by the time it answers is a matter of timing.
            shown[method, path] = response.status_code, ""
            if path.endswith("/outside-runs"):
                api.submit(f"/runs/{response.json()['id']}/reports", error="Gave up")
            api.settle(experiment)
            wait_for(lambda: (api.read(f"/searches/{search['id']}")["nested"] or {"folds": 1})["folds"])
    return shown


@pytest.fixture(scope="module")
def twin_servers(tmp_path_factory):
    with (
        working_rig(tmp_path_factory.mktemp("one")) as one,
        working_rig(tmp_path_factory.mktemp("other")) as other,
    ):
        yield one, other


@pytest.mark.parametrize(
    ("seed", "task", "fields"),
    [
        (0, "classification", {"split": {"method": "column", "column": "set"}}),
        (1, "regression", {"split": {"method": "ordered"}, "exclude": ["set"], "folds": 2}),
        (2, "regression", {"test_dataset_id": True}),
    ],
)
def test_test_rows_change_nothing_before_the_unlock(twin_servers, tmp_path, seed, task, fields):
    # The recommended search is the slowest route, and one round of it will do.
    all_routes = [route for route in routes(tmp_path) if not (seed and route[1].endswith("/recommended"))]
    if "test_dataset_id" in fields:
        # A new experiment asks whether its test file's rows were seen before, which depends on them.
        all_routes.remove(("POST", "/api/experiments/{id}/variants"))
    tables = twin_tables(seed, task)
    one, other = (
        everything_shown(*pair, fields, all_routes) for pair in zip(twin_servers, tables, strict=True)
    )
    for route in one:
        assert one[route] == other[route], route
    refused = {path for method, path in all_routes if one[method, path][0] >= 400}
    assert {path for path in refused if not re.search("final|cohorts|resume", path)} == set()
    assert ("GET", "/runs/{id}") in one

    # The rows did differ, as the unlock shows.
    assert unlocked(twin_servers[0].api) != unlocked(twin_servers[1].api)


def unlocked(api):
    """The result, or the refusal of test labels that are spelled otherwise."""
    newest = next(each for each in api.read("/experiments") if "without" not in each["name"])
    experiment = api.read(f"/experiments/{newest['id']}")
    plan = {"run_id": experiment["baseline_id"], "confirm": experiment["name"]}
    if api.post(f"/experiments/{experiment['id']}/final", json=plan).status_code == 409:
        return None
    return api.unlock(experiment, {"id": experiment["baseline_id"]})["results"]
