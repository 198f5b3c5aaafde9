"""How often the 95% intervals hold the true score, in simulated test sets."""

import argparse
import math

from lastlook.protocol.metrics import METRICS
from testbed.coverage import CASES, coverage, truths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=2500)
    repetitions = parser.parse_args().repetitions
    error = 100 * math.sqrt(0.95 * 0.05 / repetitions)
    print(f"Per cent covered, score / difference. Monte Carlo standard error {error:.2f}.")
    for task in ("classification", "regression"):
        names = [name for name, metric in METRICS.items() if metric.task == task]
        print(f"\n| Case | Rows | {' | '.join(METRICS[name].label for name in names)} |")
        print("|---" * (len(names) + 2) + "|")
        for case in (case for case in CASES if case.task == task):
            true = truths(case)
            for rows in (114, 1000):
                share = coverage(case, rows, repetitions, true)
                cells = [f"{100 * share['score', n]:.1f} / {100 * share['difference', n]:.1f}" for n in names]
                print(f"| {case.label} | {rows:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
