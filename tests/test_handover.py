"""A model in other hands: odd input, their own columns, intervals, the loader and the model server."""

import codecs
import io
import json
import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lastlook
from lastlook.client import Client
from lastlook.errors import LastlookError
from lastlook.export.warned import PredictionWarning
from lastlook.protocol.conformal import bounds, margin_of
from lastlook.tables.design.features import feature_frame
from lastlook.tables.read.reader import read_table
from testbed.rig import working_rig
from testbed.server import LASTLOOK, QUICK, as_file, make_table, model_server
from tests.export_support import download, run_onnx
from tests.families.test_onnx_graph import schema_of

HEADER = "a,b,c,colour\n"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A workspace that has not met the real tables."""
    with working_rig(tmp_path_factory.mktemp("workspace")) as server:
        yield server


@pytest.fixture(scope="module")
def final(own, tmp_path_factory):
    experiment = own.api.experiment(make_table(1500, "regression").with_row_index("sample_id", 5000))
    result = own.api.unlock(experiment, own.api.finished(experiment["baseline_id"]))
    path = f"/experiments/{experiment['id']}/final"
    bundle = download(own.api, f"{path}/bundle", tmp_path_factory.mktemp("final") / "model.zip")
    return {"id": experiment["id"], "path": path, "bundle": bundle, "result": result["results"][0]}


@pytest.fixture
def post(own, final):
    def send(text, **params):
        return own.api.post(f"{final['path']}/predict", files={"file": as_file(text.encode())}, params=params)

    return send


def test_case_and_padding_are_matched(post):
    rows = post(HEADER + '0,0,0,red\n0,0,0,RED\n0,0,0," Red "\n0,0,0,blue\n', format="json").json()
    assert rows[0]["prediction"] == rows[1]["prediction"] == rows[2]["prediction"] != rows[3]["prediction"]
    assert [(row["colour"], row["warning"]) for row in rows[1:3]] == [("RED", None), (" Red ", None)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "0,0,0,R\n1,1,1,G\n",
            "'colour' has 'G' and 'R', and the model knows only 'blue', 'green' and 'red'",
        ),
        ("0,0,0,R\n", "'colour' has 'R', and the model knows only"),
        ("0,,0,red\n" * 3, "'b' is empty in all 3 rows"),
    ],
)
def test_a_column_that_the_model_cannot_read_is_refused(post, rows, message):
    refusal = post(HEADER + rows)
    assert refusal.status_code == 422 and message in refusal.json()["detail"]


ODD = HEADER + "0,0,0,red\n0,0,0,pink\n300,0,,red\n,,,\n3.5,0,0,blue\n"


def test_odd_rows_are_warned_of_and_an_empty_one_gets_no_prediction(post):
    response = post(ODD, format="json")
    ordinary, unseen, far, empty, edge = response.json()
    assert ordinary["warning"] is edge["warning"] is None
    assert unseen["warning"] == "'colour' has a value that training did not have" and unseen["prediction"]
    assert re.fullmatch("'a' is far outside the training range of .*; 'c' is missing.*", far["warning"])
    assert (empty["prediction"], empty["low"], empty["warning"]) == (
        None,
        None,
        "The row has no value for any feature, or is a total or a note",
    )
    lead, *causes = json.loads(response.headers["X-Warnings"])
    assert lead == "3 of 5 rows have a warning, and 1 got no prediction." and len(causes) == 4


def test_client_loader_and_command_give_the_same_rows_and_summary(own, final, tmp_path):
    (file := tmp_path / "odd.csv").write_text(ODD)
    tables = []
    with Client(own.url) as client:
        for model in client.experiment(final["id"]).final(), lastlook.load(final["bundle"]):
            with pytest.warns(PredictionWarning, match="3 of 5 rows"):
                tables.append(model.predict(file))
    command = [*LASTLOOK, "predict", final["bundle"], file, "-o", tmp_path / "out.parquet"]
    assert "3 of 5 rows" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert tables[0].equals(tables[1]) and tables[0].equals(pl.read_parquet(tmp_path / "out.parquet"))


def test_every_column_comes_back_as_written(post):
    header = "id,prediction,A,b,c,colour,y"
    lines = ["00892,old,1.10,0,0,red,NA", "1234567890123456789,NA,+1,0,0.0,red,1e2", "1.10,,1,0,0,red,"]
    returned = post("\n".join([header, *lines])).text.splitlines()
    assert returned[0] == "id,prediction_input,A,b,c,colour,y,prediction,low,high,warning"
    assert [line.rsplit(",", 4)[0] for line in returned[1:]] == lines


def test_a_file_in_another_encoding_is_asked_about(own, final):
    files, path = {"file": as_file(f"{HEADER}0,0,0,rosé\n".encode("cp1252"))}, f"{final['path']}/predict"
    encoding = own.api.post(path, files=files).json()["choices"][0][0]
    answered = own.api.post(path, files=files, data={"options": json.dumps({"encoding": encoding})})
    assert answered.content.startswith(codecs.BOM_UTF8) and "rosé" in answered.text


def test_signs_as_classes_are_safe_in_csv_and_exact_for_programs(own):
    table = make_table().with_columns(pl.col("y").replace({"yes": "+", "no": "-"}))
    run, new = own.api.finished(own.api.experiment(table)["baseline_id"]), make_table(30).drop("y")
    assert set(own.api.predict(f"/runs/{run['id']}", new)["prediction"]) == {"'+", "'-"}
    with Client(own.url) as client:
        assert set(client.run(run["id"]).predict(new)["prediction"]) == {"+", "-"}
        assert set(client.run(run["id"]).validation_predictions()["actual"]) == {"+", "-"}


def test_test_predictions_name_their_rows_and_have_the_reported_coverage(own, final):
    table = pl.read_csv(own.api.get(f"{final['path']}/predictions.csv").content)
    assert (table["sample_id"] == table["row"] + 5000).all()
    covered = table["actual"].is_between(table["low"], table["high"]).mean()
    assert covered == pytest.approx(final["result"]["coverage"]["value"]) and 0.83 < covered < 0.96


@pytest.mark.parametrize("scale", ["plain", "log"])
def test_intervals_cover_nine_in_ten_even_from_few_rows(scale):
    schema, random, covered = (
        schema_of([]).model_copy(update={"target_scale": scale}),
        np.random.default_rng(0),
        [],
    )
    for y, guess in random.lognormal(size=(3000, 2, 20)):
        low, high = bounds(schema, guess[-1:], margin_of(schema, y[:-1], guess[:-1]))
        covered.append(low[0] <= y[-1] <= high[0])
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)
    assert margin_of(schema, y[:8], guess[:8]) is None


def test_the_readme_is_a_model_card(final):
    card = zipfile.ZipFile(final["bundle"]).read("README.txt").decode()
    for wanted in (
        "Target: 'y', a number",
        r"'a': number, -\d.* to \d",
        "'blue', 'green' and 'red'",
        "On 300 test rows",
    ):
        assert re.search(wanted, card)
    assert re.search(r"RMSE: .*95% interval.*coverage.*The test was fresh.*Limits", card, re.S)


def test_the_card_gives_units_and_tells_near_ends_apart(own):
    count = pl.int_range(300) % 97
    table = make_table().with_columns(
        far=10**9 + count, share=pl.format("{}%", count), lap=pl.format("{}:30", count)
    )
    run = own.api.finished(own.api.experiment(table, folds=2)["baseline_id"])
    card = zipfile.ZipFile(io.BytesIO(own.api.get(f"/runs/{run['id']}/bundle").content)).read("README.txt")
    for wanted in (
        "number, 1000000000 to 1000000096",
        "number, in %, 0 to 96",
        "number, in seconds, 30 to 5790",
    ):
        assert wanted in card.decode()


def test_the_loader_takes_frames_and_needs_no_torch(final):
    script = (
        "import lastlook, polars, sys; row = polars.DataFrame({'a': 0, 'b': 1, 'c': 0.5, 'colour': 'red'});"
        "print(lastlook.load(sys.argv[1]).predict(row)['prediction'][0], 'torch' in sys.modules)"
    )
    value, has_torch = subprocess.check_output(
        [sys.executable, "-c", script, final["bundle"]], text=True
    ).split()
    frame = pd.DataFrame({"colour": pd.Categorical(["red"]), "a": [0], "b": ["1"], "c": [0.5]})
    model = lastlook.load(final["bundle"])
    assert (float(value), has_torch) == (model.predict(frame)["prediction"][0], "False")
    with pytest.raises(LastlookError, match="lacks 'b'"):
        model.predict(frame.drop(columns="b"))


def test_the_model_server_describes_its_columns_and_keeps_the_guards(final):
    row = {"id": 2**63, "a": 0, "b": 1.5, "c": None, "colour": "Red"}
    with model_server(final["bundle"]) as http:
        described = http.get("/openapi.json").json()["components"]["schemas"]["Row"]
        assert described["required"] == ["a", "b", "c", "colour"]
        assert described["properties"]["colour"]["examples"] == ["blue", "green", "red"]
        answer = http.post("/predict", json=row).json()
        assert answer.items() >= row.items() and answer["low"] < answer["prediction"] < answer["high"]
        assert http.post("/predict", json=[row]).json() == [answer]
        for body in [row | {"a": "big"}, {"a": 1}, [], row | {"a": [1]}, "text"]:
            assert http.post("/predict", json=body).status_code == 422
        assert "'a' holds a list" in http.post("/predict", json=row | {"a": [1]}).json()["detail"]
        for header in [{"Host": "example.com"}, {"Origin": "http://example.com"}]:
            assert http.post("/predict", json=row, headers=header).status_code == 403
        assert http.get("/").json()["detail"]
    with model_server(final["bundle"], "--token", "secret") as http:
        assert http.post("/predict", json=row).status_code == 401
        assert http.post("/predict", json=row, headers={"Authorization": "Bearer secret"}).is_success


@pytest.mark.parametrize("case", ["Titanic", "ESOL", "blend"])
def test_page_loader_model_server_and_onnx_agree(own, data, tmp_path, case):
    api, file = own.api, tmp_path / "new.csv"
    if case == "Titanic":
        table, target, new = data / "titanic_train.csv", "Survived", pl.read_csv(data / "titanic_test.csv")
    elif case == "ESOL":
        target = "measured log solubility in mols per litre"
        table = pl.read_csv(data / "delaney-processed.csv").select("smiles", target)
        new = pl.DataFrame(
            {"smiles": ["CCCCCCCCCCCCCN", "Oc1ccccc1CCCl", "[U](F)(F)(F)(F)(F)F", "C" * 90, "not_a_molecule"]}
        )
    else:
        table, target, new = make_table(400), "y", make_table(40).drop("y")
    experiment = api.experiment(table, target, folds=2)
    run = api.train(experiment, **QUICK if case == "Titanic" else {"model": "boosting", "max_epochs": 20})
    if case == "blend":
        members = [run, api.train(experiment), api.train(experiment, model="forest", trees=10)]
        blend = api.submit(
            f"/experiments/{experiment['id']}/blends", run_ids=[each["id"] for each in members]
        )
        run = api.finished(blend["id"])
    api.unlock(experiment, run)
    path, output = (
        f"/experiments/{experiment['id']}/final",
        "prediction" if case == "ESOL" else "^probability_.*$",
    )
    new.write_csv(file)
    served = api.post(f"{path}/predict?format=parquet", files={"file": as_file(file)}).content
    expected, model = (
        pl.read_parquet(io.BytesIO(served)),
        lastlook.load(download(api, f"{path}/bundle", tmp_path / "m.zip")),
    )
    with model_server(tmp_path / "m.zip") as http:
        answered = pl.DataFrame(http.post("/predict", json=new.to_dicts()).json(), infer_schema_length=None)
    for other in model.table(new), answered:
        np.testing.assert_allclose(other.select(output), expected.select(output), rtol=1e-12)
        assert other["warning"].to_list() == expected["warning"].to_list()
    features = feature_frame(read_table(file).frame, model.card.design)
    graph, given = (
        run_onnx(api.get(f"{path}/model.onnx").content, features)[-1],
        expected["prediction"].is_not_null(),
    )
    np.testing.assert_allclose(
        graph.reshape(len(new), -1)[given], expected.filter(given).select(output), atol=1e-5
    )

    if case == "ESOL":
        assert expected["smiles"].equals(new["smiles"]) and given.to_list() == [True] * 4 + [False]
        far, unread = "'smiles' is unlike every training molecule", "'smiles' is not a readable molecule"
        assert expected["warning"].to_list() == [
            None,
            None,
            far,
            far.replace("unlike", "larger than"),
            unread,
        ]
        assert "smiles" in pl.read_csv(api.get(f"{path}/predictions.csv").content).columns


def test_a_locked_row_is_withheld_in_another_case_and_new_months_are_only_warned_of(own):
    table = make_table().with_columns(month=pl.format("m{}", pl.int_range(pl.len()) % 10))
    experiment = Client(own.url).upload(table).create_experiment("Months", "y", folds=1).wait()
    path, rows = f"/runs/{experiment.baseline_id}", experiment.split_rows()
    locked = table[rows.test[:1]].drop("y").with_columns(pl.col("colour").str.to_uppercase())
    assert own.api.predict(path, locked)["prediction"].to_list() == [None]
    later = own.api.predict(path, table[rows.train[:2]].with_columns(month=pl.Series(["nov", "dec"])))
    assert later["prediction"].count() == later["warning"].count() == 2
