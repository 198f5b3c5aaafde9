"""Test loss and CPU time of the one-click path, as ratios to other tools'. docs/quality.md has the method."""

import os
from collections import defaultdict
from functools import cache
from statistics import fmean, geometric_mean
from typing import NamedTuple

import click
import numpy as np

from benchmarks.product import print_table
from benchmarks.quality import ours, peers
from benchmarks.quality.tables import IN_TIME, LARGE, REPORT, TUNE, Case
from lastlook.protocol.metrics import score

RIVALS = {
    "catboost": "CatBoost",
    "autogluon": "AutoGluon",
    "realmlp": "RealMLP",
    "autogluon_bagged": "AutoGluon, bagged",
}
SKLEARN = {"sklearn_boosting": "scikit-learn boosting", "sklearn_network": "scikit-learn network"}
SHORTEST = 0.1  # Seconds. A quicker fit is lost in the noise of its imports.
LABELS = RIVALS | SKLEARN | {"best": "Always the best run"}


class Score(NamedTuple):
    loss: float
    seconds: float
    with_start_up: float


class Means(NamedTuple):
    """Over a table's splits."""

    by_tool: dict[str, Score]
    first_network: float

    def ratio(self, peer: str) -> Score:
        return Score(*np.divide(self.by_tool["ours"], self.by_tool[peer]))


@cache
def our_outcomes(name: str, split: int) -> tuple[ours.Outcome, ours.Outcome]:
    """Of following the advice, and of taking the run that ranks first."""
    case = (REPORT | TUNE | LARGE)[name]
    advised = ours.measure(case, case.table(split), split)
    return advised, advised if advised.is_best else ours.measure(case, case.table(split), split, best=True)


def measure(name: str, case: Case, splits: int, rivals: list[str]) -> Means:
    scores, firsts = defaultdict(list), []
    for split in range(splits):
        our, best = our_outcomes(name, split)
        for tool, outcome in ("ours", our), ("best", best):
            scores[tool].append((outcome.loss, outcome.seconds - outcome.start_up, outcome.seconds))
        features = case.table(split).drop(case.target)[np.concatenate([our.development, our.test])]
        for peer in rivals:
            prediction, seconds = peers.ask(peer, features, our.y[our.development], our.classify)
            loss = score(our.metric, our.y[our.test], prediction)
            scores[peer].append((loss, max(SHORTEST, seconds - peers.start_up(peer)), seconds))
        firsts.append(our.first_network)
    return Means({tool: Score(*np.mean(each, axis=0)) for tool, each in scores.items()}, fmean(firsts))


def print_losses(tables: dict[str, Means], rivals: list[str]) -> None:
    heading = ["Table", "Test loss", *(f"÷ {LABELS[peer]}" for peer in rivals)]
    rows = [
        [
            name,
            f"{loss:,.0f}" if (loss := means.by_tool["ours"].loss) >= 100 else f"{loss:#.3g}",
            *(f"{means.ratio(peer).loss:.3f}" for peer in rivals),
            *(f"{means.by_tool[tool].seconds:.0f}" for tool in ("ours", rivals[-1])),
            f"{means.first_network:.1f}",
        ]
        for name, means in tables.items()
    ]
    print_table([*heading, "CPU s", f"CPU s, {LABELS[rivals[-1]]}", "First network, s"], rows)


def print_summary(tables: dict[str, Means], rivals: list[str]) -> None:
    rows = []
    for peer in [*rivals, "best"]:
        ratios = {name: means.ratio(peer) for name, means in tables.items()}
        worst = max(ratios, key=ratios.__getitem__)
        loss, *cpu = map(geometric_mean, zip(*ratios.values(), strict=True))
        rows.append(
            [LABELS[peer], f"{loss:.3f}", f"{worst} {ratios[worst].loss:.2f}", *(f"{x:.2f}" for x in cpu)]
        )
    print_table(["Against", "Loss", "Worst table", "CPU", "CPU with start-up"], rows)


@click.command(help="Any of report, time, large and tune. By default all but the last.")
@click.argument("parts", nargs=-1, type=click.Choice(["report", "time", "large", "tune"]))
@click.option("--splits", default=2, show_default=True)
def main(parts: tuple[str, ...], splits: int) -> None:
    # These two are no part of any package, and have chosen defaults on other stretches of their rows.
    in_time = {name: case for name, case in REPORT.items() if case.in_time}
    in_time |= IN_TIME if "LASTLOOK_TEST_DATA" in os.environ else {}
    plans = {
        "report": (REPORT, splits, [*RIVALS]),
        "time": (in_time, splits, [*SKLEARN]),
        "large": (LARGE, 1, ["sklearn_boosting", "catboost"]),
        "tune": (TUNE, splits, ["catboost"]),
    }
    for part in parts or ("report", "time", "large"):
        cases, count, rivals = plans[part]
        tables = {name: measure(name, case, count, rivals) for name, case in cases.items()}
        print_losses(tables, rivals)
        print_summary(tables, rivals)


if __name__ == "__main__":
    main()
