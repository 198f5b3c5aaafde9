"""The tables of the quality benchmark. Only those in TUNE may ever choose a default."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.quality import peers
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import read_table

MOST_ROWS = 10_000


@dataclass(frozen=True)
class Case:
    """`request` and `reading` are what a user must say. `in_time` tables get a split by time."""

    read: Callable[[], pl.DataFrame]
    target: str
    without: list[str] = field(default_factory=list)
    request: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    in_time: bool = False
    most_rows: int = MOST_ROWS

    def table(self, split: int) -> pl.DataFrame:
        frame = self.read().drop(self.without).drop_nulls(self.target)
        if self.in_time:
            # No seed moves a split by time, so each split ends the table a little earlier.
            frame = frame.head(round(frame.height * (1 - split / 20)))
        return frame[np.sort(np.random.default_rng(split).permutation(frame.height)[: self.most_rows])]


def from_r(package: str, table: str, **options: Any) -> Callable[[], pl.DataFrame]:
    return lambda: read_table(peers.r_table(package, table), ReadOptions(**options), ask=False).frame


def from_file(name: str, **options: Any) -> Callable[[], pl.DataFrame]:
    return lambda: read_table(Path(os.environ["LASTLOOK_TEST_DATA"], name), ReadOptions(**options)).frame


def generated(rows: int) -> pl.DataFrame:
    """Friedman's first function, with two categories, a heavy tail, gaps and idle columns."""
    random = np.random.default_rng(0)
    x, shop, region = random.random((rows, 20)), random.integers(0, 100, rows), random.integers(0, 6, rows)
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    y += random.normal(size=100)[shop] + region * (x[:, 5] > 0.7) + random.normal(size=rows)
    x[:, 3], x[random.random(rows) < 0.1, 4] = 1 / (1.001 - x[:, 3]), np.nan
    labels = {"shop": [f"shop {each}" for each in shop], "region": [f"region {each}" for each in region]}
    return pl.DataFrame(x.round(5), nan_to_null=True).with_columns(pl.DataFrame(labels | {"y": y.round(4)}))


# One time is mistyped, which raises a question. Every tool gets these columns as labels.
CLOCKS = {"kinds": {"CaptureTime": "category", "ReleaseTime": "text"}}
REPORT = {
    "hotel_rates": Case(from_r("modeldata", "hotel_rates"), "avg_price_per_room", in_time=True),
    "stackoverflow": Case(from_r("modeldata", "stackoverflow"), "Salary"),
    "taxi": Case(from_r("modeldata", "taxi"), "tip"),
    "Wage": Case(from_r("ISLR", "Wage"), "wage", ["logwage"]),
    "Caravan": Case(from_r("ISLR", "Caravan"), "Purchase"),
    "NMES1988": Case(from_r("AER", "NMES1988"), "visits"),
    "HousePrices": Case(from_r("AER", "HousePrices"), "price"),
    "spam7": Case(from_r("DAAG", "spam7"), "yesno"),
    "bdims": Case(from_r("openintro", "bdims"), "wgt"),
    "Hawks": Case(from_r("Stat2Data", "Hawks", **CLOCKS), "Species", reading=CLOCKS, in_time=True),
}
IN_TIME = {
    "Bike hire": Case(from_file("day.csv"), "cnt", ["casual", "registered"], in_time=True),
    "Air quality": Case(from_file("AirQualityUCI.csv", missing=["-200"]), "CO(GT)", in_time=True),
}
TUNE = IN_TIME | {
    "diamonds": Case(from_r("ggplot2", "diamonds"), "price"),
    "wa_churn": Case(from_r("modeldata", "wa_churn"), "churn"),
    "lending_club": Case(from_r("modeldata", "lending_club"), "Class"),
    "car_prices": Case(from_r("modeldata", "car_prices"), "Price"),
    "deliveries": Case(from_r("modeldata", "deliveries"), "time_to_delivery"),
    "leaf_id_flavia": Case(from_r("modeldata", "leaf_id_flavia"), "species"),
    "Carseats": Case(from_r("ISLR", "Carseats"), "Sales"),
    "HMDA": Case(from_r("AER", "HMDA"), "deny"),
    "CPS1988": Case(from_r("AER", "CPS1988"), "wage"),
    "email": Case(from_r("openintro", "email"), "spam", request={"split": {"method": "random"}}),
    "Titanic": Case(from_file("titanic_train.csv"), "Survived"),
    "Bank": Case(from_file("bank.csv"), "y"),
    "Wine": Case(from_file("winequality-white.csv"), "quality", request={"task": "regression"}),
    "Energy": Case(from_file("ENB2012_data.xlsx"), "Y1", ["Y2"]),
    "California": Case(from_file("california_housing.csv"), "median_house_value"),
    "Penguins": Case(from_file("penguins.csv"), "sex", request={"split": {"method": "random"}}),
}
LARGE = {"Generated": Case(lambda: generated(200_000), "y", most_rows=200_000)}
