"""Lastlook's worker, which also prints the moment at which it finishes each epoch."""

import time
from typing import Any

from lastlook_worker.__main__ import main
from lastlook_worker.engine.fits import Record

end_epoch = Record.end_epoch


def stamped(record: Record, *measures: Any) -> None:
    end_epoch(record, *measures)
    if record.fit.seed == 0:
        print("epoch", record.stopping.epochs_run, time.time(), flush=True)


if __name__ == "__main__":
    Record.end_epoch = stamped
    main()
