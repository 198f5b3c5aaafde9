"""What a paired difference means, in words."""

from statistics import NormalDist
from typing import Literal, TypeAlias

from lastlook.protocol.intervals import QUANTILE, Estimate, Z
from lastlook.protocol.metrics import METRICS, MetricName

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
    if difference is None or difference.low is None or difference.high is None:
        return "tie"
    if difference.low <= 0 <= difference.high:
        return "tie"
    return "ahead" if (difference.low > 0) == METRICS[name].higher_is_better else "behind"


def lead_is_noise(name: MetricName, difference: Estimate, tries: int) -> bool:
    """Whether the luckiest of `tries` equally good runs could lead by this much.

    The interval is stretched by Šidák's correction. Runs on the same rows resemble each other, which the
    correction ignores, so it errs towards calling a lead noise.
    """
    if difference.low is None or difference.high is None or verdict(name, difference) != "ahead":
        return True
    lead = abs(difference.value)
    margin = lead - min(abs(difference.low), abs(difference.high))
    return lead <= margin * NormalDist().inv_cdf(QUANTILE ** (1 / max(tries, 1))) / Z
