"""The list of 2,000 experiments, a ranking of 100,000 runs, and a further worker's memory.

The experiments are 40 copies each of 50 real ones, and the runs are copies of one with other scores.
Times are medians of five, with the first request after a start beside them.
"""

import io
import sqlite3
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from benchmarks import product
from lastlook.actions.data import datasets, experiments
from lastlook.schemas.requests import ExperimentRequest
from lastlook.store.upgrade import upgrade
from lastlook.store.workspace import Workspace
from lastlook.tables.read.options import ReadOptions
from testbed.server import Server, make_table

EXPERIMENTS, TABLES, RUNS = 2_000, 50, 100_000


def copy_rows(database: Path, table: str, copies: int, where: str, **changes: str) -> None:
    """`changes` are SQL, in which n counts the copies."""
    with closing(sqlite3.connect(database)) as connection, connection:
        names = [row[1] for row in connection.execute(f"PRAGMA table_info({table})") if row[1] != "id"]
        connection.execute(
            f"WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < {copies}) "
            f"INSERT INTO {table} ({', '.join(names)}) "
            f"SELECT {', '.join(changes.get(name, name) for name in names)} "
            f"FROM counter CROSS JOIN {table} WHERE {where} ORDER BY n"
        )


def timed(server: Server, title: str, path: str) -> list[str]:
    first, *others = (
        product.seconds(lambda: server.api.get(server.url + path).raise_for_status()) for _ in range(6)
    )
    return [title, f"{median(others):.2f} s", f"{first:.2f} s"]


def many_experiments(home: Path) -> list[list[str]]:
    with closing(Workspace(home)) as workspace:
        upgrade(workspace)
        for seed in range(TABLES):
            table = io.BytesIO(make_table(seed=seed).write_csv().encode())
            dataset = datasets.upload(workspace, table, "table.csv", ReadOptions())
            experiments.create(
                workspace, ExperimentRequest(name=str(seed), dataset_id=dataset.id, target="y")
            )
    copy_rows(
        workspace.database,
        "experiments",
        EXPERIMENTS // TABLES - 1,
        f"id <= {TABLES}",
        name="name || '.' || n",
    )
    with Server(home, workers=0) as server:
        assert len(server.api.get("/experiments").json()) == EXPERIMENTS
    with Server(home, workers=0) as server:
        title = f"{EXPERIMENTS:,} experiments"
        return [
            timed(server, f"{title}, API", "/api/experiments"),
            timed(server, f"{title}, first page", "/"),
        ]


def many_runs(home: Path) -> list[list[str]]:
    with Server(home) as server:
        run = server.api.train(server.api.experiment(), model="linear", C=0.5)
    database = home / "lastlook.db"
    copy_rows(database, "runs", RUNS, f"id = {run['id']}", score="score + abs(random() % 1000000) / 1e6")
    copy_rows(database, "fits", RUNS, f"run_id = {run['id']}", run_id=f"{run['id']} + n")
    fit = run["fits"][0]["id"]
    copy_rows(database, "artifacts", RUNS, f"fit_id = {fit} AND kind = 'predictions'", fit_id=f"{fit} + n")
    with Server(home, workers=0) as server:
        path, title = "/experiments/1", f"{RUNS:,} runs, ranked"
        return [timed(server, f"{title}, API", f"/api{path}/runs"), timed(server, f"{title}, page", path)]


def memory_of(home: Path, workers: int) -> int:
    """Proportional set size, in which a shared page counts once."""
    with Server(home, workers=workers) as server:
        product.wait_for_workers(server.api, workers)
        family = psutil.Process(server.process.pid).children(recursive=True)
        return sum(process.memory_full_info().pss for process in family)


def main() -> None:
    with TemporaryDirectory() as folder:
        rows = many_experiments(Path(folder, "a")) + many_runs(Path(folder, "b"))
        product.print_table(["Measure", "Median", "First"], rows)
        one, five = (memory_of(Path(folder, str(count)), count) / 2**20 for count in (1, 5))
        print(f"The first idle worker takes {one:.0f} MB, and each further one {(five - one) / 4:.0f} MB.")


if __name__ == "__main__":
    main()
