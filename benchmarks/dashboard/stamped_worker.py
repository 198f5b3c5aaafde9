"""Lastlook's worker, which also prints the moment at which it finishes each epoch."""

import time
from typing import Any

from lastlook_worker.__main__ import main
from lastlook_worker.engine.fits import ActiveFit

end_epoch = ActiveFit.end_epoch


def stamped(fit: ActiveFit, *measures: Any) -> None:
    end_epoch(fit, *measures)
    if fit.seed == 0:
        print("epoch", fit.stopping.epochs_run, time.time(), flush=True)


if __name__ == "__main__":
    ActiveFit.end_epoch = stamped
    main()
