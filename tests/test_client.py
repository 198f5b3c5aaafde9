import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lastlook import client as module
from lastlook.client import Client, LastlookError
from lastlook.errors import AmbiguousError, ConflictError, NotFoundError, UnavailableError
from testbed.server import ENDLESS, QUICK, Server, make_table, wait_for
from tests.docs import ROOT, examples

TOKEN = "a token for the docs"


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """Empty, as a reader of the docs has it."""
    with Server(tmp_path_factory.mktemp("docs"), options=["--token", TOKEN]) as server:
        yield server


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_the_examples_in_the_docs_run(guarded, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LASTLOOK_HOME", str(guarded.home))
    monkeypatch.setenv("LASTLOOK_TOKEN", TOKEN)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("LASTLOOK_URL", raising=False)
    [file], [commands] = examples("client.md", "toml"), examples("client.md", "sh")
    Path("experiment.toml").write_text(file)
    shown = subprocess.run(["sh", "-ec", commands], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "still locked" in shown
    assert "has test log loss" in shown
    again = json.loads(Path("ranking.json").read_text())
    assert [run["rank"] for run in again["runs"]] == [1, 2, 3, 4, 5, 6]
    assert {run["settings"].get("patience", 0) for run in again["runs"]} >= {5, None}

    monkeypatch.setenv("LASTLOOK_URL", guarded.url)
    scripts, names = examples("client.md", "python"), {}
    assert len(scripts[0].splitlines()) <= 10
    for script in scripts:
        exec(script, names)
    printed = capsys.readouterr().out
    assert "has test log loss" in printed
    assert "accept_reuse Of the" in printed
    assert all(
        Path(name).stat().st_size for name in ("curves.html", "model.zip", "report.html", "diabetes.toml")
    )


def test_every_method_is_in_the_docs():
    page = (ROOT / "docs/client.md").read_text()
    for kind in (module.Client, module.Dataset, module.Experiment, module.Run, module.Search, module.Final):
        rows = " ".join(line for line in page.splitlines() if line.startswith(f"| `{kind.__name__}`"))
        methods = [name for name in vars(kind) if not name.startswith(("_", "model_"))]
        assert [name for name in methods if f"`{name}`" not in rows] == []


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_token_and_prefix_behind_the_documented_nginx(guarded, tmp_path):
    [location], port = examples("deployment.md", "nginx"), free_port()
    folders = " ".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders} "
        f"server {{ listen 127.0.0.1:{port}; {location.replace('http://127.0.0.1:8765', guarded.url)} }} }}"
    )
    url = f"http://127.0.0.1:{port}/lastlook/"
    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            wait_for((tmp_path / "nginx.pid").exists)
            assert Client(url, TOKEN).upload(make_table(60_000)).rows == 60_000
            with pytest.raises(LastlookError, match="needs its token"):
                Client(url, "another").health()
            with pytest.raises(LastlookError, match="not as Lastlook does"):
                Client(url.replace("lastlook", "elsewhere"), TOKEN).health()
        finally:
            nginx.terminate()


def test_the_client_imports_no_server():
    code = "import sys, lastlook.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sqlalchemy", "fastapi", "torch", "pandas", "plotly"} & set(loaded)


def test_a_pandas_frame_keeps_its_types_and_not_its_index(client):
    x = make_table(120)["a"].to_numpy()
    frame = pd.DataFrame(
        {
            0: x,
            " grade ": pd.Categorical([1, 2, 3, None] * 30),
            "band": pd.cut(x, 3),
            "count": pd.array([1, None, 3] * 40, dtype="Int64"),
            "day": pd.date_range("2024-01-01", periods=120, tz="Europe/Paris"),
            "mixed": pd.Series([np.int64(1), np.float32(1.5), None] * 40, dtype=object),
            "code": ["007", "010", None] * 40,
            "^y$": x > 0,
        }
    ).set_axis(pd.Index(np.arange(120)[::-1], name="label"))
    dataset = client.upload(frame)
    assert [(column.name, column.kind, column.missing) for column in dataset.columns] == [
        ("0", "number", 0),
        ("grade", "category", 30),
        ("band", "category", 0),
        ("count", "number", 40),
        ("day", "date", 0),
        ("mixed", "number", 40),
        ("code", "category", 40),
        ("^y$", "category", 0),
    ]
    assert dataset.columns[5].distinct == 2
    experiment = dataset.create_experiment("Frame", "^y$", split={"method": "random"})
    run, split = experiment.suggested(), experiment.split_rows()
    predicted = run.predict(frame)
    assert predicted["prediction"].is_null().arg_true().to_list() == split.test
    assert (predicted["prediction"][split.train] == pl.Series(x > 0).cast(str)[split.train]).mean() > 0.9


def test_labels_come_back_as_they_were_sent(client):
    table = make_table().with_columns(pl.col("y").replace({"yes": "+ve", "no": "007"}))
    table = table.with_columns(size=pl.Series(["1", "2", "3"] * 100, dtype=pl.Categorical))
    experiment = client.upload(table, name="mine").create_experiment("Labels", "y")
    assert (experiment.dataset_name, experiment.kinds["size"]) == ("mine", "category")
    with pytest.raises(NotFoundError, match="still locked"):
        experiment.final()
    with pytest.raises(LastlookError, match="type the experiment's name"):
        experiment.unlock(experiment.suggested(), confirm="yes")

    final = experiment.unlock(experiment.baseline_id, confirm="Labels")
    assert experiment.test.state == "opened"
    tested = final.predictions()
    assert tested["actual"].to_list() == table["y"][tested["row"]].to_list()
    assert final.predict(table[tested["row"]])["probability_+ve"].equals(tested["probability_+ve"])
    accuracy = final.scores().filter(of="chosen", metric="accuracy")["value"].item()
    assert accuracy == pytest.approx((tested["actual"] == tested["prediction"]).mean())


def test_runs_as_tables_and_figures(client, tmp_path):
    make_table(task="regression").write_csv(tmp_path / "table.csv")
    dataset = client.upload(tmp_path / "table.csv")
    assert dataset.earlier_use() is None
    experiment = dataset.create_experiment("<i>Trial</i>", "y", folds=1)
    run = experiment.train(**QUICK, name="<a href='x'>net</a>", seeds=np.arange(2), dropout=np.float32(0.5))
    assert run.wait().status == "finished"
    baseline = client.run(experiment.wait().baseline_id)
    kept = run.curves().filter("kept")
    assert kept["epoch"].to_list() == [fit.best_epoch for fit in run.fits]

    figure = run.plot()
    markers = [(trace.x[0], trace.y[0]) for trace in figure.data if trace.mode == "markers"]
    assert markers == kept.select("epoch", "val_loss").rows()
    assert figure.layout.shapes[0].y0 == baseline.curves()["val_loss"].item()
    history = experiment.plot_history()
    assert history.layout.shapes[0].y0 == baseline.score
    assert "<" not in figure.layout.title.text + figure.data[0].name + history.data[0].hovertext[1]

    assert experiment.ranking()["score"].to_list() == sorted([run.score, baseline.score])
    assert experiment.history()["fits_spent"].to_list() == [1, 3]
    assert experiment.compare(run).versus[0].other_id == baseline.id
    assert run.importance().sort("mean")["feature"][-1] == "a"
    assert run.diagnostics(seed=1).metrics == pytest.approx(run.fits[1].metrics)
    assert run.save_onnx(tmp_path / "model.onnx").stat().st_size
    assert run.change(archived=True).archived
    assert [each.id for each in experiment.runs()] == [baseline.id]

    search = experiment.search(model="linear", grid={"alpha": np.logspace(-1, 1, 2)}).wait()
    assert search.estimate_nested(outer_folds=2).wait().nested.score > 0
    experiment.delete()
    dataset.delete()
    assert next(each for each in client.ledger() if each.experiment_id == experiment.id).deleted_at


def test_waiting_stopping_and_failing(client):
    experiment = client.upload(make_table(task="regression")).create_experiment("Trial", "y")
    run = experiment.train(**ENDLESS)
    try:
        with pytest.raises(TimeoutError):
            run.wait(timeout=0.1)
    finally:
        assert run.stop().wait().status == "stopped"
    with pytest.raises(LastlookError, match="diverged"):
        experiment.train(**QUICK, optimizer="sgd", learning_rate=1e6).wait()


def test_errors_are_the_servers_own(client, tmp_path):
    dataset = client.upload(make_table())
    experiment = dataset.create_experiment("Errors", "y")
    experiment.train(**QUICK)
    with pytest.raises(LastlookError, match="no such setting") as refused:
        experiment.train(drop_out=0.1)
    assert refused.value.field == "drop_out"
    with pytest.raises(ConflictError, match="marked as not fresh"):
        dataset.create_experiment("Reuse", "y", split={"seed": 1})
    assert not dataset.create_experiment("Reuse", "y", split={"seed": 1}, accept_reuse=True).test.fresh

    (tmp_path / "dates.csv").write_text("day,y\n01/02/2024,1\n03/04/2024,2\n05/06/2024,3\n")
    with pytest.raises(AmbiguousError) as asked:
        client.upload(tmp_path / "dates.csv")
    assert client.upload(tmp_path / "dates.csv", **{asked.value.field: asked.value.choices[0][0]}).rows == 3
    with pytest.raises(LastlookError, match="no file"):
        client.upload(tmp_path / "absent.csv")


def test_an_unreachable_server_gets_a_plain_message():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match="lastlook serve"):
            Client(f"http://127.0.0.1:{deaf.getsockname()[1]}").health()


def test_an_unlock_waits_for_the_baseline(server):
    experiment = Client(server.url).upload(make_table()).create_experiment("At once", "y")
    assert experiment.unlock(experiment.baseline_id, confirm="At once").status == "finished"


def test_a_connection_outlasts_the_five_seconds_that_a_client_keeps_it(server):
    with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
        for pause in (5.5, 0):
            connection.request("GET", "/api/health")
            assert b"workers" in connection.getresponse().read()
            time.sleep(pause)
