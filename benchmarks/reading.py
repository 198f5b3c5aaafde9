"""Times the table reader beside pandas.read_csv, each reading in a fresh process.

python -m benchmarks.reading [ROWS]
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from lastlook.tables.read.reader import read_table

COLUMNS = 50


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


def measure(reader: str, path: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and the process's peak memory in MB."""
    if reader == "pandas":
        from pandas import read_csv as read
    else:
        read = read_table
    if path.stat().st_size < 10**6:
        read(path)  # A server has its libraries warm.
    wall, cpu = time.perf_counter(), time.process_time()
    read(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    # getrusage would report the parent's peak if that was higher.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return wall, cpu, int(peak) / 1024


def main() -> None:
    most = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    print("| Table | File | Reader | Wall | CPU | Peak memory |\n|---|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for make, rows in (decimals, most), (mixed, most), (mixed, 1_000):
            make(rows, np.random.default_rng(0)).write_csv(path)
            for reader in ("Lastlook", "pandas"):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    wall, cpu, peak = pool.submit(measure, reader, path).result()
                print(
                    f"| {rows:,} × {COLUMNS}, {make.__name__} | {path.stat().st_size / 1024**2:,.1f} MB "
                    f"| {reader} | {wall:.2f} s | {cpu:.2f} s | {peak:,.0f} MB |"
                )


if __name__ == "__main__":
    main()
