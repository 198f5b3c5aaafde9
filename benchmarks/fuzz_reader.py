"""Feeds the table reader damaged files and odd options. Each must be read, or refused with a message.

python -m benchmarks.fuzz_reader [CASES] [FIRST_SEED]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.fuzz_reader import fuzz


def main() -> None:
    cases = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    with TemporaryDirectory() as folder:
        outcome = fuzz(range(first, first + cases), Path(folder))
    print("| Cases | Read | Refused | Faults | Slowest |\n|---|---|---|---|---|")
    counts = " | ".join(f"{count:,}" for count in (cases, outcome.read, outcome.refused, len(outcome.faults)))
    print(f"| {counts} | {outcome.slowest:.1f} s |")
    if outcome.faults:
        sys.exit("\n".join(outcome.faults))


if __name__ == "__main__":
    main()
