"""Bundles and ONNX files as users get them, and the commands that use a bundle without a server."""

import hashlib
import io
import json
import subprocess
import zipfile

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load, save

from lastlook.errors import LastlookError
from lastlook.export import bundle_file
from lastlook.tables.read.reader import read_table
from lastlook_worker import offline
from testbed.server import ENDLESS, LASTLOOK, QUICK, as_file, make_table, wait_for
from tests.export_support import download, predicted_csv, reproduced, run_onnx, written

BOOSTING = {"model": "boosting", "max_epochs": 12}


def command(*arguments, cwd):
    """From a folder of its own, which is also its home, so that it can find no workspace."""
    return subprocess.run(
        [*LASTLOOK, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env={"HOME": str(cwd)}
    )


def altered(table, row, **values):
    return table.with_columns(table[name].clone().scatter(row, value) for name, value in values.items())


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files, path, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def signed(files):
    """With checksums that suit the files, as after an edit by hand."""
    sums = {name: hashlib.sha256(files[name]).hexdigest() for name in files if name != "manifest.json"}
    return files | {"manifest.json": json.dumps({"lastlook_bundle": 1, "sha256": sums})}


def edited(files, name, change):
    parse, write = (json.loads, lambda it: json.dumps(it).encode()) if name.endswith("json") else (load, save)
    change(content := parse(files[name]))
    return signed(files | {name: write(content)})


@pytest.fixture(scope="module")
def locked(server, tmp_path_factory):
    """A network's bundle from before the unlock, with its table."""
    api, folder, table = server.api, tmp_path_factory.mktemp("locked"), make_table()
    experiment = api.experiment(table, name='../<b>"Träl"\\')
    run = api.train(experiment)
    path = download(api, f"/runs/{run['id']}/bundle", folder / "model.zip")
    return {"experiment": experiment, "run": run, "path": path, "table": table}


def test_titanic_gets_418_predictions_on_which_api_bundle_and_onnx_agree(api, data, tmp_path):
    experiment = api.experiment(data / "titanic_train.csv", "Survived")
    api.unlock(experiment, api.train(experiment), seeds="all", threshold=0.4)
    final, upload = f"/experiments/{experiment['id']}/final", data / "titanic_test.csv"
    served = api.post(f"{final}/predict", files={"file": as_file(upload)}).content

    bundle = download(api, f"{final}/bundle", tmp_path / "final.zip")
    done = command("predict", bundle, upload, "-o", "out.csv", cwd=tmp_path)
    assert done.returncode == 0 and "'Fare' is missing, which it never was in training: 1 row." in done.stderr
    assert (tmp_path / "out.csv").read_bytes() == served

    predicted = pl.read_csv(io.BytesIO(served))
    labels, probabilities = run_onnx(api.get(f"{final}/model.onnx").content, read_table(upload).frame)
    assert predicted.height == 418
    assert labels.tolist() == predicted["prediction"].cast(pl.String).to_list()
    np.testing.assert_allclose(probabilities[:, 1], predicted["probability_1"], atol=1e-6)


@pytest.mark.parametrize(
    ("task", "folds", "settings", "plan"),
    [
        ("classification", 1, QUICK, {}),
        ("regression", 1, QUICK, {"refit": True, "seeds": "all"}),
        ("classification", 1, BOOSTING, {"refit": True, "threshold": 0.3}),
        ("regression", 3, BOOSTING, {"refit": False}),
        ("classification", 2, {"model": "linear", "C": 0.1}, {}),
    ],
    ids=["kept", "refit", "boosting-refit", "boosting-folds", "linear-refit"],
)
def test_a_final_bundle_predicts_as_the_server_and_reproduces(api, tmp_path, task, folds, settings, plan):
    table = make_table(task=task)
    experiment = api.experiment(table, folds=folds)
    result = api.unlock(experiment, api.train(experiment, **settings), **plan)["results"][0]
    final = f"/experiments/{experiment['id']}/final"
    path, file = download(api, f"{final}/bundle", tmp_path / "final.zip"), written(table, tmp_path / "t.csv")

    bundle = bundle_file.load(path)
    assert bundle.card.source.file_sha256 == hashlib.sha256(file.read_bytes()).hexdigest()
    assert bundle.card.model_dump()["test"] == result["metrics"]
    served = api.post(f"{final}/predict", files={"file": as_file(file)}).content
    assert predicted_csv(path, file) == served

    matches, said = reproduced(path, file)
    assert matches, said
    assert "identical" in said and "Test rows" in said

    row = int(bundle.rows["test"][0])
    other_target = table["y"].filter(table["y"] != table["y"][row])[0]
    written(altered(table, row, y=other_target), file)
    matches, said = reproduced(path, file)
    assert not matches and "not the original" in said
    assert all(line.startswith("  test") for line in said.splitlines() if "DIFFERS" in line)


def test_all_seeds_and_folds_of_a_run_are_averaged_alike_everywhere(api, tmp_path):
    run = api.train(api.experiment(make_table(task="regression"), folds=2))
    new = make_table(20, "regression").with_columns(colour=pl.Series(["NA", "pink", None, "red"] * 5))
    file, address = written(new, tmp_path / "new.csv"), f"/runs/{run['id']}"
    served = api.post(f"{address}/predict?seeds=all", files={"file": as_file(file)}).content

    bundle = bundle_file.load(download(api, f"{address}/bundle", tmp_path / "all.zip", seeds="all"))
    assert len(bundle.predictor.models) == 2 * len(run["seeds"]) > 2
    assert predicted_csv(tmp_path / "all.zip", file) == served
    (values,) = run_onnx(api.get(f"{address}/model.onnx?seeds=all").content, new)
    np.testing.assert_allclose(values, pl.read_csv(io.BytesIO(served))["prediction"], rtol=1e-6)


def test_a_stopped_run_reproduces_to_the_epoch_at_which_it_was_stopped(api, tmp_path):
    table = make_table()
    run = api.launch(api.experiment(table), **ENDLESS)
    address = f"/runs/{run['id']}"
    assert api.get(f"{address}/bundle").status_code == 409
    wait_for(lambda: all(fit["epochs_run"] for fit in api.read(address)["fits"]))
    api.submit(f"{address}/stop")
    api.finished(run["id"])
    path = download(api, f"{address}/bundle", tmp_path / "stopped.zip", seeds="all")
    assert "checkpoints/seed-1-fold-0.safetensors" in members(path)
    matches, said = reproduced(path, written(table, tmp_path / "t.csv"))
    assert matches, said


def test_reproduce_leaves_the_test_rows_of_a_run_alone(locked, tmp_path):
    test_row = int(bundle_file.load(locked["path"]).rows["test"][0])
    file = written(altered(locked["table"], test_row, a=99.0), tmp_path / "t.csv")
    done = command("reproduce", locked["path"], file, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "validation log loss" in done.stdout and done.stdout.endswith("All numbers match.\n")
    assert "test" not in done.stdout.lower()


def test_reproduce_notices_another_table(locked, tmp_path):
    table, bundle = locked["table"], bundle_file.load(locked["path"])
    file = written(altered(table, int(bundle.rows["train"][0]), a=0.123456), tmp_path / "t.csv")
    done = command("reproduce", locked["path"], file, cwd=tmp_path)
    assert done.returncode == 1 and "No match. The training and validation rows differ" in done.stderr
    for other, words in [(table.reverse(), "order"), (table[1:], "299 rows"), (table.drop("b"), "lacks 'b'")]:
        with pytest.raises(LastlookError, match=words):
            offline.read_original(bundle, written(other, file))


def test_reproduce_names_the_numbers_and_versions_that_differ(locked, tmp_path):
    def change(card):
        card["settings"]["learning_rate"] *= 2
        card["versions"]["torch"] = "0.4"

    path = zipped(edited(members(locked["path"]), "model.json", change), tmp_path / "other.zip")
    matches, said = reproduced(path, written(locked["table"], tmp_path / "t.csv"))
    differing = [line[:38].strip() for line in said.splitlines() if "DIFFERS" in line]
    assert not matches and {"validation log loss", "weights"} <= set(differing)
    assert "preprocessing" not in differing and "Another version of torch" in said


def test_a_bundle_is_plain_data_and_always_the_same_bytes(api, locked):
    response = api.get(f"/runs/{locked['run']['id']}/bundle")
    assert response.content == locked["path"].read_bytes()
    assert response.headers["content-disposition"].startswith("attachment; filename*=UTF-8''b-Tr%C3%A4l-")
    assert {name.rpartition(".")[2] for name in members(locked["path"])} == {"json", "safetensors", "txt"}

    bundle, fit = bundle_file.load(locked["path"]), locked["run"]["fits"][0]
    split = api.read(f"/experiments/{locked['experiment']['id']}/split")
    assert all(bundle.rows[name].tolist() == split[name] for name in ("train", "validation", "test"))
    (record,) = bundle.card.fits
    assert (record.seed, record.kept_epoch, record.device) == (fit["seed"], fit["best_epoch"], "cpu")
    assert bundle.card.versions == locked["run"]["versions"]
    assert bundle.card.source.file_sha256 is None and bundle.card.test is None


def test_a_bundle_keeps_only_the_spellings_of_missing_that_its_model_heeds(api, tmp_path):
    table = make_table().with_columns(set=pl.Series(["train", "train", "validation", "test"] * 75))
    table = altered(
        altered(table.with_columns(shade=pl.col("colour").reverse()), 0, colour="?"), 3, shade="N/A"
    )
    run = api.train(api.experiment(table, split={"method": "column", "column": "set"}))
    path = download(api, f"/runs/{run['id']}/bundle", tmp_path / "model.zip")
    assert b"N/A" not in members(path)["model.json"]
    file = written(make_table(2).with_columns(colour=pl.lit("?"), shade=pl.lit("N/A")), tmp_path / "new.csv")
    served = api.post(f"/runs/{run['id']}/predict", files={"file": as_file(file)}).content
    assert predicted_csv(path, file) == served


def test_what_cannot_be_exported_is_refused_and_not_recorded(api):
    table = make_table()
    words = pl.format("it was {} and the {} one came in {} days", "y", "colour", pl.int_range(pl.len()))
    experiment = api.experiment(table.with_columns(review=words))
    refusal = api.get(f"/runs/{api.finished(experiment['baseline_id'])['id']}/model.onnx")
    assert refusal.status_code == 409 and "bundle" in refusal.json()["detail"]
    for name in ("bundle", "model.onnx"):
        assert api.get(f"/experiments/{experiment['id']}/final/{name}").status_code == 404
    assert api.read(f"/experiments/{experiment['id']}/report.json")["exports_before_unlock"] == []


WEIGHTS, FITTED = "weights/seed-0-fold-0.safetensors", "preprocessing/fold-0.json"


def without(files, name):
    return {other: content for other, content in files.items() if other != name}


def arrays(name, **changes):
    def change(content):
        content.update({key.replace("_", "."): make(content) for key, make in changes.items()})

    return lambda files: edited(files, name, change)


DAMAGE = {
    "checksum": lambda files: files | {WEIGHTS: files[WEIGHTS][:-1] + b"!"},
    "'weights/seed-0-fold-0.safetensors' is missing": lambda files: without(files, WEIGHTS),
    "'manifest.json' is missing": lambda files: without(files, "manifest.json"),
    "'model.json' is missing": lambda files: signed(without(files, "model.json")),
    "'../run.py' is not in its manifest": lambda files: files | {"../run.py": b"pass"},
    "Upgrade Lastlook": lambda files: files | {"manifest.json": '{"lastlook_bundle": 3, "sha256": {}}'},
    "unpacks to 130 MB": lambda files: files | {WEIGHTS: bytes(130 * 2**20)},
    "arrays of numbers": lambda files: signed(files | {WEIGHTS: b"\x80\x04N."}),
    "not valid at 'threshold'": lambda files: edited(files, "model.json", lambda it: it.update(threshold=7)),
    "other columns": lambda files: edited(files, FITTED, lambda it: it["columns"].reverse()),
    "not sound": lambda files: edited(files, FITTED, lambda it: it["columns"][3].update(levels=["a"] * 3)),
    "layer 1": arrays(WEIGHTS, weight_0=lambda it: it["weight.0"][:, 1:].copy()),
    "not finite": arrays(WEIGHTS, bias_0=lambda it: it["bias.0"] * np.nan),
    "outputs of its task": arrays(WEIGHTS, weight_1=lambda _: np.ones((3, 8)), bias_1=lambda _: np.ones(3)),
    "not for that": arrays("rows.safetensors", **{"0_validation": lambda it: it["test"].copy()}),
    "within the table": arrays("rows.safetensors", train=lambda it: it["train"] + 300),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_bundle_is_refused_in_plain_words(locked, tmp_path, words):
    path = zipped(DAMAGE[words](members(locked["path"])), tmp_path / "damaged.zip")
    with pytest.raises(LastlookError, match=words):
        bundle_file.load(path)


def test_no_cut_or_flipped_byte_changes_a_model_unnoticed(locked, tmp_path):
    whole, path = locked["path"].read_bytes(), tmp_path / "damaged.zip"

    def is_refused(content):
        path.write_bytes(content)
        try:
            loaded = bundle_file.load(path)
        except LastlookError:
            return True
        assert bundle_file.dump(loaded) == whole
        return False

    places = range(0, len(whole), 7)
    assert not is_refused(whole)
    assert all(is_refused(whole[:place]) for place in places)
    flips = [is_refused(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]) for at in places]
    # The others hit what a zip holds besides its files, such as their dates.
    assert sum(flips) > 0.9 * len(flips)


def test_the_commands_explain_bad_input_and_keep_their_inputs(locked, tmp_path):
    file = written(locked["table"].drop("colour"), tmp_path / "t.csv")
    for arguments, words in [
        ((file, file), "not a readable zip"),
        ((locked["path"], file), "lacks 'colour'"),
        ((locked["path"], file, "-o", file), "would destroy an input"),
    ]:
        done = command("predict", *arguments, cwd=tmp_path)
        assert done.returncode and words in done.stderr and "Traceback" not in done.stderr
