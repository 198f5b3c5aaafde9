"""What a paired difference means, and what to do about it."""

from statistics import NormalDist
from typing import Literal, NamedTuple, TypeAlias

from lastlook.protocol.formatting import show_estimate, show_number
from lastlook.protocol.intervals import QUANTILE, Estimate, Z
from lastlook.protocol.metrics import METRICS, MetricName

# Shares of the distance from a perfect score. Up to the second, a lead is small if seeds could explain it.
SMALL_LEAD, SMALL_LEAD_OF_SEEDS = 0.005, 0.03

Verdict: TypeAlias = Literal["ahead", "behind", "tie"]
VERDICT_WORDS: dict[Verdict, str] = {
    "ahead": "ahead of",
    "behind": "behind",
    "tie": "cannot be told apart from",
}


def stands(standing: Verdict) -> str:
    """The verb of a sentence, such as "is ahead of"."""
    return VERDICT_WORDS[standing] if standing == "tie" else f"is {VERDICT_WORDS[standing]}"


def verdict(name: MetricName, difference: Estimate | None) -> Verdict:
    """Where the first side of a difference stands. Only an interval clear of zero breaks a tie."""
    if difference is None:
        return "tie"
    is_above = difference.low is not None and difference.low > 0
    if not is_above and not (difference.high is not None and difference.high < 0):
        return "tie"
    return "ahead" if is_above == METRICS[name].higher_is_better else "behind"


def is_undecidable(name: MetricName, difference: Estimate | None) -> bool:
    """Whether a tie comes of a missing end, and so says nothing."""
    return verdict(name, difference) == "tie" and (
        difference is None or None in (difference.low, difference.high)
    )


def against_constant(name: MetricName, model: str, difference: Estimate | None, floor: float | None) -> str:
    """What is said first of a model that is not ahead of the constant guess, and otherwise nothing."""
    if difference is None or floor is None or verdict(name, difference) == "ahead":
        return ""
    constant = f"a constant guess, which has {METRICS[name].label} {show_number(floor)}"
    if difference.value == 0 or (difference.value > 0) != METRICS[name].higher_is_better:
        return f"Nothing was learned: “{model}” does no better than {constant}. "
    if is_undecidable(name, difference):
        return ""
    return f"Perhaps nothing was learned: “{model}” cannot be told apart from {constant}. "


def against(name: MetricName, rival: str, difference: Estimate | None, measure: str = "") -> str:
    """The rest of a sentence that begins with the model."""
    if difference is None:
        return f"cannot be compared with {rival}."
    shown = f"the difference{measure} is {show_estimate(difference)}"
    if is_undecidable(name, difference):
        return f"gets no verdict against {rival}: {shown}, since too few rows or groups decide it."
    return f"{stands(verdict(name, difference))} {rival}: {shown}."


def lead_is_noise(name: MetricName, difference: Estimate, tries: int) -> bool:
    """Whether the luckiest of `tries` equally good runs could lead by this much.

    The interval is stretched by Šidák's correction. Runs on the same rows resemble each other, which the
    correction ignores, so it errs towards calling a lead noise.
    """
    near = difference.low if METRICS[name].higher_is_better else difference.high
    if near is None or verdict(name, difference) != "ahead":
        return True
    lead = abs(difference.value)
    margin = lead - abs(near)
    return lead <= margin * NormalDist().inv_cdf(QUANTILE ** (1 / max(tries, 1))) / Z


class Contender(NamedTuple):
    """`seed_error` is the standard error of its score over its seeds."""

    name: str
    score: float
    complexity: int
    seed_error: float = 0.0


class Advice(NamedTuple):
    """`choice` is 0 for the first contender and 1 for the second. It has `learned` if it beats a constant."""

    choice: int
    learned: bool
    reason: str


def advise(
    name: MetricName, pair: tuple[Contender, Contender], standing: Verdict, floor: float | None
) -> Advice:
    """The better score, unless the simpler model loses next to nothing. `floor` is a constant's score."""
    perfect = METRICS[name].perfect
    losses = [abs(each.score - perfect) for each in pair]
    learned = [floor is None or loss < abs(floor - perfect) for loss in losses]
    better = int(standing == "behind" or (standing == "tie" and losses[1] <= losses[0]))
    if not any(learned):
        return Advice(better, False, "Neither beats a constant guess, so neither is worth using.")
    if not all(learned):
        useful, useless = pair[learned.index(True)], pair[learned.index(False)]
        reason = f"Prefer “{useful.name}”: “{useless.name}” does not beat a constant guess."
        return Advice(learned.index(True), True, reason)
    if standing != "tie":
        return Advice(better, True, "")
    leader, other = pair[better], pair[1 - better]
    small = min(max(2 * leader.seed_error, SMALL_LEAD * losses[better]), SMALL_LEAD_OF_SEEDS * losses[better])
    if other.complexity < leader.complexity and losses[1 - better] - losses[better] <= small:
        return Advice(
            1 - better, True, f"Prefer the simpler “{other.name}”: the lead is too small to matter."
        )
    if leader.complexity < other.complexity:
        return Advice(better, True, f"Prefer “{leader.name}”: it is simpler, and scores no worse.")
    if show_number(leader.score, 4) == show_number(other.score, 4):
        return Advice(better, True, "Either will do: they score the same.")
    return Advice(better, True, f"Prefer “{leader.name}” for its score: a tie is no evidence for the other.")
