"""Simulated test sets whose true scores are known, and how often intervals hold those."""

import math
from collections import Counter
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy.signal import lfilter
from scipy.special import softmax

from lastlook.protocol.comparison import verdict
from lastlook.protocol.intervals import Heaviness, difference, estimates, heaviness, resampling_units
from lastlook.protocol.metrics import MetricName, scores
from lastlook.protocol.task import Array, Task

POPULATION = 500_000
# The rival's noise, as a multiple of the usual, under each of nine equally likely seeds.
SEED_NOISE = [1 + 0.3 * NormalDist().inv_cdf((i + 0.5) / 9) for i in range(9)]


@dataclass(frozen=True)
class Case:
    label: str
    task: Task
    separation: float = 2.68
    shares: tuple[float, ...] = (0.63, 0.37)
    confidence: float = 1.0
    tail: float | None = None
    # The σ of a lognormal target.
    lognormal: float | None = None
    groups: int = 0
    group_share: float = 0.3
    autocorrelation: float = 0.0
    seeds: int = 1


CASES = [
    Case("log loss 0.46", "classification", separation=1.47),
    Case("log loss 0.21", "classification"),
    Case("log loss 0.087", "classification", separation=3.65),
    Case("nearly perfect", "classification", separation=5),
    Case("overconfident", "classification", confidence=2),
    Case("10% positive", "classification", separation=2, shares=(0.9, 0.1)),
    Case("four classes", "classification", shares=(0.4, 0.3, 0.2, 0.1)),
    Case("8 groups", "classification", groups=8),
    Case("40 groups", "classification", groups=40),
    Case("40 groups of near copies", "classification", groups=40, group_share=0.95),
    Case("in time, 0.7", "classification", autocorrelation=0.7),
    Case("in time, 0.9", "classification", autocorrelation=0.9),
    Case("3 seeds", "classification", seeds=3),
    Case("normal errors", "regression"),
    Case("heavy tails, t(5)", "regression", tail=5),
    Case("very heavy tails, t(3)", "regression", tail=3),
    Case("lognormal, σ 1", "regression", lognormal=1.0),
    Case("lognormal, σ 1.5", "regression", lognormal=1.5),
    Case("8 groups", "regression", groups=8),
    Case("40 groups", "regression", groups=40),
    Case("in time, 0.7", "regression", autocorrelation=0.7),
    Case("in time, 0.9", "regression", autocorrelation=0.9),
    Case("3 seeds", "regression", seeds=3),
]


def draw(
    case: Case, rng: np.random.Generator, rows: int, noises: list[float], independent: bool = False
) -> tuple[Array, Array, list[Array], Array | None]:
    """Targets, a model's predictions, a noisier rival's at each level of `noises`, and the rows' units."""
    units = None
    if case.groups and not independent:
        # Every group has a row; the rest are dealt unevenly.
        dealt = rng.choice(case.groups, rows - case.groups, p=rng.dirichlet([4] * case.groups))
        units = resampling_units("group", np.r_[: case.groups, dealt])
    elif case.autocorrelation and not independent:
        units = resampling_units("time", np.arange(rows))

    def normal(columns: int = 1) -> Array:
        """Standard normal in every row, however the rows depend on each other."""
        own = rng.standard_normal((rows, columns))
        if units is None:
            return own
        if case.autocorrelation:
            own[1:] *= math.sqrt(1 - case.autocorrelation**2)
            return lfilter([1], [1, -case.autocorrelation], own, axis=0)
        shared = rng.standard_normal((case.groups, columns))[units]
        return math.sqrt(1 - case.group_share) * own + math.sqrt(case.group_share) * shared

    if case.task == "regression":
        signal, error = 2 * normal()[:, 0], normal()[:, 0]
        if case.lognormal:
            # Half of the logarithm's variance can be predicted, and the model gives the mean that follows.
            spread = case.lognormal / math.sqrt(2)
            mean = np.exp(spread * signal / 2 + spread**2 / 2)
            rivals = [mean * np.exp(0.4 * spread * noise * normal()[:, 0]) for noise in noises]
            return np.exp(spread * (signal / 2 + error)), mean, rivals, units
        if case.tail:
            error /= np.sqrt(rng.chisquare(case.tail, rows) / case.tail)
        return signal + error, signal, [signal + 0.4 * noise * normal()[:, 0] for noise in noises], units

    classes, gap = len(case.shares), case.separation / math.sqrt(2)
    y = np.searchsorted(
        [NormalDist().inv_cdf(share) for share in np.cumsum(case.shares)[:-1]], normal()[:, 0]
    )
    # These are the true log odds, so at a confidence of 1 the model is calibrated.
    logits = gap * (normal(classes) + gap * np.eye(classes)[y]) + np.log(case.shares)
    rivals = [softmax(0.9 * (logits + 0.4 * gap * noise * normal(classes)), axis=1) for noise in noises]
    return y, softmax(case.confidence * logits, axis=1), rivals, units


def truths(case: Case, rows: int = POPULATION) -> dict[tuple[str, MetricName], float]:
    noises = SEED_NOISE if case.seeds > 1 else [1.0]
    y, model, rivals, _ = draw(case, np.random.default_rng(0), rows, noises, independent=True)
    theirs = [scores(case.task, y, rival) for rival in rivals]
    true = {}
    for name, value in scores(case.task, y, model).items():
        true["score", name] = value
        true["difference", name] = value - float(np.mean([rival[name] for rival in theirs]))
    return true


def coverage(
    case: Case, rows: int, repetitions: int, true: dict[tuple[str, MetricName], float]
) -> dict[tuple[str, MetricName], float]:
    """The share of intervals that hold the truth, among test sets on which the metric is defined.

    Under "open" is the share of a score's intervals that lack an end.
    """
    rng = np.random.default_rng([rows, CASES.index(case)])
    held, tried = Counter[tuple[str, MetricName]](), Counter[tuple[str, MetricName]]()
    for _ in range(repetitions):
        noises = rng.choice(SEED_NOISE, case.seeds).tolist() if case.seeds > 1 else [1.0]
        y, model, rivals, units = draw(case, rng, rows, noises)
        known = development_tails(case, rng, rows)
        for name, own in estimates(case.task, y, model, units, known=known[0]).items():
            paired = difference(name, y, [model], rivals, units, known=known)
            for kind, found in ("score", own), ("difference", paired):
                if found and (kind, name) in true:
                    low = -math.inf if found.low is None else found.low
                    high = math.inf if found.high is None else found.high
                    held[kind, name] += low <= true[kind, name] <= high
                    tried[kind, name] += 1
            held["open", name] += None in (own.low, own.high)
            tried["open", name] += 1
    return {key: held[key] / tried[key] for key in tried}


def development_tails(case: Case, rng: np.random.Generator, rows: int) -> list[Heaviness]:
    """What four times as many development rows show of the model's errors, and of its rival's."""
    if case.task != "regression":
        return [{}, {}]
    y, model, [rival], _ = draw(case, rng, 4 * rows, [1.0])
    return [heaviness(case.task, y, each) for each in (model, rival)]


def false_verdicts(case: Case, rows: int, repetitions: int, name: MetricName) -> float:
    """How often one of two equally good models is called ahead."""
    rng, called = np.random.default_rng([rows, CASES.index(case), 1]), 0
    for _ in range(repetitions):
        y, _, (first, second), units = draw(case, rng, rows, [1.0, 1.0])
        known = [development_tails(case, rng, rows)[1]] * 2
        called += verdict(name, difference(name, y, [first], [second], units, known=known)) != "tie"
    return called / repetitions
