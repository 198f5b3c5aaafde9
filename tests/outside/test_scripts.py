"""Estimators and loops that train in the user's process."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from lastlook.client import Client, LastlookError
from lastlook.errors import ConflictError
from testbed.server import Server, make_table, wait_for
from tests.docs import examples


def test_the_estimator_and_the_file_route_in_the_docs_run(server, monkeypatch, capsys):
    estimator, _, by_file = examples("outside.md", "python")
    monkeypatch.setenv("LASTLOOK_URL", server.url)
    for script in (estimator, by_file):
        exec(script, {})
    report = server.api.read("/experiments/1/report.json")
    printed = capsys.readouterr().out
    assert printed.count("trained outside Lastlook, has test") == 2
    for words in (
        "sklearn.pipeline.Pipeline",
        "n_estimators=30",
        "packages sklearn 1.",
        "rows were downloaded",
    ):
        assert words in report["methods"]
    assert report["exports_before_unlock"] == []


@pytest.mark.parametrize(
    ("task", "fields", "estimator"),
    [
        ("classification", {"folds": 2, "repeats": 2}, LogisticRegression(max_iter=2000)),
        ("regression", {"folds": 2, "split": {"method": "ordered"}}, Ridge()),
    ],
)
def test_the_baseline_fitted_outside_scores_as_the_baseline_does(
    new_experiment, client, task, fields, estimator
):
    experiment = new_experiment(make_table(task=task), **fields)
    run, baseline = experiment.fit(estimator, "Twin", features="encoded"), client.run(experiment.baseline_id)
    assert run.score == pytest.approx(baseline.score, rel=1e-3)
    assert run.diagnostics().metrics == pytest.approx(baseline.diagnostics().metrics, rel=1e-2)
    assert {each.model: each.spent for each in experiment.budgets()}["outside"] == len(baseline.fits)
    for attempt in (lambda: run.predict(make_table(5, task)), lambda: experiment.blend(run, baseline)):
        with pytest.raises(ConflictError, match="trained outside"):
            attempt()

    final = experiment.unlock(baseline, baseline_id=run.id, confirm=experiment.name)
    assert final.plan.refit == (task == "regression") and "baseline was trained outside" in final.notes[0]
    assert final.differences[experiment.metric].value == pytest.approx(0, abs=1e-3 * run.score)
    cohort = final.score_cohort(client.upload(make_table(50, task)))
    assert cohort.differences[experiment.metric].value == pytest.approx(0, abs=1e-3 * run.score)


def test_an_unlock_needs_the_registered_model_and_can_be_finished_once_after_a_crash(new_experiment, server):
    table = make_table(task="regression")
    experiment = new_experiment(table.with_columns(pl.col("colour").replace("blue", None)))
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer((labels, ["colour"]), remainder="passthrough")
    pipeline = make_pipeline(columns, RandomForestRegressor(5))
    run = experiment.fit(pipeline, seeds=[3, 4])
    assert run.spread > 0

    with Client(server.url) as later:
        experiment, path = later.experiment(experiment.id), f"/experiments/{experiment.id}/final"
        with pytest.raises(ConflictError, match="must first repeat"):
            experiment.unlock(run, confirm=experiment.name)
        experiment.fit(make_pipeline(columns, RandomForestRegressor(6)), again=run)
        with pytest.raises(ConflictError, match="not the model that was registered"):
            experiment.unlock(run, confirm=experiment.name)
        assert server.api.get(f"{path}/features").status_code == 409
        assert experiment.refresh().test.state == "locked"

        experiment.fit(pipeline, again=run)
        run.repeat(later._api.held[run.id].validation_table())
        assert (
            server.api.unlock({"id": experiment.id, "name": experiment.name}, {"id": run.id})["status"]
            == "waiting"
        )
        assert experiment.final().features().columns == ["row_id", "a", "b", "c", "colour"]
        assert server.api.get(f"{path}/predictions.csv").status_code == 404

        final = experiment.unlock(run, confirm=experiment.name)
        assert final.results[0].metrics["r2"].value > 0.4 and experiment.standing().tries == 1
        with pytest.raises(ConflictError, match="first complete answer stands"):
            final.answer(run, final.predictions().select(row_id="row", prediction="actual"))
        experiment.delete()


def test_an_estimator_that_cannot_work_is_explained(new_experiment):
    experiment = new_experiment()
    with pytest.raises(LastlookError, match="no predict_proba"):
        experiment.fit(LinearSVC())
    assert len(experiment.runs()) == 1
    with pytest.raises(ValueError, match='features="encoded"'):
        experiment.fit(LogisticRegression())
    [failed] = experiment.runs(status="failed")
    assert failed.error.startswith("ValueError: could not convert")


def shifted(fit, shift):
    """A model whose loss rises with the shift."""
    weights = np.linalg.lstsq(fit.x_train, fit.y_train)[0]
    return lambda x: x @ weights + shift


def test_a_loop_gets_the_stopping_rule_and_must_restore_its_weights(new_experiment):
    experiment = new_experiment(make_table(task="regression"), target_scale="log")
    run = experiment.track(patience=2)
    for fit in run.train():
        saves = [
            fit.report(1.0, shifted(fit, shift)(fit.x_val)) for shift in (3, 1, 2, 0, 1, 2) if not fit.stop
        ]
        assert saves == [True, True, False, True, False, False] and fit.stop
        with pytest.raises(LastlookError, match="not the model of the kept epoch, 4"):
            fit.keep(shifted(fit, 2))
        fit.keep(shifted(fit, 0))
    assert [(fit.best_epoch, fit.epochs_run, fit.ending) for fit in run.fits] == [(4, 6, "patience")]
    [versus] = experiment.compare(run).versus
    assert versus.difference.value == pytest.approx(0, abs=0.02 * run.score)
    baseline = experiment.runs(model="linear")[0].curves()["val_loss"].item()
    assert run.curves()["val_loss"][3] == pytest.approx(baseline, rel=0.04)
    assert experiment.unlock(run, confirm=experiment.name).results[0].metrics["r2"].value > 0.6


def test_stop_ends_a_loop_and_logits_are_refused(new_experiment, client):
    run = new_experiment().track(patience=None, seeds=2)
    for fit in run.train():
        with pytest.raises(LastlookError, match="logits"):
            fit.report(1.0, np.full(len(fit.x_val), -2.0))
        fit.report(1.0, np.full(len(fit.x_val), 0.5))
        client.run(run.id).stop()
        wait_for(lambda fit=fit: fit.stop)
    assert (run.status, [fit.epochs_run for fit in run.fits]) == ("stopped", [1, 0])


def test_no_epoch_is_lost_across_a_restart_and_a_dead_script_shows_as_interrupted(tmp_path):
    server = Server(tmp_path, workers=0)
    try:
        experiment = Client(server.url).experiment(server.api.experiment()["id"])
        script = f"""if True:
            import os
            from lastlook.client import Client
            for fit in Client("{server.url}").experiment({experiment.id}).track("Doomed").train():
                os._exit(9)"""
        doomed = subprocess.Popen([sys.executable, "-c", script])
        run = experiment.track(patience=None, max_epochs=30)
        for fit in run.train():
            for epoch in range(30):
                fit.report(epoch, np.full(len(fit.x_val), 0.5))
                if epoch == 9:
                    wait_for(lambda: run.refresh().fits[0].epochs_run)
                    assert doomed.wait() == 9
                    server.process.kill()
                    server.close()
                if epoch == 19:
                    server = Server(tmp_path, workers=0, port=server.url.rpartition(":")[2])
        assert (run.status, run.curves()["train_loss"].to_list()) == ("finished", list(range(30)))
        wait_for(
            lambda: [each.name for each in experiment.runs(status="interrupted")] == ["Doomed"], seconds=20
        )
    finally:
        server.close()
