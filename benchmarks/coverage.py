"""How often the 95% intervals hold the true score, in simulated test sets."""

import argparse
import math

from lastlook.protocol.metrics import METRICS
from testbed.coverage import CASES, coverage, false_verdicts, truths

SHOWN = {
    "classification": [
        "log_loss",
        "brier",
        "accuracy",
        "balanced_accuracy",
        "roc_auc",
        "pr_auc",
        "sensitivity",
        "f1",
    ],
    "regression": ["rmse", "mae", "r2"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=2000)
    repetitions = parser.parse_args().repetitions
    error = 100 * math.sqrt(0.95 * 0.05 / repetitions)
    print(f"Per cent covered, score / difference. Monte Carlo standard error {error:.2f}.")
    for task, names in SHOWN.items():
        more = ["No upper end", "False verdicts"] if task == "regression" else []
        print(f"\n| Case | Rows | {' | '.join([METRICS[name].label for name in names] + more)} |")
        print("|---" * (len(names) + len(more) + 2) + "|")
        for case in (case for case in CASES if case.task == task):
            true = truths(case)
            for rows in (114, 1000):
                share = coverage(case, rows, repetitions, true)
                cells = [
                    f"{100 * share['score', n]:.1f} / {100 * share['difference', n]:.1f}"
                    if ("score", n) in true
                    else "–"
                    for n in names
                ]
                if more:
                    rates = share["open", "rmse"], false_verdicts(case, rows, repetitions, "rmse")
                    cells += [f"{100 * rate:.1f}" for rate in rates]
                print(f"| {case.label} | {rows:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
