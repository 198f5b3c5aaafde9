"""A downloaded model: the coverage of its intervals, its cold start, and the model server's speed.

LASTLOOK_TEST_DATA=FOLDER python -m benchmarks.handover [speed | coverage]
"""

import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from lastlook.client import Client
from testbed.server import Server, model_server

DATA = Path(os.environ["LASTLOOK_TEST_DATA"])
SEEDS = range(5)
# Each with its target and the columns that give it away.
TABLES = {
    "delaney-processed.csv": ("measured log solubility in mols per litre", []),
    "winequality-white.csv": ("quality", []),
    "ENB2012_data.xlsx": ("Y1", ["Y2"]),
    "california_housing.csv": ("median_house_value", []),
    "parkinsons_updrs.data": ("total_UPDRS", ["motor_UPDRS"]),
    "day.csv": ("cnt", ["casual", "registered"]),
    "AirQualityUCI.csv": ("CO(GT)", []),
}


def coverage(client: Client, folder: Path) -> None:
    print("| Table | Split | Test rows | Boosting | Ridge |\n|---|---|---|---|---|")
    for file, (target, exclude) in TABLES.items():
        dataset, shares = client.upload(DATA / file, missing=["-200"] * file.startswith("Air")), []
        proposed = dataset.suggestions(target).split
        for seed in SEEDS[: 1 if proposed.in_order else None]:
            split = proposed.model_dump(include={"method", "column"}) | {"seed": seed}
            fields = {"task": "regression", "exclude": exclude, "split": split, "accept_reuse": True}
            experiment = dataset.create_experiment(f"{file} {seed}", target, **fields)
            final = experiment.unlock(
                experiment.train("boosting", max_epochs=150).wait(), confirm=experiment.name
            )
            shares.append([100 * result.coverage.value for result in final.results])
        cells = [
            f"{mean(each):.1f}%" + f" ({min(each):.0f}–{max(each):.0f})" * (len(each) > 1)
            for each in zip(*shares, strict=True)
        ]
        print(
            f"| {file} | {proposed.method} | {experiment.rows['test']:,} | {' | '.join(cells)} |", flush=True
        )


def cold_start(script: str) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)
        return time.perf_counter() - started

    return median(once() for _ in range(3))


def speed(client: Client, folder: Path) -> None:
    train, new = DATA / "titanic_train.csv", DATA / "titanic_test.csv"
    experiment = client.upload(train).create_experiment("Titanic", "Survived")
    network = experiment.train().wait()
    experiment.search().wait()
    blend = next(run for run in experiment.runs() if run.model == "blend")
    row = pd.read_csv(new)[experiment.features].iloc[0].to_dict()
    for run in network, blend:
        bundle = run.save_bundle(folder / "model.zip", seeds="all")
        fits = sum("weights/" in name for name in zipfile.ZipFile(bundle).namelist())
        with model_server(bundle) as http:
            seconds = [
                http.post("/predict", json=row).raise_for_status().elapsed.total_seconds() for _ in range(300)
            ]
        cold = cold_start(f"import lastlook; lastlook.load({str(bundle)!r}).predict({str(new)!r})")
        print(f"{run.name}, {fits} fits: cold start {cold:.2f} s, one row {1000 * median(seconds):.1f} ms")

    frame, labels = pd.read_csv(train), ["Sex", "Embarked"]
    numbers = [name for name in experiment.features if name not in labels]
    columns = make_column_transformer((SimpleImputer(), numbers), (OneHotEncoder(), labels))
    joblib.dump(
        make_pipeline(columns, MLPClassifier()).fit(frame, frame["Survived"]), path := folder / "peer"
    )
    cold = cold_start(
        f"import joblib, pandas; joblib.load({str(path)!r}).predict(pandas.read_csv({str(new)!r}))"
    )
    print(f"scikit-learn, one network from joblib: cold start {cold:.2f} s")


def main() -> None:
    with TemporaryDirectory() as folder, Server(Path(folder, "workspace"), workers=2) as server:
        for measure in speed, coverage:
            if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
                measure(Client(server.url), Path(folder))


if __name__ == "__main__":
    main()
