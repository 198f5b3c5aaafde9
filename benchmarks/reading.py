"""A clean CSV's upload, from the request to the stored dataset, beside pandas turning it into Parquet.

Each is the median of three turns, on warm processes and in an empty workspace.
pandas has an environment of its own, with pyarrow.
"""

import subprocess
import sys
import time
import venv
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from lastlook.tables.read.reader import read_table
from testbed.server import Server, make_table

COLUMNS, TURNS = 50, 3
PANDAS = """
import sys, time, pandas, pyarrow.parquet
pandas.DataFrame({"a": [1]}).to_parquet(sys.argv[2])
started = time.perf_counter()
pandas.read_csv(sys.argv[1]).to_parquet(sys.argv[2])
print(time.perf_counter() - started)
"""


def decimals(rows: int, generator: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(generator.normal(size=(rows, COLUMNS)))


def mixed(rows: int, generator: np.random.Generator) -> pl.DataFrame:
    """40 columns of rounded numbers with gaps, 8 of labels, a time and an identifier."""
    numbers = generator.normal(size=(rows, 40)).round(4)
    numbers[generator.random(numbers.shape) < 0.02] = np.nan
    words = pl.Series(["north", "south", "east, far", "west"])
    moments = pl.Series(generator.integers(1_500_000_000, 1_700_000_000, rows) * 10**6).cast(
        pl.Datetime("us")
    )
    return (
        pl.DataFrame(numbers)
        .fill_nan(None)
        .with_columns(
            **{f"label_{i}": words.gather(generator.integers(0, 4, rows)) for i in range(8)},
            time=moments.dt.to_string("%Y-%m-%d %H:%M:%S"),
            id="id-" + pl.int_range(rows).cast(pl.String),
        )
    )


def upload_seconds(path: Path) -> float:
    with TemporaryDirectory() as home, Server(home, workers=0) as server, path.open("rb") as file:
        server.api.upload(make_table())
        started = time.perf_counter()
        server.api.post("/datasets", files={"file": file}).raise_for_status()
        return time.perf_counter() - started


def read_seconds(path: Path) -> float:
    started = time.perf_counter()
    read_table(path)
    return time.perf_counter() - started


def main() -> None:
    most = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    print("| Table | File | Reading alone | Upload | pandas to Parquet |\n|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        path, python = Path(folder, "table.csv"), Path(folder, "peer/bin/python")
        venv.create(python.parents[1], with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "pandas", "pyarrow"], check=True)

        def pandas_seconds(path: Path) -> float:
            return float(subprocess.check_output([python, "-c", PANDAS, path, path.with_suffix(".parquet")]))

        for make, rows in (decimals, most), (mixed, most), (mixed, 1_000):
            make(rows, np.random.default_rng(0)).write_csv(path)
            size = path.stat().st_size / 1024**2
            ways = read_seconds, upload_seconds, pandas_seconds
            times = " | ".join(f"{median(way(path) for _ in range(TURNS)):.2f} s" for way in ways)
            print(
                f"| {rows:,} × {COLUMNS}, {make.__name__} | {size:,.1f} MB | {times} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
