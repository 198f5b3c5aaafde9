import json
import re
import signal
import socket
import subprocess

import numpy as np
import polars as pl
import psutil
import pytest
from click.testing import CliRunner

from lastlook.cli import main
from lastlook.client import Client
from lastlook.protocol.formatting import show_interval, show_number
from testbed.server import ENDLESS, LASTLOOK, QUICK, make_table

HEAD = '[data]\nfile = "table.csv"\n[experiment]\nname = "From a file"\ntarget = "y"\n'
NETWORK = '[[runs]]\nmodel = "mlp"\nhidden = [8]\nmax_epochs = 10\nseeds = 1\n'


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def lastlook(server):
    """The command, in this process, on the shared server's workspace."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    env = {"LASTLOOK_HOME": str(server.home), "LASTLOOK_URL": None, "COLUMNS": "200"}
    yield lambda *words, **options: CliRunner(env=env).invoke(main, [*map(str, words)], color=True, **options)
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def file(tmp_path):
    make_table(task="regression").write_csv(tmp_path / "table.csv")
    return tmp_path / "experiment.toml"


def test_the_tables_are_readable_at_eighty_columns(lastlook, client, file):
    file.write_text(HEAD.replace("From a file", "Narrow") + NETWORK + f'name = "{"A rather long name " * 4}"')
    ran = lastlook("run", file, env={"COLUMNS": "80"})
    experiment = client.experiment(client.experiments()[0].id)
    [run] = experiment.runs(model="mlp")
    assert re.search(rf" {show_number(run.score, 4)} .* finished", ran.stdout)
    opened = lastlook("unlock", experiment.id, "--run", run.id, input="Narrow\n", env={"COLUMNS": "80"})
    final = experiment.final()
    sides = [*(result.metrics["rmse"] for result in final.results), final.differences["rmse"]]
    rows = [" ".join(line.split()) for line in opened.stdout.splitlines()]
    values = rows.index(" ".join(["RMSE", *(show_number(each.value) for each in sides)]))
    assert rows[values + 1] == " ".join(f"({show_interval(each)})" for each in sides)
    assert "xa0" not in ran.output + opened.output


def test_run_ranks_and_only_unlock_unlocks(lastlook, client, file):
    file.write_text(HEAD + NETWORK + r'name = "[red]mine[/red] \u001b]0;title\u0007"')
    ran = lastlook("run", file)
    assert ran.exit_code == 0, ran.output
    experiment = client.experiment(client.experiments()[0].id)
    assert r"[red]mine[/red] \x1b]0;title\x07" in ran.stdout
    assert "\x1b]" not in ran.output
    assert "Validation RMSE" in ran.stdout
    assert f"lastlook unlock {experiment.id} --run {experiment.suggested().id}" in ran.stdout

    unlock = ("unlock", experiment.id, "--run", experiment.runs(model="mlp")[0].id, "--refit", "--json")
    for answer in ("", "yes\n"):
        refused = lastlook(*unlock, input=answer)
        assert (refused.exit_code, refused.stdout, experiment.refresh().test.state) == (1, "", "locked")
        assert "Open the 60 test rows once" in refused.stderr
        assert "\x1b]" not in refused.stderr
    final = json.loads(lastlook(*unlock, input="From a file\n").stdout)
    assert final["plan"]["refit"]
    assert final["headline"] == experiment.final().headline


@pytest.mark.parametrize(
    "fault", ["alpha = 1", "seeds = 100\n" + NETWORK.replace("seeds = 1", "seeds = 100")]
)
def test_a_refused_file_costs_its_rows_nothing(lastlook, client, file, fault):
    file.write_text(HEAD + NETWORK + '[[runs]]\nmodel = "mlp"\n' + fault)
    assert lastlook("run", file).exit_code == 1
    dataset = client.upload(file.with_name("table.csv"))
    assert dataset.create_experiment(f"After {dataset.id}", "y", split={"seed": 1}).test.fresh


def test_a_failed_run_fails_the_command(lastlook, server, file):
    file.write_text(HEAD + NETWORK + 'optimizer = "sgd"\nlearning_rate = 1e6')
    ran = lastlook("run", file, "--json", "--url", server.url)
    assert ran.exit_code == 1
    assert [run["status"] for run in json.loads(ran.stdout)["runs"]] == ["finished", "failed"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = ", "not TOML"),
        (HEAD + NETWORK + NETWORK + "dropuot = 0.1", "runs 2, dropuot: There is no such setting"),
        (HEAD + "[[runs]]\nseeds = 2", "runs 1, model: Choose one of mlp, linear, boosting"),
        (HEAD + "[[searches]]\ngrid = {dropout = [0.1, 2]}", "searches 1, dropout: Give 0.95 or less"),
        (HEAD + "[[searches]]\ngrid = {depth = [1]}", "no setting 'depth'"),
        (HEAD + '[final]\nconfirm = "From a file"', "final: There is no such setting"),
        (HEAD.replace("file =", "sample = 'noise'\nfile ="), "either a file or a sample"),
    ],
)
def test_a_faulty_file_creates_nothing(lastlook, file, tmp_path, text, message):
    file.write_text(text)
    ran = lastlook("run", file, "--home", tmp_path / "home")
    assert ran.exit_code == 1
    assert message in ran.stderr
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD.replace('"y"', '"z"'), "'z'"),
        (HEAD + NETWORK + NETWORK + 'monitor = "roc_auc"', "does not suit regression"),
        (HEAD + 50 * NETWORK.replace("seeds = 1", "seeds = 100"), "needs 25,000 mlp fits"),
    ],
    ids=["target", "task", "budget"],
)
def test_what_the_table_rules_out_leaves_nothing(lastlook, client, file, text, message):
    file.write_text(text)
    before = client.datasets(), client.experiments()
    ran = lastlook("run", file)
    assert ran.exit_code == 1
    assert message in ran.stderr
    assert (client.datasets(), client.experiments()) == before


def test_an_exported_experiment_runs_again_elsewhere_on_a_server_of_its_own(client, tmp_path):
    table = make_table().with_columns(row=pl.int_range(300), site=pl.int_range(300) % 30)
    table.write_csv(tmp_path / "table.csv", separator=";")
    dataset = client.upload(tmp_path / "table.csv", kinds={"site": "category"}, missing=["green"])
    split = {"method": "group", "column": "site", "seed": 3}
    original = dataset.create_experiment(
        'Say "again"', "y", positive_class="no", exclude=["c"], metric="roc_auc", split=split, folds=2
    )
    original.raise_budget("boosting", 5000, "More trees")
    original.train(**QUICK, patience=None, seeds=[5, 2])
    original.search(model="boosting", settings={"max_epochs": 5}, grid={"max_leaves": [2, 4]})
    original.train(**ENDLESS).stop()
    file = original.wait().save_file(tmp_path / "experiment.toml")

    # A killed server has left its address behind, and something else listens there now.
    home = tmp_path / "home"
    home.mkdir()
    (home / "server.lock").touch()
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        (home / "address").write_text(f"http://127.0.0.1:{stranger.getsockname()[1]}")
        printed = subprocess.check_output([*LASTLOOK, "run", file, "--home", home, "--json"], timeout=150)
    again = json.loads(printed)
    assert again["same_split"]
    assert again["experiment"]["test"]["state"] == "locked"
    assert [(run["name"], run["score"], run["settings"]) for run in again["runs"]] == [
        (run.name, run.score, run.settings.model_dump()) for run in original.runs(status="finished")
    ]
    assert not [
        each for each in psutil.process_iter(["cmdline"]) if str(home) in (each.info["cmdline"] or ())
    ]


def test_the_file_does_not_depend_on_test_rows_and_notices_another_split(lastlook, client, tmp_path):
    def exported(table):
        table.with_columns(sets).write_csv(tmp_path / "table.csv")
        dataset = client.upload(tmp_path / "table.csv")
        # Rows this odd may be taken for another test's.
        split = {"method": "column", "column": "set"}
        experiment = dataset.create_experiment("Given", "y", split=split, accept_reuse=True)
        text = experiment.save_file(tmp_path / "experiment.toml").read_text()
        experiment.delete()
        return text

    table, sets = make_table(), pl.Series("set", ["train"] * 180 + ["validation"] * 60 + ["test"] * 60)
    others = make_table(60).with_columns(colour=pl.lit("mauve"), a=pl.Series(np.arange(60) * 1e6))
    assert exported(table) == exported(pl.concat([table[:240], others]))

    make_table().with_columns(sets.reverse()).write_csv(tmp_path / "table.csv")
    ran = lastlook("run", tmp_path / "experiment.toml", "--json")
    assert json.loads(ran.stdout)["same_split"] is False
    assert "This split differs" in ran.stderr
