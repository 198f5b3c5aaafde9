"""Training as a function: from fits and a time allowance to new states and new epochs."""

from lastlook.families.predictor import predict
from lastlook_worker.engine.dispatch import advance
from lastlook_worker.engine.fits import FitTask, Progress
from lastlook_worker.engine.rounding import use_one_thread
from lastlook_worker.engine.rows import Rows
from lastlook_worker.engine.state import State, dump_state, kept_weights, load_state
from lastlook_worker.engine.warm_up import warm_up

__all__ = [
    "FitTask",
    "Progress",
    "Rows",
    "State",
    "advance",
    "dump_state",
    "kept_weights",
    "load_state",
    "predict",
    "use_one_thread",
    "warm_up",
]
